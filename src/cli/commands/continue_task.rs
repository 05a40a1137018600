use super::{TaskAddress, text_or_stdin};
use crate::cli::foreground::RunFlags;
use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::ops::linked::continue_task;

/// Give a settled task a further prompt in its saved conversation, as a new linked run
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  herdr-subagents continue last api 'Now check the error paths too.'"
)]
#[command(mut_arg("model", |model| model.help("Another model to go on with")))]
pub struct ContinueArgs {
    #[command(flatten)]
    address: TaskAddress,
    /// The prompt; `-` is stdin
    #[arg(allow_hyphen_values = true)]
    text: String,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn run(args: ContinueArgs, session: &Session) -> Result<Exit> {
    let handle = continue_task(
        &session.context()?,
        &args.address.find(session)?,
        text_or_stdin(args.text)?,
        &args.flags.overrides(),
    )?;
    args.flags.run_to_completion(handle, session.out)
}
