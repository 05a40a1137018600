//! Where a worktree starts: at a commit, at the checkout as the user sees it, or at other tasks' work.

use std::path::PathBuf;

use super::Workspace;
use super::branch::{Position, PrivateRef, merge_into_one};
use super::scan::scan;
use crate::git::{Git, Gitlink, is_checkout};
use crate::model::error::{Code, Error, Result};
use crate::model::paths::path_list;
use crate::model::spec::Worktree;
use crate::model::task::{ErrorKind, Failure};
use crate::model::text::quoted;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(ErrorKind::LaunchFailed, error.message)
    }
}

impl Workspace {
    /// Works out the commit at which the branch begins, and records the snapshot that goes with it.
    /// `sources` are the worktrees of the tasks in `starts_from`, each with its own base pinned.
    pub fn pin_base(&self, sources: &[Worktree]) -> Result<String, Failure> {
        let start = match (sources, &self.worktree.snapshot) {
            ([first, rest @ ..], _) => self.combine(first, rest)?,
            ([], Some(snapshot)) => self.position_of_snapshot(snapshot)?,
            ([], None) => return self.resolve_base_ref(),
        };
        if start.has_snapshot() {
            self.source
                .set_ref(&self.private_ref(PrivateRef::Start), &start.work)?;
            self.source
                .set_ref(&self.private_ref(PrivateRef::Published), &start.published)?;
            self.source
                .set_ref(&self.private_ref(PrivateRef::Work), &start.work)?;
        }
        Ok(start.branch)
    }

    fn resolve_base_ref(&self) -> Result<String, Failure> {
        let base = &self.worktree.base;
        self.source.commit(base)?.ok_or_else(|| {
            Failure::new(
                ErrorKind::LaunchFailed,
                format!("its baseRef {} is not a commit", quoted(base)),
            )
        })
    }

    /// The first task of a run to get here takes the snapshot, so that all of them start alike.
    fn position_of_snapshot(&self, reference: &str) -> Result<Position> {
        let git = &self.source;
        let (snapshot, head) = match git.commit_and_parent(reference)? {
            Some(found) => found,
            None => self.take_snapshot(reference)?,
        };
        if git.tree_of(&snapshot)? == git.tree_of(&head)? {
            return Ok(Position::at(&head));
        }
        Ok(Position {
            branch: head,
            work: snapshot.clone(),
            published: snapshot,
        })
    }

    /// Returns the snapshot and the commit that it lies on. Another task may have taken it while this one waited.
    fn take_snapshot(&self, reference: &str) -> Result<(String, String)> {
        let git = &self.source;
        let _lock = self.lock_repository()?;
        if let Some(found) = git.commit_and_parent(reference)? {
            return Ok(found);
        }
        let (head, tree) = read_checkout(git, reference)?;
        let snapshot = git.private_commit(&tree, &[&head])?;
        git.set_ref(reference, &snapshot)?;
        Ok((snapshot, head))
    }

    fn combine(&self, first: &Worktree, rest: &[Worktree]) -> Result<Position, Failure> {
        let mut combined = Workspace::of(first).position()?;
        let mut owners = vec![quoted(&first.owner)];
        for source in rest {
            let next = Workspace::of(source).position()?;
            let merge = |ours: &str, theirs: &str| {
                merge_into_one(&self.source, ours, theirs)?
                    .map_err(|files| conflict(&owners, &source.owner, &files))
            };
            let branch = merge(&combined.branch, &next.branch)?;
            combined = if combined.has_snapshot() || next.has_snapshot() {
                let published = merge(&combined.published, &next.published)?;
                let mut work = published.clone();
                for source_work in [&combined.work, &next.work] {
                    work = merge(&work, source_work)?;
                }
                Position {
                    branch,
                    work,
                    published,
                }
            } else {
                Position::at(&branch)
            };
            owners.push(quoted(&source.owner));
        }
        Ok(combined)
    }
}

fn conflict(earlier: &[String], next: &str, files: &[PathBuf]) -> Failure {
    let message = format!(
        "it starts from the work of {} and {}, which conflict in {}",
        earlier.join(", "),
        quoted(next),
        path_list(files)
    );
    Failure::new(ErrorKind::MergeConflict, message)
}

/// A checkout's HEAD, and the tree of its files as they are now. A submodule with uncommitted
/// edits gets a snapshot of its own, which `reference` keeps in that submodule.
fn read_checkout(git: &Git, reference: &str) -> Result<(String, String)> {
    let head = git.commit("HEAD")?.ok_or_else(|| {
        Error::new(
            Code::GitFailed,
            format!("{} has no commit yet", git.folder().display()),
        )
    })?;
    let mut submodules = Vec::new();
    for Gitlink { path, .. } in git.gitlinks()? {
        let submodule = git.in_folder(&path);
        if !is_checkout(submodule.folder()) {
            continue;
        }
        let (mut commit, tree) = read_checkout(&submodule, reference)?;
        if tree != submodule.tree_of(&commit)? {
            commit = submodule.private_commit(&tree, &[&commit])?;
            submodule.set_ref(reference, &commit)?;
        }
        submodules.push(Gitlink { path, commit });
    }
    Ok((head, scan(git, &submodules, |_| false)?.tree))
}

/// Deletes a run's snapshot from a checkout and its submodules.
pub fn delete_snapshot(git: &Git, reference: &str) -> Result<()> {
    git.delete_ref(reference)?;
    for link in git.gitlinks()? {
        let submodule = git.in_folder(&link.path);
        if is_checkout(submodule.folder()) {
            delete_snapshot(&submodule, reference)?;
        }
    }
    Ok(())
}
