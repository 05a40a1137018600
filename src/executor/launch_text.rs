//! What a launch would run, written out for the person who must approve it.

use super::AttemptPlan;
use super::prepare::AttemptDraft;
use crate::model::error::Result;
use crate::model::spec::{Access, TaskSpec, Work};
use crate::model::task::Failure;
use crate::model::text::shell_word;

/// The same plan gives the same text for as long as what it would run stays the same. The inner error is the failure
/// that the launch would meet. Nothing is written.
pub fn describe_launch(plan: &AttemptPlan) -> Result<Result<String, Failure>> {
    let mut draft = AttemptDraft::new(plan);
    if let Err(failure) = draft.fill_all_but_ports() {
        return Ok(Err(failure));
    }
    let task = &draft.task;
    let mut lines = vec![who_and_where(task)];
    for (name, value) in &task.env {
        // A value that the author wrote out may be a secret, and holds no surprise.
        if plan.task.spec.env.get(name) != Some(value) {
            lines.push(format!("with {name}={}", shell_word(value)));
        }
    }
    for gate in task.gates() {
        lines.push(format!("checked by: {}", gate.command));
    }
    lines.push(String::new());
    match &task.work {
        Work::Command(command) => lines.push(command.to_string()),
        Work::Agent(agent) => lines.push(agent.prompt.clone()),
    }
    let note = draft.note()?;
    if !note.is_empty() {
        lines.push(format!("\n---\n\n{note}"));
    }
    Ok(Ok(lines.join("\n")))
}

fn who_and_where(task: &TaskSpec) -> String {
    let folder = task.cwd.display();
    let Some(agent) = task.agent() else {
        return format!("a command, in {folder}");
    };
    let default_model = agent.pi.default_model.as_ref().map(ToString::to_string);
    let mut program = agent.runner.name().to_owned();
    if let Some(model) = agent.model.clone().or(default_model) {
        program += &format!(", {model}");
    }
    let access = match task.access {
        Access::Read => "reads",
        Access::Write => "writes",
    };
    format!("{} ({program}), which {access} in {folder}", agent.persona)
}
