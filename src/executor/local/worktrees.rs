//! Every call that the local executor makes to Git. All of them may be slow, so none is made on an event loop.

use std::time::Duration;

use crate::executor::AttemptPlan;
use crate::executor::cancellation::Cancellation;
use crate::git::Git;
use crate::model::attempt::{AttemptSpec, Ending};
use crate::model::error::Error;
use crate::model::spec::{Access, TaskSpec, Worktree};
use crate::model::task::{Changes, ErrorKind, Failure};
use crate::model::text::quoted;
use crate::store::{AttemptDir, Project};
use crate::workspace;

/// Turns the base of the task's worktree into a commit, the same one for every task that shares the worktree.
/// After a stop it may return early, and its outcome is then not used.
pub fn pin_base(
    task: &mut TaskSpec,
    plan: &AttemptPlan,
    cancellation: &Cancellation,
) -> Result<(), Failure> {
    let Some(worktree) = &mut task.worktree else {
        return Ok(());
    };
    if let Some(commit) = &plan.pinned_base {
        worktree.base = commit.clone();
        return Ok(());
    }
    let repository = worktree.repository.clone();
    let base = worktree.base.clone();
    let commit = cancellation
        .wait_for(Duration::MAX, move || Git(&repository).commit(&base))
        .map_err(|error| Failure::new(ErrorKind::LaunchFailed, error.message))?;
    let Some(commit) = commit.flatten() else {
        let message = format!("its baseRef {} is not a commit", quoted(&worktree.base));
        return Err(Failure::new(ErrorKind::LaunchFailed, message));
    };
    worktree.base = commit;
    Ok(())
}

/// Takes back the worktree that was made for an attempt which never began.
pub fn withdraw(dir: &AttemptDir, spec: &AttemptSpec) {
    if let Some(worktree) = &spec.task.worktree
        && worktree.owner == spec.task.name
    {
        workspace::withdraw(worktree, &dir.task().run().project());
    }
}

/// Saves what an attempt changed. Returns how the attempt ends in the light of that, and where its changes are.
pub fn save(dir: &AttemptDir, spec: &AttemptSpec, ending: Ending) -> (Ending, Option<Changes>) {
    let task = &spec.task;
    if let Some(worktree) = &task.worktree {
        return (ending, workspace::save(dir, spec, worktree));
    }
    // What a writer left half done in a shared checkout is worth pointing to.
    let is_unfinished_writer = task.access == Access::Write && ending != Ending::Completed;
    if is_unfinished_writer && task.checkout.join(".git").exists() {
        let files = Git(&task.checkout).uncommitted().unwrap_or_default();
        return (ending, Some(Changes::of_files(files)));
    }
    (ending, None)
}

/// Removes the worktrees whose branches hold all of their work, and returns why each of the others is kept.
pub fn retire(worktrees: &[Worktree], project: &Project) -> Vec<Error> {
    worktrees
        .iter()
        .filter_map(|worktree| workspace::retire(worktree, project).err())
        .collect()
}
