//! Which of a run's branches are fit to be taken, by `merge` or by `land`.

use itertools::Itertools;

use super::Context;
use crate::git::Git;
use crate::model::error::{Code, Error, Result};
use crate::model::spec::Worktree;
use crate::model::task::TaskRecord;
use crate::model::text::quoted;
use crate::model::view::RunView;
use crate::store::RunDir;
use crate::workspace::Workspace;

/// One branch of a run, with the tasks that worked on it.
pub struct RunBranch {
    /// With its base pinned, if any of its tasks has started.
    pub worktree: Worktree,
    pub tasks: Vec<TaskRecord>,
    pub objection: Option<Objection>,
}

/// Why a branch is not to be taken.
pub enum Objection {
    /// Its work is unfinished or was judged unfit, which is no fault of the command.
    NotReady(String),
    /// It lacks some of its tasks' work, so taking the others must not pass for success.
    Unsaved(String),
}

impl Objection {
    pub fn reason(&self) -> &str {
        match self {
            Self::NotReady(reason) | Self::Unsaved(reason) => reason,
        }
    }
}

impl RunBranch {
    pub fn workspace(&self) -> Workspace {
        Workspace::of(&self.worktree)
    }

    pub fn task_names(&self) -> Vec<String> {
        self.tasks
            .iter()
            .map(|task| task.spec.name.clone())
            .collect()
    }
}

/// The run whose branches `run` stands for. A landing stands for the run that it lands.
pub fn source_run(context: &Context, run: &str) -> Result<RunDir> {
    let dir = context.project.find_run(run)?;
    let record = dir.load()?;
    match record.parent_run_id.filter(|_| record.landing.is_some()) {
        Some(source) => context.project.find_run(source.as_str()),
        None => Ok(dir),
    }
}

/// The branches of the named tasks, or else all of them, each after those that it builds on.
/// `target` is the commit that they are to go into.
pub fn select(
    tasks: &[TaskRecord],
    view: &RunView,
    names: &[String],
    target: &str,
) -> Result<Vec<RunBranch>> {
    let is_named = !names.is_empty();
    let mut branches = Vec::new();
    for branch in branch_names(tasks, view, names)? {
        let on_branch = |task: &&TaskRecord| {
            task.spec
                .worktree
                .as_ref()
                .is_some_and(|worktree| worktree.branch == branch)
        };
        let users: Vec<TaskRecord> = tasks.iter().filter(on_branch).cloned().collect();
        let started = users.iter().find(|task| task.pinned_base().is_some());
        let Some(worktree) = started
            .or(users.first())
            .and_then(TaskRecord::pinned_worktree)
        else {
            continue;
        };
        let workspace = Workspace::of(&worktree);
        workspace.finish_abandoned_visit()?;
        // A worktree that the user did not ask for, and in which nothing changed, is not worth a word.
        let is_empty = worktree.automatic
            && users
                .iter()
                .all(|task| task.is_completed() && task.branch().is_none())
            && workspace.changed_files()?.is_empty()
            && !workspace.holds_unsaved_work();
        if is_empty && !is_named {
            continue;
        }
        let mut branch = RunBranch {
            worktree,
            tasks: users,
            objection: None,
        };
        if !is_empty {
            branch.objection = objection(&branch, tasks, view, is_named, target)?;
        }
        branches.push(branch);
    }
    if !is_named {
        hold_back_what_builds_on_others(&mut branches, target)?;
    }
    Ok(branches)
}

/// The branches of the named tasks, or else of all. It is an error if there are none.
pub fn branch_names(tasks: &[TaskRecord], view: &RunView, names: &[String]) -> Result<Vec<String>> {
    let branch_of = |task: &TaskRecord| Some(task.spec.worktree.as_ref()?.branch.clone());
    let mut branches = Vec::new();
    if names.is_empty() {
        branches.extend(needs_first(tasks).into_iter().filter_map(branch_of));
    }
    for name in names {
        let order = view.task(name)?.order;
        let branch = tasks
            .iter()
            .find(|task| task.order == order)
            .and_then(branch_of);
        branches.push(branch.ok_or_else(|| {
            Error::new(Code::Usage, format!("task {} has no branch", quoted(name)))
        })?);
    }
    if branches.is_empty() {
        let error = Error::new(
            Code::WrongState,
            "this run has no branches: all of its tasks worked in your own checkout",
        );
        return Err(error.hint("a task gets one with \"worktree\": true"));
    }
    Ok(branches.into_iter().unique().collect())
}

/// The tasks in their order, except that each comes after those whose work it starts from.
fn needs_first(tasks: &[TaskRecord]) -> Vec<&TaskRecord> {
    let mut placed = std::collections::HashSet::new();
    let mut ordered = Vec::new();
    let mut pending: Vec<&TaskRecord> = tasks.iter().rev().collect();
    while let Some(task) = pending.pop() {
        let sources = task
            .spec
            .worktree
            .iter()
            .flat_map(|worktree| &worktree.starts_from);
        let mut unplaced = sources.filter(|name| !placed.contains(name));
        match unplaced.find_map(|name| {
            tasks
                .iter()
                .find(|other| other.spec.name == *name && other.spec.name != task.spec.name)
        }) {
            Some(source) => pending.extend([task, source]),
            None if placed.insert(&task.spec.name) => ordered.push(task),
            None => {}
        }
    }
    ordered
}

/// Naming a branch, now or in an earlier merge, overrules failures and verdicts, but not work that
/// is in progress or unsaved.
fn objection(
    branch: &RunBranch,
    all_tasks: &[TaskRecord],
    view: &RunView,
    is_named: bool,
    target: &str,
) -> Result<Option<Objection>> {
    let workspace = branch.workspace();
    let judge = blocking_judge(branch, all_tasks, view);
    let is_in_doubt = judge.is_some() || branch.tasks.iter().any(|task| !task.is_completed());
    let is_overruled =
        is_named || is_in_doubt && has_work(branch)? && workspace.is_merged_into(target)?;
    let is_unfit =
        |task: &&TaskRecord| task.outcome().is_none() || !is_overruled && !task.is_completed();
    if let Some(task) = branch.tasks.iter().find(is_unfit) {
        let status = view.task(&task.spec.name)?.status;
        return Ok(Some(Objection::NotReady(format!(
            "task {} is {status}",
            quoted(&task.spec.name)
        ))));
    }
    let folder = branch.worktree.path.display();
    if branch.tasks.iter().any(|task| task.unsaved().is_some()) {
        // The user may have mended what stood in the way.
        if let Some(reason) = workspace.save_leftovers()? {
            return Ok(Some(Objection::Unsaved(format!(
                "some of its work is only in {folder}: {reason}"
            ))));
        }
    } else if !is_named && workspace.holds_unsaved_work() {
        return Ok(Some(Objection::Unsaved(format!(
            "{folder} holds changes that are not on the branch"
        ))));
    }
    if workspace.tip()?.is_none() {
        return Ok(Some(Objection::NotReady(
            "the branch does not exist".into(),
        )));
    }
    if is_overruled {
        return Ok(None);
    }
    Ok(judge
        .map(|judge| Objection::NotReady(format!("the verdict of {} is blocked", quoted(judge)))))
}

fn has_work(branch: &RunBranch) -> Result<bool> {
    let has_started = branch.tasks.iter().any(|task| task.pinned_base().is_some());
    let position = branch.workspace().position()?;
    Ok(has_started && (position.branch != branch.worktree.base || position.awaits_commit()))
}

/// The task that gave the last verdict on the branch, if that is `blocked`. The judges are the
/// tasks in its worktree, and the readers that started from its work.
fn blocking_judge<'a>(
    branch: &'a RunBranch,
    all_tasks: &'a [TaskRecord],
    view: &RunView,
) -> Option<&'a str> {
    let names = branch.task_names();
    let reviews_it = |task: &&TaskRecord| {
        let mut sources = task
            .spec
            .worktree
            .iter()
            .flat_map(|worktree| &worktree.starts_from);
        task.spec.access == crate::model::spec::Access::Read
            && sources.any(|source| names.contains(source))
    };
    let judges = branch
        .tasks
        .iter()
        .chain(all_tasks.iter().filter(reviews_it));
    let verdicts = judges.filter_map(|task| {
        let verdict = view.task(&task.spec.name).ok()?.verdict()?;
        Some((task.settlement_number(), verdict, task.spec.name.as_str()))
    });
    let (_, verdict, judge) = verdicts.max()?;
    verdict
        .trim()
        .eq_ignore_ascii_case("blocked")
        .then_some(judge)
}

/// A branch that starts from one that is held back would bring that one's work along.
fn hold_back_what_builds_on_others(branches: &mut [RunBranch], target: &str) -> Result<()> {
    let mut held_back = Vec::new();
    for branch in branches.iter().filter(|branch| branch.objection.is_some()) {
        if has_work(branch)? && !branch.workspace().is_merged_into(target)? {
            held_back.push(branch.worktree.clone());
        }
    }
    for branch in branches
        .iter_mut()
        .filter(|branch| branch.objection.is_none())
    {
        for other in &held_back {
            if builds_on(&branch.worktree, other)? {
                branch.objection = Some(Objection::NotReady(format!(
                    "it builds on {}, which is not merged",
                    other.branch
                )));
                break;
            }
        }
    }
    Ok(())
}

/// Whether the work in `worktree` started from that in `other`, which must have some.
pub fn builds_on(worktree: &Worktree, other: &Worktree) -> Result<bool> {
    if worktree.repository != other.repository {
        return Ok(false);
    }
    let git = Git::at(&worktree.repository);
    let ours = Workspace::of(worktree).position()?;
    let theirs = Workspace::of(other).position()?;
    if theirs.awaits_commit() {
        return git.contains(&ours.work, &theirs.work);
    }
    git.contains(&ours.branch, &theirs.branch)
}
