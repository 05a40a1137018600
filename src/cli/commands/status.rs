use crate::cli::{Exit, Session, foreground};
use crate::model::error::Result;

/// Show a run and its tasks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents status last --json")]
pub struct StatusArgs {
    /// A run's id, a unique prefix of it, its folder name, or `last`
    #[arg(default_value = "last")]
    run: String,
}

pub fn run(args: StatusArgs, session: &Session) -> Result<Exit> {
    foreground::show(&session.context()?.status(&args.run)?, session.out);
    Ok(Exit::Success)
}
