//! Tasks that enter a run with earlier work behind them. That work is copied, so the earlier run may be cleaned up.

use std::path::PathBuf;

use crate::executor::briefing;
use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::task::{Handover, TaskRecord, TaskState};
use crate::store::{AttemptDir, RunDir, Verdict, files};

/// A task on its way into a run, with the earlier work that it brings along.
pub struct NewTask {
    pub record: TaskRecord,
    /// Becomes its latest attempt if it is carried over, else the one before its first.
    pub attempt: Option<AttemptDir>,
    /// The session file that its first conversation starts from.
    pub conversation: Option<PathBuf>,
}

impl From<TaskRecord> for NewTask {
    fn from(record: TaskRecord) -> Self {
        Self {
            record,
            attempt: None,
            conversation: None,
        }
    }
}

impl NewTask {
    /// A settled task of `run`, as it is.
    pub fn carried(run: &RunDir, task: &TaskRecord) -> Self {
        let carried_from = task.carried_from.clone().or(Some(task.run_id.clone()));
        Self {
            record: TaskRecord {
                carried_from,
                ..task.clone()
            },
            ..Self::with_earlier_work(run, task)
        }
    }

    /// A task that is still to settle in the live run `source`, from where it will be carried over.
    pub fn following(source: &Id, task: &TaskRecord) -> Self {
        let record = TaskRecord {
            id: task.id.clone(),
            carried_from: Some(source.clone()),
            follows: Some(source.clone()),
            ..TaskRecord::new(source, task.order, task.spec.clone())
        };
        record.into()
    }

    /// A settled task of `run`, queued again. It goes on in its conversation unless `fresh`.
    pub fn again(run: &RunDir, task: &TaskRecord, fresh: bool) -> Self {
        let earlier = Self::with_earlier_work(run, task);
        let handover = earlier.attempt.as_ref().map(|attempt| {
            let ended = match attempt.verdict(task.spec.has_checks()) {
                Verdict::Ended(ending) => attempt.explain(&ending),
                _ => "it was cut off".into(),
            };
            Handover {
                ended,
                fresh: fresh || !briefing::was_briefed(attempt),
            }
        });
        let record = TaskRecord {
            state: TaskState::Queued { handover },
            guidance: task.guidance.clone(),
            changes: task.pinned_base(),
            script_call: task.script_call.clone(),
            ..TaskRecord::new(&task.run_id, task.order, task.spec.clone())
        };
        Self { record, ..earlier }
    }

    fn with_earlier_work(run: &RunDir, task: &TaskRecord) -> Self {
        let dir = run.task(task);
        let attempt = Some(dir.attempt(task.attempts)).filter(|attempt| attempt.path().exists());
        Self {
            record: task.clone(),
            attempt,
            conversation: files::existing(dir.context_path()),
        }
    }

    /// Creates the task's folder in `run`.
    pub fn write_into(&self, run: &RunDir) -> Result<()> {
        run.task(&self.record).create(&self.record)?;
        self.copy_work_into(run)
    }

    /// Copies its earlier work into its folder in `run`, and leaves the record there as it is.
    pub fn copy_work_into(&self, run: &RunDir) -> Result<()> {
        let dir = run.task(&self.record);
        if let Some(attempt) = &self.attempt {
            attempt.copy_to(&dir.attempt(self.record.attempts))?;
            if self.record.outcome().is_some() {
                files::copy_if_present(&attempt.task().report_path(), &dir.report_path())?;
            }
        }
        if let Some(session) = &self.conversation {
            files::copy_if_present(session, &dir.context_path())?;
        }
        Ok(())
    }
}
