use crate::cli::foreground::RunFlags;
use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::ops::launch::resume;

/// Take an interrupted run up again; nothing that has finished is repeated
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents resume last")]
#[command(mut_arg("model", |model| model.hide(true)))]
pub struct ResumeArgs {
    /// A run's id, a unique prefix of it, its folder name, or `last`
    run: String,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn run(args: ResumeArgs, session: &Session) -> Result<Exit> {
    let handle = resume(&session.context()?, &args.run, &args.flags.overrides())?;
    args.flags.run_to_completion(handle, session.out)
}
