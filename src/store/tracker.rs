//! Keeps a run's view current, re-reading only the tasks that can have changed.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use super::events::EventTail;
use super::snapshot::{load, summary_of, task_view};
use super::{AttemptDir, RunDir, Stored, TaskDir};
use crate::model::error::Result;
use crate::model::event::Event;
use crate::model::run::{RunRecord, RunStatus};
use crate::model::task::TaskStatus;
use crate::model::text::quoted;
use crate::model::usage::Usage;
use crate::model::view::{Damage, RunView};

/// Some file systems keep times no finer than this.
const COARSEST_FILE_TIME: Duration = Duration::from_secs(2);

pub struct Tracker {
    pub dir: RunDir,
    pub view: RunView,
    /// The folder and the needs of each of the view's tasks.
    sources: Vec<(TaskDir, Vec<String>)>,
    events: EventTail,
    /// A task's record is written just before its event, but a crash may come between the two.
    last_status: RunStatus,
    updated_at: SystemTime,
}

impl Tracker {
    pub fn open(dir: &RunDir) -> Result<Self> {
        let events = EventTail::from_now(dir);
        let (view, record) = match load(dir)? {
            Stored::Legacy(legacy) => (legacy.view(dir)?, None),
            Stored::Ours(record) => (
                RunView::empty(summary_of(&record), dir.path()),
                Some(record),
            ),
        };
        let mut tracker = Self {
            dir: dir.clone(),
            last_status: view.summary.status,
            view,
            sources: Vec::new(),
            events,
            updated_at: SystemTime::now(),
        };
        record.map_or(Ok(()), |record| tracker.update(&record, &HashSet::new()))?;
        Ok(tracker)
    }

    /// Brings the view up to date, and returns what has happened since the last call.
    pub fn refresh(&mut self) -> Result<Vec<Event>> {
        let Stored::Ours(record) = load(&self.dir)? else {
            return Ok(Vec::new());
        };
        let events = self.events.new_events();
        self.update(
            &record,
            &events
                .iter()
                .filter_map(|event| Some(event.task.as_ref()?.order))
                .collect(),
        )?;
        Ok(events)
    }

    pub fn task_dir(&self, order: usize) -> Option<&TaskDir> {
        self.sources
            .iter()
            .map(|(dir, _)| dir)
            .find(|dir| dir.order() == order)
    }

    fn update(&mut self, record: &RunRecord, mentioned: &HashSet<usize>) -> Result<()> {
        let supervised = record.status == RunStatus::Running;
        let all_may_differ =
            std::mem::replace(&mut self.last_status, record.status) != record.status;
        let last_look = std::mem::replace(&mut self.updated_at, SystemTime::now());
        for (view, (dir, _)) in self.view.tasks.iter_mut().zip(&self.sources) {
            let is_moving = || match view.status {
                TaskStatus::Queued => {
                    view.waiting_for.is_some() && dir.attempt(view.attempts + 1).path().exists()
                }
                // A wrapper's death changes no file, unless a supervisor sees to it.
                _ => !supervised || has_stirred(&dir.attempt(view.attempts), last_look),
            };
            let is_final = view.completed_at.is_some();
            if !is_final
                && (all_may_differ || mentioned.contains(&view.order) || is_moving())
                && let Ok(task) = dir.load()
            {
                *view = task_view(dir, &task, supervised);
            }
        }
        let known = self.view.tasks.len() + self.view.damaged.len();
        if known < record.task_count {
            for task in self.dir.each_task(record, known)? {
                match task {
                    Ok(task) => {
                        self.view
                            .tasks
                            .push(task_view(&self.dir.task(&task), &task, supervised));
                        self.sources.push((self.dir.task(&task), task.spec.needs));
                    }
                    Err(error) => self.view.damaged.push(Damage {
                        path: self.dir.path().to_owned(),
                        message: error.message,
                    }),
                }
            }
        }
        self.name_unmet_needs();
        self.view.summary = summary_of(record);
        (self.view.value, self.view.error) = (record.value.clone(), record.error.clone());
        self.view.requested_concurrency = record.requested_concurrency;
        self.view.effective_concurrency = record.effective_concurrency;
        self.view.usage = Usage::total(
            self.view
                .tasks
                .iter()
                .filter(|task| task.carried_from.is_none())
                .map(|task| task.usage),
        );
        Ok(())
    }

    fn name_unmet_needs(&mut self) {
        if self.sources.iter().all(|(_, needs)| needs.is_empty()) {
            return;
        }
        let statuses: HashMap<String, TaskStatus> = self
            .view
            .tasks
            .iter()
            .map(|task| (task.name.clone(), task.status))
            .collect();
        for (task, (dir, needs)) in self
            .view
            .tasks
            .iter_mut()
            .zip(&self.sources)
            .filter(|(task, _)| task.status == TaskStatus::Queued)
        {
            let unmet: Vec<_> = needs
                .iter()
                .filter(|need| statuses.get(*need) != Some(&TaskStatus::Completed))
                .map(|need| quoted(need))
                .collect();
            if !unmet.is_empty() {
                task.waiting_for = Some(unmet.join(", "));
            } else if task.waiting_for.is_some() {
                task.waiting_for = dir.attempt(task.attempts + 1).state().waiting_for;
            }
        }
    }
}

/// Every record of an attempt is renamed into its folder, so the folder's time stands for them all.
fn has_stirred(attempt: &AttemptDir, since: SystemTime) -> bool {
    let modified = attempt
        .path()
        .metadata()
        .and_then(|folder| folder.modified());
    !modified.is_ok_and(|modified| {
        since
            .duration_since(modified)
            .is_ok_and(|age| age > COARSEST_FILE_TIME)
    })
}
