use crate::cli::foreground::RunFlags;
use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::ops::linked::retry;

/// Run again what did not complete, as a new linked run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents retry last tests --model opus")]
#[command(mut_arg("model", |model| model.help("Another model for the tasks that run again")))]
pub struct RetryArgs {
    /// A run's id, a unique prefix of it, its folder name, or `last`
    run: String,
    /// Only these tasks, and those that were skipped for them
    #[arg(value_name = "TASK")]
    tasks: Vec<String>,
    /// Start new conversations instead of continuing the saved ones
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn run(args: RetryArgs, session: &Session) -> Result<Exit> {
    let context = session.context()?;
    let overrides = args.flags.overrides();
    let handle = retry(&context, &args.run, &args.tasks, args.fresh, &overrides)?;
    args.flags.run_to_completion(handle, session.out)
}
