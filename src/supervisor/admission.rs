//! How tasks enter a run: in batches, whole or not at all, and only with what their origin may ask for.

use std::path::Path;

use super::inherit::NewTask;
use crate::model::error::{Code, Error, Result};
use crate::model::run::RunRecord;
use crate::model::spec::{TaskSpec, Work};
use crate::model::task::TaskRecord;
use crate::model::text::quoted;
use crate::runner;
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
        for task in &tasks {
            origin.check(&task.record.spec, project.root())?;
        }
        let to_run = tasks.iter().filter(|task| task.record.outcome().is_none());
        runner::check_installed(to_run.map(|task| &task.record.spec))?;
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

impl TaskOrigin {
    fn check(self, task: &TaskSpec, project: &Path) -> Result<()> {
        if self != Self::Agent {
            return Ok(());
        }
        let is_project_file = |path: &Path| {
            path.strip_prefix(project)
                .is_ok_and(|inside| !inside.iter().any(|part| part == ".git" || part == ".pi"))
        };
        let forbidden = if matches!(task.work, Work::Command(_)) {
            "run a command"
        } else if task.gate.is_some() {
            "run a gate's command"
        } else if !task.env.is_empty() {
            // An environment can run code too, through PATH and the like.
            "set environment variables"
        } else if !task.output.as_deref().is_none_or(is_project_file) {
            "write an output outside the project's own files"
        } else {
            return Ok(());
        };
        let name = quoted(&task.name);
        let message = format!("task {name}: an inline script may not {forbidden}");
        Err(Error::new(Code::Forbidden, message)
            .hint("the user can save it as a named workflow, or run it from the command line"))
    }
}
