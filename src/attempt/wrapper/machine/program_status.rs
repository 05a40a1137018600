//! What the child's status reports mean for the attempt.
//!
//! They are hints, and never complete it. From an agent that has hooks they add only its dialogs. From
//! any other child they are all that is known of its state.

use std::time::{Duration, Instant};

use super::clocks::Clock;
use super::{AttemptMachine, AttemptStage, IDLE_WITHOUT_REPORT};
use crate::model::attempt::AttemptSpec;
use crate::process::program_status::{BlockKind, ProgramState, ProgramStatus};
use crate::runner::{self, Style};

/// How long a program must wait before a person is told. Within this time an agent that has just
/// started gets to work, and a hook that knows of the same dialog tells of it first.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// The least time between two messages that become the task's progress, since each is kept as an event.
const MESSAGE_PAUSE: Duration = Duration::from_secs(1);

/// The child's latest status, and what has been made of it.
pub struct HeardStatus {
    /// `None` for a command.
    style: Option<Style>,
    latest: Option<ProgramStatus>,
    /// True while the attempt needs attention because of `latest`, and not because of a hook.
    is_cause_of_attention: bool,
    /// The last message that became the task's progress.
    shown_message: Option<String>,
    /// True once the reports have taken the place of what the multiplexer sees.
    is_authority: bool,
}

/// Why a program waits for a person.
#[derive(PartialEq)]
enum ReportedWait {
    Dialog { title: String },
    Unreported { reason: String },
}

impl HeardStatus {
    pub fn of(spec: &AttemptSpec) -> Self {
        let agent = spec.task.agent();
        Self {
            style: agent.map(|agent| runner::of(&agent.runner).style()),
            latest: None,
            is_cause_of_attention: false,
            shown_message: None,
            is_authority: false,
        }
    }

    /// True if the multiplexer's guess at the child's state is to be ignored.
    pub fn overrules_multiplexer(&self) -> bool {
        let state = self.latest.as_ref().map(|status| status.state);
        self.is_authority || matches!(state, Some(ProgramState::Working | ProgramState::Blocked))
    }

    fn has_hooks(&self) -> bool {
        !matches!(self.style, None | Some(Style::Plain | Style::OneShot))
    }
}

impl AttemptMachine {
    /// True once the child's reports have made its state known, though it has no hooks.
    pub fn knows_state_from_reports(&self) -> bool {
        self.heard.is_authority
    }

    /// Takes the child's present status. Call it after every event, whether or not it has changed.
    pub fn hear_status(&mut self, status: Option<ProgramStatus>, now: Instant) {
        if status != self.heard.latest {
            self.on_status_changed(status, now);
        }
        if self.is_work_over() {
            self.withdraw_reported_wait();
            return;
        }
        let is_told = self.state.attention.is_some() || self.state.open_question().is_some();
        if is_told || self.reported_wait().is_none() {
            self.stop_clock(Clock::ReportedWait);
        } else if !self.clocks.contains_key(&Clock::ReportedWait) {
            self.start_clock(Clock::ReportedWait, SETTLING_TIME, now);
        }
        self.show_status_message(now);
    }

    /// The child has waited long enough for a person to be told.
    pub(super) fn tell_of_reported_wait(&mut self, now: Instant) {
        let Some(wait) = self.reported_wait() else {
            return;
        };
        self.heard.is_cause_of_attention = true;
        self.heard.is_authority |= self.stage == AttemptStage::Working;
        match wait {
            ReportedWait::Dialog { title } => self.on_dialog_opened(&title),
            ReportedWait::Unreported { reason } => self.on_idle_without_report(reason, now),
        }
    }

    fn on_status_changed(&mut self, status: Option<ProgramStatus>, now: Instant) {
        let wait_before = self.reported_wait();
        self.heard.latest = status;
        self.alive(now);
        if self.is_work_over() {
            return;
        }
        let is_plain_at_work =
            self.heard.style == Some(Style::Plain) && self.stage == AttemptStage::Working;
        if is_plain_at_work && !self.heard.is_authority {
            self.heard.is_authority = true;
            self.end_wait();
        }
        match self.reported_wait() {
            wait if wait == wait_before => {}
            // No hook says that a dialog has closed, so this ends one that a hook told of too.
            None => self.end_wait(),
            Some(_) if self.heard.is_cause_of_attention => self.tell_of_reported_wait(now),
            Some(_) => {}
        }
    }

    fn reported_wait(&self) -> Option<ReportedWait> {
        let status = self.heard.latest.as_ref()?;
        let message = status.message.as_deref();
        let reason = match status.state {
            ProgramState::Working => return None,
            ProgramState::Blocked => {
                let title = message.unwrap_or(title_for(status.kind)).to_owned();
                return Some(ReportedWait::Dialog { title });
            }
            // Hooks tell when a turn ends, and a command or a one-shot agent ends by exiting.
            _ if self.heard.style != Some(Style::Plain) || !self.awaits_report() => return None,
            ProgramState::Idle | ProgramState::Done => IDLE_WITHOUT_REPORT,
            ProgramState::Error => "its agent stopped with an error and has not reported",
        };
        let reason = match message {
            Some(message) => format!("{reason}: {message}"),
            None => reason.to_owned(),
        };
        Some(ReportedWait::Unreported { reason })
    }

    fn withdraw_reported_wait(&mut self) {
        if self.heard.is_cause_of_attention {
            self.end_wait();
        }
    }

    fn end_wait(&mut self) {
        self.heard.is_cause_of_attention = false;
        self.stop_clock(Clock::Unattended);
        self.state.attention = self.idle_attention();
    }

    /// An agent that has hooks only repeats its session's name, so its message is not shown.
    pub(super) fn show_status_message(&mut self, now: Instant) {
        let may_show = !self.heard.has_hooks() && !self.clocks.contains_key(&Clock::StatusMessage);
        if may_show
            && let Some(status) = &self.heard.latest
            && status.state == ProgramState::Working
            && status.message.is_some()
            && status.message != self.heard.shown_message
        {
            self.state.progress.clone_from(&status.message);
            self.heard.shown_message.clone_from(&status.message);
            self.start_clock(Clock::StatusMessage, MESSAGE_PAUSE, now);
        }
    }
}

/// The title of a dialog whose program gave no message.
fn title_for(kind: Option<BlockKind>) -> &'static str {
    match kind {
        Some(BlockKind::Permission) => "it asks for permission",
        Some(BlockKind::Question) => "it asks a question",
        Some(BlockKind::Auth) => "it asks for a login",
        None => "it waits for input",
    }
}
