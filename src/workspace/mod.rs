//! A task's place to work: make it, furnish it, save what changed in it, and remove it.
//!
//! A worktree holds more than its task's work: the user's uncommitted edits, copied files, and what
//! set-up, a gate or a reader made. So it is never committed as it stands. Its [`ledger`] records
//! what it held when it was last looked at and who has been in it since, and only the difference
//! that a writer made goes to the branch.

mod attempt;
pub mod base;
pub mod branch;
pub mod checkout_lock;
mod copy;
mod create;
pub mod elsewhere;
pub mod environment;
pub mod furnish;
mod instructions;
mod ledger;
mod locks;
pub mod own_work;
pub mod ports;
mod remove;
mod reuse;
mod save;
mod scan;
mod side_by_side;
pub mod visit;

use std::path::PathBuf;

pub use self::ledger::Activity;
pub use self::locks::WorktreeUse;
pub use self::scan::is_record;
use crate::git::{self, Git};
use crate::model::spec::Worktree;
use crate::process::cancel::CancelToken;
use crate::process::environment::Environment;
use crate::store::slot_folder::folder_of;

/// One worktree, whether or not its folder exists at the moment.
#[derive(Clone)]
pub struct Workspace {
    /// With the folder that it has now as its path.
    worktree: Worktree,
    /// The path that the caller knows it by. That differs once a borrowed folder has been handed on.
    expected_folder: PathBuf,
    /// Git in the checkout that the worktree branches from.
    source: Git,
}

impl Workspace {
    pub fn of(worktree: &Worktree) -> Self {
        Self {
            worktree: Worktree {
                path: folder_of(worktree),
                ..worktree.clone()
            },
            expected_folder: worktree.path.clone(),
            source: Git::at(&worktree.repository),
        }
    }

    /// From here on, `cancel` ends whatever is being done to the worktree.
    pub fn cancelled_by(mut self, cancel: &CancelToken) -> Self {
        self.source = self.source.cancelled_by(cancel);
        self
    }

    /// Runs Git, and so the project's hooks and filters, with `environment`.
    pub fn with_environment(mut self, environment: Environment) -> Self {
        self.source = self.source.with_environment(environment);
        self
    }

    /// Git in the worktree.
    pub fn git(&self) -> Git {
        self.source.in_folder(&self.worktree.path)
    }

    /// Whether the folder is a whole worktree of this repository. In a copy of the project it is
    /// still the original's, and must be left alone.
    pub fn exists(&self) -> bool {
        self.is_registered_here() && !self.is_unfinished() && self.holds_its_folder()
    }

    fn is_registered_here(&self) -> bool {
        git::is_checkout(&self.worktree.path)
            && matches!(
                (self.git().common_folder(), self.source.common_folder()),
                (Ok(its), Ok(ours)) if its == ours
            )
    }
}
