//! `open`: lets a person into a settled task, to talk to its agent or to work in its folder.
//!
//! The task's record and its attempts stay as they are. What is new goes into the task's `opened`
//! folder, and onto its branch.

mod foreground;
mod pane;
mod standby;
mod stay;

use std::io::{IsTerminal, stdin, stdout};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use self::pane::run_in_pane;
pub use self::standby::finish_if_killed;
use self::stay::Stay;
use super::{Context, FoundTask};
use crate::attempt::child::Child;
use crate::config::settings::Settings;
use crate::model::attempt::AttemptSpec;
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::pane::{MuxChoice, Server};
use crate::model::text::{count, one_line, quoted};
use crate::mux::{self, PaneGroup};
use crate::process::environment::Environment;
use crate::runner::{self, Feature, reopen};
use crate::store::slot_folder::folder_of;
use crate::store::{AttemptDir, TaskDir};
use crate::workspace::Workspace;

/// What the person gets.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum OpenMode {
    Agent,
    Shell,
}

/// What is to be opened, with nothing left to look up in the settings.
#[derive(Serialize, Deserialize)]
struct OpenPlan {
    mode: OpenMode,
    /// The task's last attempt, with a new id and with today's settings.
    spec: AttemptSpec,
    /// The folder of that attempt.
    attempt: PathBuf,
}

/// A task that was found fit to be opened.
pub struct OpenRequest {
    plan: OpenPlan,
    settings: Settings,
    /// The multiplexer that the caller is in.
    server: Option<Server>,
}

/// What came of an `open`.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Opened {
    #[serde(rename_all = "camelCase")]
    InPane { pane_id: String, cwd: PathBuf },
    /// It was in this terminal, and the person has left.
    Left(StayOutcome),
}

/// Where a task's work is, now that the person has left.
#[skip_serializing_none]
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StayOutcome {
    /// Absent if the task has no worktree, or nothing has changed in it.
    pub branch: Option<String>,
    /// All that the branch changes, the task's own work included.
    pub changed_files: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl Opened {
    /// One line for the user.
    pub fn describe(&self, title: &str) -> String {
        let title = quoted(title);
        match self {
            Self::InPane { pane_id, .. } => format!("opened {title} in pane {pane_id}"),
            Self::Left(StayOutcome {
                branch: Some(branch),
                changed_files,
                ..
            }) => {
                let files = count(changed_files.len(), "file");
                format!("left {title}; {files} changed on {branch}")
            }
            Self::Left(_) => format!("left {title}"),
        }
    }
}

/// The folder for all that `open` keeps of a task.
fn opened_folder(task: &TaskDir) -> AttemptDir {
    AttemptDir::at(task.path().join("opened"))
}

/// Whether the task has ever been opened, so that its branch may have moved on from its record.
pub fn was_opened(task: &FoundTask) -> bool {
    opened_folder(&task.dir).path().exists()
}

/// Checks that the task can be opened, and decides where. Nothing is started yet.
pub fn prepare(context: &Context, task: &FoundTask, mode: OpenMode) -> Result<OpenRequest> {
    if Child::enclosing()?.is_some() {
        let message = "`open` is for a person, and does not work inside a task";
        return Err(Error::new(Code::Forbidden, message).hint("`continue` gives a task more work"));
    }
    if mode == OpenMode::Agent {
        check_can_be_reopened(task)?;
    }
    if task.record.outcome().is_none() {
        let hint = format!(
            "`herdr-subagents focus {}` goes to its pane",
            task.address()
        );
        return Err(task.wrong_state("has not settled").hint(hint));
    }
    let settings = Settings::load(context.project.root())?;
    let attempt = task.attempt()?;
    let mut spec = spec_for(task, &attempt, &settings)?;
    if mode == OpenMode::Agent {
        if !attempt.session_path().exists() {
            let hint = "`--shell` gives a shell in its folder";
            return Err(task.wrong_state("saved no conversation").hint(hint));
        }
        check_conversation_is_here(task, &spec)?;
        settings.ceilings.check(&spec.task)?;
        runner::check_installed(std::iter::once(&spec.task))?;
    }
    if let Some(agent) = spec.task.agent_mut() {
        // The agent's own default may have changed since.
        agent.model = agent.model.take().or(attempt.state().model);
        settings.ceilings.bound_thinking(agent);
    }
    Ok(OpenRequest {
        server: surrounding_multiplexer(settings.mux)?,
        plan: OpenPlan {
            mode,
            spec,
            attempt: attempt.path().to_owned(),
        },
        settings,
    })
}

fn check_can_be_reopened(task: &FoundTask) -> Result<()> {
    let name = quoted(&task.view.name);
    let message = match task.record.spec.agent() {
        Some(agent) if reopen::is_supported(&agent.runner) => return Ok(()),
        Some(agent) => {
            let runner = quoted(agent.runner.name());
            format!("task {name} has the runner {runner}, which cannot reopen a conversation")
        }
        None => format!("task {name} is a command, which has no conversation"),
    };
    Err(Error::new(Code::Unsupported, message).hint("`--shell` gives a shell in its folder"))
}

/// A task is opened on this machine, wherever it ran.
fn check_conversation_is_here(task: &FoundTask, spec: &AttemptSpec) -> Result<()> {
    let (Some(machine), Some(agent)) = (spec.task.remote_machine(), spec.task.agent()) else {
        return Ok(());
    };
    if runner::of(&agent.runner).supports(Feature::MovingConversation) {
        return Ok(());
    }
    let complaint = format!(
        "has its conversation on the machine {}",
        quoted(&machine.name)
    );
    let hint =
        "`continue` gives it more work there, and `--shell` gives a shell on its branch here";
    Err(task.wrong_state(complaint).hint(hint))
}

/// The attempt's own spec has its placeholders filled in, and the model that it ended with.
fn spec_for(task: &FoundTask, attempt: &AttemptDir, settings: &Settings) -> Result<AttemptSpec> {
    let mut spec = attempt.spec()?;
    spec.id = Id::random();
    spec.run_id = task.run.id.clone();
    spec.order = task.record.order;
    if let Some(without_port) = spec.task_without_port.take() {
        spec.task = *without_port;
    }
    spec.task.worktree = task.record.pinned_worktree();
    if let Some(worktree) = &mut spec.task.worktree {
        settings.apply_to_worktree(worktree);
        let has_work = !task.view.changed_files.is_empty();
        if has_work && Workspace::of(worktree).tip()?.is_none() {
            let complaint = format!("worked on {}, which has been deleted", worktree.branch);
            return Err(task.wrong_state(complaint));
        }
        // An item's attempt may have been in a folder that has served other items since.
        let folder = folder_of(worktree);
        spec.task.move_worktree(&folder);
    }
    Ok(spec)
}

/// The multiplexer in one of whose panes this process runs. Any other would open the pane out of sight.
fn surrounding_multiplexer(choice: MuxChoice) -> Result<Option<Server>> {
    let server = match mux::choose(choice) {
        Ok(server) => server,
        Err(_) if has_terminal() => return Ok(None),
        Err(error) => return Err(error),
    };
    Ok(mux::connect(&server).caller().map(|_| server))
}

fn has_terminal() -> bool {
    stdin().is_terminal() && stdout().is_terminal()
}

impl OpenRequest {
    /// Whether [`Self::open`] will take this terminal until the person leaves.
    pub fn needs_this_terminal(&self) -> bool {
        self.server.is_none()
    }

    /// Opens the task. In a new pane, this returns as soon as the agent or the shell has started.
    /// `tell` shows a line on this terminal, before either takes it.
    pub fn open(self, tell: &dyn Fn(&str)) -> Result<Opened> {
        if let Some(server) = &self.server {
            let group = PaneGroup {
                label: one_line(self.plan.spec.task.title(), 40),
                short_id: self.plan.spec.run_id.short().into(),
                layout: self.settings.layout,
                launch: self.settings.launch,
            };
            let cwd = self.plan.spec.task.cwd.clone();
            let pane = pane::open(self.plan, server, &group, self.settings.timeouts.launch)?;
            return Ok(Opened::InPane {
                pane_id: pane.id,
                cwd,
            });
        }
        if !has_terminal() {
            let message = "`open` needs a terminal, or a multiplexer in which to open a pane";
            let hint = "`continue` gives a task more work without either";
            return Err(Error::new(Code::Usage, message).hint(hint));
        }
        let environment = Environment::of_caller().in_this_pane();
        let outcome = Stay::run(self.plan, environment, tell, &mut || {})?;
        Ok(Opened::Left(outcome))
    }
}
