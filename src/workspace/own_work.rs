//! Tells a task's own changes from all else in its checkout, by comparing trees of its files.
//!
//! It works alike in a worktree and in the user's checkout, and touches no file, index or ref in either.

use super::scan::scan;
use crate::git::{Git, Gitlink, is_checkout};
use crate::model::error::Result;
use crate::model::guards::acceptance::CheckRecord;

/// The tree of the files that Git tracks or does not ignore, as they are now, in submodules too.
pub fn read_files(git: &Git) -> Result<String> {
    let mut submodules = Vec::new();
    for Gitlink { path, .. } in git.gitlinks()? {
        let submodule = git.in_folder(&path);
        if is_checkout(submodule.folder()) {
            let commit = submodule.private_commit(&read_files(&submodule)?, &[])?;
            submodules.push(Gitlink { path, commit });
        }
    }
    Ok(scan(git, &submodules, |_| false)?.tree)
}

/// The tree of the files as they are now, less what the task's `earlier` attempt and those before it changed.
pub fn files_without_work(git: &Git, earlier: Option<&CheckRecord>) -> Result<String> {
    let now = read_files(git)?;
    // No ref keeps these trees, so Git may have pruned them since.
    let still_there = |tree: &Option<String>| git.tree_of(tree.as_ref()?).ok();
    let Some(before) = earlier.and_then(|record| still_there(&record.files_before)) else {
        return Ok(now);
    };
    let Some(after) = earlier.and_then(|record| still_there(&record.files_after)) else {
        return Ok(before);
    };
    // What gates, other tasks or the user did between the attempts is not the task's work.
    let undone = git.apply_change(&after, &before, &now)?;
    Ok(if undone.conflicts.is_empty() {
        undone.tree
    } else {
        before
    })
}

/// The change between two trees, for reading: a binary file is only named, and a submodule's files are shown.
pub fn readable_diff(git: &Git, from: &str, to: &str) -> Result<String> {
    let options = [
        "--patch-with-stat",
        "--find-renames",
        "--no-ext-diff",
        "--no-textconv",
        "--submodule=diff",
        "--ignore-submodules=none",
        "--color=never",
    ];
    git.text(&[&["diff"], &options[..], &[from, to, "--"]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_attempt_keeps_the_earlier_work_and_leaves_out_what_others_did() {
        let folder = tempfile::tempdir().unwrap();
        let git = Git::at(folder.path());
        git.run(&["init", "--quiet"]).unwrap();
        let write = |name: &str| std::fs::write(folder.path().join(name), name).unwrap();
        write("users");
        let files_before = Some(files_without_work(&git, None).unwrap());
        write("first-attempt");
        let first = CheckRecord {
            files_before,
            files_after: Some(read_files(&git).unwrap()),
            ..CheckRecord::default()
        };
        write("another-tasks");
        let before = files_without_work(&git, Some(&first)).unwrap();
        write("second-attempt");
        let changed = git.changed_between(&before, &read_files(&git).unwrap());
        assert_eq!(
            changed.unwrap(),
            ["first-attempt", "second-attempt"].map(std::path::PathBuf::from)
        );
    }
}
