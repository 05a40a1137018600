//! A project's live and recent runs, kept current at a cost that does not grow with its history.

use std::path::Path;
use std::time::SystemTime;

use serde::Serialize;

use super::{Context, FoundTask};
use crate::model::error::{Code, Error, Result};
use crate::model::run::RunStatus;
use crate::model::task::TaskStatus;
use crate::model::view::{Damage, RunView, TaskView};
use crate::store::{Project, RunDir, Stored, Tracker, snapshot};

/// Older runs are shown only if they are live.
const RECENT: usize = 20;

pub struct RunList {
    /// Newest first.
    pub runs: Vec<ListedRun>,
    project: Project,
    only: Option<RunDir>,
    listed_at: Option<SystemTime>,
}

#[derive(Serialize)]
pub struct Snapshot<'a> {
    runs: Vec<&'a RunView>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    damaged: Vec<Damage>,
}

impl RunList {
    pub fn open(context: &Context, only: Option<&str>) -> Result<Self> {
        let only = only.map(|run| context.project.find_run(run)).transpose()?;
        let mut run_list = Self {
            runs: Vec::new(),
            project: context.project.clone(),
            only,
            listed_at: None,
        };
        run_list.search()?;
        Ok(run_list)
    }

    #[cfg(test)]
    pub fn of(project: Project, views: Vec<RunView>) -> Self {
        let member = |view: RunView| ListedRun {
            dir: RunDir::at(view.record_directory.clone()),
            reading: Reading::Summary(view),
            is_legacy: false,
            read_at: None,
        };
        Self {
            runs: views.into_iter().map(member).collect(),
            project,
            only: None,
            listed_at: None,
        }
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    pub fn is_live(&self) -> bool {
        self.runs.iter().any(ListedRun::is_live)
    }

    /// Lists the runs afresh, and tries the lock of every older one to find those that are live.
    pub fn search(&mut self) -> Result<()> {
        self.runs.iter_mut().for_each(|run| run.read_at = None);
        self.list(true)
    }

    /// Reads what can have changed, and says whether there was any such thing.
    pub fn refresh(&mut self) -> Result<bool> {
        let mut changed = modified(&self.project.runs_folder()) != self.listed_at;
        if changed {
            self.list(false)?;
        }
        self.runs
            .iter_mut()
            .for_each(|run| changed |= run.refresh());
        Ok(changed)
    }

    /// For a caller who knows of a change that the folder's time may be too coarse to show.
    pub fn forget_listing(&mut self) {
        self.listed_at = None;
    }

    pub fn snapshot(&mut self) -> Snapshot<'_> {
        self.runs.iter_mut().for_each(ListedRun::read_tasks);
        let damage = |run: &ListedRun| {
            Some(Damage {
                path: run.dir.path().to_owned(),
                message: run.view().err()?.message.clone(),
            })
        };
        Snapshot {
            runs: self.runs.iter().filter_map(|run| run.view().ok()).collect(),
            damaged: self.runs.iter().filter_map(damage).collect(),
        }
    }

    fn list(&mut self, tries_older: bool) -> Result<()> {
        self.listed_at = modified(&self.project.runs_folder());
        let mut listing = self.project.runs()?;
        let mut dirs: Vec<_> = listing.by_ref().take(RECENT).collect();
        let mut known = std::mem::take(&mut self.runs);
        match &self.only {
            Some(only) => dirs.extend(known.iter().map(|run| &run.dir).chain([only]).cloned()),
            None => {
                dirs.extend(
                    known
                        .iter()
                        .filter(|run| run.is_live())
                        .map(|run| run.dir.clone()),
                );
                dirs.extend(
                    listing
                        .take_while(|_| tries_older)
                        .filter(RunDir::is_supervised),
                );
            }
        }
        // Oldest first, so that a run is met before those linked from it.
        dirs.sort_by(|a, b| a.name().cmp(b.name()));
        dirs.dedup();
        for dir in dirs.into_iter().filter(|dir| dir.path().exists()) {
            let run = match known.iter().position(|run| run.dir == dir) {
                Some(at) => Some(known.swap_remove(at)),
                None => self.is_wanted(&dir).then(|| ListedRun::open(dir)),
            };
            self.runs.extend(run);
        }
        self.runs.reverse();
        Ok(())
    }

    fn is_wanted(&self, dir: &RunDir) -> bool {
        let is_linked = || {
            let parent = snapshot::summary(dir)
                .ok()
                .and_then(|summary| summary.parent_run_id);
            parent.is_some_and(|parent| {
                self.runs
                    .iter()
                    .any(|run| run.dir.short_id() == parent.short())
            })
        };
        self.only
            .as_ref()
            .is_none_or(|only| only == dir || is_linked())
    }
}

/// One run of the run list.
pub struct ListedRun {
    pub dir: RunDir,
    pub is_legacy: bool,
    reading: Reading,
    read_at: Option<SystemTime>,
}

enum Reading {
    /// A settled run, whose tasks are read only when someone looks at it.
    Summary(RunView),
    Whole(Tracker),
    Damaged(Error),
}

impl ListedRun {
    fn open(dir: RunDir) -> Self {
        let read_at = modified(dir.path());
        let reading = match snapshot::summary(&dir) {
            Ok(summary) if summary.status.is_settled() => {
                Reading::Summary(RunView::empty(summary, dir.path()))
            }
            _ => Tracker::open(&dir).map_or_else(Reading::Damaged, Reading::Whole),
        };
        Self {
            is_legacy: matches!(dir.load_any(), Ok(Stored::Legacy(_))),
            dir,
            reading,
            read_at,
        }
    }

    pub fn view(&self) -> Result<&RunView, &Error> {
        match &self.reading {
            Reading::Summary(view) | Reading::Whole(Tracker { view, .. }) => Ok(view),
            Reading::Damaged(error) => Err(error),
        }
    }

    /// A settled run has none before [`Self::read_tasks`].
    pub fn tasks(&self) -> &[TaskView] {
        self.view().map_or(&[], |view| &view.tasks)
    }

    pub fn read_tasks(&mut self) {
        if matches!(&self.reading, Reading::Summary(view) if view.tasks.is_empty()) {
            self.reading = Tracker::open(&self.dir).map_or_else(Reading::Damaged, Reading::Whole);
        }
    }

    /// Whether a process of ours is at work on it. Children go on when their supervisor has crashed.
    pub fn is_live(&self) -> bool {
        let is_working = |task: &TaskView| {
            matches!(task.status, TaskStatus::Running | TaskStatus::Blocked)
                && task.waiting_for.is_none()
        };
        !self.is_legacy
            && self.view().is_ok_and(|view| match view.summary.status {
                RunStatus::Interrupted => view.tasks.iter().any(is_working),
                status => status == RunStatus::Running,
            })
    }

    /// Like [`Context::find_task`], without reading the run's other tasks again.
    pub fn find_task(&self, view: &TaskView) -> Result<FoundTask> {
        let run = self.dir.load()?;
        let dir = match &self.reading {
            Reading::Whole(tracker) => tracker.task_dir(view.order).cloned(),
            _ => None,
        };
        let dir = dir.ok_or_else(|| Error::new(Code::UnknownTask, "the task's folder is gone"))?;
        Ok(FoundTask {
            record: dir.load()?,
            run_dir: self.dir.clone(),
            run,
            dir,
            view: view.clone(),
        })
    }

    fn refresh(&mut self) -> bool {
        if self
            .view()
            .is_ok_and(|view| view.summary.status.is_settled())
        {
            return false;
        }
        if self.is_live()
            && let Reading::Whole(tracker) = &mut self.reading
        {
            if let Err(error) = tracker.refresh() {
                self.reading = Reading::Damaged(error);
            }
            return true;
        }
        let has_stirred = modified(self.dir.path()) != self.read_at || self.dir.is_supervised();
        if has_stirred {
            *self = Self::open(self.dir.clone());
        }
        has_stirred
    }
}

fn modified(folder: &Path) -> Option<SystemTime> {
    folder
        .metadata()
        .and_then(|metadata| metadata.modified())
        .ok()
}
