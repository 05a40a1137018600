use super::TaskAddress;
use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::ops::audit::{PromptView, prompt};

/// Show what a task was told
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents prompt last api --view runtime")]
pub struct PromptArgs {
    #[command(flatten)]
    address: TaskAddress,
    /// As it was written, what was added to it, or the whole as it was sent
    #[arg(long, default_value = "effective")]
    view: PromptView,
}

pub fn run(args: PromptArgs, session: &Session) -> Result<Exit> {
    let audit = prompt(&args.address.find(session)?, args.view)?;
    if session.out.json {
        session.out.json_only(&audit);
    } else {
        session.out.verbatim(audit.to_string().as_bytes());
    }
    Ok(Exit::Success)
}
