//! Runs the command of the `notify` setting for the events that a person wants to hear of.
//!
//! That is done by a process of its own, the notifier, which follows the run's events as any onlooker could. The
//! supervisor starts it and never waits for it, so nothing that the command does can hold up or fail the run. The
//! notifier's input is a pipe from the supervisor. When that closes, it passes on the last events and exits.

mod delivery;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use self::delivery::Deliveries;
use crate::config::settings::Settings;
use crate::model::error::{IoContext, Result};
use crate::model::event::{Event, EventKind};
use crate::model::published_event::{PublishedEvent, RunTag};
use crate::model::task::TaskStatus;
use crate::process::{background, own_program};
use crate::store::{EventTail, RunDir, files};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The supervisor's end of the pipe. Dropping it tells the notifier that no more events will come.
pub struct NotifierLink {
    _pipe: Option<ChildStdin>,
}

/// Starts a notifier for the events from now on, if the settings name a command. A failure is only logged.
pub fn start(dir: &RunDir) -> NotifierLink {
    let pipe = spawn(dir).unwrap_or_else(|error| {
        tracing::debug!("nobody is notified: {error}");
        None
    });
    NotifierLink { _pipe: pipe }
}

fn spawn(dir: &RunDir) -> Result<Option<ChildStdin>> {
    let Some(command) = Settings::load(dir.project().root())?.notify else {
        return Ok(None);
    };
    let log = files::open_for_append(&dir.path().join("notify.log"));
    let mut notifier = Command::new(own_program()?)
        .args(["internal", "notify"])
        .arg(dir.path())
        .arg(EventTail::end_of(dir).to_string())
        .arg("--")
        .args(command.argv())
        .stdin(Stdio::piped())
        // It must not keep our output open, or whoever reads that would wait for it.
        .stdout(Stdio::null())
        .stderr(log.map_or(Stdio::null(), Stdio::from))
        .current_dir(dir.project().root())
        // A Ctrl-C that cancels the run must leave it to say so.
        .process_group(0)
        .spawn()
        .during("start the notifier")?;
    let pipe = notifier.stdin.take();
    background(move || _ = notifier.wait())?;
    Ok(pipe)
}

/// The notifier itself. It gives `command` each event that calls for it, from `offset` bytes into the run's events.
pub fn run(run_folder: &Path, offset: u64, command: Vec<String>) -> Result<()> {
    let dir = RunDir::at(run_folder.to_owned());
    let record = dir.load()?;
    let run = RunTag {
        id: record.id,
        label: record.label,
        project: dir.project().root().to_owned(),
    };
    let supervisor = watch_supervisor()?;
    let mut events = EventTail::at(&dir, offset);
    let mut deliveries = Deliveries::to(command);
    let mut is_supervised = true;
    while is_supervised {
        is_supervised = supervisor.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout);
        for event in events.new_events().iter().filter(|it| calls_for_notice(it)) {
            if matches!(event.kind, EventKind::Finished { .. }) {
                // The run's record is saved after this event, and the command may well ask for its status.
                let _ = supervisor.recv();
            }
            deliveries.send(&PublishedEvent { event, run: &run });
        }
    }
    deliveries.finish();
    Ok(())
}

/// A channel that carries nothing, and is disconnected once the supervisor has closed our input.
fn watch_supervisor() -> Result<mpsc::Receiver<()>> {
    let (sender, receiver) = mpsc::channel();
    background(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        drop(sender);
    })?;
    Ok(receiver)
}

/// True if a task needs someone, has stalled or has failed for good, or if the run has ended.
fn calls_for_notice(event: &Event) -> bool {
    match &event.kind {
        EventKind::Asked { question } => question.answer.is_none(),
        EventKind::Settled { status, .. } => *status == TaskStatus::Failed,
        EventKind::Attention { .. } | EventKind::Stalled | EventKind::Finished { .. } => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn is_passed_on(mut event: Value) -> bool {
        event["at"] = "2026-03-02T11:00:00Z".into();
        calls_for_notice(&serde_json::from_value(event).unwrap())
    }

    #[test]
    fn only_a_failure_is_told_of_among_a_tasks_outcomes() {
        let told = ["completed", "failed", "cancelled", "skipped"].map(|status| {
            is_passed_on(json!({ "event": "settled", "status": status, "detail": "" }))
        });
        assert_eq!(told, [false, true, false, false]);
    }

    #[test]
    fn a_question_that_has_its_answer_needs_nobody() {
        let mut question = json!({ "id": "q", "text": "Which port?", "options": [] });
        assert!(is_passed_on(
            json!({ "event": "asked", "question": question })
        ));
        question["answer"] = json!({ "id": "a", "text": "80" });
        assert!(!is_passed_on(
            json!({ "event": "asked", "question": question })
        ));
    }
}
