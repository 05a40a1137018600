//! Removes a worktree, once all that is in it is saved and nobody uses it.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use walkdir::WalkDir;

use super::{Workspace, base, instructions, side_by_side};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::store::files;

/// Each folder at this depth is deleted separately, so that threads can share the work and a cancel is seen in between.
const DELETION_DEPTH: usize = 2;

/// What becomes of a folder that its worktree no longer needs.
#[derive(Clone, Copy, PartialEq)]
enum FolderFate {
    Removed,
    /// A slot's folder is left for its next item. Any other is removed.
    HandedOn,
}

impl Workspace {
    /// Removes the folder unless it is still needed. A worktree that the user did not ask for
    /// takes its branch along if that holds nothing.
    pub fn retire(&self) -> Result<()> {
        self.retire_as(FolderFate::Removed, self.worktree.automatic)
    }

    /// Like [`Self::retire`], while its run goes on. A borrowed folder is left for the slot's next item, and
    /// [`Self::remove_spare_folders`] removes it in the end.
    pub fn retire_and_hand_on(&self) -> Result<()> {
        self.retire_as(FolderFate::HandedOn, self.worktree.automatic)
    }

    /// Removes the folder unless it is still needed, and leaves even an empty branch.
    pub(super) fn remove_keeping_branch(&self) -> Result<()> {
        self.retire_as(FolderFate::Removed, false)
    }

    /// Takes back a worktree and a branch that were made for work that never began.
    pub fn withdraw(&self) -> Result<()> {
        self.retire_as(FolderFate::Removed, true)
    }

    fn retire_as(&self, fate: FolderFate, deletes_empty_branch: bool) -> Result<()> {
        // A cancel may settle thousands of items that never began, and a task on another machine may send nothing back.
        // Nothing was made for them here, so Git need not be asked about any of them.
        let is_made_on_demand = self.worktree.borrows_folder || self.worktree.automatic;
        if is_made_on_demand && !self.control_folder()?.exists() {
            return Ok(());
        }
        let _lock = self.lock()?;
        if self.is_in_use()? {
            return Ok(());
        }
        if self.exists() && !self.worktree.scratch {
            let ledger = self.load_ledger()?;
            // An attempt that has entered and not left is yet to have its changes saved.
            let is_needed =
                !ledger.attempts.is_empty() || ledger.holds_documents || ledger.unsaved.is_some();
            if is_needed || self.other_user().is_some() || self.holds_unsaved_work_locked() {
                return Ok(());
            }
        }
        if fate == FolderFate::Removed || !self.hand_folder_on()? {
            self.remove_folder()?;
        }
        if self.worktree.scratch || deletes_empty_branch && self.is_branch_empty()? {
            self.delete_branch()?;
        }
        Ok(())
    }

    fn is_branch_empty(&self) -> Result<bool> {
        Ok(self.tip()?.as_ref() == Some(&self.worktree.base) && self.changed_files()?.is_empty())
    }

    /// Removes the folder, the branch and the private refs, merged or not. What is left in the
    /// folder is saved first, and nothing is removed if that fails.
    pub fn delete(&self) -> Result<()> {
        let lock = self.lock()?;
        let kept = |reason: String| {
            let message = format!("{} is kept: {reason}", self.worktree.path.display());
            Error::new(Code::WrongState, message)
        };
        if self.is_in_use()? {
            return Err(kept("a task is working in it".into()));
        }
        if self.exists() && !self.worktree.scratch {
            if let Some(user) = self.other_user() {
                return Err(kept(user));
            }
            if let Some(reason) = self.save_leftovers_locked()? {
                let hint = "look into it, then remove it with `git worktree remove --force`";
                return Err(Error {
                    code: Code::GitFailed,
                    ..kept(reason)
                }
                .hint(hint));
            }
        }
        self.remove_folder()?;
        if self.worktree.borrows_folder {
            self.remove_spare_folders()?;
        }
        self.delete_branch()?;
        for reference in self
            .source
            .refs_matching(&format!("refs/{}", self.worktree.branch))?
        {
            self.source.delete_ref(&reference)?;
        }
        if let Some(snapshot) = &self.worktree.snapshot {
            base::delete_snapshot(&self.source, snapshot)?;
        }
        drop(lock);
        files::remove_dir(&self.control_folder()?)
    }

    /// Why someone other than a task still needs the worktree, if anyone does.
    pub(super) fn other_user(&self) -> Option<String> {
        if self
            .git()
            .own_folder()
            .is_ok_and(|folder| folder.join("locked").exists())
        {
            return Some("it is locked with `git worktree lock`".into());
        }
        let mut table = System::new().ok()?;
        let details = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_cwd(UpdateKind::Always);
        table.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let mut processes = table.processes().values();
        let inside = processes.find(|process| {
            process
                .cwd()
                .is_some_and(|cwd| cwd.starts_with(&self.worktree.path))
        })?;
        Some(format!(
            "{} (process {}) is in it",
            inside.name().display(),
            inside.pid()
        ))
    }

    /// The caller holds the lock, and has made sure that nothing in the folder is needed.
    fn remove_folder(&self) -> Result<()> {
        let is_ours = self.is_registered_here() || self.is_unfinished();
        if !self.holds_its_folder() || !is_ours && self.worktree.path.exists() {
            return Ok(());
        }
        self.mark_unfinished()?;
        self.delete_files()?;
        let _lock = self.lock_repository()?;
        self.unregister();
        if let Some(folder) = self.slot_folder() {
            folder.give_back()?;
        }
        self.mark_finished()?;
        if let Some(parent) = self.worktree.path.parent() {
            remove_if_last(parent);
        }
        Ok(())
    }

    /// Call it only while the worktree is marked as unfinished.
    pub(super) fn delete_files(&self) -> Result<()> {
        let path = &self.worktree.path;
        // A record that came with a copy of the project may name a worktree of the original.
        if self.git().common_folder().is_ok() && !self.is_registered_here() {
            let message = format!("{} belongs to another repository", path.display());
            return Err(Error::new(Code::WrongState, message));
        }
        let entries = WalkDir::new(path)
            .follow_root_links(false)
            .min_depth(DELETION_DEPTH)
            .max_depth(DELETION_DEPTH);
        let folders: Vec<_> = entries
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_dir())
            .collect();
        side_by_side::for_each(&folders, self.source.cancel_token(), |folder| {
            // Whatever resists here is tried again below, where its error counts.
            let _ = fs::remove_dir_all(folder.path());
            Ok(())
        })?;
        match fs::remove_dir_all(path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                make_folders_writable(path);
                files::remove_dir(path)
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other.at("remove", path),
        }
    }

    /// Makes Git forget the worktree, whose folder is gone. It fails harmlessly if Git knows of
    /// none. Forcing twice also lifts the lock that a killed `git worktree add` leaves.
    pub(super) fn unregister(&self) {
        if !self.source.may_list_worktree(&self.worktree.path) {
            return;
        }
        let remove = ["worktree", "remove", "--force", "--force", "--"].map(OsStr::new);
        let _ = self
            .source
            .run(&[&remove[..], &[self.worktree.path.as_os_str()]].concat());
    }
}

/// Some package managers leave folders that their owner may not write to.
fn make_folders_writable(top: &Path) {
    for entry in WalkDir::new(top).into_iter().flatten() {
        if entry.file_type().is_dir() {
            let _ = fs::set_permissions(entry.path(), fs::Permissions::from_mode(0o700));
        }
    }
}

/// The folder of a run's worktrees goes with the last of them.
pub(super) fn remove_if_last(parent: &Path) {
    let gathered = instructions::GATHERED_FILES.map(|name| parent.join(name));
    if files::list(parent).is_ok_and(|entries| entries.iter().all(|entry| gathered.contains(entry)))
    {
        for file in gathered {
            let _ = fs::remove_file(file);
        }
        let _ = fs::remove_dir(parent);
    }
}
