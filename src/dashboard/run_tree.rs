//! The order of runs and tasks, which runs are unfolded, and which row is selected.

use std::collections::HashMap;
use std::path::PathBuf;

use itertools::Itertools;

use crate::model::task::TaskStatus;
use crate::model::view::TaskView;
use crate::ops::run_list::{ListedRun, RunList};

/// Indices into the run list, good until it is next refreshed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TreeRow {
    pub run: usize,
    pub task: Option<usize>,
}

impl TreeRow {
    /// The run and the task that the indices stand for.
    pub fn resolve(self, run_list: &RunList) -> Option<(&ListedRun, Option<&TaskView>)> {
        let run = run_list.runs.get(self.run)?;
        let task = self.task.and_then(|index| run.tasks().get(index));
        Some((run, task))
    }

    fn needs_a_person(self, run_list: &RunList) -> bool {
        matches!(self.resolve(run_list), Some((_, Some(task))) if task.needs_a_person())
    }
}

/// Names a row in a way that stays true when rows move.
#[derive(Debug, Clone, PartialEq)]
pub struct RowKey {
    /// The run's folder.
    pub run: PathBuf,
    /// The task's number, or `None` for the run's own row.
    pub task: Option<usize>,
}

impl RowKey {
    pub fn of(run: &ListedRun, task: Option<&TaskView>) -> Self {
        Self {
            run: run.dir.path().to_owned(),
            task: task.map(|task| task.order),
        }
    }
}

/// A row for each run, and under each unfolded run a row for each of its tasks.
#[derive(Default)]
pub struct RunTree {
    pub rows: Vec<TreeRow>,
    pub selected: usize,
    /// The first row in view.
    pub top: usize,
    selected_key: Option<RowKey>,
    /// By the run's folder.
    unfolded: HashMap<PathBuf, bool>,
}

impl RunTree {
    /// Rebuilds the rows: first what needs a person, then what is at work. The selection stays with its task.
    pub fn arrange(&mut self, run_list: &mut RunList) {
        self.read_unfolded_runs(run_list);
        self.rows.clear();
        let runs = run_list.runs.iter().enumerate();
        for (index, run) in runs.sorted_by_cached_key(|(_, run)| run_rank(run)) {
            self.push_rows(index, run);
        }
        let row = match self.find_selected(run_list) {
            Some(row) => row,
            // With nothing selected yet, the first task is of more use than its run.
            None if self.rows.get(1).is_some_and(|row| row.task.is_some()) => 1,
            None => 0,
        };
        self.select(row, run_list);
    }

    /// Makes sure that the tasks of each unfolded run are loaded. A run that is seen for the first time is
    /// unfolded if it is the newest or is live.
    fn read_unfolded_runs(&mut self, run_list: &mut RunList) {
        self.unfolded
            .retain(|folder, _| run_list.runs.iter().any(|run| run.dir.path() == folder));
        for (index, run) in run_list.runs.iter_mut().enumerate() {
            let entry = self.unfolded.entry(run.dir.path().to_owned());
            if *entry.or_insert(index == 0 || run.is_live()) {
                run.read_tasks();
            }
        }
    }

    fn push_rows(&mut self, run_index: usize, run: &ListedRun) {
        let row = |task| TreeRow {
            run: run_index,
            task,
        };
        self.rows.push(row(None));
        if self.is_unfolded(run) {
            let tasks = run.tasks().iter().enumerate();
            for (index, _) in tasks.sorted_by_key(|(_, task)| task_rank(task)) {
                self.rows.push(row(Some(index)));
            }
        }
    }

    /// Selects `row`, or the last row if there are fewer.
    pub fn select(&mut self, row: usize, run_list: &RunList) {
        self.selected = row.min(self.rows.len().saturating_sub(1));
        let selection = self.selection(run_list);
        self.selected_key = selection.map(|(run, task)| RowKey::of(run, task));
    }

    /// The selected run, and the selected task if the selection is one. `None` if there are no rows.
    pub fn selection<'a>(
        &self,
        run_list: &'a RunList,
    ) -> Option<(&'a ListedRun, Option<&'a TaskView>)> {
        self.rows.get(self.selected)?.resolve(run_list)
    }

    pub fn is_on_task(&self) -> bool {
        self.selected_key
            .as_ref()
            .is_some_and(|key| key.task.is_some())
    }

    pub fn is_unfolded(&self, run: &ListedRun) -> bool {
        self.unfolded.get(run.dir.path()) == Some(&true)
    }

    /// Unfolds or folds the selected run.
    pub fn set_unfolded(&mut self, unfolded: bool, run_list: &mut RunList) {
        if let Some(key) = &self.selected_key {
            self.unfolded.insert(key.run.clone(), unfolded);
        }
        self.arrange(run_list);
    }

    pub fn toggle_fold(&mut self, run_list: &mut RunList) {
        if let Some((run, _)) = self.selection(run_list) {
            let unfolded = !self.is_unfolded(run);
            self.set_unfolded(unfolded, run_list);
        }
    }

    /// Selects the next task that needs a person, in a folded run too. Returns whether there is one.
    pub fn select_next_question(&mut self, run_list: &mut RunList) -> bool {
        for run in &run_list.runs {
            if needs_a_person(run) {
                self.unfolded.insert(run.dir.path().to_owned(), true);
            }
        }
        self.arrange(run_list);
        let count = self.rows.len();
        for step in 1..=count {
            let row = (self.selected + step) % count;
            if self.rows[row].needs_a_person(run_list) {
                self.select(row, run_list);
                return true;
            }
        }
        false
    }

    /// Where the selection is among the present rows. A task that is folded away hands it to its run.
    fn find_selected(&self, run_list: &RunList) -> Option<usize> {
        let key = self.selected_key.as_ref()?;
        let mut runs = run_list.runs.iter();
        let (run, listed) = runs.find_position(|run| run.dir.path() == key.run)?;
        let mut tasks = listed.tasks().iter();
        let task = tasks.position(|task| Some(task.order) == key.task);
        let find_row = |task| {
            self.rows
                .iter()
                .position(|row| *row == TreeRow { run, task })
        };
        find_row(task).or_else(|| find_row(None))
    }
}

fn needs_a_person(run: &ListedRun) -> bool {
    run.tasks().iter().any(TaskView::needs_a_person)
}

/// Sorts runs that need a person first, and then live ones.
fn run_rank(run: &ListedRun) -> impl Ord + use<> {
    (!needs_a_person(run), !run.is_live())
}

/// Sorts tasks with a question first, then those that need attention, and then running ones.
fn task_rank(task: &TaskView) -> impl Ord + use<> {
    (
        task.question.is_none(),
        task.attention.is_none(),
        task.status != TaskStatus::Running,
    )
}
