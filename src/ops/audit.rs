//! What a child was told, and what it did.

use serde::Serialize;

use super::FoundTask;
use crate::model::error::Result;
use crate::model::spec::{AgentSpec, Work};
use crate::model::task::TaskRecord;
use crate::model::text::strip_escapes;
use crate::model::words::words;
use crate::runner::transcript::{Entry, Transcript};
use crate::runner::{self, Style};
use crate::store::files::{self, Tail};
use crate::store::{AttemptDir, TaskDir};

words! {
    PromptView { Authored = "authored", Runtime = "runtime", Effective = "effective" }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptAudit {
    pub view: PromptView,
    /// Added to the agent program's own system prompt.
    pub system_prompt: String,
    pub prompt: String,
}

impl std::fmt::Display for PromptAudit {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if !self.system_prompt.is_empty() {
            write!(out, "── system prompt ──\n{}\n\n", self.system_prompt.trim_end())?;
        }
        writeln!(
            out,
            "── prompt ──\n{}",
            if self.prompt.is_empty() { "(nothing was added)" } else { &self.prompt }
        )
    }
}

pub fn prompt(task: &FoundTask, view: PromptView) -> Result<PromptAudit> {
    let (system_prompt, prompt) = match (view, &task.record.spec.work) {
        (PromptView::Authored, Work::Agent(agent)) => (agent.persona_prompt.clone(), agent.prompt.clone()),
        (PromptView::Authored, Work::Command(command)) => (String::new(), command.to_string()),
        (PromptView::Runtime, Work::Command(_)) => Default::default(),
        (_, work) => {
            let attempt =
                task.attempt().map_err(|error| error.hint("`--view authored` shows it as it was written"))?;
            let system_prompt = files::read_text(&attempt.system_prompt_path())?.unwrap_or_default();
            match (view, work) {
                (PromptView::Runtime, Work::Agent(agent)) => (
                    system_prompt.strip_prefix(&agent.persona_prompt).unwrap_or(&system_prompt).trim().into(),
                    attempt.spec()?.note,
                ),
                // A continued conversation had its prompt before this attempt's own message.
                _ => (system_prompt, attempt.spec()?.whole_prompt()),
            }
        }
    };
    Ok(PromptAudit { view, system_prompt, prompt })
}

/// Follows a task's transcript, or a command's output, from one attempt to the next.
pub struct Log {
    dir: TaskDir,
    attempt: u32,
    source: Option<Source>,
}

enum Source {
    Session(Transcript),
    Output(Tail),
}

impl Log {
    pub fn of(dir: TaskDir) -> Self {
        Self { dir, attempt: 0, source: None }
    }

    /// What is new since the last call, and whether the task has settled.
    pub fn read(&mut self) -> Result<(Vec<Entry>, bool)> {
        let task = self.dir.load()?;
        let is_last = task.outcome().is_some()
            || !self.dir.run().is_supervised() && !self.dir.attempt(task.attempts).has_wrapper();
        let mut entries = self.drain(task.attempts != self.attempt);
        if task.attempts != self.attempt {
            self.source = Some(self.open(&task, &self.dir.attempt(task.attempts)));
            self.attempt = task.attempts;
        }
        entries.extend(self.drain(is_last));
        Ok((entries, is_last))
    }

    fn open(&self, task: &TaskRecord, attempt: &AttemptDir) -> Source {
        let has_session = |agent: &&AgentSpec| runner::of(&agent.runner).style() != Style::OneShot;
        let Some(agent) = task.spec.agent().filter(has_session) else {
            return Source::Output(Tail::new(attempt.output_path(), 0));
        };
        // A continued session begins with what has been shown already.
        let shown =
            if self.source.is_some() { attempt.spec().map_or(0, |spec| spec.session_offset) } else { 0 };
        Source::Session(Transcript::open(&agent.runner, attempt.session_path(), shown))
    }

    fn drain(&mut self, to_the_end: bool) -> Vec<Entry> {
        let mut entries = Vec::new();
        let mut add_line = |line: &[u8]| {
            entries
                .push(Entry::Output { text: String::from_utf8_lossy(&strip_escapes(line)).trim_end().into() })
        };
        match &mut self.source {
            Some(Source::Session(transcript)) => _ = transcript.read(|entry| entries.push(entry)),
            Some(Source::Output(tail)) if to_the_end => tail.for_the_rest(add_line),
            Some(Source::Output(tail)) => tail.for_each_new_line(&mut add_line),
            None => {}
        }
        entries
    }
}
