//! How many of a run's tasks could run side by side, given that writers take turns in a checkout.

use std::collections::HashMap;
use std::path::PathBuf;

use super::run::RunRecord;
use super::spec::{Access, TaskSpec};

/// Each checkout holds all of its readers at once, or one writer. The count is kept as tasks come.
#[derive(Default)]
pub struct MostAtOnce {
    readers: HashMap<PathBuf, usize>,
    total: usize,
    /// Some group will get any number of items that need not take turns.
    is_unbounded: bool,
    /// The slots of each other machine that a task may use.
    remote_slots: HashMap<String, usize>,
    has_local_tasks: bool,
}

impl MostAtOnce {
    pub fn of<'a>(tasks: impl IntoIterator<Item = &'a TaskSpec>) -> Self {
        let mut most = Self::default();
        for task in tasks {
            most.add(task);
        }
        most
    }

    pub fn add(&mut self, task: &TaskSpec) {
        self.has_local_tasks |= task.may_run_here();
        for machine in task.machines.iter().filter(|it| it.is_remote()) {
            self.remote_slots
                .insert(machine.name.clone(), machine.slots);
        }
        let reads = task.access == Access::Read;
        if task.is_group() {
            let owns_worktree = task.worktree.iter().any(|it| it.owner == task.name);
            self.is_unbounded |= task.expands_later() && (reads || owns_worktree);
            return;
        }
        let before = self.readers.get(&task.checkout).map_or(0, |it| *it.max(&1));
        let readers = self.readers.entry(task.checkout.clone()).or_default();
        *readers += usize::from(reads);
        self.total += (*readers).max(1) - before;
    }

    /// How many tasks of `run` can really work at once.
    pub fn within_run(&self, run: &RunRecord) -> usize {
        self.within(run.total_slots(), run.slots())
    }

    /// How many slots the tasks can fill, of `total_slots` on all machines and `local_slots` on this one. A run with
    /// no tasks yet is taken to fill them all.
    pub fn within(&self, total_slots: usize, local_slots: usize) -> usize {
        let mut slots = self.remote_slots.values().sum::<usize>();
        if self.has_local_tasks || slots == 0 {
            slots += local_slots;
        }
        slots = slots.min(total_slots);
        if self.is_unbounded || self.total == 0 {
            return slots;
        }
        self.total.min(slots)
    }
}
