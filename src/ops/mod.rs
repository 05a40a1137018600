//! One function for each thing that a user can do. They return data; front ends print it.

pub mod audit;
pub mod cancel;
pub mod cleanup;
pub mod doctor;
pub mod history;
pub mod init;
pub mod launch;
pub mod linked;
pub mod log;
pub mod merge;
pub mod message;
pub mod mission;
pub mod results;
pub mod run_list;
pub mod schedule;
pub mod setup;
mod source;
pub mod start;
pub mod wait;

use std::path::{Path, PathBuf};

use crate::git;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::run::RunRecord;
use crate::model::task::TaskRecord;
use crate::model::text::quoted;
use crate::model::vars;
use crate::model::view::{RunView, TaskView};
use crate::mux;
use crate::store::{AttemptDir, Project, RunDir, TaskDir, Tracker};

/// Where a command was given.
#[derive(Debug, Clone)]
pub struct Context {
    pub project: Project,
    pub cwd: PathBuf,
}

impl Context {
    pub fn discover(project_flag: Option<&Path>) -> Result<Self> {
        let cwd = std::env::current_dir().during("find the current folder")?;
        let inherited = std::env::var_os(vars::PROJECT)
            .filter(|root| !root.is_empty())
            .map(PathBuf::from);
        let root = match project_flag.map(Path::to_owned).or(inherited) {
            Some(named) => named
                .canonicalize()
                .ok()
                .filter(|root| root.is_dir())
                .ok_or_else(|| {
                    Error::new(
                        Code::Usage,
                        format!("the project {} is not a folder", named.display()),
                    )
                    .hint("give `--project` a folder that exists")
                })?,
            None => git::top_level(&cwd).unwrap_or(&cwd).to_owned(),
        };
        // Records are JSON, which has no way to hold any other name.
        if let Some(path) = [&root, &cwd]
            .into_iter()
            .find(|path| path.to_str().is_none())
        {
            return Err(Error::new(
                Code::Usage,
                format!("the name of {} is not UTF-8", path.display()),
            )
            .hint("rename that folder"));
        }
        Ok(Self {
            project: Project::at(root),
            cwd,
        })
    }

    pub fn status(&self, run: &str) -> Result<RunView> {
        Ok(Tracker::open(&self.project.find_run(run)?)?.view)
    }

    pub fn find_task(&self, run: &str, task: &str) -> Result<FoundTask> {
        let run_dir = self.project.find_run(run)?;
        let (run, tracker) = (run_dir.load()?, Tracker::open(&run_dir)?);
        let view = tracker.view.task(task)?.clone();
        let dir = tracker
            .task_dir(view.order)
            .cloned()
            .ok_or_else(|| Error::new(Code::UnknownTask, "the task's folder is gone"))?;
        Ok(FoundTask {
            record: dir.load()?,
            run_dir,
            run,
            dir,
            view,
        })
    }
}

pub struct FoundTask {
    pub run_dir: RunDir,
    pub run: RunRecord,
    pub dir: TaskDir,
    pub record: TaskRecord,
    pub view: TaskView,
}

impl FoundTask {
    /// Its latest attempt.
    pub fn attempt(&self) -> Result<AttemptDir> {
        match self.record.attempts {
            0 => Err(self.wrong_state(format_args!(
                "is {} and has had no attempt",
                self.view.status
            ))),
            latest => Ok(self.dir.attempt(latest)),
        }
    }

    pub fn focus(&self) -> Result<()> {
        let pane = self
            .attempt()?
            .pane()
            .ok_or_else(|| self.wrong_state("has no pane"));
        pane.and_then(|pane| mux::connect(&pane.server).focus(&pane))
            .map_err(|error| match error.hint {
                None => error.hint(format!(
                    "`herdr-subagents logs {}` shows its transcript",
                    self.address()
                )),
                Some(_) => error,
            })
    }

    fn wrong_state(&self, complaint: impl std::fmt::Display) -> Error {
        Error::new(
            Code::WrongState,
            format!("task {} {complaint}", quoted(&self.view.name)),
        )
    }

    /// `RUN TASK`, as typed on the command line.
    fn address(&self) -> String {
        crate::model::view::address(&self.run.id, &self.view.name, self.view.order)
    }
}

/// Goes to the pane that started the run of the calling child.
pub fn focus_parent() -> Result<()> {
    let run = crate::attempt::child::Child::current()?.dir.task().run();
    let pane = run
        .caller_pane()
        .ok_or_else(|| Error::new(Code::WrongState, "this run was not started from a pane"))?;
    mux::connect(&pane.server).focus(&pane)
}
