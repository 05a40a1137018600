//! Gets the attempt's checkout ready, and tells a worktree what the attempt is doing in it.

use std::time::Duration;

use super::{Interruption, Wrapper};
use crate::git::Git;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::id::Id;
use crate::model::spec::{Access, Worktree};
use crate::process::background;
use crate::process::cancel::CancelToken;
use crate::store::Project;
use crate::workspace::checkout_lock::CheckoutLock;
use crate::workspace::{Activity, Workspace, environment};

const CHECKOUT_POLL: Duration = Duration::from_millis(200);

impl Wrapper {
    /// Makes and sets up the task's worktree if it has one, and waits for a writer's turn.
    pub(super) async fn prepare_checkout(&mut self, gate_only: bool) -> Result<(), Interruption> {
        // A reviewer reads the checkout that the attempt which it judges has made ready, and still holds.
        if self.dir.is_review() {
            return Ok(());
        }
        let worktree = self.spec.task.worktree.clone();
        if let Some(worktree) = &worktree {
            self.open_worktree(worktree).await?;
        }
        if self.spec.task.access == Access::Write {
            self.wait_for_checkout(|| Ok(true)).await?;
        }
        if let Some(worktree) = &worktree {
            self.set_up(worktree).await?;
            if !gate_only {
                let is_reader = self.spec.task.is_reader();
                self.begin(if is_reader {
                    Activity::Reading
                } else {
                    Activity::Writing
                })
                .await?;
            }
        }
        if !gate_only {
            self.note_files_before().await?;
        }
        self.machine.state.waiting_for = None;
        Ok(())
    }

    async fn open_worktree(&mut self, worktree: &Worktree) -> Result<(), Interruption> {
        let inherited = environment::warning(&self.inherited, &self.spec.task, worktree);
        self.machine.state.notices.extend(inherited);
        let attempt = self.spec.id.clone();
        let (in_use, notices) = self
            .in_worktree(worktree, move |workspace| workspace.open(&attempt))
            .await?;
        self.worktree_use = Some(in_use);
        self.machine.state.notices.extend(notices);
        // Git does not check out a folder that has no tracked file.
        let cwd = &self.spec.task.cwd;
        Ok(std::fs::create_dir_all(cwd).at("create", cwd)?)
    }

    async fn set_up(&mut self, worktree: &Worktree) -> Result<(), Interruption> {
        let Some(setup) = &worktree.setup else {
            return Ok(());
        };
        let workspace = Workspace::of(worktree);
        // A reader needs the checkout only for this, so it stops waiting once another has done it.
        self.wait_for_checkout(|| workspace.needs_setup()).await?;
        if workspace.needs_setup()? {
            self.machine.state.waiting_for = Some("worktreeSetup".into());
            self.begin(Activity::SettingUp).await?;
            self.run_setup(setup).await?;
            self.in_worktree(worktree, |workspace| workspace.record_setup())
                .await?;
        }
        Ok(())
    }

    /// Has the worktree, if there is one, account for the changes so far and note what comes next.
    pub(super) async fn begin(&mut self, activity: Activity) -> Result<(), Interruption> {
        let Some(worktree) = self.spec.task.worktree.clone() else {
            return Ok(());
        };
        let dir = self.dir.clone();
        let spec = self.spec.clone();
        self.in_worktree(&worktree, move |workspace| {
            workspace.begin(activity, &dir, &spec)
        })
        .await
    }

    async fn in_worktree<T: Send + 'static>(
        &mut self,
        worktree: &Worktree,
        work: impl FnOnce(&Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T, Interruption> {
        let cancel = CancelToken::default();
        let workspace = Workspace::of(worktree)
            .cancelled_by(&cancel)
            .with_environment(self.inherited.clone());
        self.on_thread(&cancel, move || work(&workspace)).await
    }

    /// Does slow work with Git in the task's checkout. That Git's cancel token tells when the attempt has ended.
    pub(super) async fn with_git<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Git) -> Result<T> + Send + 'static,
    ) -> Result<T, Interruption> {
        let cancel = CancelToken::default();
        let git = self.git(&cancel);
        self.on_thread(&cancel, move || work(&git)).await
    }

    pub(super) fn git(&self, cancel: &CancelToken) -> Git {
        Git::at(&self.spec.task.checkout)
            .cancelled_by(cancel)
            .with_environment(self.inherited.clone())
    }

    /// Does slow work on a thread, so that the wrapper goes on listening, and cancels it if the
    /// attempt ends first.
    async fn on_thread<T: Send + 'static>(
        &mut self,
        cancel: &CancelToken,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T, Interruption> {
        // Should this process be killed, whoever finds it dead must know to look for Git's.
        self.publish_state();
        let (sender, mut outcome) = tokio::sync::oneshot::channel();
        background(move || _ = sender.send(work()))?;
        match self.until(&mut outcome).await {
            Ok(Ok(done)) => Ok(done?),
            Ok(Err(_)) => Err(Error::new(
                Code::Io,
                "the work on its checkout ended without an outcome",
            )
            .into()),
            Err(interruption) => {
                cancel.cancel();
                let _ = outcome.await;
                Err(interruption)
            }
        }
    }

    /// Waits until this attempt holds its checkout, or no longer `is_wanted` to.
    async fn wait_for_checkout(
        &mut self,
        is_wanted: impl Fn() -> Result<bool>,
    ) -> Result<(), Interruption> {
        let mut checkout_lock = self.checkout_lock();
        let ancestors = self.ancestors();
        while self.hold.is_none() && is_wanted()? {
            match checkout_lock.try_acquire(&self.spec, &ancestors)? {
                Ok(guard) => self.hold = Some(guard),
                Err(holder) => {
                    if self.machine.state.waiting_for.is_none() {
                        self.terminal.say(&format!("Waiting for {holder}."));
                    }
                    self.machine.state.waiting_for = Some(holder);
                    self.until(tokio::time::sleep(CHECKOUT_POLL)).await?;
                }
            }
        }
        Ok(())
    }

    /// An agent reads its project's instructions as it boots, so it must not boot ahead of a writer.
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
}
