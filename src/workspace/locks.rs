//! The files that order work on a worktree. They lie in the repository's Git folder, so they are
//! there before the worktree is, and after it.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Workspace;
use crate::model::error::{IoContext, Result};
use crate::process::lock::Lock;
use crate::store::files;

const LOCK_POLL: Duration = Duration::from_millis(5);

/// While one of these exists, in any process, the worktree is not removed.
pub struct WorktreeUse {
    _shared_lock: File,
}

impl Workspace {
    /// Hold this to make, save or remove this worktree.
    pub(super) fn lock(&self) -> Result<Lock> {
        self.wait_for_lock(&self.control_file("lock")?)
    }

    /// Hold this to add or remove any worktree of the repository. Git trips over its own files when
    /// that happens twice at once.
    pub(super) fn lock_repository(&self) -> Result<Lock> {
        self.wait_for_lock(
            &self
                .source
                .common_folder()?
                .join("herdr-subagents-worktrees.lock"),
        )
    }

    /// Hold this to copy ignored files into a worktree. One copy keeps the machine busy, so several at once would end
    /// no sooner, and each task would start only when all of them had.
    pub(super) fn lock_copying(&self) -> Result<Lock> {
        let folder = self.source.common_folder()?;
        self.wait_for_lock(&folder.join("herdr-subagents-copying.lock"))
    }

    pub(super) fn wait_for_lock(&self, path: &Path) -> Result<Lock> {
        loop {
            if let Some(lock) = Lock::try_take(path)? {
                return Ok(lock);
            }
            self.source.cancel_token().check()?;
            std::thread::sleep(LOCK_POLL);
        }
    }

    /// Keeps the worktree, once it is made, from being removed while the result exists.
    pub fn hold(&self) -> Result<WorktreeUse> {
        let _lock = self.lock()?;
        self.begin_use()
    }

    /// The caller must hold [`Self::lock`].
    pub(super) fn begin_use(&self) -> Result<WorktreeUse> {
        let path = self.control_file("users")?;
        let file = files::open_for_append(&path)?;
        file.lock_shared().at("lock", &path)?;
        Ok(WorktreeUse { _shared_lock: file })
    }

    /// Whether an attempt of any run is in the worktree.
    pub fn is_in_use(&self) -> Result<bool> {
        let file = files::open_for_append(&self.control_file("users")?)?;
        Ok(matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Whether the folder is half made or half removed. It then holds nobody's work.
    pub(super) fn is_unfinished(&self) -> bool {
        self.control_folder()
            .is_ok_and(|folder| folder.join("unfinished").exists())
    }

    pub(super) fn mark_unfinished(&self) -> Result<()> {
        files::create_new(&self.control_file("unfinished")?)?;
        Ok(())
    }

    pub(super) fn mark_finished(&self) -> Result<()> {
        let marker = self.control_file("unfinished")?;
        std::fs::remove_file(&marker).at("remove", &marker)
    }

    pub(super) fn control_folder(&self) -> Result<PathBuf> {
        // A branch's name may be too long for a file's.
        let key = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, self.worktree.branch.as_bytes());
        Ok(self
            .source
            .common_folder()?
            .join(format!("herdr-subagents/{key}")))
    }

    pub(super) fn control_file(&self, name: &str) -> Result<PathBuf> {
        let folder = self.control_folder()?;
        files::create_dir(&folder)?;
        Ok(folder.join(name))
    }
}
