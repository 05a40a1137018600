//! The queued tasks that wait only for a slot or for their checkout.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::TaskIndex;

/// The queued tasks whose needs are met, in the run's order.
#[derive(Debug, Default)]
pub struct ReadyQueue {
    all: BTreeSet<TaskIndex>,
    by_checkout: HashMap<PathBuf, BTreeSet<TaskIndex>>,
    /// The first task of each checkout, so that a long line at a busy checkout is passed over in one step.
    firsts: BTreeSet<TaskIndex>,
}

impl ReadyQueue {
    pub fn insert(&mut self, index: TaskIndex, checkout: &Path) {
        self.all.insert(index);
        self.change_line(checkout, |line| line.insert(index));
    }

    pub fn remove(&mut self, index: TaskIndex, checkout: &Path) {
        if self.all.remove(&index) {
            self.change_line(checkout, |line| line.remove(&index));
        }
    }

    /// All of the tasks, in the run's order.
    pub fn iter(&self) -> impl Iterator<Item = TaskIndex> {
        self.all.iter().copied()
    }

    /// The tasks that are first in their checkouts, in the run's order.
    pub fn firsts(&self) -> impl Iterator<Item = TaskIndex> {
        self.firsts.iter().copied()
    }

    fn change_line(
        &mut self,
        checkout: &Path,
        change: impl FnOnce(&mut BTreeSet<TaskIndex>) -> bool,
    ) {
        let line = self.by_checkout.entry(checkout.to_owned()).or_default();
        if let Some(first) = line.first() {
            self.firsts.remove(first);
        }
        change(line);
        if let Some(first) = line.first() {
            self.firsts.insert(*first);
        }
    }
}
