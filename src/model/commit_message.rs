//! Commit messages, made from what tasks reported.

use super::report::Report;
use super::spec::TaskSpec;
use super::text::{one_line, printable};

const LONGEST_SUBJECT: usize = 72;
/// The summary of a command that printed nothing.
pub const SILENT_SUMMARY: &str = "exited with status 0";

/// What is known of one task's changes.
#[derive(Debug, Default)]
pub struct ChangeAccount {
    pub task: String,
    pub prompt: Option<String>,
    pub summary: Option<String>,
    /// The report's `commitMessage`.
    pub message: Option<String>,
}

/// One message for the changes of all of `accounts`, of which the first began the work.
/// A subject is always a whole sentence: a text that is too long for one goes into the body.
pub fn compose(accounts: &[ChangeAccount]) -> String {
    let mut paragraphs: Vec<String> = accounts.iter().filter_map(ChangeAccount::text).collect();
    let Some(first) = accounts.first() else {
        return String::new();
    };
    if first.given_message().is_none() {
        let subject = first.subject();
        paragraphs.retain(|paragraph| paragraph.trim_end_matches('.') != subject);
        paragraphs.insert(0, subject);
    }
    paragraphs.join("\n\n") + "\n"
}

impl ChangeAccount {
    pub fn of<Data>(task: &TaskSpec, report: Option<Report<Data>>) -> Self {
        let (summary, message) = report
            .map(|report| (report.summary, report.commit_message))
            .unzip();
        Self {
            task: task.name.clone(),
            prompt: task.agent().map(|agent| agent.prompt.clone()),
            summary,
            message: message.flatten(),
        }
    }

    fn given_message(&self) -> Option<String> {
        let message = printable(self.message.as_deref()?);
        let (subject, body) = message
            .trim()
            .split_once('\n')
            .unwrap_or((message.trim(), ""));
        // Git takes all lines up to the first empty one for the subject.
        let message = format!(
            "{}\n\n{}",
            subject.trim_end(),
            body.trim_start_matches('\n')
        );
        (!subject.is_empty()).then(|| message.trim_end().to_owned())
    }

    fn summary(&self) -> Option<&str> {
        self.summary
            .as_deref()
            .map(str::trim)
            .filter(|summary| *summary != SILENT_SUMMARY)
    }

    fn text(&self) -> Option<String> {
        self.given_message()
            .or_else(|| self.summary().map(printable))
    }

    fn subject(&self) -> String {
        let mut candidates = self.summary().into_iter().chain(self.prompt.as_deref());
        let sentence = candidates.find_map(first_sentence_if_short);
        sentence.unwrap_or_else(|| {
            format!("Apply the changes of the task {}", one_line(&self.task, 40))
        })
    }
}

fn first_sentence_if_short(text: &str) -> Option<String> {
    let line = printable(text.trim().lines().next()?);
    let sentence = line.split(". ").next()?.trim().trim_end_matches('.');
    let fits = !sentence.is_empty() && sentence.chars().count() <= LONGEST_SUBJECT;
    fits.then(|| sentence.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn account(summary: &str) -> ChangeAccount {
        ChangeAccount {
            task: "cart".into(),
            summary: Some(summary.into()),
            ..ChangeAccount::default()
        }
    }

    #[test]
    fn a_given_message_stands_and_later_tasks_add_to_its_body() {
        let given = ChangeAccount {
            message: Some("Add \x1b[1mtax\n# Why\n".into()),
            ..account("unused")
        };
        assert_eq!(
            compose(&[given, account("Fixed a typo.")]),
            "Add tax\n\n# Why\n\nFixed a typo.\n"
        );
    }

    #[test]
    fn the_subject_is_a_whole_sentence_of_the_summary_or_else_of_the_prompt() {
        assert_eq!(compose(&[account("Added tax.")]), "Added tax\n");
        assert_eq!(
            compose(&[account("Added tax. Tests pass.")]),
            "Added tax\n\nAdded tax. Tests pass.\n"
        );
        let long = "word ".repeat(20) + "end";
        let prompted = ChangeAccount {
            prompt: Some("Add tax.\nUse the library.".into()),
            ..account(&long)
        };
        assert_eq!(compose(&[prompted]), format!("Add tax\n\n{long}\n"));
        assert_eq!(
            compose(&[account(SILENT_SUMMARY)]),
            "Apply the changes of the task cart\n"
        );
    }
}
