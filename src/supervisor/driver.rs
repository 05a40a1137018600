//! The interface between a supervisor and a driver: something that decides, as the run goes, which tasks it has.
//!
//! A driver runs on a thread of its own, where it may block. It can admit a batch, hear of changes to tasks, and end
//! the run. The script host is one.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use serde_json::Value;

use super::admission::{TaskBatch, TaskOrigin};
use super::inherit::NewTask;
use super::{SupervisorEvent, SupervisorSender};
use crate::model::error::{Code, Error, Result};
use crate::model::run::{RunRecord, RunStatus};
use crate::model::task::TaskRecord;
use crate::model::usage::Budget;
use crate::process::cancel::CancelToken;
use crate::scheduler::TaskIndex;
use crate::store::{EventLog, RunDir};

/// What a driver asks of its supervisor.
pub enum DriverRequest {
    /// The driver is back where it was under the last supervisor, and still wants the queued tasks.
    CaughtUp,
    Admit {
        batch: TaskBatch,
        notices: Vec<String>,
    },
    /// Lowers the run's budget to this, bound by bound.
    NarrowBudget(Budget),
    End(DriverEnd),
    /// The driver cannot go on for a fault in its surroundings. The run is left to be resumed.
    Fail(Error),
    /// See [`RunLink::hold_run_open`].
    HoldOpen(bool),
}

/// What becomes the run's `value` and `error`.
#[derive(Debug, Default)]
pub struct DriverEnd {
    pub value: Option<Value>,
    pub error: Option<String>,
    /// The run's status, if it is not to follow from its tasks.
    pub status: Option<RunStatus>,
}

impl DriverEnd {
    pub fn failed(error: impl Into<String>) -> Self {
        Self {
            error: Some(error.into()),
            ..Self::default()
        }
    }
}

/// What a supervisor tells its driver. It stops the driver by closing the channel.
pub enum DriverNews {
    /// The batch or the budget that the driver sent is on record.
    Recorded,
    TaskChanged(Box<TaskRecord>),
}

/// Sends a driver's requests, from any thread. Those that come after the driver was stopped are ignored.
#[derive(Clone)]
pub struct DriverSender(SupervisorSender);

impl DriverSender {
    pub fn send(&self, request: DriverRequest) {
        let _ = self.0.send(SupervisorEvent::Driver(request));
    }
}

/// Keeps the run from settling until it is dropped.
pub struct OpenRunGuard(DriverSender);

impl Drop for OpenRunGuard {
    fn drop(&mut self) {
        self.0.send(DriverRequest::HoldOpen(false));
    }
}

/// A driver's view of its run. It has its own copy of the records, which [`Self::changed_tasks`] keeps up to date.
pub struct RunLink {
    pub dir: RunDir,
    pub run: RunRecord,
    pub log: EventLog,
    pub supervisor: DriverSender,
    /// Cancelled when the driver is stopped, for work during which it does not listen.
    pub stopped: CancelToken,
    tasks: Vec<TaskRecord>,
    /// Each task under its name, and under its [`TaskRecord::reference`].
    index_by_key: HashMap<String, TaskIndex>,
    news: mpsc::Receiver<DriverNews>,
    /// Tasks whose changes the driver has not been told of.
    changed: Vec<TaskIndex>,
}

impl RunLink {
    pub(super) fn new(
        dir: RunDir,
        run: RunRecord,
        tasks: Vec<TaskRecord>,
        log: EventLog,
        supervisor: SupervisorSender,
        news: mpsc::Receiver<DriverNews>,
    ) -> Self {
        let mut link = Self {
            dir,
            run,
            log,
            supervisor: DriverSender(supervisor),
            stopped: CancelToken::default(),
            tasks: Vec::new(),
            index_by_key: HashMap::new(),
            news,
            changed: Vec::new(),
        };
        link.add(tasks);
        link
    }

    pub fn tasks(&self) -> &[TaskRecord] {
        &self.tasks
    }

    /// Keeps the run from settling, even after a stop, until the result is dropped. This is for a
    /// driver that changes things outside the run, and must not be cut off half-way.
    pub fn hold_run_open(&self) -> OpenRunGuard {
        self.supervisor.send(DriverRequest::HoldOpen(true));
        OpenRunGuard(self.supervisor.clone())
    }

    /// The task with this name, or else with this [`TaskRecord::reference`].
    pub fn find(&self, key: &str) -> Option<&TaskRecord> {
        self.tasks.get(*self.index_by_key.get(key)?)
    }

    /// Adds all of the tasks to the run or none of them, and returns once that is on record.
    pub fn admit(
        &mut self,
        origin: TaskOrigin,
        tasks: Vec<NewTask>,
        notices: Vec<String>,
    ) -> Result<()> {
        let batch = TaskBatch::write(&self.dir, &self.run, origin, tasks)?;
        let records = batch.tasks().to_vec();
        self.supervisor
            .send(DriverRequest::Admit { batch, notices });
        self.wait_until_recorded()?;
        self.add(records);
        Ok(())
    }

    /// Lowers the run's budget, bound by bound, and returns once that is on record.
    pub fn narrow_budget(&mut self, budget: Budget) -> Result<()> {
        self.supervisor.send(DriverRequest::NarrowBudget(budget));
        self.wait_until_recorded()
    }

    fn wait_until_recorded(&mut self) -> Result<()> {
        loop {
            match self.news.recv() {
                Ok(DriverNews::Recorded) => return Ok(()),
                Ok(DriverNews::TaskChanged(task)) => self.update(*task),
                Err(_) => return Err(Error::new(Code::Io, "the run takes no more tasks")),
            }
        }
    }

    /// The tasks that have started, been queued again or settled since the last call, in that order of time.
    /// If there are none, waits up to `timeout` for one. `None` means that the driver has been stopped.
    pub fn changed_tasks(&mut self, mut timeout: Duration) -> Option<Vec<TaskIndex>> {
        loop {
            if !self.changed.is_empty() {
                timeout = Duration::ZERO;
            }
            match self.news.recv_timeout(timeout) {
                Ok(DriverNews::TaskChanged(task)) => self.update(*task),
                Ok(DriverNews::Recorded) => {}
                Err(RecvTimeoutError::Timeout) => return Some(std::mem::take(&mut self.changed)),
                Err(RecvTimeoutError::Disconnected) => return None,
            }
        }
    }

    fn add(&mut self, tasks: Vec<TaskRecord>) {
        for task in tasks {
            let index = self.tasks.len();
            self.index_by_key.entry(task.reference()).or_insert(index);
            self.index_by_key.insert(task.spec.name.clone(), index);
            self.tasks.push(task);
        }
        self.run.task_count = self.tasks.len();
    }

    fn update(&mut self, task: TaskRecord) {
        let index = task.order.saturating_sub(1);
        if let Some(known) = self.tasks.get_mut(index) {
            *known = task;
            self.changed.push(index);
        }
    }
}
