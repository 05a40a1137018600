use std::time::Duration;

use console::Style;

use crate::cli::output::{self, BufferedStdout, Output};
use crate::cli::{Exit, Session, progress};
use crate::model::error::Result;
use crate::model::event::Event;
use crate::model::published_event::{PublishedEvent, RunTag};
use crate::model::run::RunStatus;
use crate::model::text::{one_line, printable_json};
use crate::model::view::address;
use crate::ops::log::TaskLog;
use crate::ops::run_log::RunLog;
use crate::runner::transcript::Entry;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

/// Show a task's transcript, or with no task, a run's events
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  herdr-subagents logs last api -f\n  herdr-subagents logs last -f --json"
)]
pub struct LogsArgs {
    /// A run's id or a unique prefix of it, its label, or `last`
    run: String,
    /// A task's name or number
    task: Option<String>,
    /// Keep printing until the task or the run ends; with --json, one object a line
    #[arg(short, long)]
    follow: bool,
}

pub fn run(args: LogsArgs, session: &Session) -> Result<Exit> {
    let context = session.context()?;
    let Some(task) = &args.task else {
        let log = RunLog::open(&context.project.find_run(&args.run)?)?;
        return print_events(log, args.follow, session.out);
    };
    let task = context.find_task(&args.run, task)?;
    let mut log = TaskLog::of(task.dir);
    match (session.out.json, args.follow) {
        (true, false) => print_document(&mut log)?,
        (true, true) => print_lines(&mut log, true, json_line)?,
        (false, follow) => print_lines(&mut log, follow, render)?,
    }
    Ok(Exit::Success)
}

/// Prints the run's events from the first on. With `follow`, it goes on while the run has a supervisor.
fn print_events(mut log: RunLog, follow: bool, out: Output) -> Result<Exit> {
    let run = log.run.clone();
    if out.json && !follow {
        let (events, _status) = log.read()?;
        let published = events
            .iter()
            .map(|event| PublishedEvent { event, run: &run });
        out.json_only(&serde_json::json!({ "events": Vec::from_iter(published) }));
        return Ok(Exit::Success);
    }
    let mut stdout = BufferedStdout::default();
    loop {
        let (events, status) = log.read()?;
        for event in &events {
            stdout.write(&event_line(event, &run, out.json));
            stdout.write("\n");
        }
        stdout.flush();
        if !follow || status.is_settled() || !output::stdout_is_open() {
            return Ok(Exit::Success);
        }
        if status == RunStatus::Interrupted {
            let id = run.id.short();
            out.progress(&format!(
                "the run has not ended, but its supervisor is gone; `herdr-subagents resume {id}` goes on"
            ));
            return Ok(Exit::ReturnedEarly);
        }
        std::thread::sleep(FOLLOW_INTERVAL);
    }
}

fn event_line(event: &Event, run: &RunTag, is_json: bool) -> String {
    if is_json {
        return printable_json(&serde_json::json!(PublishedEvent { event, run }).to_string());
    }
    let time = event.at.with_timezone(&chrono::Local).format("%H:%M:%S");
    let Some(task) = &event.task else {
        return format!("{time} {}", progress::event_words(&event.kind, ""));
    };
    let address = address(&run.id, &task.name, task.order);
    let words = progress::event_words(&event.kind, &address);
    format!("{time} {}: {words}", one_line(&task.name, 60))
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
