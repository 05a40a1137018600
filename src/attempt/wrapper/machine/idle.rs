//! What it means when an agent's turn ends without a report, and how such an agent gets going again.

use std::time::{Duration, Instant};

use super::clocks::Clock;
use super::{AttemptMachine, AttemptStage, new_message};
use crate::model::attempt::Delivery;
use crate::model::question::NO_ANSWER;
use crate::model::task::ErrorKind;

const REMINDER: &str = "You ended your turn without a report, so nobody has received your work. If the task is finished, \
    call subagent_report now. If it is not, carry on, and report when you are done or cannot go further.";
const STILL_WAITING: &str = "You have waited a long time for your background work. If you need its outcome, keep \
    waiting. If you do not, finish the task and call subagent_report.";
const SUBAGENTS_ENDED: &str =
    "Your subagents have finished. Carry on, and end with subagent_report.";
const WAITING_FOR_YOU: &str = "it is waiting for you; reply in its pane, or steer it";
/// How long an agent may take to wake up before it is woken again.
const WAKE_UP_TIME: Duration = Duration::from_secs(30);

/// Why an agent is left idle although it has not reported.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum IdleReason {
    /// A person pressed Esc.
    Interrupted,
    /// It has replied to a person.
    Replied,
    /// Its own subagents or commands are still at work.
    BackgroundWork,
}

impl AttemptMachine {
    /// True while the time of the last key press matters.
    pub fn awaits_correction(&self) -> bool {
        self.clocks.contains_key(&Clock::Correction)
    }

    /// True if the agent is idle because a person pressed Esc.
    pub fn was_interrupted(&self) -> bool {
        self.idle == Some(IdleReason::Interrupted)
    }

    /// A key was pressed in the pane at `time`. The grace for a correction counts from the last one.
    pub fn key_pressed(&mut self, time: Instant) {
        let grace = self.timeouts.abort_grace.duration();
        if let Some(due) = self.clocks.get_mut(&Clock::Correction) {
            *due = (*due).max(time + grace);
        }
    }

    /// True if the wrapper must wake the agent now, because it is idle and has a message to read.
    pub fn take_wake_up(&mut self, now: Instant) -> bool {
        let is_due = self.stage == AttemptStage::Working
            && self.idle.is_some()
            && !self.unread.is_empty()
            && !self.clocks.contains_key(&Clock::WakeUp);
        if is_due {
            self.start_clock(Clock::WakeUp, WAKE_UP_TIME, now);
        }
        is_due
    }

    /// True if the agent is idle, and it is the turn of a person who has been talking to it.
    pub(super) fn waits_for_reply(&self) -> bool {
        self.is_in_conversation && self.idle.is_some()
    }

    /// What the agent needs of a person, if no dialog is open.
    pub(super) fn idle_attention(&self) -> Option<String> {
        if self.waits_for_reply() {
            return Some(WAITING_FOR_YOU.into());
        }
        if !self.awaits_correction() {
            return None;
        }
        let grace = self.timeouts.abort_grace;
        Some(format!(
            "it was interrupted; give it a correction within {grace}"
        ))
    }

    pub(super) fn on_working(&mut self) {
        self.stop_clock(Clock::Launch);
        self.stop_clock(Clock::WakeUp);
        self.idle = None;
        self.stop_waiting_for_a_person();
    }

    pub(super) fn on_typed(&mut self) {
        // Where nobody can type, the prompt came from the agent's own program. In an unattended run, whoever typed it
        // is not waited for.
        if self.is_reachable && !self.is_unattended {
            self.is_in_conversation = true;
            self.was_reminded = false;
        }
    }

    pub(super) fn on_corrected(&mut self) {
        if self.idle == Some(IdleReason::Interrupted) {
            self.on_working();
        }
    }

    /// The agent has been given an instruction, and is on its own again.
    pub(super) fn end_conversation(&mut self) {
        self.is_in_conversation = false;
        if self.idle.is_some() {
            self.stop_waiting_for_a_person();
        }
    }

    pub(super) fn on_reply_overdue(&mut self) {
        self.end_conversation();
        self.outgoing.push(new_message(NO_ANSWER.into()));
    }

    /// An agent that has nothing to wait for is reminded once, and fails the second time.
    pub(super) fn on_turn_ended(&mut self, has_background_work: bool, now: Instant) {
        let hit_output_limit = std::mem::take(&mut self.hit_output_limit);
        self.stop_clock(Clock::Correction);
        self.stop_if_limit_reached();
        let mut receipts = self.state.messages.iter();
        if receipts.any(|receipt| receipt.delivery == Delivery::Queued) {
            // That message will start another turn.
            return;
        }
        if self.is_in_conversation {
            self.leave_idle(IdleReason::Replied);
            self.wait_for_reply(now);
        } else if has_background_work || !self.running_subagents.is_empty() {
            self.leave_idle(IdleReason::BackgroundWork);
        } else if !self.was_reminded {
            self.was_reminded = true;
            self.outgoing.push(new_message(REMINDER.into()));
        } else if hit_output_limit {
            let message =
                "the model's reply was cut off at its output token limit before it reported";
            self.fail(ErrorKind::ProviderError, message);
        } else if let Some(reason) = &self.last_refusal {
            let message = format!("it gave up after an {reason}");
            self.fail(ErrorKind::InvalidReport, message);
        } else {
            let message = "it ended its turn without reporting, even after a reminder";
            self.fail(ErrorKind::MissingReport, message);
        }
    }

    pub(super) fn on_turn_aborted(&mut self, now: Instant) {
        // A transcript may tell of an abort after a later turn has ended.
        if self.idle == Some(IdleReason::Replied) {
            return;
        }
        // The tool calls that waited for answers were aborted with the turn.
        self.state
            .questions
            .retain(|question| question.answer.is_some());
        self.guards.end_all_calls();
        self.leave_idle(IdleReason::Interrupted);
        if self.is_in_conversation {
            self.wait_for_reply(now);
        } else {
            self.start_clock(Clock::Correction, self.timeouts.abort_grace.duration(), now);
            self.state.attention = self.idle_attention();
        }
    }

    pub(super) fn on_subagent_working(&mut self, id: String) {
        if self.subagent_in_dialog.as_ref() == Some(&id) {
            self.subagent_in_dialog = None;
            self.state.attention = self.idle_attention();
        }
        if !self.agent_follows_its_subagents {
            self.running_subagents.insert(id);
        }
    }

    pub(super) fn on_subagent_ended(&mut self, id: String) {
        // Its end closes its dialog, as any other step of it does.
        self.on_subagent_working(id.clone());
        let was_last = self.running_subagents.remove(&id) && self.running_subagents.is_empty();
        if was_last && self.idle == Some(IdleReason::BackgroundWork) {
            self.outgoing.push(new_message(SUBAGENTS_ENDED.into()));
        }
    }

    /// Nothing has happened for a long time. Background work may be a server that never ends, so an
    /// agent that waits for some is asked once whether it still needs to.
    pub(super) fn on_silence(&mut self, now: Instant) {
        if self.state.open_question().is_some() || self.state.attention.is_some() {
            return;
        }
        if self.idle == Some(IdleReason::BackgroundWork) && !self.was_asked_about_waiting {
            self.was_asked_about_waiting = true;
            self.outgoing.push(new_message(STILL_WAITING.into()));
            self.alive(now);
        } else {
            self.state.stalled = true;
        }
    }

    fn leave_idle(&mut self, reason: IdleReason) {
        self.idle = Some(reason);
        self.state.tool = None;
        self.state.times_left_idle += 1;
    }

    fn wait_for_reply(&mut self, now: Instant) {
        self.state.attention = self.idle_attention();
        if let Some(timeout) = self.ask_timeout {
            self.start_clock(Clock::Reply, timeout.duration(), now);
        }
    }

    fn stop_waiting_for_a_person(&mut self) {
        self.stop_clock(Clock::Correction);
        self.stop_clock(Clock::Reply);
        self.state.attention = None;
    }
}
