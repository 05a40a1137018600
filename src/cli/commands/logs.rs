use std::time::Duration;

use console::Style;

use super::TaskAddress;
use crate::cli::output::{self, BufferedStdout};
use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::model::text::printable_json;
use crate::ops::log::TaskLog;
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
    let task = args.address.find(session)?;
    let mut log = TaskLog::of(task.dir);
    match (session.out.json, args.follow) {
        (true, false) => print_document(&mut log)?,
        (true, true) => print_lines(&mut log, true, json_line)?,
        (false, follow) => print_lines(&mut log, follow, render)?,
    }
    Ok(Exit::Success)
}

/// Prints `{"entries": [...]}` an entry at a time, so that a long log is never in memory as a whole.
fn print_document(log: &mut TaskLog) -> Result<()> {
    let mut stdout = BufferedStdout::default();
    let mut is_first = true;
    log.read(|entry| {
        // The opening waits for an entry, so that a failure to read can still print a document of its own.
        stdout.write(if is_first {
            "{\n  \"entries\": [\n"
        } else {
            ",\n"
        });
        is_first = false;
        let json = printable_json(&format!("{:#}", serde_json::json!(entry)));
        stdout.write(&textwrap::indent(&json, "    "));
    })?;
    if is_first {
        stdout.write("{\n  \"entries\": []\n}\n");
    } else {
        stdout.write("\n  ]\n}\n");
    }
    Ok(())
}

/// Prints what `format` makes of each entry. With `follow`, it goes on until the task ends or the reader leaves.
fn print_lines(log: &mut TaskLog, follow: bool, format: fn(&Entry) -> String) -> Result<()> {
    let mut stdout = BufferedStdout::default();
    loop {
        let has_ended = log.read(|entry| {
            stdout.write(&format(&entry));
            stdout.write("\n");
        })?;
        stdout.flush();
        if has_ended || !follow || !output::stdout_is_open() {
            return Ok(());
        }
        std::thread::sleep(FOLLOW_INTERVAL);
    }
}

fn json_line(entry: &Entry) -> String {
    printable_json(&serde_json::json!(entry).to_string())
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
    let text = entry.lines(usize::MAX).join("\n");
    style.apply_to(text).to_string()
}
