//! The changes that tasks made in their worktrees. They are read from Git, since a branch can move
//! after its task has settled.

use std::path::PathBuf;

use itertools::Itertools;

use super::{Context, FoundTask};
use crate::executor::remote::home;
use crate::git::Git;
pub use crate::git::diffstat::FileStat;
use crate::model::error::{Code, Error, Result};
use crate::model::task::TaskRecord;
use crate::model::text::one_line;
use crate::store::RunDir;
use crate::workspace::Workspace;
use crate::workspace::branch::Position;

/// The work on one branch, with what a live task has not yet saved.
pub struct BranchDiffRange {
    pub branch: String,
    /// The names of the tasks that worked on it.
    pub tasks: Vec<String>,
    /// The branch held work, and has been deleted since. The change is then empty.
    pub is_gone: bool,
    git: Git,
    from: String,
    to: String,
}

impl BranchDiffRange {
    /// The change on the branch that all of `tasks` share. `None` if none of them has started.
    pub(super) fn shared_by(run: &RunDir, tasks: &[&TaskRecord]) -> Result<Option<Self>> {
        let started = tasks.iter().find(|task| task.pinned_base().is_some());
        let Some(worktree) = started.and_then(|task| task.pinned_worktree()) else {
            return Ok(None);
        };
        let workspace = Workspace::of(&worktree);
        let position = match work_elsewhere(run, tasks)? {
            Some(position) => position,
            None => workspace.position_so_far()?,
        };
        let (from, to) = workspace.own_change(position)?;
        let mut recorded = tasks.iter().filter_map(|task| task.changes.as_ref());
        let held_work = recorded.any(|changes| !changes.files.is_empty());
        Ok(Some(Self {
            is_gone: held_work && from == to && workspace.tip()?.is_none(),
            tasks: tasks.iter().map(|task| task.spec.name.clone()).collect(),
            git: Git::at(&worktree.repository),
            branch: worktree.branch,
            from,
            to,
        }))
    }

    /// One line that names the tasks and the branch. `git apply` passes over it.
    pub fn heading(&self) -> String {
        let tasks = self.tasks.iter().map(|name| one_line(name, 80)).join(", ");
        format!("# {tasks}: {}", one_line(&self.branch, 300))
    }

    pub fn patch(&self) -> Result<Vec<u8>> {
        self.git.patch(&self.from, &self.to)
    }

    /// Git's table of the changed files, in at most `width` columns.
    pub fn stat_text(&self, width: usize) -> Result<Vec<u8>> {
        self.git.stat_text(&self.from, &self.to, width)
    }

    pub fn file_stats(&self) -> Result<Vec<FileStat>> {
        if self.from == self.to {
            return Ok(Vec::new());
        }
        self.git.file_stats(&self.from, &self.to)
    }

    /// A renamed file counts under both of its names.
    pub fn changed_files(&self) -> Result<Vec<PathBuf>> {
        self.git.changed_between(&self.from, &self.to)
    }
}

/// How far the work has come, if one of `tasks` is writing on another machine just now.
fn work_elsewhere(run: &RunDir, tasks: &[&TaskRecord]) -> Result<Option<Position>> {
    let is_writing = |task: &&&TaskRecord| task.is_running() && !task.spec.is_reader();
    match tasks.iter().find(is_writing) {
        Some(task) => home::work_so_far(&run.task(task).attempt(task.attempts)),
        None => Ok(None),
    }
}

/// The change in the task's worktree.
pub fn of_task(task: &FoundTask) -> Result<BranchDiffRange> {
    task.check_is_no_group()?;
    if task.record.spec.worktree.is_none() {
        let hint = "it worked in your own checkout, where `git diff` shows the change";
        return Err(task.wrong_state("has no worktree").hint(hint));
    }
    BranchDiffRange::shared_by(&task.run_dir, &[&task.record])?
        .ok_or_else(|| task.wrong_state("has not started"))
}

/// The change on each of the run's branches that has been started, in the order of the tasks.
pub fn of_run(context: &Context, run: &str) -> Result<Vec<BranchDiffRange>> {
    let dir = context.project.find_run(run)?;
    let tasks = dir.load_tasks(&dir.load()?)?;
    let groups = by_branch(&tasks);
    if groups.is_empty() {
        let message = "this run has no branches: all of its tasks worked in your own checkout";
        return Err(Error::new(Code::WrongState, message).hint("`git diff` shows the change"));
    }
    let mut changes = Vec::new();
    for group in groups {
        changes.extend(BranchDiffRange::shared_by(&dir, &group)?);
    }
    Ok(changes)
}

/// The tasks that have a worktree, grouped by its branch.
pub(super) fn by_branch(tasks: &[TaskRecord]) -> Vec<Vec<&TaskRecord>> {
    let with_branch = tasks
        .iter()
        .filter_map(|task| Some((&task.spec.worktree.as_ref()?.branch, task)));
    let mut groups: Vec<_> = with_branch.into_group_map().into_values().collect();
    groups.sort_by_key(|group| group.first().map(|task| task.order));
    groups
}

/// The shell line of the pager that `git diff` would use in the project, if any.
pub fn pager(context: &Context) -> Result<Option<String>> {
    Git::at(context.project.root()).diff_pager()
}

/// What a line of a patch is, which decides its colour.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PatchLine {
    Header,
    HunkStart,
    Added,
    Removed,
    Context,
}

/// Each line of `patch` with its kind.
pub fn classify(patch: &str) -> impl Iterator<Item = (PatchLine, &str)> {
    let mut is_in_hunk = false;
    patch.lines().map(move |line| {
        let kind = match line.chars().next() {
            Some('@') => PatchLine::HunkStart,
            Some('+') if is_in_hunk => PatchLine::Added,
            Some('-') if is_in_hunk => PatchLine::Removed,
            Some(' ' | '\\') | None if is_in_hunk => PatchLine::Context,
            _ => PatchLine::Header,
        };
        is_in_hunk = kind != PatchLine::Header;
        (kind, line)
    })
}

#[cfg(test)]
mod tests {
    use super::PatchLine::*;
    use super::*;

    #[test]
    fn a_removed_line_that_looks_like_a_header_is_still_a_removed_line() {
        let patch =
            "--- a/x\n+++ b/x\n@@ -1 +1 @@\n--- a/y\n+new\n same\ndiff --git a/z b/z\n--- a/z";
        let kinds: Vec<_> = classify(patch).map(|(kind, _)| kind).collect();
        let expected = [
            Header, Header, HunkStart, Removed, Added, Context, Header, Header,
        ];
        assert_eq!(kinds, expected);
    }
}
