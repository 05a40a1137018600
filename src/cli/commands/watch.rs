use std::io::{IsTerminal, stdin, stdout};

use crate::cli::{Exit, Session};
use crate::dashboard;
use crate::model::error::{Code, Error, Result};
use crate::ops::projects::ProjectScope;
use crate::ops::run_list::RunList;

/// Open a dashboard of live and recent runs, and answer, steer or stop their tasks from it
#[derive(clap::Args)]
#[command(
    after_help = "In the dashboard, ? lists the keys. With --json, its runs are printed once.\n\n\
                        Examples:\n  herdr-subagents watch\n  herdr-subagents watch --all\n  herdr-subagents watch last"
)]
pub struct WatchArgs {
    /// Only this run and those linked from it: an id or a unique prefix of it, a label, or `last`
    run: Option<String>,
    /// The runs of all your projects
    #[arg(long, conflicts_with = "run")]
    all: bool,
}

pub fn run(args: WatchArgs, session: &Session) -> Result<Exit> {
    let context = session.context()?;
    let scope = ProjectScope::all_if(args.all);
    let mut run_list = RunList::open(&context, scope, args.run.as_deref())?;
    if session.out.json {
        session.out.json_only(&run_list.snapshot());
        return Ok(Exit::Success);
    }
    if !stdin().is_terminal()
        || !stdout().is_terminal()
        || std::env::var("TERM").as_deref() == Ok("dumb")
    {
        return Err(Error::new(
            Code::Usage,
            "`watch` needs a terminal for its input and its output",
        )
        .hint("`watch --json` prints its runs once, and `status` prints one run as text"));
    }
    dashboard::run(&context, run_list, |line| session.out.progress(line))?;
    Ok(Exit::Success)
}
