use crate::cli::{Exit, Session, foreground};
use crate::model::error::Result;
use crate::ops::pause::pause;

/// Start no more tasks of a run until `resume`; those that are live go on
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  herdr-subagents pause\n  herdr-subagents pause nightly")]
pub struct PauseArgs {
    /// A run's id or a unique prefix of it, its label, or `last` [default: the only live run]
    run: Option<String>,
}

pub fn run(args: PauseArgs, session: &Session) -> Result<Exit> {
    let context = session.context()?;
    let dir = context.project.find_run_or_only_live(args.run.as_deref())?;
    foreground::show(&pause(&context, dir.name())?, session.out);
    Ok(Exit::Success)
}
