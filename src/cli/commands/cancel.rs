use crate::cli::{Exit, Session, foreground};
use crate::model::error::Result;
use crate::ops::cancel::cancel;

/// Stop a run or one task, and return once its processes are gone
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  herdr-subagents cancel last\n  herdr-subagents cancel 3f2a tests"
)]
pub struct CancelArgs {
    /// A run's id, a unique prefix of it, its folder name, or `last`
    run: String,
    /// Only this task, by name or number
    task: Option<String>,
}

pub fn run(args: CancelArgs, session: &Session) -> Result<Exit> {
    let run = cancel(&session.context()?, &args.run, args.task.as_deref())?;
    foreground::show(&run, session.out);
    Ok(Exit::Success)
}
