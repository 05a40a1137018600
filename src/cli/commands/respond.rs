use super::{TaskAddress, text_or_stdin};
use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::model::text::one_line;
use crate::ops::message::respond_as_person;

/// Answer a task's question, or say yes or no to one that waits for approval
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents respond last api 'Keep the old endpoint.'")]
pub struct RespondArgs {
    #[command(flatten)]
    address: TaskAddress,
    /// The answer; `-` is stdin
    #[arg(allow_hyphen_values = true)]
    text: String,
}

pub fn run(args: RespondArgs, session: &Session) -> Result<Exit> {
    let text = text_or_stdin(args.text)?;
    let question = respond_as_person(&args.address.find(session)?, text)?;
    let reply = serde_json::json!({ "status": "answered", "question": question });
    session.out.result(&reply, |_| {
        format!("answered: {}", one_line(&question.text, 100))
    });
    Ok(Exit::Success)
}
