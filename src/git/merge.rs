//! Merges a branch into the user's checkout, or leaves the checkout as it was.

use std::path::PathBuf;

use super::Git;
use crate::model::error::{Code, Error, Result};
use crate::process::call::text;

pub enum Trial {
    /// The commit that the merge would lead to; no branch points at it.
    Clean(String),
    Conflict(Vec<PathBuf>),
}

pub fn contains(git: Git<'_>, commit: &str, ancestor: &str) -> bool {
    git.succeeds(&["merge-base", "--is-ancestor", ancestor, commit])
}

/// Merges `theirs` into the commit `ours` in Git's object store alone.
pub fn try_out(git: Git<'_>, ours: &str, theirs: &str) -> Result<Trial> {
    let output = git.output(&mut git.command(&[
        "merge-tree",
        "--write-tree",
        "--name-only",
        "--no-messages",
        "-z",
        ours,
        theirs,
    ]))?;
    let mut fields = output.stdout.split(|byte| *byte == 0).filter(|field| !field.is_empty()).map(text);
    match (output.status.code(), fields.next()) {
        (Some(0), Some(tree)) => git
            .committing(&[
                "commit-tree",
                "--no-gpg-sign",
                "-p",
                ours,
                "-p",
                theirs,
                "-m",
                "Trial merge",
                &tree,
            ])
            .map(Trial::Clean),
        (Some(1), Some(_)) => Ok(Trial::Conflict(fields.map(PathBuf::from).collect())),
        _ => Err(Error::new(Code::GitFailed, format!("cannot try the merge: {}", text(&output.stderr)))
            .hint("`merge` needs Git 2.38 or newer")),
    }
}

/// Call only after a clean [`try_out`]. Git itself refuses to write over uncommitted changes.
pub fn merge(git: Git<'_>, branch: &str) -> Result<()> {
    if git.commit("MERGE_HEAD").is_some() {
        return Err(Error::new(Code::WrongState, "a merge is already under way in this checkout")
            .hint("conclude or abort it first"));
    }
    git.committing(&["merge", "--no-edit", "--no-autostash", "--ff", "--", branch]).map(drop).map_err(
        |error| {
            // A hook may have refused the commit after the files were merged.
            if git.commit("MERGE_HEAD").is_some() {
                let _ = git.text(&["merge", "--abort"]);
            }
            error.hint("commit or stash your own changes, then merge again")
        },
    )
}
