//! Waiting for the go, and what starting any child involves.

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::{Child, Command};

use super::{Interruption, Wrapper};
use crate::attempt::handshake::READY;
use crate::model::attempt::Ending;
use crate::model::error::{IoContext, Result};
use crate::model::spec::Work;
use crate::process::sweep;

/// A closing pane signals the child and us together. This lets our own signal tell the true cause.
const HANG_UP_LAG: Duration = Duration::from_millis(30);

impl Wrapper {
    /// Tells the supervisor that the attempt is ready, and waits until it is told to begin.
    pub(super) async fn wait_for_go(&mut self) -> Result<(), Interruption> {
        self.say_ready();
        self.until_go().await
    }

    /// If the supervisor is gone, the closed socket tells the event loop.
    pub(super) fn say_ready(&mut self) {
        let _ = self.supervisor.write_all(READY.as_bytes());
    }

    /// Runs the task's agent or command.
    pub(super) async fn work(&mut self) -> Result<Ending, Interruption> {
        match self.spec.task.work.clone() {
            Work::Agent(agent) => self.run_agent(&agent).await,
            Work::Command(line) => self.run_task_command(&line).await,
        }
    }

    /// A command with the child's environment, sandbox and terminal. It fails if `cwd` is missing, which would
    /// otherwise read as a missing program.
    pub(super) fn command(&self, program: impl AsRef<OsStr>, cwd: &Path) -> Result<Command> {
        cwd.metadata().at("enter", cwd)?;
        let mut command = Command::from(self.command_as_child(program.as_ref(), cwd)?);
        self.terminal.attach(&mut command)?;
        Ok(command)
    }

    /// Starts `command` as the attempt's child.
    pub(super) fn spawn(&mut self, mut command: Command) -> Result<Child> {
        // Recorded first: if we die from here on, someone must look for survivors.
        self.has_processes = true;
        self.publish_state();
        let child = command
            .spawn()
            .at("start", Path::new(command.as_std().get_program()))?;
        self.machine.state.process = child.id().and_then(sweep::identify);
        Ok(child)
    }

    /// Waits for the child to exit, unless the attempt ends first.
    pub(super) async fn wait_for_exit(
        &mut self,
        child: &mut Child,
    ) -> Result<ExitStatus, Interruption> {
        let waited = self.until(child.wait()).await?;
        let status = waited.during("wait for the child")?;
        // An agent exits with success when its pane is closed.
        let may_be_hang_up = !status.success() || self.spec.task.agent().is_some();
        if may_be_hang_up {
            self.until(tokio::time::sleep(HANG_UP_LAG)).await?;
        }
        Ok(status)
    }
}
