//! How tasks enter a run: in batches, whole or not at all, and only with what their origin may ask for.

use super::inherit::NewTask;
use crate::executor::{IfOutOfReach, check_runnable};
use crate::model::error::Result;
use crate::model::run::RunRecord;
use crate::model::task::TaskRecord;
use crate::policy::authority;
use crate::store::RunDir;

/// Who wrote a batch of tasks, and so what they may do.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TaskOrigin {
    /// The run's own records. These tasks were checked when the run was created, or by an earlier supervisor.
    Records,
    /// The user, or a workflow that the user saved.
    User,
    /// An agent. It may start other agents, and nothing else.
    Agent,
}

/// Tasks that their origin may run and whose folders are written. The supervisor admits nothing else.
#[derive(Debug)]
pub struct TaskBatch {
    origin: TaskOrigin,
    tasks: Vec<TaskRecord>,
}

impl TaskBatch {
    /// The tasks that the run has already.
    pub fn recorded(dir: &RunDir, run: &RunRecord) -> Result<Self> {
        Ok(Self {
            origin: TaskOrigin::Records,
            tasks: dir.load_tasks(run)?,
        })
    }

    /// Checks new tasks, and writes their folders after those that `run` counts. They do not count until the batch is
    /// admitted. This may be slow, so it is done by whoever brings the tasks.
    pub fn write(
        dir: &RunDir,
        run: &RunRecord,
        origin: TaskOrigin,
        mut tasks: Vec<NewTask>,
    ) -> Result<Self> {
        let project = dir.project();
        if origin == TaskOrigin::Agent {
            for task in &tasks {
                authority::check_from_agent(&task.record.spec, project.root())?;
            }
        }
        let to_run = tasks.iter().filter(|task| task.record.outcome().is_none());
        check_runnable(
            run,
            to_run.map(|task| &task.record.spec),
            IfOutOfReach::Wait,
        )?;
        for (task, order) in tasks.iter_mut().zip(run.task_count + 1..) {
            task.record.run_id = run.id.clone();
            task.record.order = order;
            task.write_into(dir)?;
        }
        Ok(Self {
            origin,
            tasks: tasks.into_iter().map(|task| task.record).collect(),
        })
    }

    pub fn origin(&self) -> TaskOrigin {
        self.origin
    }

    pub fn tasks(&self) -> &[TaskRecord] {
        &self.tasks
    }

    pub fn into_tasks(self) -> Vec<TaskRecord> {
        self.tasks
    }
}
