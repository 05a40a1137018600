//! A person's yes or no to one launch of a task that has `approve`.

use serde::{Deserialize, Serialize};

use super::attempt::{Answer, Question};
use super::id::Id;
use super::text::clip;

/// A question goes into events and notifications, so it holds only this much of a long prompt.
const LONGEST_TEXT_SHOWN: usize = 8000;

/// The request for one launch. The whole text of that launch is kept beside the task's record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    /// The number of the only attempt that a yes is good for.
    pub attempt: u32,
    pub question: Question,
}

/// What an answer to an [`Approval`] means.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Consent {
    Given,
    Refused,
}

impl Approval {
    /// `launch` says what would run, and `address` names the task on the command line.
    pub fn new(attempt: u32, launch: &str, address: &str) -> Self {
        let shown = clip(launch, LONGEST_TEXT_SHOWN);
        let mut text = format!("May this task start?\n{shown}");
        if shown != launch {
            text += &format!("\n(There is more. `herdr-subagents prompt {address}` shows it all.)");
        }
        let question = Question {
            id: Id::random(),
            text,
            options: vec!["yes".into(), "no".into()],
            schema: None,
            answer: None,
        };
        Self { attempt, question }
    }
}

impl Consent {
    /// A no may go on with a reason. A yes stands alone, since "yes, but…" approves something else than was shown.
    pub fn of(answer: &Answer) -> Option<Self> {
        let text = answer.text.trim().to_lowercase();
        if matches!(text.trim_end_matches(['.', '!']), "yes" | "y" | "approve") {
            return Some(Self::Given);
        }
        let first_word = text.split(|c: char| !c.is_alphanumeric()).next();
        matches!(first_word, Some("no" | "n" | "deny")).then_some(Self::Refused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_yes_approves() {
        for (text, consent) in [
            ("yes", Some(Consent::Given)),
            (" Y\n", Some(Consent::Given)),
            ("Yes.", Some(Consent::Given)),
            ("no", Some(Consent::Refused)),
            ("No, not on a Friday", Some(Consent::Refused)),
            ("yes, but skip the migration", None),
            ("now", None),
            ("yesterday", None),
        ] {
            let answer = Answer {
                id: Id::random(),
                text: text.into(),
            };
            assert_eq!(Consent::of(&answer), consent, "{text}");
        }
    }

    #[test]
    fn a_question_that_leaves_something_out_says_so() {
        let text_of = |launch: &str| Approval::new(1, launch, "3f2a deploy").question.text;
        assert_eq!(text_of("short"), "May this task start?\nshort");
        assert!(text_of(&"x".repeat(20_000)).contains("prompt 3f2a deploy"));
    }
}
