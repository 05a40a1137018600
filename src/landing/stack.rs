//! Applies branches one on top of another, in Git's object store alone.

use std::path::PathBuf;

use itertools::Itertools;

use crate::git::{Git, TreeMerge};
use crate::model::error::Result;

/// What one branch brings.
#[derive(Debug, Clone)]
pub struct BranchChange {
    /// The commit that has its work.
    pub tip: String,
    /// Ancestors of `tip` whose changes are not to be applied, although the target does not descend
    /// from them: the user's uncommitted edits, and what has landed before.
    pub applied: Vec<String>,
    /// The two trees between which an agent has made the change anew. They replace the branch's own.
    pub rework: Option<(String, String)>,
}

/// The target with some branches on top.
#[derive(Debug, Clone)]
pub struct Stack {
    /// A private commit that descends from every branch so far. A later branch that was built on
    /// one of them is merged from there, and so brings only its own change.
    commit: String,
    pub tree: String,
}

/// What adding a branch to a stack gives.
pub enum Stacked {
    Added(Stack),
    /// The stack has all of its changes already.
    NothingNew,
    Conflict {
        /// With conflict markers.
        tree: String,
        files: Vec<PathBuf>,
    },
}

impl Stack {
    pub fn on(git: &Git, head: &str) -> Result<Self> {
        Ok(Self {
            commit: head.to_owned(),
            tree: git.tree_of(head)?,
        })
    }

    pub fn add(&self, git: &Git, change: &BranchChange) -> Result<Stacked> {
        let TreeMerge { tree, conflicts } = match &change.rework {
            Some((from, to)) => git.apply_change(from, to, &self.tree)?,
            None if change.applied.is_empty() => git.merge_commits(&self.commit, &change.tip)?,
            None => {
                let parents = std::iter::once(&self.commit).chain(&change.applied);
                let parents: Vec<&str> = parents.map(String::as_str).unique().collect();
                git.merge_commits(&git.private_commit(&self.tree, &parents)?, &change.tip)?
            }
        };
        if !conflicts.is_empty() {
            return Ok(Stacked::Conflict {
                tree,
                files: conflicts,
            });
        }
        if tree == self.tree {
            return Ok(Stacked::NothingNew);
        }
        let commit = git.private_commit(&tree, &[&self.commit, &change.tip])?;
        Ok(Stacked::Added(Self { commit, tree }))
    }
}
