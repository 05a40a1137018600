//! What a settled run has used in all. It is noted as the run ends, so that a listing need not read every task.

use std::path::PathBuf;

use super::RunDir;
use super::files::{self, Durability};
use crate::model::task::TaskRecord;
use crate::model::usage::Usage;

impl RunDir {
    fn total_usage_path(&self) -> PathBuf {
        self.path().join("usage.json")
    }

    /// Best effort: the total can be worked out again from the tasks' records.
    pub fn save_total_usage(&self, tasks: &[TaskRecord]) {
        let total = Usage::total(tasks.iter().map(own_usage));
        let _ = files::write_json(&self.total_usage_path(), &total, Durability::Cached);
    }

    /// For a run that has settled. `None` if no task told of any usage.
    pub fn total_usage(&self) -> Option<Usage> {
        if let Ok(Some(total)) = files::read_json(&self.total_usage_path()) {
            return total;
        }
        let dirs = self.task_dirs().ok()?;
        let tasks = dirs.iter().filter_map(|dir| dir.load_as_stored().ok());
        Usage::total(tasks.map(|task| own_usage(&task)))
    }
}

/// A task that was carried over from another run is paid for there.
fn own_usage(task: &TaskRecord) -> Option<Usage> {
    task.usage.filter(|_| task.carried_from.is_none())
}
