//! In a script's retry, a call that the earlier run made too gets that run's result, or goes on from its failure.

use serde_json::json;

use super::TaskCall;
use crate::model::run::{RunRecord, ScriptRecord};
use crate::model::task::TaskRecord;
use crate::store::RunDir;
use crate::supervisor::inherit::NewTask;

/// The run that a retry was made from.
pub struct Predecessor {
    dir: RunDir,
    tasks: Vec<TaskRecord>,
    successor_name: String,
}

impl Predecessor {
    /// `None` if `run` is no retry, or the run before it cannot be read any more.
    pub fn of(dir: &RunDir, run: &RunRecord) -> Option<Self> {
        let earlier = dir
            .project()
            .find_run(run.parent_run_id.as_ref()?.as_str())
            .ok()?;
        let tasks = earlier.load_tasks(&earlier.load().ok()?).ok()?;
        Some(Self {
            dir: earlier,
            tasks,
            successor_name: dir.name().into(),
        })
    }

    /// The task that the earlier run had for the same call: carried over if it completed, and otherwise queued again.
    pub fn hand_down(
        &self,
        call: &TaskCall,
        run: &RunRecord,
        script: &ScriptRecord,
    ) -> Option<NewTask> {
        // A result's path names its run, and may have been put into a prompt.
        let wanted = json!(call)
            .to_string()
            .replace(&self.successor_name, self.dir.name());
        let wanted: TaskCall = serde_json::from_str(&wanted).ok()?;
        let task = self
            .tasks
            .iter()
            .find(|task| task.script_call.as_ref() == Some(&wanted))?;
        // It may have been cleaned up since it was read, and its results with it.
        if !self.dir.task(task).path().exists() {
            return None;
        } else if task.is_completed() {
            return Some(NewTask::carried(&self.dir, task));
        }
        let mut again = NewTask::again(&self.dir, task, script.fresh);
        if let (Some(agent), Some(model)) = (again.record.spec.agent_mut(), &script.model) {
            agent.use_model(model);
            run.options.ceilings.bound_thinking(agent);
        }
        Some(again)
    }
}
