//! Checks the tasks that `add` brings against those that the run has by now.

use std::collections::{HashMap, HashSet};

use super::inherit::NewTask;
use crate::model::error::{Code, Error, Result};
use crate::model::request::Addition;
use crate::model::run::RunRecord;
use crate::model::task::TaskRecord;
use crate::model::template::as_text;
use crate::model::text::quoted;

/// True if an earlier supervisor admitted these tasks, and died before it said so.
pub fn is_admitted(addition: &Addition, tasks: &[TaskRecord]) -> bool {
    let first = addition.tasks.first();
    first.is_some_and(|first| tasks.iter().any(|task| task.id == first.id))
}

/// The run's other tasks may use its arguments, so none can be given another value.
pub fn check_args(addition: &Addition, run: &RunRecord) -> Result<()> {
    for (key, value) in &addition.args {
        if let Some(known) = run.options.args.get(key)
            && known != value
        {
            let message = format!(
                "the run has the argument {} already, as {}",
                quoted(key),
                quoted(&as_text(known))
            );
            return Err(Error::new(Code::Usage, message).hint("give the new value another key"));
        }
    }
    Ok(())
}

pub fn new_tasks(addition: Addition) -> Vec<NewTask> {
    let parent = addition.parent;
    let with_conversation = |record: TaskRecord| NewTask {
        conversation: parent.conversation_for(&record.spec),
        ..record.into()
    };
    addition.tasks.into_iter().map(with_conversation).collect()
}

/// New tasks are named from a look at the run, and others may have been admitted since that look.
pub fn check_names_are_free(new: &[TaskRecord], known: &[TaskRecord]) -> Result<()> {
    let names: HashSet<&str> = known.iter().map(|task| task.spec.name.as_str()).collect();
    let owners_by_branch: HashMap<&str, &str> = known
        .iter()
        .filter_map(|task| task.spec.worktree.as_ref())
        .map(|worktree| (worktree.branch.as_str(), worktree.owner.as_str()))
        .collect();
    for task in new {
        let takes_a_branch = task.spec.worktree.as_ref().is_some_and(|worktree| {
            let owner = owners_by_branch.get(worktree.branch.as_str());
            owner.is_some_and(|owner| *owner != worktree.owner)
        });
        if takes_a_branch || names.contains(task.spec.name.as_str()) {
            let name = quoted(&task.spec.name);
            let message = format!("another task has just taken the name or the branch of {name}");
            return Err(Error::new(Code::WrongState, message).hint("add the tasks again"));
        }
    }
    Ok(())
}
