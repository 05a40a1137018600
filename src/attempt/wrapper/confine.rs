//! Puts the attempt's programs in its sandbox, if it has one, and holds its agent to the limits on models.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use super::Wrapper;
use crate::model::attempt::Ending;
use crate::model::error::{IoContext, Result};
use crate::model::mail::AgentEvent;
use crate::model::runners::BuiltInRunner;
use crate::model::task::ErrorKind;
use crate::policy::models;
use crate::sandbox::{self, Confinement, LaunchToConfine};

impl Wrapper {
    /// Confines the programs that are started from now until [`Self::end_processes`]. `runner` is the
    /// built-in agent among them, if there is one. It does nothing for a task with no sandbox.
    pub(super) fn confine(&mut self, runner: Option<&'static BuiltInRunner>) -> Result<()> {
        if self.spec.task.guards.sandbox.is_none() {
            return Ok(());
        }
        self.confinement = Some(Confinement::prepare(&LaunchToConfine {
            dir: &self.dir,
            spec: &self.spec,
            inherited: &self.inherited,
            environment: &self.environment,
            server: &self.server,
            runner,
        })?);
        Ok(())
    }

    /// Ends the confinement, whose processes must be gone.
    pub(super) fn release_confinement(&mut self) {
        if self.confinement.take().is_some() {
            let notices = sandbox::restore_checkout(&self.dir);
            self.machine.state.notices.extend(notices);
        }
    }

    /// Removes all that the attempt's sandboxes have left, once nothing more is to run.
    pub(super) fn remove_sandbox(&mut self) {
        if self.spec.task.guards.sandbox.is_some() {
            self.confinement = None;
            let notices = sandbox::clean_up(&self.dir);
            self.machine.state.notices.extend(notices);
        }
    }

    /// A command for `program` in `cwd` with the child's environment, inside the present confinement if there is one.
    pub(super) fn command_as_child(&self, program: &OsStr, cwd: &Path) -> Result<Command> {
        let Some(confinement) = &self.confinement else {
            let mut command = Command::new(program);
            command.current_dir(cwd);
            command.env_clear().envs(self.environment.iter());
            return Ok(command);
        };
        // The sandbox would start all the same, and a missing program would read as one that failed.
        which::which_in(program, self.environment.get("PATH"), cwd)
            .map_err(|_| nix::errno::Errno::ENOENT)
            .at("start", Path::new(program))?;
        Ok(confinement.command(program, cwd, &self.environment))
    }

    /// Whether `event` may be acted on. If it shows a model that is ruled out, the attempt ends.
    pub(super) fn admits(&mut self, event: &AgentEvent) -> bool {
        let guards = &self.spec.task.guards;
        let limits = || self.spec.ceilings.models.narrowed_by(&guards.models);
        // An agent takes a part of a name, or an alias, for a model that only it can work out.
        let checked = match event {
            // The pids in a sandbox are not the machine's, and none of its processes can escape the sweep.
            AgentEvent::Spawned { .. } => return guards.sandbox.is_none(),
            AgentEvent::Ready {
                model: Some(model), ..
            } => models::check_model(&limits(), model),
            AgentEvent::Session {
                model: Some(model), ..
            } => models::check_not_denied(&limits(), model),
            _ => return true,
        };
        let Err(refusal) = checked else { return true };
        let reason = format!("it {}", refusal.complaint);
        let record = format!("its model ({reason})");
        let refusals = &mut self.machine.state.refusals;
        // An agent may name its model in more than one event.
        if !refusals.contains(&record) {
            refusals.push(record);
        }
        self.machine
            .end(Ending::failed(ErrorKind::LaunchFailed, reason));
        false
    }
}
