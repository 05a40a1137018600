//! One function for each thing that a user can do. They return data; front ends print it.

pub mod add;
pub mod audit;
mod branches;
pub mod cancel;
pub mod cleanup;
pub mod diff;
pub mod doctor;
pub mod history;
pub mod init;
pub mod land;
pub mod launch;
pub mod linked;
pub mod log;
pub mod merge;
pub mod message;
pub mod mission;
pub mod open;
pub mod pause;
pub mod projects;
mod request;
pub mod results;
pub mod resume;
mod retry_choice;
mod rivalry;
pub mod run_list;
pub mod run_log;
pub mod schedule;
pub mod setup;
mod source;
pub mod start;
pub mod summary;
pub mod tools;
pub mod verdicts;
pub mod wait;

use std::path::{Path, PathBuf};

use crate::attempt::child::Child;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::run::RunRecord;
use crate::model::spec::TaskSpec;
use crate::model::task::TaskRecord;
use crate::model::text::quoted;
use crate::model::vars;
use crate::model::view::{RunView, TaskView, address};
use crate::mux;
use crate::policy::authority;
use crate::store::{AttemptDir, KnownProjects, Project, RunDir, TaskDir, Tracker};

/// Where a command was given.
#[derive(Debug, Clone)]
pub struct Context {
    pub project: Project,
    pub cwd: PathBuf,
    /// The caller is an agent under `mcp --no-commands`. All that it supplies has the rights of an inline script.
    pub no_commands: bool,
    /// The caller named the project, so no run is looked for in another.
    pub keeps_to_project: bool,
}

impl Context {
    /// For a caller with all of the user's rights.
    pub fn new(project: Project, cwd: PathBuf) -> Self {
        Self {
            project,
            cwd,
            no_commands: false,
            keeps_to_project: false,
        }
    }

    /// Fails if one of `tasks`, which the caller wrote, asks for more than the caller may.
    pub fn check_supplied(&self, tasks: &[TaskSpec]) -> Result<()> {
        if self.no_commands {
            for task in tasks {
                authority::check_from_agent(task, self.project.root())?;
            }
        }
        Ok(())
    }

    /// Fails unless the caller may supply a command, as it did in the argument `name`.
    pub fn check_supplied_command(&self, name: &str) -> Result<()> {
        if !self.no_commands {
            return Ok(());
        }
        let message = format!("an agent under --no-commands may not give a {name}");
        Err(Error::new(Code::Forbidden, message)
            .hint("leave it out, or ask the user to run this from the command line"))
    }

    /// Finds the project: the one that `--project` names, else that of the run that we are a child of, else the one
    /// around the current folder.
    pub fn discover(project_flag: Option<&Path>) -> Result<Self> {
        let cwd = std::env::current_dir().during("find the current folder")?;
        let inherited = std::env::var_os(vars::PROJECT).filter(|root| !root.is_empty());
        let project = match project_flag.or(inherited.as_deref().map(Path::new)) {
            Some(root) => named_project(root)?,
            None => Project::around(&cwd),
        };
        check_is_utf8(project.root())?;
        check_is_utf8(&cwd)?;
        // The records may be from an earlier release, or the folder may have become a repository since they were made.
        project.protect_records();
        KnownProjects::remember(&project);
        Ok(Self {
            keeps_to_project: project_flag.is_some(),
            ..Self::new(project, cwd)
        })
    }

    /// The run as it stands now.
    pub fn status(&self, run: &str) -> Result<RunView> {
        let dir = self.project.find_run(run)?;
        Ok(Tracker::open(&dir)?.view)
    }

    /// Finds a task by its name or number, in a run of ours.
    pub fn find_task(&self, run: &str, task: &str) -> Result<FoundTask> {
        let run_dir = self.project.find_run(run)?;
        let run = run_dir.load()?;
        let tracker = Tracker::open(&run_dir)?;
        FoundTask::load(run, &tracker, tracker.view.task(task)?)
    }
}

fn named_project(root: &Path) -> Result<Project> {
    match root.canonicalize() {
        Ok(folder) if folder.is_dir() => Ok(Project::at(folder)),
        _ => {
            let message = format!("the project {} is not a folder", root.display());
            Err(Error::new(Code::Usage, message).hint("give `--project` a folder that exists"))
        }
    }
}

/// Records are JSON, which has no way to hold any other name.
fn check_is_utf8(path: &Path) -> Result<()> {
    if path.to_str().is_none() {
        let message = format!("the name of {} is not UTF-8", path.display());
        return Err(Error::new(Code::Usage, message).hint("rename that folder"));
    }
    Ok(())
}

/// A task that the user named, with all that is needed to act on it.
pub struct FoundTask {
    pub run_dir: RunDir,
    pub run: RunRecord,
    pub dir: TaskDir,
    pub record: TaskRecord,
    pub view: TaskView,
}

impl FoundTask {
    /// Loads the task that `view` shows, of the run that `tracker` follows.
    fn load(run: RunRecord, tracker: &Tracker, view: &TaskView) -> Result<Self> {
        let dir = tracker.task_dir(view.order).ok_or_else(task_is_gone)?;
        Ok(Self {
            run_dir: tracker.dir.clone(),
            run,
            dir: dir.clone(),
            record: dir.load()?,
            view: view.clone(),
        })
    }

    /// Its latest attempt.
    pub fn attempt(&self) -> Result<AttemptDir> {
        self.check_is_no_group()?;
        match self.record.attempts {
            0 => Err(self.wrong_state(format_args!(
                "is {} and has had no attempt",
                self.view.status
            ))),
            latest => Ok(self.dir.attempt(latest)),
        }
    }

    /// The task that stands for a group has no pane, conversation or folder.
    fn check_is_no_group(&self) -> Result<()> {
        let Some(fan_out) = &self.record.spec.fan_out else {
            return Ok(());
        };
        let hint = format!(
            "name one of them; `herdr-subagents status {}` lists them",
            self.run.id.short()
        );
        let complaint = format!("only stands for its {}", fan_out.kind);
        Err(self.wrong_state(complaint).hint(hint))
    }

    /// Brings the pane of its latest attempt into view.
    pub fn focus(&self) -> Result<()> {
        let focused = match self.attempt()?.pane() {
            Some(pane) => mux::connect(&pane.server).focus(&pane),
            None => Err(self.wrong_state("has no pane")),
        };
        match focused {
            Err(error) if error.hint.is_none() => {
                let address = self.address();
                Err(error.hint(format!(
                    "`herdr-subagents logs {address}` shows its transcript"
                )))
            }
            other => other,
        }
    }

    fn wrong_state(&self, complaint: impl std::fmt::Display) -> Error {
        Error::new(
            Code::WrongState,
            format!("task {} {complaint}", quoted(&self.view.name)),
        )
    }

    /// `RUN TASK`, as typed on the command line.
    fn address(&self) -> String {
        address(&self.run.id, &self.view.name, self.view.order)
    }
}

fn task_is_gone() -> Error {
    Error::new(Code::UnknownTask, "the task's folder is gone")
}

/// Goes to the pane that started the run of the calling child.
pub fn focus_parent() -> Result<()> {
    let run = Child::current()?.dir.task().run();
    let pane = run
        .caller_pane()
        .ok_or_else(|| Error::new(Code::WrongState, "this run was not started from a pane"))?;
    mux::connect(&pane.server).focus(&pane)
}
