//! How our own processes start one another. None of this is an interface.

use std::io::Read;
use std::path::PathBuf;

use crate::attempt::child::{Child, Tool};
use crate::attempt::report::invalid;
use crate::attempt::wrapper;
use crate::cli::{Exit, Session, log_to_stderr, output};
use crate::model::error::Result;
use crate::model::limits;
use crate::ops::{self, launch};

#[derive(clap::Args)]
pub struct InternalArgs {
    #[command(subcommand)]
    role: Role,
}

#[derive(clap::Subcommand)]
enum Role {
    Pane { socket: PathBuf, token: String },
    Detach { run: PathBuf, server: String },
    Supervise { run: PathBuf, server: String },
    Tool { tool: Tool },
    Tools,
    Hook,
    Parent,
}

pub fn run(args: InternalArgs, session: &Session) -> Result<Exit> {
    match args.role {
        Role::Pane { socket, token } => wrapper::run(&socket, &token)?,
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
        Role::Tools => crate::mcp::child::serve()?,
        Role::Hook => {
            // To the agent, our exit code 2 would mean "block this step", so no fault of ours gets that far.
            match arguments_from_stdin().and_then(|event| Child::current()?.hook(&event)) {
                Ok(Some(reply)) => output::write_stdout(reply.to_string().as_bytes()),
                Ok(None) => {}
                Err(error) => {
                    session.out.warning(&error.message);
                    return Ok(Exit::Failure);
                }
            }
        }
        Role::Parent => ops::focus_parent()?,
    }
    Ok(Exit::Success)
}

fn arguments_from_stdin() -> Result<serde_json::Value> {
    // Escapes can make a result several times longer in JSON than it is.
    let stdin = std::io::stdin().lock().take(8 * limits::RESULT as u64);
    serde_json::from_reader(stdin)
        .map_err(|fault| invalid(format_args!("its arguments cannot be read: {fault}")))
}
