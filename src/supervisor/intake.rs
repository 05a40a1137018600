//! Brings tasks into a live run that has no driver. Their folders may be many, so they are written off the
//! supervisor's thread, one batch at a time, since each batch is numbered after the one before it.

use std::collections::VecDeque;

use super::admission::{TaskBatch, TaskOrigin};
use super::inherit::NewTask;
use super::{SupervisorEvent, SupervisorSender};
use crate::model::error::{Code, Error, Result};
use crate::model::limits;
use crate::model::run::RunRecord;
use crate::model::task::TaskRecord;
use crate::model::template::Args;
use crate::process::background;
use crate::scheduler::TaskIndex;
use crate::store::{RunDir, files};

/// Tasks that are to enter a live run, all of them or none.
pub struct Admission {
    pub origin: TaskOrigin,
    pub tasks: Vec<NewTask>,
    /// What the user is told if they are admitted.
    pub notices: Vec<String>,
    pub source: AdmissionSource,
}

/// What brought an [`Admission`], and so is told how it went.
#[derive(Debug, Clone, PartialEq)]
pub enum AdmissionSource {
    /// The request with this key, which also brings these values for `{{args.KEY}}`.
    Request(String, Args),
    /// The group that settled like this in the run that it was followed in, and that got its items there.
    FollowedGroup(Box<TaskRecord>),
    /// The task that stands for these items.
    Expansion(TaskIndex),
}

/// An [`Admission`] whose folders are written, or could not be.
pub struct WrittenAdmission {
    pub batch: Result<TaskBatch>,
    pub notices: Vec<String>,
    pub source: AdmissionSource,
}

/// The admissions that wait for their turn.
pub struct Intake {
    supervisor: SupervisorSender,
    waiting: VecDeque<Admission>,
    is_writing: bool,
}

impl Intake {
    pub fn new(supervisor: SupervisorSender) -> Self {
        Self {
            supervisor,
            waiting: VecDeque::new(),
            is_writing: false,
        }
    }

    pub fn push(&mut self, admission: Admission) {
        self.waiting.push_back(admission);
    }

    pub fn is_idle(&self) -> bool {
        !self.is_writing && self.waiting.is_empty()
    }

    /// Starts on the next admission, unless one is being written. [`SupervisorEvent::Written`] answers.
    pub fn write_next(&mut self, dir: &RunDir, run: &RunRecord) -> Result<()> {
        if self.is_writing {
            return Ok(());
        }
        let Some(admission) = self.waiting.pop_front() else {
            return Ok(());
        };
        self.is_writing = true;
        let dir = dir.clone();
        let run = run.clone();
        let supervisor = self.supervisor.clone();
        background(move || {
            let written = WrittenAdmission {
                batch: write_whole(&dir, &run, admission.origin, admission.tasks),
                notices: admission.notices,
                source: admission.source,
            };
            let _ = supervisor.send(SupervisorEvent::Written(written));
        })
    }

    /// Call it for each [`SupervisorEvent::Written`], before the next [`Self::write_next`].
    pub fn finish_writing(&mut self) {
        self.is_writing = false;
    }
}

fn write_whole(
    dir: &RunDir,
    run: &RunRecord,
    origin: TaskOrigin,
    tasks: Vec<NewTask>,
) -> Result<TaskBatch> {
    let total = run.task_count + tasks.len();
    if total > limits::TASKS {
        let limit = limits::TASKS;
        let message = format!("the run would have {total} tasks, over the limit of {limit}");
        return Err(Error::new(Code::InvalidInput, message).hint("put the rest in another run"));
    }
    // A batch that failed half-way has left folders with the numbers that this one gets.
    for task in dir.task_dirs()? {
        if task.order() > run.task_count {
            files::remove_dir(task.path())?;
        }
    }
    TaskBatch::write(dir, run, origin, tasks)
}
