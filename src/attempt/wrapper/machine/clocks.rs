//! The attempt's deadlines, and what happens when each passes.

use std::time::Instant;

use super::{AttemptMachine, Stage};
use crate::model::attempt::{Answer, Ending, StopCause};
use crate::model::id::Id;
use crate::model::mail::Control;
use crate::model::task::ErrorKind;
use crate::model::time::{Millis, now};

const NO_ANSWER: &str = "No answer came in time. Decide for yourself, carry on, and state your assumption in your report.";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Clock {
    /// Until the agent is ready, and then until it has taken its prompt.
    Launch,
    UnderWay,
    Timeout,
    /// For a person to say what an interrupted agent should do instead.
    Correction,
    /// For a child that has reported to finish.
    Exit,
    Silence,
}

impl AttemptMachine {
    pub(super) fn pause_timeout_for_questions(&mut self, now: Instant) {
        if self.state.open_question().is_some() {
            let left = self
                .clocks
                .remove(&Clock::Timeout)
                .map(|due| due.saturating_duration_since(now));
            self.paused_timeout = self.paused_timeout.or(left);
        } else if let (Some(left), Stage::Working) = (self.paused_timeout.take(), self.stage) {
            self.clocks.insert(Clock::Timeout, now + left);
        }
    }

    pub fn check_clocks(&mut self, instant: Instant) {
        if self.has_go() && self.run_deadline.is_some_and(|deadline| deadline <= now()) {
            self.end(Ending::Stopped {
                cause: StopCause::Deadline,
            });
        }
        for (question_id, _) in self
            .answers_due
            .extract_if(.., |(_, due)| *due <= instant)
            .collect::<Vec<_>>()
        {
            self.obey(
                Control::Answer {
                    question_id,
                    answer: Answer {
                        id: Id::random(),
                        text: NO_ANSWER.into(),
                    },
                },
                instant,
            );
        }
        for (clock, _) in self
            .clocks
            .extract_if(|_, due| *due <= instant)
            .collect::<Vec<_>>()
        {
            let (kind, message) = match clock {
                // An agent with hooks has dialogs that we do not know of.
                Clock::Launch if self.is_booting && self.prompt.is_none() && self.is_reachable => {
                    self.state.attention = Some("it has not started; its pane may show why".into());
                    continue;
                }
                Clock::Launch => (
                    ErrorKind::LaunchFailed,
                    format!(
                        "the agent did not take its prompt within {}",
                        self.timeouts.launch
                    ),
                ),
                Clock::Timeout => (
                    ErrorKind::Timeout,
                    format!(
                        "it ran past its timeout of {}",
                        self.timeout.unwrap_or_default()
                    ),
                ),
                Clock::Correction => (
                    ErrorKind::Aborted,
                    format!(
                        "it was interrupted, and no correction came within {}",
                        self.timeouts.abort_grace
                    ),
                ),
                Clock::UnderWay => {
                    self.state.under_way = true;
                    continue;
                }
                Clock::Exit => {
                    self.end(Ending::Completed);
                    continue;
                }
                Clock::Silence => {
                    self.state.stalled =
                        self.state.open_question().is_none() && self.state.attention.is_none();
                    continue;
                }
            };
            self.end(Ending::failed(kind, message));
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let run_deadline = self
            .run_deadline
            .filter(|_| self.has_go())
            .map(|deadline| Instant::now() + Millis::between(now(), deadline).duration());
        self.clocks
            .values()
            .chain(self.answers_due.iter().map(|(_, due)| due))
            .copied()
            .chain(run_deadline)
            .min()
    }
}
