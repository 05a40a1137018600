//! Decides when a watchdog looks, and what follows from what it finds. It does no I/O.

use itertools::Itertools;

/// A writer that has ignored a warning this often will not heed it the next time.
const MOST_EQUAL_WARNINGS: usize = 3;
const MOST_FAILURES_IN_A_ROW: u32 = 3;

/// What a look needs to know of the earlier ones.
#[derive(Debug, PartialEq)]
pub struct LookRequest {
    /// The tree of files that the last look found in order. It is not looked at again.
    pub approved_files: Option<String>,
    pub warnings: Vec<String>,
}

/// How one look ended.
pub enum LookOutcome {
    /// The writer has changed nothing since it began, or since the last approval, so no reviewer was started.
    NothingNew,
    /// Nothing is wrong with this tree of files.
    Approved {
        files: String,
    },
    Warning {
        objections: String,
        explanation: String,
    },
    Failed(String),
}

/// What the wrapper must do after a look.
#[derive(Debug, Default, PartialEq)]
pub struct LookEffects {
    /// A message for the writer.
    pub steer: Option<String>,
    /// Something that the user should be told of the watchdog.
    pub notice: Option<String>,
}

/// The watchdog of one attempt. It takes one look at a time.
pub struct WatchdogSchedule {
    every_calls: u64,
    calls_at_last_look: u64,
    /// The latest look began during the call that made it due, and so may not have seen what that call wrote.
    was_early: bool,
    /// An early look found nothing new, so it is taken again once that call has ended.
    must_look_again: bool,
    is_looking: bool,
    has_stopped: bool,
    approved_files: Option<String>,
    warnings: Vec<String>,
    failures_in_a_row: u32,
}

impl WatchdogSchedule {
    pub fn new(every_calls: u64) -> Self {
        Self {
            every_calls,
            calls_at_last_look: 0,
            was_early: false,
            must_look_again: false,
            is_looking: false,
            has_stopped: false,
            approved_files: None,
            warnings: Vec::new(),
            failures_in_a_row: 0,
        }
    }

    /// Begins a look if one is due, now that the writer has begun `calls` tool calls in all. A look does not wait
    /// for a call to end, since a build or a test may take minutes.
    pub fn begin_look(&mut self, calls: u64, is_in_call: bool) -> Option<LookRequest> {
        if self.is_looking || self.has_stopped {
            return None;
        }
        let new_calls = calls.saturating_sub(self.calls_at_last_look);
        let has_call_ended = !is_in_call || new_calls > 0;
        if new_calls >= self.every_calls {
            self.calls_at_last_look = calls;
            self.was_early = is_in_call;
        } else if self.must_look_again && has_call_ended {
            self.was_early = false;
        } else {
            return None;
        }
        self.must_look_again = false;
        self.is_looking = true;
        Some(LookRequest {
            approved_files: self.approved_files.clone(),
            warnings: self.warnings.clone(),
        })
    }

    pub fn end_look(&mut self, outcome: LookOutcome) -> LookEffects {
        self.is_looking = false;
        match outcome {
            LookOutcome::NothingNew => {
                self.must_look_again = self.was_early;
                LookEffects::default()
            }
            LookOutcome::Approved { files } => {
                self.failures_in_a_row = 0;
                self.approved_files = Some(files);
                LookEffects::default()
            }
            LookOutcome::Warning {
                objections,
                explanation,
            } => {
                self.failures_in_a_row = 0;
                self.warn(objections, &explanation)
            }
            LookOutcome::Failed(cause) => {
                self.failures_in_a_row += 1;
                self.has_stopped = self.failures_in_a_row >= MOST_FAILURES_IN_A_ROW;
                let consequence = if self.has_stopped {
                    "has stopped"
                } else {
                    "missed a look"
                };
                LookEffects {
                    steer: None,
                    notice: Some(format!("{consequence}, because it failed ({cause})")),
                }
            }
        }
    }

    fn warn(&mut self, objections: String, explanation: &str) -> LookEffects {
        let words = words_of(&objections);
        self.warnings.push(objections);
        let times = self
            .warnings
            .iter()
            .filter(|warning| words_of(warning) == words)
            .count();
        self.has_stopped = times >= MOST_EQUAL_WARNINGS;
        LookEffects {
            steer: Some(format!(
                "A watchdog warns:\n{explanation}\n\nCorrect this, or say in your report why it is mistaken."
            )),
            notice: self
                .has_stopped
                .then(|| format!("has stopped, after giving the same warning {times} times")),
        }
    }
}

/// Two warnings are equal if they differ only in case, spacing and punctuation.
fn words_of(warning: &str) -> String {
    let words = warning.split(|letter: char| !letter.is_alphanumeric());
    words
        .filter(|word| !word.is_empty())
        .join(" ")
        .to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning(text: &str) -> LookOutcome {
        LookOutcome::Warning {
            objections: text.into(),
            explanation: text.into(),
        }
    }

    #[test]
    fn it_looks_after_enough_calls_and_once_at_a_time() {
        let mut schedule = WatchdogSchedule::new(3);
        assert_eq!(schedule.begin_look(2, false), None);
        assert!(schedule.begin_look(4, false).is_some());
        assert_eq!(schedule.begin_look(9, false), None);
        let effects = schedule.end_look(LookOutcome::Approved {
            files: "tree".into(),
        });
        assert_eq!(effects, LookEffects::default());
        assert_eq!(schedule.begin_look(6, false), None);
        assert_eq!(
            schedule
                .begin_look(7, false)
                .unwrap()
                .approved_files
                .unwrap(),
            "tree"
        );
    }

    #[test]
    fn a_look_that_came_before_the_calls_edit_is_taken_once_more() {
        let mut schedule = WatchdogSchedule::new(5);
        assert!(schedule.begin_look(5, true).is_some());
        schedule.end_look(LookOutcome::NothingNew);
        assert_eq!(schedule.begin_look(5, true), None);
        assert!(schedule.begin_look(6, true).is_some());
        schedule.end_look(LookOutcome::NothingNew);
        assert_eq!(schedule.begin_look(9, false), None);
        assert!(schedule.begin_look(10, false).is_some());
    }

    #[test]
    fn the_third_equal_warning_is_the_last() {
        let mut schedule = WatchdogSchedule::new(1);
        let texts = [
            "Keep the API.",
            "No tests",
            "keep  the api",
            "- Keep the API",
        ];
        for (text, calls) in texts.into_iter().zip(1..) {
            assert!(schedule.begin_look(calls, false).is_some());
            let effects = schedule.end_look(warning(text));
            assert!(effects.steer.unwrap().contains(text));
            assert_eq!(effects.notice.is_some(), calls == 4);
        }
        assert_eq!(schedule.begin_look(100, false), None);
    }

    #[test]
    fn a_failure_is_told_to_the_user_alone_and_the_third_in_a_row_is_the_last() {
        let mut schedule = WatchdogSchedule::new(1);
        for calls in 1..=3 {
            assert!(schedule.begin_look(calls, false).is_some());
            let effects = schedule.end_look(LookOutcome::Failed("429".into()));
            assert_eq!(effects.steer, None);
            assert!(effects.notice.unwrap().contains("429"));
        }
        assert_eq!(schedule.begin_look(100, false), None);
    }
}
