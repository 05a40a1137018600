//! A task's worktree lies outside the project, so it is neither moved nor copied with it.
//!
//! A moved project keeps its worktrees, and Git is told where their repository went. A copy leaves them to the
//! original, and gets folders of its own beside them.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::Relocation;
use crate::git::Git;
use crate::model::error::{Code, Error, Result};
use crate::model::spec::{TaskSpec, Worktree};
use crate::store::files;
use crate::store::slot_folder::folder_of;

/// Stands between the name of a run's folder of worktrees and the digest of the copy that it is for.
const COPY_SEPARATOR: &str = ".copy-";

impl Relocation {
    pub(super) fn apply_to_worktree(&self, task: &mut TaskSpec) {
        let Some(worktree) = &mut task.worktree else {
            return;
        };
        worktree.repository = self.checkout(&worktree.repository);
        let own_folder = folder_for_copy(&worktree.path, &self.root);
        let is_copy = !self.originals.is_empty() || belongs_to_another_repository(worktree);
        if !is_copy && !own_folder.exists() {
            // The folder moves only if the user keeps worktrees inside the project.
            worktree.path = self.path(&worktree.path);
            return;
        }
        let former_folder = self.path(&worktree.path);
        let paths = [&mut task.cwd, &mut task.checkout]
            .into_iter()
            .chain(&mut task.output);
        for path in paths {
            if let Ok(inside) = path.strip_prefix(&former_folder) {
                *path = own_folder.join(inside).components().collect();
            }
        }
        worktree.path = own_folder;
    }

    /// Brings Git's own notes in line with a worktree whose paths have been resolved, so that it can be worked on.
    pub fn reconnect(&self, worktree: &Worktree) -> Result<()> {
        let Some(git_folder) = common_folder(&worktree.repository) else {
            return Ok(());
        };
        // An item that has kept a slot's folder is there, and not at its own path.
        let worktree = &Worktree {
            path: folder_of(worktree),
            ..worktree.clone()
        };
        if worktree.path == folder_for_copy(&worktree.path, &self.root) {
            self.forget_folders_of_originals(worktree, &git_folder)?;
        }
        if has_lost_its_repository(&worktree.path) {
            repair(worktree)?;
        }
        Ok(())
    }

    /// A copied repository believes that the task's branch is checked out in the original's folder, and so would
    /// neither check it out nor delete it. `git worktree remove` would take that folder too, so only the note goes.
    fn forget_folders_of_originals(&self, worktree: &Worktree, git_folder: &Path) -> Result<()> {
        let shares_the_repository = self.originals.iter().any(|original| {
            let checkout = crate::git::top_level(original.root());
            checkout.and_then(common_folder).as_deref() == Some(git_folder)
        });
        if shares_the_repository || worktree.repository != self.checkout {
            return Ok(());
        }
        for note in files::list(&git_folder.join("worktrees"))? {
            let pointer = fs::read_to_string(note.join("gitdir")).unwrap_or_default();
            let Some(folder) = Path::new(pointer.trim_end()).parent() else {
                continue;
            };
            let head = fs::read_to_string(note.join("HEAD")).unwrap_or_default();
            let is_same_task = original_folder(folder) == original_folder(&worktree.path)
                || worktree.borrows_folder && head.trim_end().ends_with(&worktree.branch);
            let is_in_use = common_folder(folder).as_deref() == Some(git_folder);
            if is_same_task && folder != worktree.path && !is_in_use {
                files::remove_dir(&note)?;
            }
        }
        Ok(())
    }
}

fn common_folder(checkout: &Path) -> Option<PathBuf> {
    Git::at(checkout).common_folder().ok()
}

/// Whether the worktree's `.git` file names a folder that is gone.
fn has_lost_its_repository(folder: &Path) -> bool {
    let marker = fs::read(folder.join(".git")).unwrap_or_default();
    marker.starts_with(b"gitdir:") && Git::at(folder).own_folder().is_err()
}

fn belongs_to_another_repository(worktree: &Worktree) -> bool {
    let Some(owner) = common_folder(&worktree.path) else {
        return false;
    };
    common_folder(&worktree.repository) != Some(owner)
}

fn repair(worktree: &Worktree) -> Result<()> {
    let args = [
        OsStr::new("worktree"),
        OsStr::new("repair"),
        worktree.path.as_os_str(),
    ];
    let outcome = Git::at(&worktree.repository).run(&args);
    // Git also fails for the sake of other worktrees, so the outcome counts and not the exit code.
    if common_folder(&worktree.path).is_some() {
        return Ok(());
    }
    let cause = match outcome {
        Ok(_) => "Git could not repair it".to_owned(),
        Err(error) => error.message,
    };
    let message = format!(
        "the worktree {} has lost its repository: {cause}",
        worktree.path.display()
    );
    Err(Error::new(Code::GitFailed, message)
        .hint("save what you need from that folder, then remove it"))
}

/// The folder that the copy at `root` uses in place of the worktree `folder`.
fn folder_for_copy(folder: &Path, root: &Path) -> PathBuf {
    let digest = uuid::Uuid::new_v5(
        &uuid::Uuid::NAMESPACE_URL,
        root.as_os_str().as_encoded_bytes(),
    );
    let digest = digest.simple().to_string();
    with_parent_suffix(folder, &format!("{COPY_SEPARATOR}{}", &digest[..8]))
}

/// The folder that a worktree had in the project that made it.
pub fn original_folder(folder: &Path) -> PathBuf {
    with_parent_suffix(folder, "")
}

/// Puts `suffix` after the name of the folder's parent, in place of any earlier copy's.
fn with_parent_suffix(folder: &Path, suffix: &str) -> PathBuf {
    let (Some(parent), Some(leaf)) = (folder.parent(), folder.file_name()) else {
        return folder.to_owned();
    };
    let name = parent.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.split(COPY_SEPARATOR).next().unwrap_or_default();
    parent.with_file_name(format!("{stem}{suffix}")).join(leaf)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_copy_has_one_folder_of_its_own() {
        let original = Path::new("/worktrees/shop-1a2b3c4d/api");
        let first = folder_for_copy(original, Path::new("/first"));
        let second = folder_for_copy(original, Path::new("/second"));
        assert_ne!(first, original);
        assert_ne!(first, second);
        assert_eq!(folder_for_copy(&first, Path::new("/first")), first);
        assert_eq!(folder_for_copy(&first, Path::new("/second")), second);
        assert_eq!(original_folder(&second), original);
    }
}
