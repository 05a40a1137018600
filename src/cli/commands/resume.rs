use crate::cli::foreground::RunFlags;
use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::ops::resume::resume;

/// Go on with a paused or interrupted run; nothing that has finished is repeated
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  herdr-subagents resume last\n  herdr-subagents resume last --concurrency 4 --detach"
)]
#[command(mut_arg("model", |model| model.hide(true)))]
pub struct ResumeArgs {
    /// A run's id or a unique prefix of it, its label, or `last`
    run: String,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn run(args: ResumeArgs, session: &Session) -> Result<Exit> {
    let handle = resume(&session.context()?, &args.run, &args.flags.overrides())?;
    args.flags.run_to_completion(handle, session.out)
}
