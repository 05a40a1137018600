//! What an agent knows beyond its task: its persona's memory and its run's mission.
//!
//! Both are read and written here, on the user's machine and outside any worktree or sandbox.

use super::AttemptPlan;
use crate::attempt::report;
use crate::model::attempt::AttemptSpec;
use crate::model::error::Result;
use crate::model::memory::LINES_SHOWN;
use crate::model::spec::TaskSpec;
use crate::store::{AttemptDir, Missions, memory};

/// Gives each agent of `task` its memory and the mission's briefing, as they are now.
pub fn add_to(task: &mut TaskSpec, plan: &AttemptPlan) -> Result<()> {
    let mission = match &plan.mission {
        Some(name) => Missions::of(&plan.run.project()).find(name)?,
        None => None,
    };
    for agent in task.all_agents_mut() {
        agent.mission = mission.as_ref().and_then(|mission| mission.briefing());
        if let Some(own) = &mut agent.memory {
            // It could be read when the run was planned. A fault since then must not stop the whole run.
            own.text =
                memory::recall(own).unwrap_or_else(|error| format!("(It cannot be read: {error})"));
        }
    }
    Ok(())
}

/// Adds the notes of the attempt's report to its persona's memory. It can be done twice.
/// Returns what the user should be told, if anything.
pub fn keep_notes(dir: &AttemptDir, spec: &AttemptSpec) -> Option<String> {
    let own = spec.task.memory_to_write()?;
    let notes = dir.report_without_data()?.notes;
    if notes.is_empty() || !report::has_arrived(dir, spec) {
        return None;
    }
    match memory::add_notes(own, &notes) {
        Ok(false) => None,
        Ok(true) => Some(format!(
            "{} has grown past the {LINES_SHOWN} lines that agents are shown; shorten it",
            own.path().display()
        )),
        Err(error) => Some(format!(
            "notes are only in {}: {error}",
            dir.report_path().display()
        )),
    }
}
