//! What comes before the work, and what starting any child involves.

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::{Child, Command};

use super::{Interruption, Wrapper};
use crate::attempt::handshake::READY;
use crate::git::worktree;
use crate::model::attempt::Ending;
use crate::model::error::{IoContext, Result};
use crate::model::id::Id;
use crate::model::spec::{Access, Work};
use crate::process::sweep;
use crate::store::Project;
use crate::store::files::{self, Durability};
use crate::workspace::checkout_lock::CheckoutLock;

const CHECKOUT_POLL: Duration = Duration::from_millis(200);
/// A closing pane signals the child and us together. This lets our own signal tell the true cause.
const HANG_UP_LAG: Duration = Duration::from_millis(30);

impl Wrapper {
    pub(super) async fn prepare_checkout(&mut self) -> Result<(), Interruption> {
        let (access, worktree) = (self.spec.task.access, self.spec.task.worktree.clone());
        if let Some(worktree) = &worktree {
            worktree::ensure(worktree)?;
            // Git does not check out a folder that has no tracked file.
            std::fs::create_dir_all(&self.spec.task.cwd).at("create", &self.spec.task.cwd)?;
        }
        let marker = worktree
            .as_ref()
            .filter(|worktree| worktree.setup.is_some())
            .map(worktree::setup_marker)
            .transpose()?;
        if access == Access::Write || marker.as_ref().is_some_and(|marker| !marker.exists()) {
            self.wait_for_checkout(marker.as_deref().filter(|_| access == Access::Read))
                .await?;
        }
        if let Some((setup, marker)) = worktree
            .and_then(|worktree| worktree.setup)
            .zip(marker.filter(|marker| !marker.exists()))
        {
            self.machine.state.waiting_for = Some("worktreeSetup".into());
            self.run_setup(&setup).await?;
            files::write(&marker, b"", Durability::Synced)?;
        }
        self.machine.state.waiting_for = None;
        Ok(())
    }

    /// A reader needs the hold only to set its worktree up, so it also stops waiting once `set_up` exists.
    async fn wait_for_checkout(&mut self, set_up: Option<&Path>) -> Result<(), Interruption> {
        let (mut checkout_lock, ancestors) = (self.checkout_lock(), self.ancestors());
        while self.hold.is_none() && !set_up.is_some_and(Path::exists) {
            match checkout_lock.try_acquire(&self.spec, &ancestors)? {
                Ok(hold) => self.hold = Some(hold),
                Err(holder) => {
                    if self
                        .machine
                        .state
                        .waiting_for
                        .replace(holder.clone())
                        .is_none()
                    {
                        self.terminal.say(&format!("Waiting for {holder}."));
                    }
                    self.until(tokio::time::sleep(CHECKOUT_POLL)).await?;
                }
            }
        }
        Ok(())
    }

    /// The scheduler keeps a standby clear of its own run's writers, and this of other runs'.
    pub(super) fn may_boot_before_go(&mut self) -> bool {
        if !self.is_standby || self.hold.is_some() {
            return true;
        }
        self.no_writer_since = self.checkout_lock().no_writer_since(&self.ancestors());
        self.no_writer_since.is_some()
    }

    fn checkout_lock(&self) -> CheckoutLock {
        CheckoutLock::of(
            &self.spec.task.checkout,
            &Project::at(self.spec.project.clone()),
        )
    }

    fn ancestors(&self) -> Vec<Id> {
        let mut lineage = self.environment.lineage();
        lineage.pop();
        lineage
    }

    pub(super) async fn wait_for_go(&mut self) -> Result<(), Interruption> {
        self.say_ready();
        self.until_go().await
    }

    /// If the supervisor is gone, the closed socket tells the event loop.
    pub(super) fn say_ready(&mut self) {
        let _ = self.supervisor.write_all(READY.as_bytes());
    }

    pub(super) async fn work(&mut self) -> Result<Ending, Interruption> {
        match self.spec.task.work.clone() {
            Work::Agent(agent) => self.run_agent(&agent).await,
            Work::Command(line) => self.run_task_command(&line).await,
        }
    }

    pub(super) fn command(&self, program: impl AsRef<OsStr>, cwd: &Path) -> Result<Command> {
        cwd.metadata().at("enter", cwd)?;
        let mut command = Command::new(program);
        command
            .current_dir(cwd)
            .env_clear()
            .envs(self.environment.iter());
        self.terminal.attach(&mut command)?;
        Ok(command)
    }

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

    pub(super) async fn wait_for_exit(
        &mut self,
        child: &mut Child,
    ) -> Result<ExitStatus, Interruption> {
        let status = self
            .until(child.wait())
            .await?
            .during("wait for the child")?;
        if !status.success() || self.spec.task.agent().is_some() {
            self.until(tokio::time::sleep(HANG_UP_LAG)).await?;
        }
        Ok(status)
    }
}
