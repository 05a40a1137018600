//! Brings a run into being, and gives it a supervisor: here, or in the background.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::{Context, land};
use crate::attempt::child::Child;
use crate::attempt::teardown::register_nested_run;
use crate::executor::IfOutOfReach;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::pane::Server;
use crate::model::run::RunRecord;
use crate::model::task::{TaskRecord, TaskState};
use crate::process::lock::Lock;
use crate::process::{background, own_program, take_stdin};
use crate::store::files::{self, Durability};
use crate::store::{KnownProjects, Missions, RunDir};
use crate::supervisor::inherit::NewTask;
use crate::supervisor::{self, SupervisorMode};
use crate::{executor, mux};

/// A run that is on record, and that this process may have the right to supervise.
pub struct RunHandle {
    pub dir: RunDir,
    pub run: RunRecord,
    pub notices: Vec<String>,
    /// The run's lock and where its panes go. `None` if the run has settled, or has another supervisor.
    charge: Option<(Lock, Server)>,
}

/// All that a run is created from.
pub(super) struct NewRun {
    pub run: RunRecord,
    pub tasks: Vec<NewTask>,
    pub script: Option<String>,
    pub notices: Vec<String>,
}

/// Writes a new run, which appears whole or not at all, and takes its lock.
pub(super) fn create(
    context: &Context,
    NewRun {
        mut run,
        tasks,
        script,
        notices,
    }: NewRun,
) -> Result<RunHandle> {
    let records = tasks.iter().map(|task| &task.record);
    check_queued(&run, records, IfOutOfReach::Refuse)?;
    let server = mux::choose(run.options.mux)?;
    if let Some(name) = &run.mission {
        Missions::of(&context.project).open(name)?;
    }
    run.task_count = tasks.len();
    let draft = context.project.draft_run(&run)?;
    for task in &tasks {
        task.write_into(&draft.dir)?;
    }
    if let Some(text) = script {
        files::write(
            &draft.dir.script_path(),
            text.as_bytes(),
            Durability::Synced,
        )?;
    }
    draft.keep_parent_session(&mut run)?;
    let (dir, lock) = draft.publish()?;
    KnownProjects::remember(&context.project);
    if let Some(parent) = Child::enclosing()? {
        register_nested_run(&parent.dir, &dir)?;
    }
    Ok(RunHandle {
        dir,
        run,
        notices,
        charge: Some((lock, server)),
    })
}

pub(super) fn check_queued<'a>(
    run: &RunRecord,
    tasks: impl Iterator<Item = &'a TaskRecord> + Clone,
    if_out_of_reach: IfOutOfReach,
) -> Result<()> {
    executor::check_runnable(
        run,
        tasks
            .filter(|task| matches!(task.state, TaskState::Queued { .. }) && task.follows.is_none())
            .map(|task| &task.spec),
        if_out_of_reach,
    )
}

impl RunHandle {
    /// A run whose lock the caller has taken, with its panes to go to `server`.
    pub(super) fn to_supervise(
        dir: RunDir,
        run: RunRecord,
        notices: Vec<String>,
        lock: Lock,
        server: Server,
    ) -> Self {
        Self {
            dir,
            run,
            notices,
            charge: Some((lock, server)),
        }
    }

    /// A run that has settled, or has another supervisor.
    pub(super) fn to_follow(dir: RunDir, run: RunRecord, notices: Vec<String>) -> Self {
        Self {
            dir,
            run,
            notices,
            charge: None,
        }
    }

    pub fn is_ours_to_supervise(&self) -> bool {
        self.charge.is_some()
    }

    /// Supervises the run in this process, until it ends.
    pub fn supervise(self, on_start: impl FnOnce()) -> Result<()> {
        let Some((lock, server)) = self.charge else {
            return Ok(());
        };
        supervisor::supervise(
            &self.dir,
            lock,
            SupervisorMode::Supervise(server, land::start_driver),
            on_start,
        )
    }

    /// How to get to see the panes, when they will not be in view.
    pub fn directions(&self) -> Option<String> {
        mux::connect(&self.charge.as_ref()?.1).directions(self.run.id.short())
    }

    /// Hands the run to a background process. Its lock goes along as standard input, so it is never without a holder.
    pub fn detach(self) -> Result<RunDir> {
        let Some((lock, server)) = self.charge else {
            return Ok(self.dir);
        };
        self.dir.set_fault(None);
        let mut command = Command::new(own_program()?);
        command
            .args(["internal", "detach"])
            .arg(self.dir.path())
            .arg(serde_json::to_string(&server).during("start a supervisor")?);
        command
            .stdin(lock.into_file())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .current_dir("/")
            .process_group(0);
        let status = command.status().during("start a supervisor")?;
        if status.success() {
            return Ok(self.dir);
        }
        let message = format!("the supervisor could not be started: {status}");
        let hint = format!(
            "`herdr-subagents resume {}` tries again",
            self.run.id.short()
        );
        Err(Error::new(Code::Io, message).hint(hint))
    }
}

/// The middle step of detaching. It returns at once, so the supervisor is nobody's descendant,
/// and a parent agent that ends its shell call's process tree cannot take the run with it.
pub fn start_orphan_supervisor(run: &Path, server: &str) -> Result<()> {
    let mut supervisor = Command::new(own_program()?)
        .args(["internal", "supervise"])
        .arg(run)
        .arg(server)
        .stdout(Stdio::piped())
        .spawn()
        .during("start a supervisor")?;
    // It closes its output once it has a session of its own.
    if let Some(mut pipe) = supervisor.stdout.take() {
        std::io::copy(&mut pipe, &mut std::io::sink()).during("start a supervisor")?;
    }
    background(move || _ = supervisor.wait())
}

/// The last step of detaching. Standard error goes to the run's log from here on, so that has any panic too.
pub fn supervise_in_background(run: &Path, server: &str) -> Result<()> {
    let _ = nix::unistd::setsid();
    let dir = RunDir::at(run.to_owned());
    // A run does not need its log, so it goes on without one.
    if let Ok(log) = files::open_for_append(&dir.supervisor_log_path()) {
        let _ = nix::unistd::dup2_stderr(&log);
    }
    let lock = take_stdin()?;
    let nothing = std::fs::File::create("/dev/null").during("open /dev/null")?;
    nix::unistd::dup2_stdout(&nothing).during("leave the terminal")?;
    let server = serde_json::from_str(server).during("read the multiplexer's address")?;
    let mode = SupervisorMode::Supervise(server, land::start_driver);
    supervisor::supervise(&dir, Lock::inherited(lock.into()), mode, || {})?;
    match land::follow_up(&dir)? {
        land::FollowUp::Created(landing) => landing.detach().map(drop),
        land::FollowUp::None | land::FollowUp::Exists(_) => Ok(()),
    }
}
