//! A task's own checkout. Nothing here forces anything, so no work can be destroyed.

use std::ffi::OsStr;
use std::path::PathBuf;

use super::Git;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::spec::Worktree;
use crate::process::lock::Lock;

/// Git trips over its own locks when worktrees are added or removed at once, so we take turns.
fn take_turn(worktree: &Worktree) -> Result<Lock> {
    Lock::take(
        &Git(&worktree.repository)
            .folder("--git-common-dir")?
            .join("herdr-subagents-worktrees.lock"),
    )
}

pub fn exists(worktree: &Worktree) -> bool {
    worktree.path.join(".git").exists()
}

pub fn tip(worktree: &Worktree) -> Option<String> {
    Git(&worktree.repository).commit(&format!("refs/heads/{}", worktree.branch))
}

/// Creates the worktree unless it is there, on its branch if an earlier attempt left one.
pub fn ensure(worktree: &Worktree) -> Result<()> {
    let _turn = take_turn(worktree)?;
    if exists(worktree) {
        return Ok(());
    }
    let git = Git(&worktree.repository);
    let path = worktree.path.as_os_str();
    if tip(worktree).is_none() {
        git.text(&[
            "branch",
            "--no-track",
            "--",
            &worktree.branch,
            &worktree.base,
        ])?;
    } else {
        // Forgets the registration of a folder that was deleted by hand; it fails harmlessly otherwise.
        let _ = git.bytes(&["worktree".as_ref(), "remove".as_ref(), path]);
    }
    git.bytes(&[
        "worktree".as_ref(),
        "add".as_ref(),
        "--quiet".as_ref(),
        path,
        OsStr::new(&worktree.branch),
    ])
    .map(drop)
}

/// Exists once `worktreeSetup` has succeeded, and goes with the worktree.
pub fn setup_marker(worktree: &Worktree) -> Result<PathBuf> {
    Ok(Git(&worktree.path)
        .own_folder()?
        .join("herdr-subagents-setup-done"))
}

/// Commits everything in the worktree to its branch.
pub fn save(worktree: &Worktree, message: &str) -> Result<()> {
    let _turn = take_turn(worktree)?;
    if !exists(worktree) {
        return Ok(());
    }
    let git = Git(&worktree.path);
    check_is_on_branch(worktree)?;
    if !git.conflicted()?.is_empty() {
        return Err(Error::new(
            Code::GitFailed,
            "the worktree has unresolved conflicts",
        ));
    }
    if git.uncommitted()?.is_empty() {
        return Ok(());
    }
    git.bytes(&add_all(git, &[])?)?;
    if !git.succeeds(&["diff", "--cached", "--quiet"]) {
        // Saving must not depend on a hook's approval, or on a passphrase that nobody is there to type.
        let commit = ["commit", "--quiet", "--no-gpg-sign", "--message", message];
        git.committing(&[&["-c", "core.hooksPath=/dev/null"], &commit[..]].concat())?;
    }
    let Some(left) = git.uncommitted()?.into_iter().next() else {
        return Ok(());
    };
    let cause = if git.0.join(&left).join(".git").exists() {
        "is a repository of its own"
    } else {
        "could not be committed"
    };
    Err(Error::new(
        Code::GitFailed,
        format!("{} {cause}", left.display()),
    ))
}

/// The arguments that stage everything but new nested repositories, of which Git would keep a pointer and no file.
fn add_all(git: Git<'_>, options: &[&str]) -> Result<Vec<String>> {
    let untracked = git.paths(&["ls-files", "-z", "--others", "--exclude-standard"], 0)?;
    let nested = untracked
        .iter()
        .filter_map(|path| path.to_str()?.strip_suffix('/'));
    let words = [&["add", "--all"], options, &["--", "."]]
        .concat()
        .into_iter()
        .map(str::to_owned);
    Ok(words
        .chain(nested.map(|path| format!(":(exclude,literal){path}")))
        .collect())
}

fn check_is_on_branch(worktree: &Worktree) -> Result<()> {
    match Git(&worktree.path).current_branch() {
        Some(branch) if branch == worktree.branch => Ok(()),
        _ => Err(Error::new(
            Code::GitFailed,
            format!("the worktree was moved off {}", worktree.branch),
        )),
    }
}

/// Whether the worktree holds anything that its branch does not.
pub fn holds_unsaved_work(worktree: &Worktree) -> bool {
    exists(worktree)
        && (check_is_on_branch(worktree).is_err()
            || !Git(&worktree.path)
                .uncommitted()
                .is_ok_and(|files| files.is_empty()))
}

/// Removes the folder if all that it holds is on its branch.
pub fn remove_if_saved(worktree: &Worktree) -> Result<()> {
    let _turn = take_turn(worktree)?;
    if exists(worktree) && !holds_unsaved_work(worktree) {
        Git(&worktree.repository).bytes(&[
            "worktree".as_ref(),
            "remove".as_ref(),
            worktree.path.as_os_str(),
        ])?;
        // The run's folder goes with its last worktree.
        let _ = worktree.path.parent().map(std::fs::remove_dir);
    }
    Ok(())
}

/// Whether the branch has commits that no other branch of the user's has.
pub fn is_unmerged(worktree: &Worktree) -> Result<bool> {
    let Some(tip) = tip(worktree) else {
        return Ok(false);
    };
    let others = [
        "--not",
        "--exclude=herdr-subagents/*",
        "--branches",
        "--remotes",
        "HEAD",
    ];
    Ok(!Git(&worktree.repository)
        .text(&[&["rev-list", "--max-count=1", &tip], &others[..], &["--"]].concat())?
        .is_empty())
}

pub fn delete_branch(worktree: &Worktree) -> Result<()> {
    Git(&worktree.repository)
        .text(&["branch", "-D", "--", &worktree.branch])
        .map(drop)
}

/// The branch's change since `base`, with what is not yet committed.
pub fn diff(worktree: &Worktree, base: &str) -> Result<Vec<u8>> {
    // Whatever the user's settings say, `git apply` must take it.
    let options = [
        "diff",
        "--binary",
        "--no-ext-diff",
        "--no-textconv",
        "--color=never",
        "--src-prefix=a/",
        "--dst-prefix=b/",
    ];
    if !exists(worktree) {
        return Git(&worktree.repository)
            .bytes(&[&options[..], &[base, &worktree.branch, "--"]].concat());
    }
    // New files are staged in a scratch index, so that the agent's own stays as it is.
    let scratch = tempfile::tempdir().during("create a temporary folder")?;
    let git = Git(&worktree.path);
    let index = scratch.path().join("index");
    git.with_index(&index, &["read-tree", "HEAD"])?;
    git.with_index(&index, &add_all(git, &["--intent-to-add"])?)?;
    git.with_index(&index, &[&options[..], &[base, "--"]].concat())
}
