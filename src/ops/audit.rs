//! What a child was told.

use serde::Serialize;

use super::FoundTask;
use crate::model::error::Result;
use crate::model::spec::Work;
use crate::model::words::words;
use crate::store::{AttemptDir, files};

words! {
    /// What the task's author wrote, what we added to it, or both together.
    PromptView { Authored = "authored", Runtime = "runtime", Effective = "effective" }
}

/// One view of a task's prompts.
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
            write!(
                out,
                "── system prompt ──\n{}\n\n",
                self.system_prompt.trim_end()
            )?;
        }
        let prompt = match self.prompt.as_str() {
            "" => "(nothing was added)",
            prompt => prompt,
        };
        writeln!(out, "── prompt ──\n{prompt}")
    }
}

/// The prompts of the task's latest attempt, or the launch that it wants approved. Otherwise only the authored view
/// is there before it has had an attempt.
pub fn prompt(task: &FoundTask, view: PromptView) -> Result<PromptAudit> {
    let mut audit = PromptAudit {
        view,
        system_prompt: String::new(),
        prompt: String::new(),
    };
    match (view, &task.record.spec.work) {
        (PromptView::Authored, Work::Agent(agent)) => {
            audit.system_prompt = agent.persona_prompt.clone();
            audit.prompt = agent.prompt.clone();
        }
        (PromptView::Authored, Work::Command(command)) => audit.prompt = command.to_string(),
        (PromptView::Runtime, Work::Agent(agent)) => {
            let attempt = latest_attempt(task)?;
            let whole = system_prompt_of(&attempt)?;
            let added = whole.strip_prefix(&agent.persona_prompt).unwrap_or(&whole);
            audit.system_prompt = added.trim().to_owned();
            audit.prompt = attempt.spec()?.note;
        }
        // Nothing is ever added to a command.
        (PromptView::Runtime, Work::Command(_)) => {}
        (PromptView::Effective, _) if let Some(approval) = task.record.next_approval() => {
            let path = task.dir.approval_path(&approval.question.id);
            audit.prompt =
                files::read_text(&path)?.ok_or_else(|| files::damaged(&path, "it is missing"))?;
        }
        (PromptView::Effective, _) => {
            let attempt = latest_attempt(task)?;
            audit.system_prompt = system_prompt_of(&attempt)?;
            // This is not `task.md`, which lacks the prompt if a continued conversation already held it.
            audit.prompt = attempt.spec()?.whole_prompt();
        }
    }
    Ok(audit)
}

fn latest_attempt(task: &FoundTask) -> Result<AttemptDir> {
    task.attempt()
        .map_err(|error| error.hint("`--view authored` shows it as it was written"))
}

fn system_prompt_of(attempt: &AttemptDir) -> Result<String> {
    let text = files::read_text(&attempt.system_prompt_path())?;
    Ok(text.unwrap_or_default())
}
