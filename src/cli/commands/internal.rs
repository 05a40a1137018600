//! How our own processes start one another. None of this is an interface.

use std::io::Read;
use std::path::PathBuf;

use crate::attempt::child::{Child, Tool};
use crate::attempt::report::invalid;
use crate::attempt::{script_question, wrapper};
use crate::cli::{Exit, Session, log_to_stderr, output};
use crate::executor::remote::home::{follower, pane};
use crate::executor::remote::{far, link};
use crate::model::error::{IoContext, Result};
use crate::model::template::as_text;
use crate::model::text::printable;
use crate::model::{limits, vars};
use crate::ops::schedule::{self, Occasion};
use crate::ops::{self, launch, open};
use crate::runner::reopen;
use crate::store::AttemptDir;
use crate::supervisor::notifier;

#[derive(clap::Args)]
pub struct InternalArgs {
    #[command(subcommand)]
    role: Role,
}

#[derive(clap::Subcommand)]
enum Role {
    Pane {
        socket: PathBuf,
        token: String,
    },
    Review,
    Detach {
        run: PathBuf,
        server: String,
    },
    Supervise {
        run: PathBuf,
        server: String,
    },
    Tool {
        tool: Tool,
    },
    Notify {
        run: PathBuf,
        offset: u64,
        command: Vec<String>,
    },
    Tools,
    CheckAnswer {
        question: String,
    },
    ScriptQuestion,
    Schedule {
        name: String,
        occasion: Occasion,
    },
    Hook,
    Parent,
    Open {
        socket: PathBuf,
    },
    AfterOpen {
        attempt: PathBuf,
        stay: String,
    },
    #[command(subcommand)]
    Remote(RemoteRole),
}

/// The processes that run an attempt on another machine. `executor::remote` describes them.
#[derive(clap::Subcommand)]
enum RemoteRole {
    Carrier {
        folder: PathBuf,
    },
    Server,
    Job,
    Host {
        place: PathBuf,
    },
    Follower {
        attempt: PathBuf,
        launch: Option<String>,
    },
    Pane {
        socket: PathBuf,
        token: String,
    },
}

pub fn run(args: InternalArgs, session: &Session) -> Result<Exit> {
    match args.role {
        Role::Pane { socket, token } => wrapper::run(&socket, &token)?,
        Role::Review => wrapper::run_review()?,
        Role::Detach { run, server } => launch::start_orphan_supervisor(&run, &server)?,
        Role::Supervise { run, server } => {
            log_to_stderr();
            launch::supervise_in_background(&run, &server)?;
        }
        Role::Tool { tool } => output::write_stdout(
            Child::current()?
                .call(tool, arguments_from_stdin()?)?
                .as_bytes(),
        ),
        Role::Notify {
            run,
            offset,
            command,
        } => notifier::run(&run, offset, command)?,
        Role::CheckAnswer { question } => {
            let text = as_text(&arguments_from_stdin()?);
            if let Err(misfit) = Child::current()?.check_answer(&question.into(), &text) {
                output::write_stdout(printable(&misfit.message).as_bytes());
                return Ok(Exit::Failure);
            }
        }
        Role::ScriptQuestion => script_question::ask_and_report(&Child::current()?)?,
        Role::Schedule { name, occasion } => {
            let due = schedule::act_on(&session.context()?, &name, occasion);
            output::write_stdout(serde_json::json!(due).to_string().as_bytes());
        }
        Role::Tools => crate::mcp::child::serve()?,
        Role::Hook => {
            // To the agent, our exit code 2 would mean "block this step", so no fault of ours gets that far.
            match hook() {
                Ok(Some(reply)) => output::write_stdout(reply.to_string().as_bytes()),
                Ok(None) => {}
                Err(error) => {
                    session.out.warning(&error.message);
                    return Ok(Exit::Failure);
                }
            }
        }
        Role::Parent => ops::focus_parent()?,
        Role::Open { socket } => {
            open::run_in_pane(&socket, &|line| session.out.aside(&printable(line)))?;
        }
        Role::AfterOpen { attempt, stay } => open::finish_if_killed(&attempt, stay.into())?,
        Role::Remote(role) => run_remote(role)?,
    }
    Ok(Exit::Success)
}

fn run_remote(role: RemoteRole) -> Result<()> {
    match role {
        RemoteRole::Carrier { folder } => link::carrier::run(&folder),
        RemoteRole::Server => link::server::run(),
        RemoteRole::Job => far::run_job(),
        RemoteRole::Host { place } => far::host::run(&place),
        RemoteRole::Follower { attempt, launch } => follower::run(&attempt, launch.map(Into::into)),
        RemoteRole::Pane { socket, token } => pane::run(&socket, &token),
    }
}

/// An agent that was reopened has hooks too, and no attempt. The tasks that it starts inherit its variable.
fn hook() -> Result<Option<serde_json::Value>> {
    let is_in_a_task = std::env::var_os(vars::ATTEMPT_DIR).is_some();
    match std::env::var_os(reopen::FOLDER_VARIABLE) {
        Some(folder) if !is_in_a_task => {
            reopen::hook(&AttemptDir::at(folder.into()), &arguments_from_stdin()?)
        }
        _ => {
            let mut input = Vec::new();
            bounded_stdin()
                .read_to_end(&mut input)
                .during("read the hook's event")?;
            Child::current()?.answer_hook(&input)
        }
    }
}

fn arguments_from_stdin() -> Result<serde_json::Value> {
    serde_json::from_reader(bounded_stdin())
        .map_err(|fault| invalid(format_args!("its arguments cannot be read: {fault}")))
}

fn bounded_stdin() -> impl Read {
    // Escapes can make a result several times longer in JSON than it is.
    std::io::stdin().lock().take(8 * limits::RESULT as u64)
}
