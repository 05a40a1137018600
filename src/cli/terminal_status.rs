//! Tells the user's terminal how a run is doing, by the Program Status Protocol (OSC 7501).

mod probe;

use std::cell::RefCell;
use std::io::Write;

use crate::model::run::RunStatus;
use crate::model::view::RunView;
use crate::process::program_status::{BlockKind, CLEAR, ProgramState, ProgramStatus};

/// Reports a run's status on stderr. Dropping this takes back any status but the run's outcome.
pub struct TerminalStatus {
    sent: RefCell<Option<ProgramStatus>>,
}

impl TerminalStatus {
    /// `None` unless stderr is a terminal that says it reads such reports.
    pub fn if_supported() -> Option<Self> {
        probe::terminal_reads_reports().then(|| Self {
            sent: RefCell::default(),
        })
    }

    /// Reports the run's status, if that has changed.
    pub fn show(&self, run: &RunView) {
        let status = status_of(run);
        let mut sent = self.sent.borrow_mut();
        if sent.as_ref() != Some(&status) {
            write(&status.sequence(env!("CARGO_PKG_NAME")));
            *sent = Some(status);
        }
    }
}

impl Drop for TerminalStatus {
    fn drop(&mut self) {
        let state = self.sent.get_mut().as_ref().map(|status| status.state);
        if matches!(state, Some(ProgramState::Working | ProgramState::Blocked)) {
            write(CLEAR);
        }
    }
}

fn status_of(run: &RunView) -> ProgramStatus {
    let state = match run.summary.status {
        RunStatus::Running => ProgramState::Working,
        RunStatus::Completed => ProgramState::Done,
        RunStatus::Partial | RunStatus::Failed | RunStatus::Interrupted => ProgramState::Error,
        RunStatus::Cancelled => ProgramState::Idle,
    };
    let waiting = run.tasks.iter().find(|task| task.needs_a_person());
    if state == ProgramState::Working
        && let Some(task) = waiting
    {
        let kind = task.question.as_ref().map(|_| BlockKind::Question);
        let text = format!("{} {}", task.title(), task.headline());
        return ProgramStatus::new(ProgramState::Blocked, kind, &text);
    }
    let settled = run.tasks.iter().filter(|task| task.status.is_settled());
    let text = format!(
        "{}: {} of {} tasks ended",
        run.summary.label,
        settled.count(),
        run.tasks.len()
    );
    ProgramStatus::new(state, None, &text)
}

fn write(sequence: &str) {
    let _ = std::io::stderr().write_all(sequence.as_bytes());
}
