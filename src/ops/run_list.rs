//! The live and recent runs of one project or of all, kept current at a cost that does not grow with their history.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;
use serde::Serialize;

use super::projects::ProjectScope;
use super::{Context, FoundTask, task_is_gone};
use crate::model::error::{Error, Result};
use crate::model::run::RunStatus;
use crate::model::task::TaskStatus;
use crate::model::usage::Usage;
use crate::model::view::{Damage, RunView, TaskView};
use crate::store::{KnownProjects, Project, RunDir, Stored, Tracker, snapshot};

/// Older runs are shown only if they are live.
const RECENT: usize = 20;

/// The runs that a dashboard shows.
pub struct RunList {
    /// Newest first.
    pub runs: Vec<ListedRun>,
    /// The project in which the list was opened.
    project: Project,
    scope: ProjectScope,
    /// The projects in the scope, as they were last listed.
    projects: Vec<Project>,
    /// If set, the list holds this run and those linked from it, and no other.
    only: Option<RunDir>,
    /// The times of the [`Self::folders`] when they were last listed.
    listed_at: Vec<Option<SystemTime>>,
}

/// The whole list with every task, as JSON shows it.
#[derive(Serialize)]
pub struct Snapshot<'a> {
    runs: Vec<SnapshotRun<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    damaged: Vec<Damage>,
}

#[derive(Serialize)]
struct SnapshotRun<'a> {
    /// Only a list of all projects gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    project: Option<PathBuf>,
    #[serde(flatten)]
    view: &'a RunView,
}

impl RunList {
    /// Lists the live and recent runs in `scope`, or with `only` that run and those linked from it.
    pub fn open(context: &Context, scope: ProjectScope, only: Option<&str>) -> Result<Self> {
        let only = only.map(|run| context.project.find_run(run)).transpose()?;
        let mut run_list = Self {
            runs: Vec::new(),
            project: context.project.clone(),
            scope,
            projects: Vec::new(),
            only,
            listed_at: Vec::new(),
        };
        run_list.search()?;
        Ok(run_list)
    }

    #[cfg(test)]
    pub fn of(project: Project, scope: ProjectScope, views: Vec<RunView>) -> Self {
        let listed = |view: RunView| ListedRun {
            dir: RunDir::at(view.record_directory.clone()),
            reading: Reading::Summary(Box::new(view)),
            is_legacy: false,
            read_at: None,
        };
        Self {
            runs: views.into_iter().map(listed).collect(),
            projects: vec![project.clone()],
            project,
            scope,
            only: None,
            listed_at: Vec::new(),
        }
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    pub fn scope(&self) -> ProjectScope {
        self.scope
    }

    /// The folders that change when a run or a project comes or goes. They need not exist.
    pub fn folders(&self) -> Vec<PathBuf> {
        let mut folders: Vec<_> = self.projects.iter().map(Project::runs_folder).collect();
        if self.scope == ProjectScope::All
            && let Ok(known) = KnownProjects::of_user()
        {
            folders.push(known.folder().to_owned());
        }
        folders
    }

    fn folder_times(&self) -> Vec<Option<SystemTime>> {
        self.folders().iter().map(|it| modified(it)).collect()
    }

    /// What each of the runs has used.
    pub fn usage(&self) -> impl Iterator<Item = Option<Usage>> {
        self.runs.iter().map(|run| run.view().ok()?.usage)
    }

    /// Whether any of the runs is live.
    pub fn is_live(&self) -> bool {
        self.runs.iter().any(ListedRun::is_live)
    }

    /// Lists the runs afresh, and tries the lock of every older one to find those that are live.
    pub fn search(&mut self) -> Result<()> {
        for run in &mut self.runs {
            run.read_at = None;
        }
        self.list(Reach::AllLive)
    }

    /// Reads what can have changed, and says whether there was any such thing.
    pub fn refresh(&mut self) -> Result<bool> {
        let mut changed = self.folder_times() != self.listed_at;
        if changed {
            self.list(Reach::Recent)?;
        }
        for run in &mut self.runs {
            changed |= run.refresh();
        }
        Ok(changed)
    }

    /// For a caller who knows of a change that the folder's time may be too coarse to show.
    pub fn forget_listing(&mut self) {
        self.listed_at.clear();
    }

    /// Reads the tasks of every run, and returns them all.
    pub fn snapshot(&mut self) -> Snapshot<'_> {
        let mut runs = Vec::new();
        let mut damaged = Vec::new();
        for run in &mut self.runs {
            run.read_tasks();
            match run.view() {
                Ok(view) => runs.push(SnapshotRun {
                    project: (self.scope == ProjectScope::All)
                        .then(|| run.dir.project().root().to_owned()),
                    view,
                }),
                Err(error) => damaged.push(Damage {
                    path: run.dir.path().to_owned(),
                    message: error.message.clone(),
                }),
            }
        }
        Snapshot { runs, damaged }
    }

    fn list(&mut self, mut reach: Reach) -> Result<()> {
        // The times come first, so that whatever changes while the folders are read is found the next time.
        self.listed_at = self.folder_times();
        let projects = self.scope.projects(&self.project)?;
        if projects != self.projects {
            self.projects = projects;
            self.listed_at = self.folder_times();
            reach = Reach::AllLive;
        }
        let candidates = self.candidates(reach)?;
        let mut known = std::mem::take(&mut self.runs);
        // They come oldest first, so that a run is met before those linked from it.
        for dir in candidates {
            if let Some(position) = known.iter().position(|run| run.dir == dir) {
                self.runs.push(known.swap_remove(position));
            } else if self.is_wanted(&dir) {
                self.runs.push(ListedRun::open(dir));
            }
        }
        self.runs.reverse();
        Ok(())
    }

    /// The runs that may belong in the list, oldest first.
    fn candidates(&self, reach: Reach) -> Result<Vec<RunDir>> {
        let mut listings = Vec::new();
        for project in &self.projects {
            match project.runs() {
                Ok(runs) => listings.push(runs),
                Err(error) if *project == self.project => return Err(error),
                // Another project that cannot be read hides no other.
                Err(error) => tracing::debug!("a project is left out: {error}"),
            }
        }
        let mut newest_first = listings.into_iter().kmerge_by(RunDir::is_newer_than);
        let mut dirs: Vec<RunDir> = newest_first.by_ref().take(RECENT).collect();
        for run in &self.runs {
            if self.only.is_some() || run.is_live() {
                dirs.push(run.dir.clone());
            }
        }
        if let Some(only) = &self.only {
            dirs.push(only.clone());
        } else if reach == Reach::AllLive {
            dirs.extend(newest_first.filter(RunDir::is_supervised));
        }
        dirs.sort_by(|a, b| (a.name(), a.path()).cmp(&(b.name(), b.path())));
        dirs.dedup();
        dirs.retain(|dir| dir.path().exists());
        Ok(dirs)
    }

    fn is_wanted(&self, dir: &RunDir) -> bool {
        if self.only.as_ref().is_none_or(|only| only == dir) {
            return true;
        }
        let summary = snapshot::summary(dir).ok();
        let Some(parent) = summary.and_then(|summary| summary.parent_run_id) else {
            return false;
        };
        self.runs
            .iter()
            .any(|run| run.dir.short_id() == parent.short())
    }
}

/// How far back a listing looks.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Recent,
    /// It also tries the lock of every older run, which costs more as the history grows.
    AllLive,
}

/// One run of the list.
pub struct ListedRun {
    pub dir: RunDir,
    /// Whether it belongs to the Pi extension.
    pub is_legacy: bool,
    reading: Reading,
    /// The time of the run's folder when it was last read.
    read_at: Option<SystemTime>,
}

/// How much of a run has been read.
enum Reading {
    /// A settled run, whose tasks are read only when someone looks at it.
    Summary(Box<RunView>),
    Whole(Box<Tracker>),
    Damaged(Error),
}

impl Reading {
    fn whole(dir: &RunDir) -> Self {
        match Tracker::open(dir) {
            Ok(tracker) => Self::Whole(Box::new(tracker)),
            Err(error) => Self::Damaged(error),
        }
    }
}

impl ListedRun {
    fn open(dir: RunDir) -> Self {
        let read_at = modified(dir.path());
        let reading = match snapshot::summary(&dir) {
            Ok(summary) if summary.status.is_settled() => Reading::Summary(Box::new(RunView {
                usage: dir.total_usage(),
                ..RunView::empty(summary, dir.path())
            })),
            _ => Reading::whole(&dir),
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
            Reading::Summary(view) => Ok(view),
            Reading::Whole(tracker) => Ok(&tracker.view),
            Reading::Damaged(error) => Err(error),
        }
    }

    /// A settled run has none before [`Self::read_tasks`].
    pub fn tasks(&self) -> &[TaskView] {
        self.view().map_or(&[], |view| &view.tasks)
    }

    /// Reads the tasks of a settled run, unless that has been done.
    pub fn read_tasks(&mut self) {
        if matches!(&self.reading, Reading::Summary(view) if view.tasks.is_empty()) {
            self.reading = Reading::whole(&self.dir);
        }
    }

    /// Whether a process of ours is at work on it. Children go on when their supervisor has crashed.
    pub fn is_live(&self) -> bool {
        let is_working = |task: &TaskView| {
            matches!(task.status, TaskStatus::Running | TaskStatus::Blocked)
                && task.waiting_for.is_none()
        };
        let Ok(view) = self.view() else {
            return false;
        };
        match view.summary.status {
            _ if self.is_legacy => false,
            RunStatus::Running => true,
            RunStatus::Interrupted => view.tasks.iter().any(is_working),
            _ => false,
        }
    }

    /// Like [`Context::find_task`], without reading the run's other tasks again.
    pub fn find_task(&self, view: &TaskView) -> Result<FoundTask> {
        let run = self.dir.load()?;
        match &self.reading {
            Reading::Whole(tracker) => FoundTask::load(run, tracker, view),
            _ => Err(task_is_gone()),
        }
    }

    /// Reads what can have changed, and says whether there was any such thing.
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
        let has_changed = modified(self.dir.path()) != self.read_at || self.dir.is_supervised();
        if has_changed {
            *self = Self::open(self.dir.clone());
        }
        has_changed
    }
}

fn modified(folder: &Path) -> Option<SystemTime> {
    folder
        .metadata()
        .and_then(|metadata| metadata.modified())
        .ok()
}
