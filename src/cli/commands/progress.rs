use super::text_or_stdin;
use crate::attempt::child::Child;
use crate::cli::{Exit, Session};
use crate::model::error::Result;

/// In a child: post one line on where the task stands
#[derive(clap::Args)]
#[command(after_help = "Example:\n  \"$HERDR_SUBAGENTS_BIN\" progress 'Migrated 3 of 8 tables'")]
pub struct ProgressArgs {
    /// The line; `-` is stdin
    #[arg(allow_hyphen_values = true)]
    text: String,
}

pub fn run(args: ProgressArgs, session: &Session) -> Result<Exit> {
    Child::current()?.progress(&text_or_stdin(args.text)?)?;
    let reply = serde_json::json!({ "accepted": true });
    session.out.json_only(&reply);
    Ok(Exit::Success)
}
