//! What a child was told.

use serde::Serialize;

use super::FoundTask;
use crate::model::error::Result;
use crate::model::spec::Work;
use crate::model::words::words;
use crate::store::files;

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
            write!(
                out,
                "── system prompt ──\n{}\n\n",
                self.system_prompt.trim_end()
            )?;
        }
        writeln!(
            out,
            "── prompt ──\n{}",
            if self.prompt.is_empty() {
                "(nothing was added)"
            } else {
                &self.prompt
            }
        )
    }
}

pub fn prompt(task: &FoundTask, view: PromptView) -> Result<PromptAudit> {
    let (system_prompt, prompt) = match (view, &task.record.spec.work) {
        (PromptView::Authored, Work::Agent(agent)) => {
            (agent.persona_prompt.clone(), agent.prompt.clone())
        }
        (PromptView::Authored, Work::Command(command)) => (String::new(), command.to_string()),
        (PromptView::Runtime, Work::Command(_)) => Default::default(),
        (_, work) => {
            let attempt = task
                .attempt()
                .map_err(|error| error.hint("`--view authored` shows it as it was written"))?;
            let system_prompt =
                files::read_text(&attempt.system_prompt_path())?.unwrap_or_default();
            match (view, work) {
                (PromptView::Runtime, Work::Agent(agent)) => (
                    system_prompt
                        .strip_prefix(&agent.persona_prompt)
                        .unwrap_or(&system_prompt)
                        .trim()
                        .into(),
                    attempt.spec()?.note,
                ),
                // A continued conversation had its prompt before this attempt's own message.
                _ => (system_prompt, attempt.spec()?.whole_prompt()),
            }
        }
    };
    Ok(PromptAudit {
        view,
        system_prompt,
        prompt,
    })
}
