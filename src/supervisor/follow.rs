//! Carries tasks over from a run that was still live when it was retried, each as it settles there.

use std::time::Duration;

use itertools::Itertools;

use super::inherit::NewTask;
use super::ledger::RunLedger;
use super::{SupervisorEvent, SupervisorSender};
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::run::RunStatus;
use crate::model::task::{ErrorKind, Failure, Outcome, TaskRecord};
use crate::process::background;
use crate::process::watch::FolderWatch;
use crate::scheduler::{SchedulerEvent, TaskIndex};
use crate::store::{RunDir, Tracker};

/// The other run's supervisor may die, which changes no file.
const LIVENESS_INTERVAL: Duration = Duration::from_secs(1);

/// What became of the tasks that this run follows in another.
pub enum FollowNews {
    /// The task has settled there. Its work is copied into this run, and its record is still to be saved.
    Settled {
        record: Box<TaskRecord>,
        /// If it stands for items that came from another task's data: those items, which this run may lack.
        items: Vec<NewTask>,
    },
    /// The task's outcome cannot be had, for this reason.
    Lost(TaskIndex, Error),
    /// Nothing more will settle in this run until someone resumes it.
    Interrupted(Id),
    /// This run's own records cannot be written.
    Fault(Error),
}

/// Watches, on threads of its own, for those of `tasks` that wait for another run.
pub fn start(own: &RunDir, tasks: &[TaskRecord], supervisor: &SupervisorSender) -> Result<()> {
    let awaited = tasks.iter().filter(|task| task.outcome().is_none());
    let by_source = awaited
        .filter_map(|task| Some((task.follows.clone()?, task.clone())))
        .into_group_map();
    for (source, awaited) in by_source {
        let mut follower = Follower {
            own: own.clone(),
            source,
            awaited,
            supervisor: supervisor.clone(),
        };
        background(move || follower.run())?;
    }
    Ok(())
}

/// Has a followed task settle as it has in its own run. Returns what the scheduler must hear.
pub fn carry_over(ledger: &mut RunLedger, record: TaskRecord) -> Vec<SchedulerEvent> {
    let index = record.order - 1;
    let mut events = Vec::new();
    if record.is_completed() && record.unsaved().is_some() {
        events.push(SchedulerEvent::Unsaved(index));
    }
    if let Some(outcome) = record.outcome() {
        events.push(SchedulerEvent::Settle(index, outcome.clone()));
        ledger.stop_following(index, Some(record));
    }
    events
}

/// Has a followed task skipped, because of `error`. Returns what the scheduler must hear.
pub fn give_up(ledger: &mut RunLedger, index: TaskIndex, error: &Error) -> SchedulerEvent {
    let message = format!("its outcome cannot be had from the run that it was left in: {error}");
    let failure = Failure::new(ErrorKind::DependencyFailed, message);
    ledger.stop_following(index, None);
    SchedulerEvent::Settle(index, Outcome::Skipped(failure))
}

struct Follower {
    own: RunDir,
    source: Id,
    /// This run's records of the tasks that have not settled in the source.
    awaited: Vec<TaskRecord>,
    supervisor: SupervisorSender,
}

impl Follower {
    fn run(&mut self) {
        match self.follow() {
            Ok(()) => {}
            Err(error) if error.code == Code::Io => self.tell(FollowNews::Fault(error)),
            Err(error) => {
                for task in &self.awaited {
                    self.tell(FollowNews::Lost(task.order - 1, error.clone()));
                }
            }
        }
    }

    fn follow(&mut self) -> Result<()> {
        let source = self.own.project().find_run(self.source.as_str())?;
        let changes = FolderWatch::of(source.path());
        let mut tracker = Tracker::open(&source)?;
        let mut was_interrupted = false;
        while !self.supervisor.is_closed() {
            self.carry_settled(&tracker)?;
            let status = tracker.view.summary.status;
            if self.awaited.is_empty() {
                break;
            }
            if status.is_settled() {
                return Err(Error::new(Code::DamagedRecord, "its record is missing"));
            }
            if status == RunStatus::Interrupted && !was_interrupted {
                self.tell(FollowNews::Interrupted(self.source.clone()));
                was_interrupted = true;
            }
            changes.wait(LIVENESS_INTERVAL);
            tracker.refresh()?;
        }
        Ok(())
    }

    fn carry_settled(&mut self, source: &Tracker) -> Result<()> {
        let mut position = 0;
        while let Some(own_task) = self.awaited.get(position) {
            // A linked run gives each task the number that it has in its source.
            let view = source.task(own_task.order);
            let has_settled = view.is_some_and(|view| view.completed_at.is_some());
            let Some(dir) = source.task_dir(own_task.order).filter(|_| has_settled) else {
                position += 1;
                continue;
            };
            let mut carried = NewTask::carried(&source.dir, &dir.load()?);
            carried.record.run_id = own_task.run_id.clone();
            carried.copy_work_into(&self.own)?;
            self.tell(FollowNews::Settled {
                items: late_items(&source.dir, &carried.record)?,
                record: Box::new(carried.record),
            });
            self.awaited.swap_remove(position);
        }
        Ok(())
    }

    fn tell(&self, news: FollowNews) {
        let _ = self.supervisor.send(SupervisorEvent::Followed(news));
    }
}

fn late_items(source: &RunDir, group: &TaskRecord) -> Result<Vec<NewTask>> {
    if !group.spec.expands_later() {
        return Ok(Vec::new());
    }
    let tasks = source.load_tasks(&source.load()?)?;
    let is_item = |task: &&TaskRecord| task.spec.group() == Some(&group.spec.name);
    let settled = tasks.iter().filter(|task| task.outcome().is_some());
    Ok(settled
        .filter(is_item)
        .map(|task| NewTask::carried(source, task))
        .collect())
}
