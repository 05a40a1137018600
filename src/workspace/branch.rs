//! What outlives a worktree's folder: its branch, and the private refs beside it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Workspace;
use crate::git::Git;
use crate::model::error::{Code, Error, Result};
use crate::model::paths::path_list;

/// How far a worktree's work has come. The three commits are one and the same unless the worktree
/// started from a snapshot of uncommitted edits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The branch's tip. It holds the work, and nothing of the snapshot.
    pub branch: String,
    /// A private commit with the snapshot and all of the work.
    pub work: String,
    /// The last of those private commits whose work is on the branch. It lags behind `work` while
    /// the work cannot stand without the user's uncommitted edits.
    pub published: String,
}

impl Position {
    pub fn at(commit: &str) -> Self {
        Self {
            branch: commit.into(),
            work: commit.into(),
            published: commit.into(),
        }
    }

    pub fn has_snapshot(&self) -> bool {
        self.work != self.branch
    }

    /// Whether some work is not on the branch, because the user has to commit files first.
    pub fn awaits_commit(&self) -> bool {
        self.published != self.work
    }
}

/// The private refs of a worktree. All but the last exist only if it started from uncommitted edits.
#[derive(Clone, Copy)]
pub(super) enum PrivateRef {
    /// What the worktree held when it was first made.
    Start,
    Work,
    Published,
    /// The user's commit on top of which the work was put, once it could stand there.
    MovedOnto,
    /// A commit whose parents are the commit that landed the work, and the work that it landed.
    Landed,
}

impl Workspace {
    /// The tip of the branch, if it exists.
    pub fn tip(&self) -> Result<Option<String>> {
        self.source.branch_tip(&self.worktree.branch)
    }

    pub(super) fn private_ref(&self, which: PrivateRef) -> String {
        let name = match which {
            PrivateRef::Start => "start",
            PrivateRef::Work => "work",
            PrivateRef::Published => "published",
            PrivateRef::MovedOnto => "moved-onto",
            PrivateRef::Landed => "landed",
        };
        format!("refs/{}/{name}", self.worktree.branch)
    }

    /// The position that the refs record. Without a branch, that is the worktree's base.
    pub fn position(&self) -> Result<Position> {
        Ok(self.read_refs()?.0)
    }

    /// The position, and the commit that landed all of its work if there is one. It takes one call to
    /// Git, since a landing asks this of every branch.
    fn read_refs(&self) -> Result<(Position, Option<String>)> {
        let branch_ref = format!("refs/heads/{}", self.worktree.branch);
        let private_refs = format!("refs/{}", self.worktree.branch);
        let format = "--format=%(refname) %(objectname) %(parent)";
        let listing =
            self.source
                .text(&["for-each-ref", format, "--", &branch_ref, &private_refs])?;
        let commit_and_parents = |name: &str| -> Option<Vec<&str>> {
            let rest = listing
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?;
            Some(rest.split_whitespace().collect())
        };
        let commit = |name: &str| Some(commit_and_parents(name)?.first()?.to_string());

        let branch = commit(&branch_ref).unwrap_or_else(|| self.worktree.base.clone());
        let position = match commit(&self.private_ref(PrivateRef::Work)) {
            Some(work) => {
                let published = commit(&self.private_ref(PrivateRef::Published))
                    .unwrap_or_else(|| work.clone());
                Position {
                    branch,
                    work,
                    published,
                }
            }
            None => Position::at(&branch),
        };
        let is_whole = |work: &str| {
            work == position.work || work == position.branch && !position.awaits_commit()
        };
        let landing = match commit_and_parents(&self.private_ref(PrivateRef::Landed)).as_deref() {
            Some([_, landing, work]) if is_whole(work) => Some(landing.to_string()),
            _ => None,
        };
        Ok((position, landing))
    }

    /// Moves the refs to `position`. The branch moves before `published` does, so that a kill in
    /// between leaves work to be published again, and none that only seems to be.
    pub(super) fn record(&self, position: &Position) -> Result<()> {
        if position.has_snapshot() {
            self.source
                .set_ref(&self.private_ref(PrivateRef::Work), &position.work)?;
        }
        self.source.set_ref(
            &format!("refs/heads/{}", self.worktree.branch),
            &position.branch,
        )?;
        if position.has_snapshot() {
            self.source.set_ref(
                &self.private_ref(PrivateRef::Published),
                &position.published,
            )?;
        }
        Ok(())
    }

    /// The two commits between which the worktree's own change lies. These are the private ones
    /// where the branch lacks some of the work, or has taken in later commits of the user's.
    pub fn own_change(&self, position: Position) -> Result<(String, String)> {
        let moved = self.private_ref(PrivateRef::MovedOnto);
        if position.awaits_commit()
            || position.has_snapshot() && self.source.commit(&moved)?.is_some()
        {
            return Ok((self.private_ref(PrivateRef::Start), position.work));
        }
        Ok((self.worktree.base.clone(), position.branch))
    }

    /// The files that the saved work changes.
    pub fn changed_files(&self) -> Result<Vec<PathBuf>> {
        let (from, to) = self.own_change(self.position()?)?;
        self.source.changed_between(&from, &to)
    }

    /// How far the work has come, with what a live task has not yet saved.
    pub fn position_so_far(&self) -> Result<Position> {
        if self.exists()
            && let Ok(unsaved) = self.preview()
        {
            return Ok(unsaved);
        }
        self.position()
    }

    /// The commit that would bring the work into `target`: the branch's tip, unless the work needed
    /// the user's uncommitted edits. It is then put on top of `target`, which must have them by now.
    pub fn commit_for(&self, target: &str, message: &str) -> Result<String> {
        let git = &self.source;
        let position = self.position()?;
        if !position.awaits_commit() {
            return Ok(position.branch);
        }
        let onto = merge_into_one(git, target, &position.branch)?.map_err(|files| {
            Error::new(
                Code::WrongState,
                format!("it conflicts in {}", path_list(&files)),
            )
        })?;
        let (_, applied) = self.work_for(target)?;
        let bases: Vec<&str> = applied.iter().map(String::as_str).collect();
        let ours = git.private_commit(&git.tree_of(&onto)?, &bases)?;
        let merged = git.merge_commits(&ours, &position.work)?;
        if !merged.conflicts.is_empty() {
            let message = format!(
                "its changes build on your uncommitted {}",
                path_list(&merged.conflicts)
            );
            return Err(
                Error::new(Code::WrongState, message).hint("commit that first, then try again")
            );
        }
        git.commit_tree(&merged.tree, &[&onto], message)
    }

    /// The commit that has all of the work, and those of its ancestors whose changes are not to be
    /// applied to `target` although that does not descend from them.
    pub fn work_for(&self, target: &str) -> Result<(String, Vec<String>)> {
        let git = &self.source;
        let position = self.position()?;
        let mut applied = Vec::new();
        let awaits_commit = position.awaits_commit();
        let tip = if awaits_commit {
            position.work
        } else {
            position.branch
        };
        if awaits_commit {
            applied.push(position.published);
            // Work that this one builds on may have been published since, and is then a closer base.
            applied.extend(git.refs_within("refs/herdr-subagents/*/*/published", &tip)?);
        }
        // A landing gives the target a branch's changes without its commits.
        let run_prefix = self
            .worktree
            .branch
            .rsplit_once('/')
            .map_or("", |(prefix, _)| prefix);
        for (landing, work) in landing_notes_within(git, run_prefix, &tip)? {
            if git.contains(target, &landing)? {
                applied.push(work);
            }
        }
        Ok((tip, applied))
    }

    /// Notes that the commit `landing` has the work up to `work`. Nothing else could tell that of
    /// work that an agent has since reworked.
    pub fn note_landing(&self, work: &str, landing: &str) -> Result<()> {
        let note = self
            .source
            .private_commit(&self.source.tree_of(landing)?, &[landing, work])?;
        self.source
            .set_ref(&self.private_ref(PrivateRef::Landed), &note)
    }

    /// Puts `commit`, which [`Self::commit_for`] gave, on the branch.
    pub fn publish(&self, commit: &str) -> Result<()> {
        let _lock = self.lock()?;
        let position = self.position()?;
        if !position.awaits_commit() {
            return Ok(());
        }
        self.source.set_ref(
            &self.private_ref(PrivateRef::MovedOnto),
            &format!("{commit}^"),
        )?;
        let work = position.work;
        self.record(&Position {
            branch: commit.into(),
            published: work.clone(),
            work,
        })
    }

    /// Whether `target` has all of the branch's changes, however they got there: by a merge, a
    /// squash, a rebase or a landing.
    pub fn is_merged_into(&self, target: &str) -> Result<bool> {
        let (position, landing) = self.read_refs()?;
        if let Some(landing) = landing
            && self.source.contains(target, &landing)?
        {
            return Ok(true);
        }
        Ok(!position.awaits_commit() && has_changes_of(&self.source, target, &position.branch)?)
    }

    /// Whether deleting the branch would lose work. Only the user's own branches count as keeping
    /// it: a detached HEAD, as in a rebase, may be abandoned.
    pub fn is_unmerged(&self) -> Result<bool> {
        let Some(tip) = self.tip()?.filter(|_| !self.worktree.scratch) else {
            return Ok(false);
        };
        let (position, landing) = self.read_refs()?;
        if let Some(landing) = landing
            && self.is_on_a_users_branch(&landing)?
        {
            return Ok(false);
        }
        if position.awaits_commit() {
            return Ok(true);
        }
        if self.is_on_a_users_branch(&tip)? {
            return Ok(false);
        }
        for branch in self.source.refs_matching("refs/heads")? {
            if !branch.starts_with("refs/heads/herdr-subagents/")
                && has_changes_of(&self.source, &branch, &tip)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_on_a_users_branch(&self, commit: &str) -> Result<bool> {
        let users_branches = ["--exclude=herdr-subagents/*", "--branches", "--remotes"];
        let not_on_them = [
            &["rev-list", "--max-count=1", commit, "--not"],
            &users_branches[..],
            &["--"],
        ];
        Ok(self.source.run(&not_on_them.concat())?.is_empty())
    }

    pub(super) fn delete_branch(&self) -> Result<()> {
        if self.tip()?.is_some() {
            self.source
                .unlock_own_ref(&format!("refs/heads/{}", self.worktree.branch))?;
            // Unlike deleting its ref, this refuses a branch that the user has checked out.
            let _lock = self.lock_repository()?;
            self.source
                .run(&["branch", "-D", "--", &self.worktree.branch])?;
        }
        Ok(())
    }
}

/// For each landing of a run's work that is in `tip`: the commit that landed it, and the one that had it.
/// They are read all at once, since each of the run's branches asks.
fn landing_notes_within(git: &Git, run_prefix: &str, tip: &str) -> Result<Vec<(String, String)>> {
    let pattern = format!("refs/{run_prefix}/*/landed");
    let listing = git.text(&["for-each-ref", "--format=%(parent)", "--", &pattern])?;
    let notes: Vec<(&str, &str)> = listing
        .lines()
        .filter_map(|parents| parents.split_once(' '))
        .collect();
    if notes.is_empty() {
        return Ok(Vec::new());
    }
    let mut args = vec!["rev-list"];
    args.extend(notes.iter().map(|(_, work)| *work));
    args.extend(["--not", tip, "--"]);
    let beyond_tip = git.text(&args)?;
    let mut within = Vec::new();
    for (landing, work) in notes {
        if !beyond_tip.contains(work) {
            within.push((landing.to_owned(), work.to_owned()));
        }
    }
    Ok(within)
}

/// Whether merging `commit` would change nothing in `target`, or in an earlier commit of it.
/// An earlier one counts because a squashed change may have been edited again since.
pub fn has_changes_of(git: &Git, target: &str, commit: &str) -> Result<bool> {
    /// How many of the commits that touch the same files are tried.
    const MOST_CANDIDATES: &str = "--max-count=30";
    let Some(base) = git.merge_base(target, commit)? else {
        return Ok(false);
    };
    if base == commit {
        return Ok(true);
    }
    let adds_nothing_to = |candidate: &str| -> Result<bool> {
        let merged = git.merge_commits(candidate, commit)?;
        Ok(merged.conflicts.is_empty() && merged.tree == git.tree_of(candidate)?)
    };
    let merged = git.merge_commits(target, commit)?;
    if merged.conflicts.is_empty() {
        return Ok(merged.tree == git.tree_of(target)?);
    }
    let range = format!("{base}..{target}");
    let mut listing = [
        "--literal-pathspecs",
        "rev-list",
        MOST_CANDIDATES,
        &range,
        "--",
    ]
    .map(PathBuf::from)
    .to_vec();
    listing.extend(merged.conflicts.into_iter().take(100));
    for candidate in String::from_utf8_lossy(&git.run(&listing)?).lines() {
        if adds_nothing_to(candidate)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A commit that has both `ours` and `theirs`, or else the files in which they conflict.
pub fn merge_into_one(git: &Git, ours: &str, theirs: &str) -> Result<Result<String, Vec<PathBuf>>> {
    if git.contains(ours, theirs)? {
        return Ok(Ok(ours.into()));
    }
    if git.contains(theirs, ours)? {
        return Ok(Ok(theirs.into()));
    }
    let merged = git.merge_commits(ours, theirs)?;
    if !merged.conflicts.is_empty() {
        return Ok(Err(merged.conflicts));
    }
    let message = "Merge the work that this task builds on\n";
    git.commit_tree(&merged.tree, &[ours, theirs], message)
        .map(Ok)
}
