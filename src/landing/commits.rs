//! Turns checked trees into the commits that land, through the user's hooks and signing.

use crate::git::{CommitOutcome, Git, ScratchIndex};
use crate::model::error::{Code, Error, Result};

/// One commit to make.
pub struct PlannedCommit {
    /// The tree of the target with this branch and those before it.
    pub tree: String,
    pub message: String,
}

/// How far the making of the commits got.
pub enum Committed {
    /// The last commit.
    All(String),
    /// A hook refused the commit at this position, and said this.
    Refused(usize, String),
}

/// Makes the commits on top of `head`, in the scratch worktree of `git`, whose files it replaces.
pub fn commit_each(git: &Git, head: &str, planned: &[PlannedCommit]) -> Result<Committed> {
    let mut tip = head.to_owned();
    let mut planned_before = git.tree_of(head)?;
    git.run(&["update-ref", "HEAD", head])?;
    for (position, commit) in planned.iter().enumerate() {
        // A hook may have changed the files of an earlier commit, and that change is to stay.
        let applied = git.apply_change(&planned_before, &commit.tree, &git.tree_of(&tip)?)?;
        let tree = git.tree_with_files_of(&applied.tree, &commit.tree, &applied.conflicts)?;
        ScratchIndex::copy_of(git)?.check_out(&tree)?;
        if let CommitOutcome::Refused(said) = git.commit_as_user(&commit.message)? {
            return Ok(Committed::Refused(position, said));
        }
        let made = git.text(&["rev-parse", "HEAD"])?;
        if !git.contains(&made, &tip)? {
            return Err(Error::new(
                Code::GitFailed,
                "a hook moved HEAD away from the commits that were being made",
            ));
        }
        tip = made;
        planned_before.clone_from(&commit.tree);
    }
    Ok(Committed::All(tip))
}
