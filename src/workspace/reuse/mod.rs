//! Lets the items of a slot use one furnished folder in turn, each on its own branch.
//!
//! A branch borrows the folder before its first attempt, and hands it on once its task has settled and its work is
//! saved. Otherwise it keeps the folder, and the slot makes another. The next borrower cleans it.
//!
//! From before a branch takes the folder until the folder is clean, and again from before it hands the folder on, the
//! branch's worktree is marked as unfinished. So a kill never leaves one item's files where they could be taken for
//! another's work.

mod baseline;
mod manifest;

use std::path::PathBuf;

use super::Workspace;
use super::remove::remove_if_last;
use crate::git::Git;
use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::spec::Worktree;
use crate::store::files;
use crate::store::slot_folder::{SlotFolder, folder_of};

/// Holds a folder while it is being removed. No branch can have this name.
const REMOVER: &str = "being removed";

impl Workspace {
    /// Finds the folder in which the next attempt is to work: the one that the branch has, or else one of `slot`'s.
    pub fn borrow_folder(&self, run: &Id, slot: usize) -> Result<PathBuf> {
        let _lock = self.lock()?;
        let present = folder_of(&self.worktree);
        if SlotFolder::at(&present).is_some() || present.exists() {
            return Ok(present);
        }
        self.mark_unfinished()?;
        // The last worktree to be removed takes their parent along, under this lock.
        let _repository_lock = self.lock_repository()?;
        files::create_dir(present.parent().unwrap_or(&present))?;
        for folder in SlotFolder::candidates(&self.worktree, run, slot) {
            if self.in_folder(&folder).is_spare() && folder.take_for(&self.worktree.branch)? {
                return Ok(folder.path().to_owned());
            }
        }
        Ok(present)
    }

    /// The slot's folder that this worktree was in when it was looked up, if it was in one.
    pub(super) fn slot_folder(&self) -> Option<SlotFolder> {
        SlotFolder::at(&self.worktree.path).filter(|_| self.worktree.borrows_folder)
    }

    /// False once the folder has been handed on, after which nothing in it is this worktree's.
    pub(super) fn holds_its_folder(&self) -> bool {
        self.slot_folder()
            .is_none_or(|folder| folder.is_held_by(&self.worktree.branch))
    }

    /// Leaves the folder for the slot's next item, and says whether it could. The caller holds the lock, and has made
    /// sure that nothing in the folder is needed.
    pub(super) fn hand_folder_on(&self) -> Result<bool> {
        let Some(folder) = self.slot_folder().filter(|_| self.holds_its_folder()) else {
            return Ok(false);
        };
        let Some(baseline) = self.load_baseline() else {
            return Ok(false);
        };
        self.mark_unfinished()?;
        self.remove_ledger()?;
        // The branch can then be deleted, or checked out elsewhere.
        self.git().unlock_own_head()?;
        self.git().set_ref("HEAD", baseline.commit())?;
        folder.give_back()?;
        self.mark_finished()?;
        Ok(true)
    }

    /// Removes the folders beside this worktree that slots have made and no branch holds.
    pub fn remove_spare_folders(&self) -> Result<()> {
        let folders = SlotFolder::all_beside(&self.worktree);
        if folders.is_empty() {
            return Ok(());
        }
        // With this lock, a folder that is held for removal was left by a remover that was killed.
        let lock_path = self.source.common_folder()?;
        let _lock = self.wait_for_lock(&lock_path.join("herdr-subagents-slots.lock"))?;
        let outcomes: Vec<Result<()>> = std::thread::scope(|scope| {
            let start =
                |folder| scope.spawn(move || self.in_folder(folder).remove_if_spare(folder));
            let threads: Vec<_> = folders.iter().map(start).collect();
            threads.into_iter().flat_map(|it| it.join()).collect()
        });
        if let Some(parent) = self.worktree.path.parent() {
            let _repository_lock = self.lock_repository()?;
            remove_if_last(parent);
        }
        outcomes.into_iter().collect()
    }

    fn remove_if_spare(&self, folder: &SlotFolder) -> Result<()> {
        let is_free = || self.is_spare() && self.other_user().is_none();
        let is_ours = folder.is_held_by(REMOVER) || (is_free() && folder.take_for(REMOVER)?);
        if !is_ours {
            return Ok(());
        }
        self.delete_files()?;
        let _lock = self.lock_repository()?;
        self.unregister();
        folder.give_back()
    }

    /// This worktree as it would be in `folder`, whoever holds that.
    fn in_folder(&self, folder: &SlotFolder) -> Self {
        Self {
            worktree: Worktree {
                path: folder.path().to_owned(),
                ..self.worktree.clone()
            },
            ..self.clone()
        }
    }

    /// False if the folder is another repository's, or has the ledger of a branch that has not handed it on.
    fn is_spare(&self) -> bool {
        let is_a_worktree = Git::at(&self.worktree.path).common_folder().is_ok();
        !is_a_worktree || self.is_registered_here() && !self.has_ledger()
    }
}
