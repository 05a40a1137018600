//! One stay in a task's folder, on this process's terminal: get the place ready, run the agent or
//! the shell, and save what changed.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use itertools::Itertools;

use super::foreground::{ForegroundEnd, ForegroundRunner};
use super::standby::StandbyFinisher;
use super::{OpenMode, OpenPlan, StayOutcome, opened_folder};
use crate::model::attempt::AttemptSpec;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::id::Id;
use crate::model::paths::path_list;
use crate::model::spec::{TaskSpec, Worktree};
use crate::model::task::Changes;
use crate::model::text::{one_line, quoted};
use crate::model::vars;
use crate::process::environment::Environment;
use crate::process::own_program;
use crate::runner::{self, reopen};
use crate::store::{AttemptDir, Project, files};
use crate::workspace::checkout_lock::{CheckoutGuard, CheckoutLock};
use crate::workspace::environment::drop_git_locations;
use crate::workspace::ports::PortLease;
use crate::workspace::visit::{VisitNote, WorktreeVisit};
use crate::workspace::{Activity, Workspace};

pub struct Stay<'a> {
    mode: OpenMode,
    spec: AttemptSpec,
    attempt: AttemptDir,
    folder: AttemptDir,
    /// The stays and attempts that the caller is inside of, whose hold on a checkout is no obstacle.
    ancestors: Vec<Id>,
    environment: Environment,
    ports: Option<PortLease>,
    foreground: ForegroundRunner,
    visit: Option<WorktreeVisit>,
    hold: Option<CheckoutGuard>,
    tell: &'a dyn Fn(&str),
}

impl<'a> Stay<'a> {
    /// Returns once the person has left and their changes are saved. `on_ready` is called just
    /// before the agent or the shell starts.
    pub(super) fn run(
        plan: OpenPlan,
        caller: Environment,
        tell: &'a dyn Fn(&str),
        on_ready: &mut dyn FnMut(),
    ) -> Result<StayOutcome> {
        let attempt = AttemptDir::at(plan.attempt.clone());
        let standby = StandbyFinisher::start(&attempt, &plan.spec.id, &caller)?;
        let outcome = Self::new(plan, caller, tell).and_then(|stay| stay.run_to_end(on_ready));
        standby.dismiss();
        outcome
    }

    fn run_to_end(mut self, on_ready: &mut dyn FnMut()) -> Result<StayOutcome> {
        let worked = self.get_ready().and_then(|()| self.work(on_ready));
        let left = self.leave();
        // Work that could not be saved matters more than whatever else went wrong.
        let outcome = left?;
        worked?;
        Ok(outcome)
    }

    fn new(plan: OpenPlan, caller: Environment, tell: &'a dyn Fn(&str)) -> Result<Self> {
        let mut spec = plan.spec;
        let attempt = AttemptDir::at(plan.attempt);
        let ancestors = caller.lineage();
        let mut inherited = caller;
        inherited.set(vars::LINEAGE, ancestors.iter().chain([&spec.id]).join(":"));
        if spec.task.worktree.is_some() {
            drop_git_locations(&mut inherited);
        }
        let ports = PortLease::take((&spec.task.checkout, &spec.task.name));
        let port = ports.as_ref().map(|lease| lease.first);
        fill_port(&mut spec.task, port)?;
        let mut stay = Self {
            mode: plan.mode,
            environment: task_environment(&inherited, &spec, port)?,
            folder: opened_folder(&attempt.task()),
            foreground: ForegroundRunner::new(spec.id.clone())?,
            visit: None,
            hold: None,
            spec,
            attempt,
            ancestors,
            ports,
            tell,
        };
        if let Some(worktree) = &stay.spec.task.worktree {
            let workspace = Workspace::of(worktree).with_environment(inherited);
            stay.visit = Some(workspace.begin_visit(stay.visit_note())?);
        }
        Ok(stay)
    }

    fn visit_note(&self) -> VisitNote {
        let subject = format!("{}: changes made after the task", self.spec.task.name);
        let subject = one_line(&subject, 72);
        VisitNote {
            id: self.spec.id.clone(),
            message: format!("{subject}\n\nRun {}, reopened.\n", self.spec.run_id),
            reader_patch: self.folder.path().join("reader-changes.patch"),
        }
    }

    /// Makes and sets up the worktree if the task has one, and takes the checkout's writer lock.
    fn get_ready(&mut self) -> Result<()> {
        files::create_dir(self.folder.path())?;
        if let Some(visit) = &mut self.visit {
            for notice in visit.enter()? {
                (self.tell)(&notice);
            }
            // Git does not check out a folder that has no tracked file.
            let cwd = &self.spec.task.cwd;
            std::fs::create_dir_all(cwd).at("create", cwd)?;
        }
        self.hold = Some(self.take_checkout()?);
        let (Some(visit), Some(worktree)) = (&self.visit, &self.spec.task.worktree) else {
            return Ok(());
        };
        if let Some(setup) = &worktree.setup
            && visit.workspace().needs_setup()?
        {
            visit.turn_to(Activity::SettingUp)?;
            (self.tell)(&format!("Setting up: {setup}"));
            let argv = setup.argv();
            if let Some((program, args)) = argv.split_first() {
                let mut command = self.command(program, &self.spec.task.checkout)?;
                command.args(args);
                self.foreground.run(command)?.check("worktreeSetup")?;
            }
            visit.workspace().record_setup()?;
        }
        let only_reads = self.mode == OpenMode::Agent && self.spec.task.is_reader();
        visit.turn_to(if only_reads {
            Activity::Reading
        } else {
            Activity::Writing
        })
    }

    fn take_checkout(&self) -> Result<CheckoutGuard> {
        let task = &self.spec.task;
        let description = format!(
            "task {} of run {}, which is open in this checkout",
            quoted(&task.name),
            self.spec.run_id.short()
        );
        let mut lock = CheckoutLock::of(&task.checkout, &Project::at(self.spec.project.clone()));
        let taken = lock.try_acquire_as(&self.spec.id, description, &self.ancestors)?;
        taken.map_err(|holder| {
            let message = format!("{} is held by {holder}", task.checkout.display());
            Error::new(Code::WrongState, message).hint("try again once that has ended")
        })
    }

    fn work(&mut self, on_ready: &mut dyn FnMut()) -> Result<()> {
        let command = match self.mode {
            OpenMode::Agent => self.agent_command()?,
            OpenMode::Shell => self.shell_command()?,
        };
        (self.tell)(&self.greeting());
        let running = self.foreground.start(command)?;
        on_ready();
        let end = self.foreground.wait(running)?;
        // A shell's exit code is only that of the last thing typed into it.
        if self.mode == OpenMode::Agent && end != ForegroundEnd::Interrupted {
            end.check("the agent")?;
        }
        Ok(())
    }

    fn greeting(&self) -> String {
        let task = &self.spec.task;
        let mut lines = vec![format!(
            "Task {}, in {}",
            quoted(&task.name),
            task.cwd.display()
        )];
        if let Some(ports) = &self.ports {
            lines.push(format!("${} is {}.", vars::PORT, ports.first));
        }
        if let Some(worktree) = &task.worktree {
            let branch = &worktree.branch;
            lines.push(format!("When you leave, changes are saved to {branch}."));
        }
        lines.join("\n")
    }

    fn agent_command(&self) -> Result<Command> {
        let Some(agent) = self.spec.task.agent() else {
            return Err(Error::new(Code::Unsupported, "the task has no agent"));
        };
        let cwd = &self.spec.task.cwd;
        let runner = runner::of(&agent.runner);
        let program = runner::locate(&*runner, self.environment.get("PATH"), cwd)?;
        let original = self.attempt.session_path();
        let invocation = reopen::invocation(
            &self.folder,
            &original,
            &self.spec,
            agent,
            &own_program()?,
            &self.environment,
        )?;
        let mut command = self.command(program, cwd)?;
        command.args(invocation.args).envs(invocation.env);
        Ok(command)
    }

    fn shell_command(&self) -> Result<Command> {
        let named = self.environment.get("SHELL").filter(|it| !it.is_empty());
        let shell = named.map_or_else(|| OsString::from("/bin/sh"), OsStr::to_owned);
        self.command(shell, &self.spec.task.cwd)
    }

    fn command(&self, program: impl AsRef<OsStr>, cwd: &Path) -> Result<Command> {
        cwd.metadata().at("enter", cwd)?;
        let mut command = Command::new(program);
        command
            .current_dir(cwd)
            .env_clear()
            .envs(self.environment.iter());
        Ok(command)
    }

    /// Saves the conversation and the changes. The writer lock is held until that is done.
    fn leave(mut self) -> Result<StayOutcome> {
        let mut outcome = StayOutcome::default();
        if let (Some(visit), Some(worktree)) = (self.visit.take(), &self.spec.task.worktree) {
            outcome = outcome_of(visit.finish()?, worktree)?;
        }
        if self.mode == OpenMode::Agent && self.hold.is_some() {
            reopen::keep_conversation(&self.folder)?;
        }
        Ok(outcome)
    }
}

fn outcome_of(changes: Changes, worktree: &Worktree) -> Result<StayOutcome> {
    if let Some(reason) = changes.unsaved {
        let message = format!("changes are still in {}: {reason}", worktree.path.display());
        let hint = "mend that in `open --shell`, and leave again";
        return Err(Error::new(Code::GitFailed, message).hint(hint));
    }
    let mut warnings = changes.warnings;
    if !changes.commit_first.is_empty() {
        let files = path_list(&changes.commit_first);
        warnings.push(format!("to merge the changes, first commit your {files}"));
    }
    Ok(StayOutcome {
        branch: (!changes.files.is_empty()).then(|| worktree.branch.clone()),
        changed_files: changes.files,
        warnings,
    })
}

/// Puts `port` wherever the task's author wrote `{{task.port}}`.
fn fill_port(task: &mut TaskSpec, port: Option<u16>) -> Result<()> {
    let Some(marker) = task.port_marker.clone() else {
        return Ok(());
    };
    let Some(port) = port else {
        let message = "the task uses {{task.port}}, and no ten ports in a row are free";
        return Err(Error::new(Code::Io, message));
    };
    for text in task.port_texts_mut() {
        *text = text.replace(&marker, &port.to_string());
    }
    Ok(())
}

/// The variables that the task had, except for its attempt's folder: there is nothing to report to.
fn task_environment(
    inherited: &Environment,
    spec: &AttemptSpec,
    port: Option<u16>,
) -> Result<Environment> {
    let mut environment = inherited.clone();
    environment.set("PWD", &spec.task.cwd);
    for (name, value) in &spec.task.env {
        environment.set(name, value);
    }
    let lineage = inherited.get(vars::LINEAGE).unwrap_or_default();
    environment.set(vars::LINEAGE, lineage);
    environment.set(vars::BIN, own_program()?);
    environment.set(vars::RUN_ID, spec.run_id.as_str());
    environment.set(vars::ATTEMPT, spec.number.to_string());
    environment.set(vars::PROJECT, &spec.project);
    environment.set(vars::TASK, spec.task.name.replace('\0', ""));
    environment.set(vars::SLOT, spec.slot.unwrap_or(0).to_string());
    if let Some(port) = port {
        environment.set(vars::PORT, port.to_string());
    }
    Ok(environment)
}
