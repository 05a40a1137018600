//! The attempt's deadlines, and what happens when each passes.

use std::time::{Duration, Instant};

use super::{AttemptMachine, AttemptStage, IDLE_WITHOUT_REPORT, new_message};
use crate::model::attempt::{Answer, Ending, StopCause};
use crate::model::id::Id;
use crate::model::mail::Control;
use crate::model::question::NO_ANSWER;
use crate::model::task::ErrorKind;
use crate::model::time::{Millis, Time};

/// An agent is told of its timeout when a fifth of it is left, and at most this long before it.
const LONGEST_WRAP_UP: Duration = Duration::from_secs(120);

/// Something that the attempt waits for. Clocks that are due together act in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clock {
    /// Runs until the agent is ready, and again until it has taken its prompt.
    Launch,
    /// Runs for a moment after the work begins, and then sets `under_way`.
    UnderWay,
    /// The task's own timeout.
    Timeout,
    /// Runs while the calls of the response that reached a spending limit finish.
    LastCalls,
    /// Runs while an agent that has no hooks looks idle in an unattended run.
    Unattended,
    /// Runs while the child reports that it waits for a person, until one is told.
    ReportedWait,
    /// Runs for a moment after the message of a status report has been shown.
    StatusMessage,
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
        self.tell_of_timeout(now);
    }

    /// When [`Self::check_clocks`] will next have something to do.
    pub fn next_deadline(&self, now: Instant, time_of_day: Time) -> Option<Instant> {
        let clocks = self.clocks.values().copied();
        let answers = self.answers_due.iter().map(|(_, due)| *due);
        let run = self.until_run_deadline(time_of_day).map(|left| now + left);
        let others = [run, self.wrap_up_time(), self.guards.next_call_deadline()];
        clocks
            .chain(answers)
            .chain(others.into_iter().flatten())
            .min()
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

    /// When the agent is to be told that its timeout is near. `None` once it has been, and while the timeout is paused.
    fn wrap_up_time(&self) -> Option<Instant> {
        if self.was_told_of_timeout || !self.can_be_steered {
            return None;
        }
        let ahead = LONGEST_WRAP_UP.min(self.task_timeout?.duration() / 5);
        self.clocks.get(&Clock::Timeout)?.checked_sub(ahead)
    }

    fn tell_of_timeout(&mut self, now: Instant) {
        if self.wrap_up_time().is_some_and(|time| time <= now) {
            self.was_told_of_timeout = true;
            let timeout = self.task_timeout.unwrap_or_default();
            self.outgoing.push(new_message(format!(
                "Your time is nearly up: you will be stopped at the task's timeout of {timeout}. Wrap up now and call \
                 subagent_report with what you have."
            )));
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
            let text = self.overdue_answer_for_call(&question_id);
            let answer = Answer {
                id: Id::random(),
                text: text.unwrap_or(NO_ANSWER).into(),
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
            Clock::LastCalls => self.stop_if_limit_reached(),
            Clock::Unattended => {
                let reason = self.state.attention.take();
                self.needs_a_person(reason.unwrap_or_else(|| IDLE_WITHOUT_REPORT.into()));
            }
            Clock::ReportedWait => self.tell_of_reported_wait(now),
            Clock::StatusMessage => self.show_status_message(now),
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
        if started_with_prompt && self.is_reachable && !self.is_unattended {
            self.state.attention = Some("it has not started; its pane may show why".into());
            return;
        }
        let limit = self.timeouts.launch;
        let message = format!("the agent did not take its prompt within {limit}");
        self.fail(ErrorKind::LaunchFailed, message);
    }
}
