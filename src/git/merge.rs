//! Merges a branch into the user's checkout, or leaves the checkout as it was.

use std::collections::HashSet;
use std::path::PathBuf;

use super::Git;
use crate::model::error::{Code, Error, Result};
use crate::model::text::one_line;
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
    let mut fields = output
        .stdout
        .split(|byte| *byte == 0)
        .filter(|field| !field.is_empty())
        .map(text);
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
        _ => Err(Error::new(
            Code::GitFailed,
            format!("cannot try the merge: {}", text(&output.stderr)),
        )
        .hint("`merge` needs Git 2.38 or newer")),
    }
}

/// Refuses a way from HEAD to `commit` that leads over the user's own files. Git would not spare the ignored ones.
pub fn check_way_is_clear(git: Git<'_>, commit: &str) -> Result<()> {
    let ignored = git.paths(
        &[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ],
        0,
    )?;
    let own: HashSet<PathBuf> = git.uncommitted()?.into_iter().chain(ignored).collect();
    let is_in_the_way = |path: &&PathBuf| {
        path.ancestors().any(|place| own.contains(place))
            && git.0.join(path).symlink_metadata().is_ok()
    };
    let changed = git.changed_between("HEAD", commit)?;
    let files: Vec<_> = changed
        .iter()
        .filter(is_in_the_way)
        .map(|path| path.to_string_lossy())
        .collect();
    match files.is_empty() {
        true => Ok(()),
        false => Err(Error::new(
            Code::WrongState,
            format!(
                "it would write over your own {}",
                one_line(&files.join(", "), 400)
            ),
        )
        .hint("commit, stash or move your version, then merge again")),
    }
}

/// Call only after a clean [`try_out`] and [`check_way_is_clear`].
pub fn merge(git: Git<'_>, branch: &str) -> Result<()> {
    if git.commit("MERGE_HEAD").is_some() {
        return Err(Error::new(
            Code::WrongState,
            "a merge is already under way in this checkout",
        )
        .hint("conclude or abort it first"));
    }
    git.committing(&["merge", "--no-edit", "--no-autostash", "--ff", "--", branch])
        .map(drop)
        .map_err(|error| {
            // A hook may have refused the commit after the files were merged.
            if git.commit("MERGE_HEAD").is_some() {
                let _ = git.text(&["merge", "--abort"]);
            }
            error.hint("mend that, then merge again")
        })
}
