//! Keeps a run's view current. A refresh costs as much as the tasks that can have changed, however many others there are.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, SystemTime};

use super::events::EventTail;
use super::needs::NeedsIndex;
use super::snapshot::{load, summary_of, task_view};
use super::{AttemptDir, RunDir, Stored, TaskDir, files};
use crate::model::error::Result;
use crate::model::event::Event;
use crate::model::limits;
use crate::model::run::{RunRecord, RunStatus};
use crate::model::task::TaskStatus;
use crate::model::time::now;
use crate::model::usage::Usage;
use crate::model::view::{Damage, RunView, TaskView};

/// Some file systems keep times no finer than this.
const COARSEST_FILE_TIME: Duration = Duration::from_secs(2);

/// Follows one run through its records. An index below is a position in `view.tasks`.
pub struct Tracker {
    pub dir: RunDir,
    pub view: RunView,
    /// The folder of each of the view's tasks.
    task_dirs: Vec<TaskDir>,
    needs: NeedsIndex,
    /// The tasks that have begun and not settled. They can change without an event.
    active: BTreeSet<usize>,
    /// What the settled tasks have used.
    settled_usage: Option<Usage>,
    events: EventTail,
    updated_at: SystemTime,
}

impl Tracker {
    /// Reads the whole run. Only what happens from now on is returned by [`Self::refresh`].
    pub fn open(dir: &RunDir) -> Result<Self> {
        let events = EventTail::from_now(dir);
        let stored = load(dir)?;
        let view = match &stored {
            Stored::Legacy(legacy) => legacy.view(dir)?,
            Stored::Ours(record) => RunView::empty(summary_of(record), dir.path()),
        };
        let mut tracker = Self {
            dir: dir.clone(),
            view,
            task_dirs: Vec::new(),
            needs: NeedsIndex::default(),
            active: BTreeSet::new(),
            settled_usage: None,
            events,
            updated_at: SystemTime::now(),
        };
        if let Stored::Ours(record) = &stored {
            tracker.update(record, &[])?;
        }
        Ok(tracker)
    }

    /// Brings the view up to date, and returns what has happened since the last call.
    pub fn refresh(&mut self) -> Result<Vec<Event>> {
        let Stored::Ours(record) = load(&self.dir)? else {
            return Ok(Vec::new());
        };
        let events = self.events.new_events();
        self.update(&record, &events)?;
        Ok(events)
    }

    /// The folder of the task with the number `order`. The Pi extension's tasks have none.
    pub fn task_dir(&self, order: usize) -> Option<&TaskDir> {
        self.task_dirs.get(self.index_of(order)?)
    }

    /// The task with the number `order`.
    pub fn task(&self, order: usize) -> Option<&TaskView> {
        self.view.tasks.get(self.index_of(order)?)
    }

    /// The tasks that have begun and not settled, in order.
    pub fn active_tasks(&self) -> impl Iterator<Item = &TaskView> {
        self.active.iter().map(|index| &self.view.tasks[*index])
    }

    fn index_of(&self, order: usize) -> Option<usize> {
        self.view
            .tasks
            .binary_search_by_key(&order, |task| task.order)
            .ok()
    }

    fn update(&mut self, record: &RunRecord, events: &[Event]) -> Result<()> {
        let is_supervised = record.status == RunStatus::Running;
        let last_look = std::mem::replace(&mut self.updated_at, SystemTime::now());
        for index in self.outdated_tasks(record, events, last_look) {
            self.read_again(index, is_supervised);
        }
        self.read_new_tasks(record, is_supervised)?;
        for index in self.needs.take_affected() {
            self.name_unmet_needs(index);
        }

        self.view.summary = summary_of(record);
        if record.landing.is_some() {
            self.view.landing = self.dir.landing().map(|landing| landing.view);
        }
        self.view.value = record.value.clone();
        self.view.error = record.error.clone();
        self.view
            .provider_limits
            .clone_from(&record.provider_limits);
        self.view
            .provider_limits
            .retain(|limit| limit.until > now());
        self.view.requested_concurrency = record.requested_concurrency;
        self.view.effective_concurrency = record.effective_concurrency;
        let active_usage = Usage::total(self.active_tasks().map(usage_in_this_run));
        self.view.usage = Usage::total([self.settled_usage, active_usage]);
        Ok(())
    }

    /// The tasks whose records may say more than the view does.
    fn outdated_tasks(
        &self,
        record: &RunRecord,
        events: &[Event],
        last_look: SystemTime,
    ) -> BTreeSet<usize> {
        // A task's record is written just before its event, and a crash may have come between the two.
        if record.status != self.view.summary.status {
            return (0..self.task_dirs.len()).collect();
        }
        let mentioned = events
            .iter()
            .filter_map(|event| self.index_of(event.task.as_ref()?.order));
        let may_have_changed = |index: &usize| {
            let task = &self.view.tasks[*index];
            let dir = &self.task_dirs[*index];
            if task.status == TaskStatus::Queued {
                return task.waiting_for.is_some();
            }
            // A wrapper's death changes no file, unless a supervisor records it.
            record.status != RunStatus::Running
                || has_changed_since(&dir.attempt(task.attempts), last_look)
        };
        mentioned
            .chain(self.active.iter().copied().filter(may_have_changed))
            .collect()
    }

    fn read_again(&mut self, index: usize, is_supervised: bool) {
        let has_settled = self.view.tasks[index].completed_at.is_some();
        if has_settled {
            return;
        }
        let dir = &self.task_dirs[index];
        if let Ok(task) = dir.load_to_show() {
            self.view.tasks[index] = task_view(dir, &task, is_supervised);
            self.note_state(index);
        }
    }

    /// Reads the tasks that were admitted since the last look. A damaged one hides no other.
    fn read_new_tasks(&mut self, record: &RunRecord, is_supervised: bool) -> Result<()> {
        let known = self.view.tasks.len() + self.view.damaged.len();
        let admitted = record.task_count.min(limits::TASKS);
        if known >= admitted {
            return Ok(());
        }
        let mut dirs: HashMap<usize, TaskDir> = self
            .dir
            .task_dirs()?
            .into_iter()
            .map(|dir| (dir.order(), dir))
            .collect();
        for order in known + 1..=admitted {
            let added = match dirs.remove(&order) {
                Some(dir) => self.add_task(dir, is_supervised),
                None => Err(files::damaged(
                    &self.dir.path().join("tasks"),
                    format!("task {order} is missing"),
                )),
            };
            if let Err(error) = added {
                self.view.damaged.push(Damage {
                    path: self.dir.path().to_owned(),
                    message: error.message,
                });
            }
        }
        Ok(())
    }

    fn add_task(&mut self, dir: TaskDir, is_supervised: bool) -> Result<()> {
        let task = dir.load_to_show()?;
        let index = self.view.tasks.len();
        self.view.tasks.push(task_view(&dir, &task, is_supervised));
        self.task_dirs.push(dir);
        self.needs.add_task(task.spec.needs);
        self.note_state(index);
        Ok(())
    }

    /// Updates the indexes for a task that was just read. A settled task comes here once.
    fn note_state(&mut self, index: usize) {
        let task = &self.view.tasks[index];
        let has_begun =
            task.status != TaskStatus::Queued || task.attempts > 0 || task.waiting_for.is_some();
        if task.completed_at.is_some() {
            self.active.remove(&index);
            self.settled_usage = Usage::total([self.settled_usage, usage_in_this_run(task)]);
        } else if has_begun || task.usage.is_some() {
            self.active.insert(index);
        } else {
            self.active.remove(&index);
        }
        self.needs
            .set_completed(index, &task.name, task.status == TaskStatus::Completed);
    }

    fn name_unmet_needs(&mut self, index: usize) {
        let task = &mut self.view.tasks[index];
        // A task that is still to be carried over waits for its own run, whatever it needs.
        if task.status != TaskStatus::Queued || task.carried_from.is_some() {
            return;
        }
        task.waiting_for = self.needs.unmet(index);
        if task.waiting_for.is_none() {
            let next_attempt = self.task_dirs[index].attempt(task.attempts + 1);
            task.waiting_for = next_attempt.state().waiting_for;
            if task.waiting_for.is_some() {
                self.active.insert(index);
            }
        }
    }
}

/// A task that was carried over from another run is paid for there.
fn usage_in_this_run(task: &TaskView) -> Option<Usage> {
    task.usage.filter(|_| task.carried_from.is_none())
}

/// Every record of an attempt is renamed into its folder, so the folder's time stands for them all.
fn has_changed_since(attempt: &AttemptDir, last_look: SystemTime) -> bool {
    match attempt
        .path()
        .metadata()
        .and_then(|folder| folder.modified())
    {
        Ok(modified) => modified + COARSEST_FILE_TIME >= last_look,
        Err(_) => true,
    }
}
