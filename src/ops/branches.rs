//! Which of a run's branches are fit to be taken, by `merge` or by `land`.

mod rivals;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::Context;
use super::rivalry::rivalries;
use crate::git::Git;
use crate::model::error::{Code, Error, Result};
use crate::model::spec::Worktree;
use crate::model::task::TaskRecord;
use crate::model::text::quoted;
use crate::model::view::RunView;
use crate::store::RunDir;
use crate::store::slot_folder::folder_of;
use crate::workspace::Workspace;

/// One branch of a run, with the tasks that worked on it.
pub struct RunBranch {
    /// With its base pinned, if any of its tasks has started.
    pub worktree: Worktree,
    pub tasks: Vec<TaskRecord>,
    /// The user named one of its tasks, and not just their group.
    pub is_named: bool,
    pub objection: Option<Objection>,
}

/// Why a branch is not to be taken.
pub enum Objection {
    /// Its work is unfinished or was judged unfit, which is no fault of the command.
    NotReady(String),
    /// It lacks some of its tasks' work, so taking the others must not pass for success.
    Unsaved(String),
    /// It is one of several variants, and none has been chosen. Taking none must not pass for success.
    Undecided(String),
}

impl Objection {
    pub fn reason(&self) -> &str {
        match self {
            Self::NotReady(reason) | Self::Unsaved(reason) | Self::Undecided(reason) => reason,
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

/// The branches of the named tasks, or else all of them, each after those that it builds on. Of
/// rival variants, at most one is fit. `target` is the commit that they are to go into.
pub fn select(
    tasks: &[TaskRecord],
    view: &RunView,
    names: &[String],
    target: &str,
) -> Result<Vec<RunBranch>> {
    let with_branch = tasks
        .iter()
        .filter_map(|task| Some((branch_of(task)?, task.clone())));
    let mut users_of = with_branch.into_group_map();
    let mut branches = Vec::new();
    for (branch, is_named) in wanted_branches(tasks, view, names)? {
        let users = users_of.remove(branch).unwrap_or_default();
        let Some(worktree) = pinned_worktree(&users) else {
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
            is_named,
            objection: None,
        };
        if !is_empty {
            branch.objection = objection(&branch, tasks, view, target)?;
        }
        branches.push(branch);
    }
    let run = RunDir::at(view.record_directory.clone());
    for rivalry in rivalries(&run, tasks) {
        rivals::keep_one(&mut branches, &rivalry, &run, target)?;
    }
    if branches.iter().any(|branch| !branch.is_named) {
        hold_back_what_builds_on_others(&mut branches, target)?;
    }
    Ok(branches)
}

/// The branches of the named tasks, or else of all. It is an error if there are none.
pub fn branch_names(tasks: &[TaskRecord], view: &RunView, names: &[String]) -> Result<Vec<String>> {
    let wanted = wanted_branches(tasks, view, names)?;
    Ok(wanted
        .into_iter()
        .map(|(branch, _)| branch.into())
        .collect())
}

/// Like [`branch_names`], each with whether the user named one of its own tasks. The name of a group
/// stands for its members, and overrules nothing.
fn wanted_branches<'a>(
    tasks: &'a [TaskRecord],
    view: &RunView,
    names: &[String],
) -> Result<Vec<(&'a str, bool)>> {
    let mut branches = Vec::new();
    let mut named = HashSet::new();
    if names.is_empty() {
        branches.extend(needs_first(tasks).into_iter().filter_map(branch_of));
    }
    for name in names {
        let members = tasks.iter().filter(|task| task.spec.group() == Some(name));
        let mut found: Vec<&str> = members.filter_map(branch_of).collect();
        if found.is_empty() {
            let order = view.task(name)?.order;
            let task = tasks.iter().find(|task| task.order == order);
            found.extend(task.and_then(branch_of));
            named.extend(found.iter().copied());
        }
        if found.is_empty() {
            let message = format!("task {} has no branch", quoted(name));
            return Err(Error::new(Code::Usage, message));
        }
        branches.extend(found);
    }
    // An empty list of writing items has no branch either, but not for this reason.
    if branches.is_empty() && tasks.iter().all(|task| task.spec.worktree.is_none()) {
        let error = Error::new(
            Code::WrongState,
            "this run has no branches: all of its tasks worked in your own checkout",
        );
        return Err(error.hint("a task gets one with \"worktree\": true"));
    }
    if branches.is_empty() {
        let message = "this run has no branches, since it has had no items";
        return Err(Error::new(Code::WrongState, message));
    }
    let unique = branches.into_iter().unique();
    Ok(unique.map(|it| (it, named.contains(it))).collect())
}

/// The task that stands for a group has a worktree only as a pattern for its members.
fn branch_of(task: &TaskRecord) -> Option<&str> {
    let worktree = task.spec.worktree.as_ref()?;
    (!task.spec.is_group()).then_some(&worktree.branch)
}

/// The worktree that `users` share, with its base pinned if any of them has started.
fn pinned_worktree(users: &[TaskRecord]) -> Option<Worktree> {
    let started = users.iter().find(|task| task.pinned_base().is_some());
    started.or(users.first())?.pinned_worktree()
}

/// The tasks in their order, except that each comes after those whose work it starts from.
fn needs_first(tasks: &[TaskRecord]) -> Vec<&TaskRecord> {
    let mut by_name: HashMap<&str, Vec<&TaskRecord>> = HashMap::new();
    for task in tasks {
        let name = task.spec.name.as_str();
        for name in task.spec.group().into_iter().chain([name]) {
            by_name.entry(name).or_default().push(task);
        }
    }
    let mut entered = HashSet::new();
    let mut ordered = Vec::new();
    // Each task comes up twice: to have its sources placed, and then to be placed itself.
    let mut pending: Vec<_> = tasks.iter().rev().map(|task| (task, false)).collect();
    while let Some((task, has_its_sources)) = pending.pop() {
        if has_its_sources {
            ordered.push(task);
        } else if entered.insert(task.order) {
            pending.push((task, true));
            let names = task.spec.worktree.iter().flat_map(|it| &it.starts_from);
            let sources = names
                .filter_map(|name| by_name.get(name.as_str()))
                .flatten();
            pending.extend(sources.rev().map(|source| (*source, false)));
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
    target: &str,
) -> Result<Option<Objection>> {
    let is_named = branch.is_named;
    let workspace = branch.workspace();
    let judge = blocking_judge(branch, all_tasks, view);
    let is_in_doubt = judge.is_some() || branch.tasks.iter().any(|task| !task.is_completed());
    let is_overruled =
        is_named || is_in_doubt && has_work(&branch.tasks)? && workspace.is_merged_into(target)?;
    let is_unfit =
        |task: &&TaskRecord| task.outcome().is_none() || !is_overruled && !task.is_completed();
    if let Some(task) = branch.tasks.iter().find(is_unfit) {
        let status = view.task(&task.spec.name)?.status;
        return Ok(Some(Objection::NotReady(format!(
            "task {} is {status}",
            quoted(&task.spec.name)
        ))));
    }
    let folder = folder_of(&branch.worktree);
    let folder = folder.display();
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

/// Whether the branch that `users` share has anything on it.
fn has_work(users: &[TaskRecord]) -> Result<bool> {
    let has_started = users.iter().any(|task| task.pinned_base().is_some());
    let Some(worktree) = pinned_worktree(users).filter(|_| has_started) else {
        return Ok(false);
    };
    let position = Workspace::of(&worktree).position()?;
    Ok(position.branch != worktree.base || position.awaits_commit())
}

/// The task that gave the last verdict on the branch, if that is `blocked`. The judges are the
/// tasks in its worktree, and the readers that started from its work.
fn blocking_judge<'a>(
    branch: &'a RunBranch,
    all_tasks: &'a [TaskRecord],
    view: &RunView,
) -> Option<&'a str> {
    let mut names = branch.task_names();
    let groups = branch.tasks.iter().filter_map(|task| task.spec.group());
    names.extend(groups.map(str::to_owned));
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
        if has_work(&branch.tasks)? && !branch.workspace().is_merged_into(target)? {
            held_back.push(branch.worktree.clone());
        }
    }
    for branch in branches
        .iter_mut()
        .filter(|branch| branch.objection.is_none() && !branch.is_named)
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
