//! Finds Git's own folders by reading its files, for checks that every command makes and that must start no process.

use std::fs;
use std::path::{Path, PathBuf};

/// Git's folder for the working tree at `checkout` alone. The folder that is named need not exist.
pub fn own_folder(checkout: &Path) -> Option<PathBuf> {
    let dot_git = checkout.join(".git");
    if dot_git.is_dir() {
        return Some(dot_git);
    }
    let pointer = fs::read_to_string(dot_git).ok()?;
    let target = pointer.strip_prefix("gitdir:")?.trim();
    Some(checkout.join(target))
}

/// The folder that all working trees of the repository at `checkout` share, without symbolic links.
pub fn common_folder(checkout: &Path) -> Option<PathBuf> {
    let own = own_folder(checkout)?;
    let common = match fs::read_to_string(own.join("commondir")) {
        Ok(target) => own.join(target.trim()),
        Err(_) => own,
    };
    common.canonicalize().ok()
}

/// A Git command for `checkout`. A hook that runs us sets variables that would point it elsewhere.
pub fn git_in(checkout: &Path) -> std::process::Command {
    let mut command = std::process::Command::new("git");
    command.arg("-C").arg(checkout);
    for variable in [
        "GIT_DIR",
        "GIT_COMMON_DIR",
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_LITERAL_PATHSPECS",
    ] {
        command.env_remove(variable);
    }
    command
}
