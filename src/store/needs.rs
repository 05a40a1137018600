//! Knows which tasks wait for which, so that a change to one task is shown on its dependants and costs the others nothing.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use crate::model::text::quoted;

/// The `needs` of a run's tasks. A task is known by its index, in the order in which the tasks were added.
#[derive(Default)]
pub struct NeedsIndex {
    needs: Vec<Vec<String>>,
    /// For each name, the tasks that need it.
    dependants: HashMap<String, Vec<usize>>,
    completed: HashSet<String>,
    affected: BTreeSet<usize>,
}

impl NeedsIndex {
    /// Adds the next task. It may need tasks that are added later.
    pub fn add_task(&mut self, needs: Vec<String>) {
        let index = self.needs.len();
        for need in &needs {
            self.dependants.entry(need.clone()).or_default().push(index);
        }
        self.needs.push(needs);
    }

    /// Notes the state of a task that was just read.
    pub fn set_completed(&mut self, index: usize, name: &str, is_completed: bool) {
        if !self.needs[index].is_empty() {
            self.affected.insert(index);
        }
        let has_changed = if is_completed {
            self.completed.insert(name.to_owned())
        } else {
            self.completed.remove(name)
        };
        if has_changed && let Some(dependants) = self.dependants.get(name) {
            self.affected.extend(dependants);
        }
    }

    /// The tasks with needs that were read since the last call, or whose needs changed.
    pub fn take_affected(&mut self) -> BTreeSet<usize> {
        std::mem::take(&mut self.affected)
    }

    /// The names that the task still waits for, as in `"build", "lint"`.
    pub fn unmet(&self, index: usize) -> Option<String> {
        let unmet = self.needs[index]
            .iter()
            .filter(|need| !self.completed.contains(*need));
        let names = unmet.map(|need| quoted(need)).join(", ");
        (!names.is_empty()).then_some(names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_step_of_a_chain_affects_only_itself_and_the_next() {
        let mut index = NeedsIndex::default();
        index.add_task(Vec::new());
        for task in 1..3000 {
            index.add_task(vec![format!("t{}", task - 1)]);
        }
        index.set_completed(0, "t0", true);
        index.take_affected();
        for task in 1..2999 {
            assert_eq!(index.unmet(task + 1), Some(format!("\"t{task}\"")));
            index.set_completed(task, &format!("t{task}"), true);
            assert_eq!(index.take_affected(), BTreeSet::from([task, task + 1]));
            assert_eq!(index.unmet(task + 1), None);
        }
    }

    #[test]
    fn a_need_may_come_later_and_may_be_unmet_again() {
        let mut index = NeedsIndex::default();
        index.add_task(vec!["a".into(), "b".into()]);
        index.add_task(Vec::new());
        index.set_completed(1, "a", true);
        assert_eq!(index.unmet(0).as_deref(), Some("\"b\""));
        index.take_affected();
        index.set_completed(1, "a", false);
        assert_eq!(index.take_affected(), BTreeSet::from([0]));
        assert_eq!(index.unmet(0).as_deref(), Some("\"a\", \"b\""));
    }
}
