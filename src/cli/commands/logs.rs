use std::time::Duration;

use console::Style;

use super::TaskAddress;
use crate::cli::{Exit, Session, output};
use crate::model::error::Result;
use crate::model::text::printable_json;
use crate::ops::log::Log;
use crate::runner::transcript::Entry;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

/// Show a task's transcript: messages, tool calls and their results
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents logs last api -f")]
pub struct LogsArgs {
    #[command(flatten)]
    address: TaskAddress,
    /// Keep printing until the task ends; with --json, one entry a line
    #[arg(short, long)]
    follow: bool,
}

pub fn run(args: LogsArgs, session: &Session) -> Result<Exit> {
    let mut log = Log::of(args.address.find(session)?.dir);
    loop {
        let (entries, is_last) = log.read()?;
        if session.out.json && !args.follow {
            session
                .out
                .result(&serde_json::json!({ "entries": entries }), |_| {
                    String::new()
                });
        } else {
            let line = |entry: &Entry| match session.out.json {
                true => printable_json(&serde_json::json!(entry).to_string()) + "\n",
                false => render(entry) + "\n",
            };
            output::write_stdout(entries.iter().map(line).collect::<String>().as_bytes());
        }
        if is_last || !args.follow || !output::stdout_is_open() {
            return Ok(Exit::Success);
        }
        std::thread::sleep(FOLLOW_INTERVAL);
    }
}

fn render(entry: &Entry) -> String {
    let style = match entry {
        Entry::User { .. } => Style::new().bold(),
        Entry::ToolCall { .. } => Style::new().cyan(),
        Entry::ToolResult {
            is_error: false, ..
        } => Style::new().dim(),
        Entry::ToolResult { is_error: true, .. } | Entry::Error { .. } => Style::new().red(),
        Entry::Assistant { .. } | Entry::Output { .. } => Style::new(),
    };
    style
        .apply_to(entry.lines(usize::MAX).join("\n"))
        .to_string()
}
