//! Deletes settled runs with their worktrees and branches, and never work that exists nowhere else unless forced.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::Context;
use crate::git::is_checkout;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::spec::Worktree;
use crate::model::time::{Millis, now};
use crate::store::{RunDir, Stored, files, snapshot};
use crate::workspace::Workspace;

#[derive(Debug, Default, Serialize)]
pub struct Cleanup {
    /// Folder names.
    pub removed: Vec<String>,
    pub kept: Vec<Kept>,
}

#[derive(Debug, Serialize)]
pub struct Kept {
    pub run: String,
    pub reason: String,
}

/// Removes all of the named runs, or none if any is refused.
pub fn remove_runs(context: &Context, names: &[String], force: bool) -> Result<Cleanup> {
    let mut runs = names
        .iter()
        .map(|name| context.project.find_run(name))
        .collect::<Result<Vec<_>>>()?;
    runs.sort_by(|a, b| b.name().cmp(a.name()));
    runs.dedup();
    let needed = branches_of_others(context, &runs)?;
    let checked = runs
        .iter()
        .map(|run| check_removable(run, &needed, force))
        .collect::<Result<Vec<_>>>()?;
    for (run, worktrees) in runs.iter().zip(checked) {
        remove(run, &worktrees)?;
    }
    Ok(Cleanup {
        removed: runs.iter().map(|run| run.name().to_owned()).collect(),
        kept: Vec::new(),
    })
}

/// Removes our own runs that ended at least `age` ago, and says which of them it had to keep.
pub fn remove_older(context: &Context, age: Millis, force: bool) -> Result<Cleanup> {
    let is_old = |run: &RunDir| {
        run.load().is_ok_and(|record| {
            record
                .completed_at
                .is_some_and(|ended| Millis::between(ended, now()) >= age)
        })
    };
    let runs: Vec<_> = context.project.runs()?.filter(is_old).collect();
    let mut needed = branches_of_others(context, &runs)?;
    let mut cleanup = Cleanup::default();
    // Newest first: a linked run that is kept goes on needing its parent's branches.
    for run in &runs {
        match check_removable(run, &needed, force).and_then(|worktrees| remove(run, &worktrees)) {
            Ok(()) => cleanup.removed.push(run.name().into()),
            Err(error) => {
                needed.extend(worktrees_of(run).unwrap_or_default().into_keys());
                cleanup.kept.push(Kept {
                    run: run.name().into(),
                    reason: error.message,
                });
            }
        }
    }
    Ok(cleanup)
}

fn worktrees_of(run: &RunDir) -> Result<BTreeMap<String, Worktree>> {
    let Stored::Ours(record) = run.load_any()? else {
        return Ok(BTreeMap::new());
    };
    let mut worktrees = BTreeMap::new();
    for task in run.load_tasks(&record)? {
        // Of the tasks that share a worktree, only those that started know its base.
        if let Some(worktree) = task.pinned_worktree()
            && (task.pinned_base().is_some() || !worktrees.contains_key(&worktree.branch))
        {
            worktrees.insert(worktree.branch.clone(), worktree);
        }
    }
    Ok(worktrees)
}

/// Linked runs share branches, and a branch stays for as long as any run that is kept has it.
fn branches_of_others(context: &Context, to_remove: &[RunDir]) -> Result<HashSet<String>> {
    let branches: Vec<String> = to_remove
        .iter()
        .flat_map(|run| worktrees_of(run).unwrap_or_default().into_keys())
        .collect();
    if branches.is_empty() {
        return Ok(HashSet::new());
    }
    let may_share = |run: &RunDir| {
        branches
            .iter()
            .any(|branch| branch.contains(run.short_id()))
            || run
                .load()
                .is_ok_and(|record| record.parent_run_id.is_some())
    };
    let others = context
        .project
        .runs()?
        .filter(|run| !to_remove.contains(run) && may_share(run));
    Ok(others
        .flat_map(|run| worktrees_of(&run).unwrap_or_default().into_keys())
        .collect())
}

/// Checks that a run may go, and returns the worktrees that go with it.
fn check_removable(run: &RunDir, needed: &HashSet<String>, force: bool) -> Result<Vec<Worktree>> {
    let id = run.short_id();
    let live = |state: String| {
        Error::new(Code::WrongState, format!("run {id} is {state}"))
            .hint(format!("`herdr-subagents cancel {id}` stops it first"))
    };
    let has_processes = || {
        run.is_supervised()
            || run
                .task_dirs()
                .unwrap_or_default()
                .iter()
                .flat_map(|task| task.attempts())
                .any(|attempt| attempt.has_wrapper())
    };
    let worktrees = match snapshot::summary(run)
        .and_then(|summary| Ok((summary.status, worktrees_of(run)?)))
    {
        Ok((status, worktrees)) if status.is_settled() => worktrees,
        // Nothing tells whether the Pi extension still works on a run of its own, so the user has to.
        Ok((status, _)) if run.load().is_err() && !force => {
            return Err(live(status.to_string()).hint("if Pi no longer works on it, add `--force`"));
        }
        Ok((status, _)) if run.load().is_ok() => return Err(live(status.to_string())),
        Err(error) if error.code != Code::DamagedRecord || !force => return Err(error),
        _ if has_processes() => return Err(live("still running".into())),
        _ => BTreeMap::new(),
    };
    let worktrees: Vec<_> = worktrees
        .into_values()
        .filter(|worktree| !needed.contains(&worktree.branch))
        .collect();
    for worktree in worktrees.iter().filter(|_| !force) {
        let workspace = Workspace::of(worktree);
        if workspace.holds_unsaved_work() || workspace.is_unmerged()? {
            return Err(Error::new(
                Code::UnmergedWork,
                format!("run {id} has unmerged work on {}", worktree.branch),
            )
            .hint(format!(
                "`herdr-subagents merge {id}` keeps it, and `cleanup --force {id}` drops it"
            )));
        }
    }
    Ok(worktrees)
}

fn remove(run: &RunDir, worktrees: &[Worktree]) -> Result<()> {
    for worktree in worktrees
        .iter()
        .filter(|worktree| is_checkout(&worktree.repository))
    {
        // Even with `--force`, what Git cannot commit stays for the user.
        Workspace::of(worktree).delete()?;
    }
    // Hidden first, so that nobody ever sees half a run.
    let hidden = run
        .path()
        .with_file_name(format!(".removed-{}", run.name()));
    std::fs::rename(run.path(), &hidden).at("remove", run.path())?;
    files::remove_dir(&hidden)
}
