//! Deletes settled runs with their worktrees and branches, and never work that exists nowhere else unless forced.

mod machines;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;

use itertools::Itertools;
use serde::Serialize;

use self::machines::RemoteTraces;
use super::Context;
use crate::git::is_checkout;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::run::RunStatus;
use crate::model::spec::Worktree;
use crate::model::time::{Millis, now};
use crate::store::{Project, RunDir, Stored, files, snapshot};
use crate::workspace::Workspace;

/// What a clean-up did.
#[derive(Debug, Default, Serialize)]
pub struct Cleanup {
    /// Folder names.
    pub removed: Vec<String>,
    pub kept: Vec<Kept>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// A run that was old enough to go, and why it stays.
#[derive(Debug, Serialize)]
pub struct Kept {
    pub run: String,
    pub reason: String,
}

/// Removes all of the named runs, or none if any is refused.
pub fn remove_runs(context: &Context, names: &[String], force: bool) -> Result<Cleanup> {
    let mut runs = names
        .iter()
        .map(|name| context.holding(name)?.project.find_run(name))
        .collect::<Result<Vec<_>>>()?;
    runs.sort_by(|a, b| (b.name(), b.path()).cmp(&(a.name(), a.path())));
    runs.dedup();
    let mut needed = HashSet::new();
    for project in runs.iter().map(RunDir::project).unique_by(Project::home) {
        needed.extend(branches_of_others(&project, &runs)?);
    }
    let checked = runs
        .iter()
        .map(|run| check_removable(run, &needed, force))
        .collect::<Result<Vec<_>>>()?;
    let mut warnings = Vec::new();
    for (run, worktrees) in runs.iter().zip(checked) {
        warnings.extend(remove(run, &worktrees, force)?);
    }
    Ok(Cleanup {
        removed: runs.iter().map(|run| run.name().to_owned()).collect(),
        kept: Vec::new(),
        warnings,
    })
}

/// Removes our own runs that ended at least `age` ago, and says which of them it had to keep.
pub fn remove_older(context: &Context, age: Millis, force: bool) -> Result<Cleanup> {
    let is_old = |run: &RunDir| {
        let ended = run.load().ok().and_then(|record| record.completed_at);
        ended.is_some_and(|ended| Millis::between(ended, now()) >= age)
    };
    let runs: Vec<_> = context.project.runs()?.filter(is_old).collect();
    let mut needed = branches_of_others(&context.project, &runs)?;
    let mut cleanup = Cleanup::default();
    // Newest first: a linked run that is kept goes on needing its parent's branches.
    for run in &runs {
        let checked = check_removable(run, &needed, force);
        match checked.and_then(|worktrees| remove(run, &worktrees, force)) {
            Ok(warnings) => {
                cleanup.removed.push(run.name().into());
                cleanup.warnings.extend(warnings);
            }
            Err(error) => {
                needed.extend(branches_of(run));
                cleanup.kept.push(Kept {
                    run: run.name().into(),
                    reason: error.message,
                });
            }
        }
    }
    Ok(cleanup)
}

/// A run that cannot be read has none.
fn branches_of(run: &RunDir) -> Vec<String> {
    worktrees_of(run).unwrap_or_default().into_keys().collect()
}

/// The run's worktrees, by the names of their branches.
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
fn branches_of_others(project: &Project, to_remove: &[RunDir]) -> Result<HashSet<String>> {
    let branches: Vec<String> = to_remove.iter().flat_map(branches_of).collect();
    let mut needed = HashSet::new();
    if branches.is_empty() {
        return Ok(needed);
    }
    for run in project.runs()? {
        if to_remove.contains(&run) {
            continue;
        }
        // Reading every task of every run would be slow, and only these two kinds of run can share a branch.
        let made_a_branch = branches.iter().any(|name| name.contains(run.short_id()));
        let is_linked = run
            .load()
            .is_ok_and(|record| record.parent_run_id.is_some());
        if made_a_branch || is_linked {
            needed.extend(branches_of(&run));
        }
    }
    Ok(needed)
}

/// Checks that a run may go, and returns the worktrees that go with it. Those whose branches are `needed` stay.
fn check_removable(run: &RunDir, needed: &HashSet<String>, force: bool) -> Result<Vec<Worktree>> {
    let mut worktrees = check_ended(run, force)?;
    worktrees.retain(|branch, _| !needed.contains(branch));
    if !force {
        RemoteTraces::of(run).check_all_is_home()?;
        for worktree in worktrees.values() {
            check_merged(run, worktree)?;
        }
    }
    Ok(worktrees.into_values().collect())
}

/// Checks that nothing works on the run any more, and returns its worktrees, if its records tell them.
fn check_ended(run: &RunDir, force: bool) -> Result<BTreeMap<String, Worktree>> {
    match status_and_worktrees(run) {
        Ok((status, worktrees)) if status.is_settled() => return Ok(worktrees),
        Ok((status, _)) if run.load().is_ok() => return Err(still_live(run, status)),
        // Nothing tells whether the Pi extension still works on a run of its own, so the user has to.
        Ok((status, _)) if !force => {
            return Err(still_live(run, status).hint("if Pi no longer works on it, add `--force`"));
        }
        Ok(_) => {}
        Err(error) if force && error.code == Code::DamagedRecord => {}
        Err(error) => return Err(error),
    }
    if has_processes(run) {
        return Err(still_live(run, "still running"));
    }
    Ok(BTreeMap::new())
}

fn status_and_worktrees(run: &RunDir) -> Result<(RunStatus, BTreeMap<String, Worktree>)> {
    Ok((snapshot::summary(run)?.status, worktrees_of(run)?))
}

fn still_live(run: &RunDir, state: impl Display) -> Error {
    let id = run.short_id();
    Error::new(Code::WrongState, format!("run {id} is {state}"))
        .hint(format!("`herdr-subagents cancel {id}` stops it first"))
}

/// Whether the run's supervisor or any of its wrappers is alive. This reads no record.
fn has_processes(run: &RunDir) -> bool {
    let tasks = run.task_dirs().unwrap_or_default();
    let mut attempts = tasks.iter().flat_map(|task| task.attempts());
    run.is_supervised() || attempts.any(|attempt| attempt.has_wrapper())
}

fn check_merged(run: &RunDir, worktree: &Worktree) -> Result<()> {
    let workspace = Workspace::of(worktree);
    if !workspace.holds_unsaved_work() && !workspace.is_unmerged()? {
        return Ok(());
    }
    let id = run.short_id();
    let message = format!("run {id} has unmerged work on {}", worktree.branch);
    let hint =
        format!("`herdr-subagents merge {id}` keeps it, and `cleanup --force {id}` drops it");
    Err(Error::new(Code::UnmergedWork, message).hint(hint))
}

/// Returns what the user should be warned of.
fn remove(run: &RunDir, worktrees: &[Worktree], force: bool) -> Result<Vec<String>> {
    let warnings = RemoteTraces::of(run).remove(force)?;
    for worktree in worktrees {
        if is_checkout(&worktree.repository) {
            // Even with `--force`, what Git cannot commit stays for the user.
            Workspace::of(worktree).delete()?;
        }
    }
    // Hidden first, so that nobody ever sees half a run.
    let hidden = run
        .path()
        .with_file_name(format!(".removed-{}", run.name()));
    std::fs::rename(run.path(), &hidden).at("remove", run.path())?;
    files::remove_dir(&hidden)?;
    Ok(warnings)
}
