//! Every call that the local executor makes to Git. All of them may be slow, so none is made on an event loop.

use std::time::Duration;

use itertools::Itertools;

use super::handovers::FolderHandovers;
use super::sources;
use crate::executor::AttemptPlan;
use crate::git::{Git, is_checkout};
use crate::model::attempt::{AttemptSpec, Ending};
use crate::model::error::Error;
use crate::model::spec::{Access, TaskSpec, Worktree};
use crate::model::task::{Changes, Failure};
use crate::process::cancel::CancelToken;
use crate::store::AttemptDir;
use crate::workspace::Workspace;

/// How long saving or removing a worktree may go on after a stop. What is not done by then stays
/// in the worktree.
const GRACE: Duration = Duration::from_secs(4);

/// Turns the base of the task's worktree into a commit, the same one for every task that shares the worktree.
/// After a stop it may return early, and its outcome is then not used.
pub fn pin_base(
    task: &mut TaskSpec,
    plan: &AttemptPlan,
    cancel: &CancelToken,
) -> Result<(), Failure> {
    let Some(worktree) = &mut task.worktree else {
        return Ok(());
    };
    if let Some(commit) = &plan.pinned_base {
        worktree.base = commit.clone();
        return Ok(());
    }
    let sources = sources::of(worktree, plan)?;
    worktree.base = Workspace::of(worktree)
        .cancelled_by(cancel)
        .pin_base(&sources)?;
    Ok(())
}

/// Gives the task the folder of its slot, if its worktree borrows one. `handovers` are waited for first.
pub fn borrow_folder(
    task: &mut TaskSpec,
    plan: &AttemptPlan,
    handovers: &FolderHandovers,
    cancel: &CancelToken,
) -> Result<(), Failure> {
    let Some(worktree) = task.worktree.as_ref().filter(|it| it.borrows_folder) else {
        return Ok(());
    };
    handovers.wait_for_all();
    let workspace = Workspace::of(worktree).cancelled_by(cancel);
    task.move_worktree(&workspace.borrow_folder(&plan.task.run_id, plan.slot)?);
    Ok(())
}

/// Saves what an attempt changed, and tells where its changes are.
pub fn save(
    dir: &AttemptDir,
    spec: &AttemptSpec,
    ending: &Ending,
    cancel: &CancelToken,
) -> Option<Changes> {
    let task = &spec.task;
    let cancel = cancel.with_grace(GRACE);
    if let Some(worktree) = &task.worktree {
        return Workspace::of(worktree)
            .cancelled_by(&cancel)
            .finish_attempt(dir, spec);
    }
    // What a writer left half done in a shared checkout is worth pointing to.
    if task.access == Access::Write && *ending != Ending::Completed && is_checkout(&task.checkout) {
        let files = Git::at(&task.checkout).cancelled_by(&cancel).uncommitted();
        return Some(Changes::of_files(files.unwrap_or_default()));
    }
    None
}

/// Takes back the worktree that was made for an attempt which never began, and says whether it did.
pub fn withdraw(spec: &AttemptSpec, cancel: &CancelToken) -> bool {
    let Some(worktree) = spec
        .task
        .worktree
        .as_ref()
        .filter(|worktree| worktree.owner == spec.task.name)
    else {
        return false;
    };
    let workspace = Workspace::of(worktree).cancelled_by(&cancel.with_grace(GRACE));
    workspace.withdraw().is_ok() && matches!(workspace.tip(), Ok(None))
}

/// Removes the worktrees whose branches hold all of their work, and returns what went wrong. A slot's folder is
/// handed on instead.
pub fn retire(worktrees: &[Worktree], cancel: &CancelToken) -> Vec<Error> {
    let cancel = cancel.with_grace(GRACE);
    let workspace = |worktree| Workspace::of(worktree).cancelled_by(&cancel);
    let retire = |worktree| workspace(worktree).retire_and_hand_on().err();
    worktrees.iter().filter_map(retire).collect()
}

/// Like [`retire`], at the end of a run, when its slots have no more use for their folders.
pub fn retire_last(worktrees: &[Worktree], cancel: &CancelToken) -> Vec<Error> {
    let mut errors = retire(worktrees, cancel);
    let cancel = cancel.with_grace(GRACE);
    let borrowers = worktrees.iter().filter(|it| it.borrows_folder);
    for worktree in borrowers.unique_by(|it| (it.path.parent(), &it.repository)) {
        let workspace = Workspace::of(worktree).cancelled_by(&cancel);
        errors.extend(workspace.remove_spare_folders().err());
    }
    errors
}
