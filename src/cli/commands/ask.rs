use super::text_or_stdin;
use crate::attempt::child::Child;
use crate::cli::{Exit, Session};
use crate::model::attempt::Question;
use crate::model::error::Result;
use crate::model::id::Id;

/// In a child: ask a question, wait, and print the answer
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  answer=$(\"$HERDR_SUBAGENTS_BIN\" ask 'Which region?' --option eu --option us)"
)]
pub struct AskArgs {
    /// The question; `-` is stdin
    #[arg(allow_hyphen_values = true)]
    question: String,
    /// A likely answer
    #[arg(long = "option", value_name = "TEXT", allow_hyphen_values = true)]
    options: Vec<String>,
    /// A JSON Schema that the answer must match
    #[arg(long, value_name = "JSON", value_parser = |json: &str| json.parse::<serde_json::Value>())]
    schema: Option<serde_json::Value>,
}

pub fn run(args: AskArgs, session: &Session) -> Result<Exit> {
    let child = Child::current()?;
    let answer = child.ask_in_pane(Question {
        id: Id::random(),
        text: text_or_stdin(args.question)?,
        options: args.options,
        schema: args.schema,
        answer: None,
    })?;
    session
        .out
        .result(&serde_json::json!({ "answer": answer }), |_| answer.clone());
    Ok(Exit::Success)
}
