//! Which of a run's tasks a `retry` runs again.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::model::error::{Code, Error, Result};
use crate::model::task::TaskRecord;
use crate::model::text::quoted;
use crate::model::view::RunView;

/// For each task that has not completed and never will, those of its kind that it waited for.
type Unfinished<'a> = HashMap<&'a str, Vec<&'a str>>;

/// The tasks that `names` stand for, with what they still need and what was only waiting for them. With no names it
/// is all that did not complete. There is at least one.
pub(super) fn choose<'a>(
    view: &'a RunView,
    tasks: &'a [TaskRecord],
    names: &[String],
) -> Result<HashSet<&'a str>> {
    let id = view.summary.id.short();
    let mut unfinished = unfinished(tasks);
    let mut chosen = HashSet::new();
    for name in names {
        // The name of a group stands for those of its members that did not complete.
        let members = tasks.iter().filter(|task| task.spec.group() == Some(name));
        let members: Vec<&str> = members.map(|task| task.spec.name.as_str()).collect();
        if members.iter().any(|name| unfinished.contains_key(name)) {
            chosen.extend(members.iter().filter(|it| unfinished.contains_key(*it)));
            continue;
        }
        let task = view.task(name)?;
        let name = quoted(&task.name);
        if unfinished.contains_key(task.name.as_str()) {
            chosen.insert(task.name.as_str());
        } else if task.status.is_settled() {
            return Err(Error::new(Code::Usage, format!("task {name} completed"))
                .hint("`redo` or `continue` gives it more work"));
        } else {
            let message = format!("task {name} is {}", task.status);
            return Err(Error::new(Code::WrongState, message)
                .hint("`redo` starts a live task over, and `cancel` stops it"));
        }
    }
    if names.is_empty() {
        chosen.extend(unfinished.keys());
    }
    if chosen.is_empty() && !view.summary.status.is_settled() {
        let message = format!("run {id} is running, and none of its tasks has failed");
        let hint =
            format!("`herdr-subagents wait {id}` sees it to its end, and `cancel {id}` stops it");
        return Err(Error::new(Code::WrongState, message).hint(hint));
    }
    if chosen.is_empty() {
        let message = format!("every task of run {id} completed");
        return Err(
            Error::new(Code::Usage, message).hint("`redo` or `continue` gives a task more work")
        );
    }
    widen(&unfinished, &mut chosen);
    // One variant is enough for its group to go on, and a group that had completed must list the outcomes anew.
    let retried = tasks
        .iter()
        .filter(|it| chosen.contains(it.spec.name.as_str()));
    let groups: Vec<&str> = retried.filter_map(|task| task.spec.rivalry()).collect();
    for group in groups {
        unfinished.insert(group, Vec::new());
        chosen.insert(group);
    }
    widen(&unfinished, &mut chosen);
    Ok(chosen)
}

/// In a live run, these are also the queued tasks that can only be skipped.
fn unfinished(tasks: &[TaskRecord]) -> Unfinished<'_> {
    let dependants = dependants(tasks);
    let ended_badly = |task: &&TaskRecord| task.outcome().is_some() && !task.is_completed();
    let mut to_visit: Vec<&TaskRecord> = tasks.iter().filter(ended_badly).collect();
    let mut unfinished: Unfinished<'_> = to_visit
        .iter()
        .map(|task| (task.spec.name.as_str(), Vec::new()))
        .collect();
    while let Some(task) = to_visit.pop() {
        let name = task.spec.name.as_str();
        for &dependant in dependants.get(name).into_iter().flatten() {
            // A group of variants needs only one of them.
            let is_spared =
                task.spec.rivalry() == Some(&dependant.spec.name) && dependant.outcome().is_none();
            if dependant.is_completed() || dependant.is_running() || is_spared {
                continue;
            }
            let waited_for = unfinished.entry(&dependant.spec.name).or_insert_with(|| {
                to_visit.push(dependant);
                Vec::new()
            });
            waited_for.push(name);
        }
    }
    unfinished
}

/// For each task's name, the tasks that wait for it: those that need it, and the one that stands for its group.
fn dependants(tasks: &[TaskRecord]) -> HashMap<&str, Vec<&TaskRecord>> {
    let groups: HashMap<&str, &TaskRecord> = tasks
        .iter()
        .filter(|task| task.spec.is_group())
        .map(|task| (task.spec.name.as_str(), task))
        .collect();
    let by_need = tasks.iter().flat_map(|task| {
        let needs = task.spec.needs.iter();
        needs.map(move |need| (need.as_str(), task))
    });
    let by_member = tasks
        .iter()
        .filter_map(|task| Some((task.spec.name.as_str(), *groups.get(task.spec.group()?)?)));
    by_need.chain(by_member).into_group_map()
}

/// Adds what the chosen tasks still need, and the tasks that were only waiting for them.
fn widen<'a>(unfinished: &Unfinished<'a>, chosen: &mut HashSet<&'a str>) {
    let dependants = unfinished
        .iter()
        .flat_map(|(name, waited_for)| waited_for.iter().map(move |need| (*need, *name)))
        .into_group_map();
    let mut needs_left: HashMap<&str, usize> = HashMap::new();
    let mut to_visit: Vec<&str> = chosen.iter().copied().collect();
    while let Some(name) = to_visit.pop() {
        let mut reached = unfinished[name].clone();
        for dependant in dependants.get(name).into_iter().flatten() {
            let left = needs_left
                .entry(dependant)
                .or_insert(unfinished[dependant].len());
            *left -= 1;
            if *left == 0 {
                reached.push(dependant);
            }
        }
        for name in reached {
            if chosen.insert(name) {
                to_visit.push(name);
            }
        }
    }
}
