//! The attempt's deadlines, and what happens when each passes.

use std::time::{Duration, Instant};

use super::{AttemptMachine, AttemptStage};
use crate::model::attempt::{Answer, Ending, StopCause};
use crate::model::id::Id;
use crate::model::mail::Control;
use crate::model::task::ErrorKind;
use crate::model::time::{Millis, Time};

pub const NO_ANSWER: &str = "No answer came in time. Decide for yourself, carry on, and state your assumption in your report.";

/// Something that the attempt waits for. Clocks that are due together act in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clock {
    /// Runs until the agent is ready, and again until it has taken its prompt.
    Launch,
    /// Runs for a moment after the work begins, and then sets `under_way`.
    UnderWay,
    /// The task's own timeout.
    Timeout,
    /// Runs until a person says what an interrupted agent should do instead.
    Correction,
    /// Runs until a person replies to an agent that they have been talking to.
    Reply,
    /// Runs while an idle agent is being woken.
    WakeUp,
    /// Runs until a child that has reported finishes.
    Exit,
    /// Starts over at every sign of life.
    Silence,
}

impl AttemptMachine {
    /// Acts on every deadline that has passed. The run's deadline is a time of day, so it is compared
    /// with `time_of_day`; all the others are compared with `now`.
    pub fn check_clocks(&mut self, now: Instant, time_of_day: Time) {
        if self.until_run_deadline(time_of_day) == Some(Duration::ZERO) {
            let cause = StopCause::Deadline;
            self.end(Ending::Stopped { cause });
        }
        self.answer_overdue_questions(now);
        let due_clocks: Vec<_> = self.clocks.extract_if(.., |_, due| *due <= now).collect();
        for (clock, _) in due_clocks {
            self.on_clock_due(clock, now);
        }
        self.pause_timeout_for_people(now);
    }

    /// When [`Self::check_clocks`] will next have something to do.
    pub fn next_deadline(&self, now: Instant, time_of_day: Time) -> Option<Instant> {
        let clocks = self.clocks.values().copied();
        let answers = self.answers_due.iter().map(|(_, due)| *due);
        let run = self.until_run_deadline(time_of_day).map(|left| now + left);
        clocks.chain(answers).chain(run).min()
    }

    pub(super) fn start_clock(&mut self, clock: Clock, length: Duration, now: Instant) {
        self.clocks.insert(clock, now + length);
    }

    pub(super) fn stop_clock(&mut self, clock: Clock) {
        self.clocks.remove(&clock);
    }

    /// Pauses the task's timeout while the agent waits for an answer or a reply, and lets it run on after.
    pub(super) fn pause_timeout_for_people(&mut self, now: Instant) {
        if self.state.open_question().is_some() || self.waits_for_reply() {
            if let Some(due) = self.clocks.remove(&Clock::Timeout) {
                self.paused_timeout = Some(due.saturating_duration_since(now));
            }
        } else if let Some(left) = self.paused_timeout.take()
            && self.stage == AttemptStage::Working
        {
            self.start_clock(Clock::Timeout, left, now);
        }
    }

    /// Before the go, the run's deadline is the supervisor's business.
    fn until_run_deadline(&self, time_of_day: Time) -> Option<Duration> {
        if !self.has_go() {
            return None;
        }
        Some(Millis::between(time_of_day, self.run_deadline?).duration())
    }

    fn answer_overdue_questions(&mut self, now: Instant) {
        let overdue: Vec<_> = self
            .answers_due
            .extract_if(.., |(_, due)| *due <= now)
            .collect();
        for (question_id, _) in overdue {
            let answer = Answer {
                id: Id::random(),
                text: NO_ANSWER.into(),
            };
            self.obey(
                Control::Answer {
                    question_id,
                    answer,
                },
                now,
            );
        }
    }

    fn on_clock_due(&mut self, clock: Clock, now: Instant) {
        match clock {
            Clock::Launch => self.on_launch_overdue(),
            Clock::UnderWay => self.state.under_way = true,
            Clock::Timeout => {
                let timeout = self.task_timeout.unwrap_or_default();
                let message = format!("it ran past its timeout of {timeout}");
                self.fail(ErrorKind::Timeout, message);
            }
            Clock::Correction => {
                let grace = self.timeouts.abort_grace;
                let message = format!("it was interrupted, and no correction came within {grace}");
                self.fail(ErrorKind::Aborted, message);
            }
            Clock::Exit => self.end(Ending::Completed),
            Clock::Reply => self.on_reply_overdue(),
            // With this clock stopped, the agent is woken again.
            Clock::WakeUp => {}
            Clock::Silence => self.on_silence(now),
        }
    }

    fn on_launch_overdue(&mut self) {
        // An agent that starts with its prompt may be showing a dialog that we do not know of.
        let started_with_prompt = self.is_booting && self.unsent_prompt.is_none();
        if started_with_prompt && self.is_reachable {
            self.state.attention = Some("it has not started; its pane may show why".into());
            return;
        }
        let limit = self.timeouts.launch;
        let message = format!("the agent did not take its prompt within {limit}");
        self.fail(ErrorKind::LaunchFailed, message);
    }
}
