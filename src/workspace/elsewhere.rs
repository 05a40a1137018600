//! A branch whose work is done in a worktree on another machine: where it starts there, and what comes back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Workspace;
use super::branch::{Position, PrivateRef};
use crate::git::{Git, is_checkout};
use crate::model::error::{Code, Error, Result};

/// The commits that each repository needs for a worktree, by its place: the empty path, or a submodule's.
pub type NeededCommits = BTreeMap<PathBuf, Vec<String>>;

impl Position {
    /// Its commits, each once.
    pub fn commits(&self) -> Vec<String> {
        let all = [&self.branch, &self.work, &self.published];
        all.into_iter().unique().cloned().collect()
    }
}

impl Workspace {
    /// Saves and removes the folder here, which would not follow the branch when that moves elsewhere.
    pub fn vacate_for_writer_elsewhere(&self) -> Result<()> {
        if !self.exists() {
            return Ok(());
        }
        let mut obstacle = self.save_leftovers()?;
        if obstacle.is_none() {
            self.remove_keeping_branch()?;
            obstacle = self.exists().then(|| "it is still in use".to_owned());
        }
        let Some(obstacle) = obstacle else {
            return Ok(());
        };
        let folder = self.worktree.path.display();
        let message = format!("its worktree {folder} cannot move to another machine: {obstacle}");
        Err(Error::new(Code::WrongState, message))
    }

    /// What a worktree at `position` is made from. Submodules that the user has not checked out are left out.
    pub fn commits_needed_for(&self, position: &Position) -> Result<NeededCommits> {
        let mut needed = NeededCommits::new();
        collect_commits(&self.source, Path::new(""), position.commits(), &mut needed)?;
        Ok(needed)
    }

    /// Makes the branch at `position`, unless it exists.
    pub fn create_branch_at(&self, position: &Position) -> Result<()> {
        let _lock = self.lock()?;
        if self.tip()?.is_some() {
            return Ok(());
        }
        let start = self.private_ref(PrivateRef::Start);
        if position.has_snapshot() && self.source.commit(&start)?.is_none() {
            self.source.set_ref(&start, &position.work)?;
        }
        self.record(position)
    }

    /// How far the saved work has come in the repository at `place`. `None` for a submodule in which there is none.
    pub fn position_in(&self, place: &Path) -> Result<Option<Position>> {
        if place.as_os_str().is_empty() {
            return self.position().map(Some);
        }
        let git = self.source.in_folder(place);
        let Some(branch) = git.branch_tip(&self.worktree.branch)? else {
            return Ok(None);
        };
        let work = git.commit(&self.private_ref(PrivateRef::Work))?;
        let work = work.unwrap_or_else(|| branch.clone());
        Ok(Some(Position {
            branch,
            published: work.clone(),
            work,
        }))
    }

    /// Keeps work from elsewhere on a branch of the user's own copy of the submodule at `place`.
    pub fn take_submodule_work(&self, place: &Path, position: &Position) -> Result<()> {
        let git = self.source.in_folder(place);
        let branch = &self.worktree.branch;
        git.set_ref(&format!("refs/heads/{branch}"), &position.branch)?;
        if position.has_snapshot() {
            git.set_ref(&self.private_ref(PrivateRef::Work), &position.work)?;
        }
        Ok(())
    }

    /// Moves the branch from `sent`, where the work elsewhere began, to `returned`. It can be done twice. If someone
    /// has worked on the branch here meanwhile, it stays, and the returned work goes on the branch `spare`.
    pub fn take_work(&self, sent: &Position, returned: &Position, spare: &str) -> Result<()> {
        if returned == sent {
            return Ok(());
        }
        let _lock = self.lock()?;
        let now = self.position()?;
        let is_known = |commit: &String| {
            sent.commits().contains(commit) || returned.commits().contains(commit)
        };
        let is_checked_out = self.source.checkout_of_branch(&self.worktree.branch)?;
        if now.commits().iter().all(is_known) && is_checked_out.is_none() {
            return self.record(returned);
        }
        let commit = if returned.awaits_commit() {
            &returned.work
        } else {
            &returned.branch
        };
        self.source
            .set_ref(&format!("refs/heads/{spare}"), commit)?;
        let message = format!(
            "{} was moved or checked out here meanwhile, so the work is on {spare}",
            self.worktree.branch
        );
        Err(Error::new(Code::WrongState, message))
    }
}

fn collect_commits(
    top: &Git,
    place: &Path,
    commits: Vec<String>,
    needed: &mut NeededCommits,
) -> Result<()> {
    let git = top.in_folder(place);
    let mut of_submodules = NeededCommits::new();
    for commit in &commits {
        for link in git.gitlinks_of(commit)? {
            let recorded = of_submodules.entry(place.join(link.path)).or_default();
            recorded.push(link.commit);
        }
    }
    needed.insert(place.to_owned(), commits);
    for (place, recorded) in of_submodules {
        let submodule = top.in_folder(&place);
        if is_checkout(submodule.folder()) {
            let known = submodule.known_commits(&recorded)?;
            collect_commits(top, &place, known.into_iter().unique().collect(), needed)?;
        }
    }
    Ok(())
}
