//! Finds the worktrees whose work a task starts from. A group stands for all of its items, or for the winner among its
//! variants.

use itertools::Itertools;

use crate::executor::AttemptPlan;
use crate::model::error::Result;
use crate::model::fan_out::{GroupKind, winner};
use crate::model::spec::Worktree;
use crate::model::task::{ErrorKind, Failure, TaskRecord};
use crate::store::RunDir;
use crate::store::votes::votes_of;

/// Each has its base pinned. There are none if `worktree` names no task, or only empty lists that name none.
pub fn of(worktree: &Worktree, plan: &AttemptPlan) -> Result<Vec<Worktree>, Failure> {
    let mut sources = Vec::new();
    for need in named(&worktree.starts_from, &plan.upstream) {
        sources.extend(work_of(need, plan)?);
    }
    let unique = sources.into_iter().unique_by(|it| it.branch.clone());
    Ok(unique.collect())
}

fn named<'a>(names: &'a [String], tasks: &'a [TaskRecord]) -> impl Iterator<Item = &'a TaskRecord> {
    tasks.iter().filter(|task| names.contains(&task.spec.name))
}

fn work_of(task: &TaskRecord, plan: &AttemptPlan) -> Result<Vec<Worktree>, Failure> {
    let Some(fan_out) = &task.spec.fan_out else {
        return Ok(task.pinned_worktree().into_iter().collect());
    };
    let tasks = tasks_beside(task, &plan.run)?;
    let members = members_of(task, &tasks);
    if fan_out.kind == GroupKind::Variants {
        let votes = votes_of(&plan.run, plan.upstream.iter());
        let winner = winner::decide(&task.spec.name, &members, &votes).map_err(|reason| {
            let message = format!(
                "it starts from the winner, but {reason}; it must need the task that names one"
            );
            Failure::new(ErrorKind::LaunchFailed, message)
        })?;
        return work_of(winner.task, plan);
    }
    if !members.is_empty() {
        return Ok(members.iter().flat_map(|it| it.pinned_worktree()).collect());
    }
    // An empty list did no work, so it passes on what its items would have started from.
    let mut sources = Vec::new();
    if let Some(worktree) = &task.spec.worktree {
        for earlier in named(&worktree.starts_from, &tasks) {
            sources.extend(work_of(earlier, plan)?);
        }
    }
    Ok(sources)
}

/// The tasks of the run that has the group's members. A group may be carried over to a linked run without them.
fn tasks_beside(group: &TaskRecord, run: &RunDir) -> Result<Vec<TaskRecord>> {
    let own = run.load_tasks(&run.load()?)?;
    match &group.carried_from {
        Some(earlier) if members_of(group, &own).is_empty() => {
            let earlier = run.project().find_run(earlier.as_str())?;
            earlier.load_tasks(&earlier.load()?)
        }
        _ => Ok(own),
    }
}

fn members_of<'a>(group: &TaskRecord, tasks: &'a [TaskRecord]) -> Vec<&'a TaskRecord> {
    let is_member = |task: &&TaskRecord| task.spec.group() == Some(&group.spec.name);
    tasks.iter().filter(is_member).collect()
}
