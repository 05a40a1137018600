use super::{TaskAddress, text_or_stdin};
use crate::cli::foreground::RunFlags;
use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::ops::linked::redo;

/// Start a task over with more guidance: a new attempt if it is live, else a new linked run
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  herdr-subagents redo last parser --guidance 'Leave the lexer as it is.'"
)]
#[command(mut_arg("model", |model| model.help("Another model, for a task that has settled")))]
pub struct RedoArgs {
    #[command(flatten)]
    address: TaskAddress,
    /// Added to the task's prompt; `-` is stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    guidance: String,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn run(args: RedoArgs, session: &Session) -> Result<Exit> {
    let handle = redo(
        &session.context()?,
        &args.address.find(session)?,
        text_or_stdin(args.guidance)?,
        &args.flags.overrides(),
    )?;
    args.flags.run_to_completion(handle, session.out)
}
