//! Makes the tasks for the items that another task has reported.

use std::path::PathBuf;

use serde_json::Value;

use crate::model::fan_out::{ItemSource, UniqueNames, expand_late};
use crate::model::limits;
use crate::model::task::{ErrorKind, Failure, TaskRecord};
use crate::model::template;
use crate::model::text::{count, quoted};
use crate::scheduler::TaskIndex;
use crate::store::{AttemptDir, files};
use crate::supervisor::inherit::NewTask;
use crate::supervisor::ledger::RunLedger;

/// All that it takes to expand one group, copied out of the ledger.
pub struct Expansion {
    group: TaskRecord,
    /// Where the items are, and the attempt that reported them.
    source: Option<(ItemSource, AttemptDir)>,
    /// The conversation that each item starts from, if there is such a file.
    context: PathBuf,
    task_count: usize,
    names: UniqueNames,
    branches: UniqueNames,
}

impl Expansion {
    pub fn of(index: TaskIndex, ledger: &RunLedger) -> Self {
        let group = ledger.tasks()[index].clone();
        let specs = || ledger.tasks().iter().map(|task| &task.spec);
        let branches = specs().filter_map(|spec| Some(spec.worktree.as_ref()?.branch.as_str()));
        let find_source = || {
            let source = group.spec.fan_out.clone()?.source?;
            let mut tasks = ledger.tasks().iter();
            let task = tasks.find(|task| task.spec.name == source.task)?;
            Some((source, ledger.dir().task(task).attempt(task.attempts)))
        };
        Self {
            source: find_source(),
            context: ledger.dir().task(&group).context_path(),
            task_count: ledger.tasks().len(),
            names: UniqueNames::without(specs().map(|spec| spec.name.as_str())),
            branches: UniqueNames::without(branches),
            group,
        }
    }

    /// Reads the report, and writes nothing.
    pub fn make_tasks(self) -> Result<Vec<NewTask>, Failure> {
        let items = self.read_items().map_err(|reason| {
            Failure::new(
                ErrorKind::LaunchFailed,
                format!("its items cannot be made: {reason}"),
            )
        })?;
        let conversation = files::existing(self.context);
        let mut tasks = Vec::new();
        for spec in expand_late(&self.group.spec, items, self.names, self.branches) {
            // Each gets its place in the run when it is admitted.
            let record = TaskRecord::new(&self.group.run_id, 0, spec);
            tasks.push(NewTask {
                conversation: conversation.clone(),
                ..record.into()
            });
        }
        Ok(tasks)
    }

    fn read_items(&self) -> Result<Vec<Value>, String> {
        let Some((source, attempt)) = &self.source else {
            return Err("the task that lists them is not in this run".into());
        };
        let data = attempt.report().and_then(|report| report.data);
        let found = data
            .as_ref()
            .and_then(|data| template::value_at(data, &source.path));
        let place = quoted(&source.to_string());
        let items = match found {
            Some(Value::Array(items)) => items,
            Some(_) => return Err(format!("{place} is not a list")),
            None => {
                return Err(format!(
                    "there is no {place}; an outputSchema makes sure that a report has it"
                ));
            }
        };
        let number = count(items.len(), "item");
        if self.task_count + items.len() > limits::TASKS {
            return Err(format!(
                "{number} would take the run over the limit of {} tasks",
                limits::TASKS
            ));
        }
        let size_of_one = serde_json::to_vec(&self.group.spec).map_or(0, |encoded| encoded.len());
        if size_of_one * items.len() > limits::BATCH {
            return Err(format!(
                "the prompts and other fields of {number} would be over the limit of {} in all",
                limits::size(limits::BATCH)
            ));
        }
        Ok(items.clone())
    }
}
