//! The order of runs and tasks, which runs are unfolded, and which row is selected.

use std::collections::HashMap;

use crate::model::task::TaskStatus;
use crate::model::view::TaskView;
use crate::ops::run_list::{ListedRun, RunList};

/// Indices into the run list, good until it is next refreshed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Row {
    pub run: usize,
    pub task: Option<usize>,
}

impl Row {
    pub fn resolve(self, run_list: &RunList) -> Option<(&ListedRun, Option<&TaskView>)> {
        let run = run_list.runs.get(self.run)?;
        Some((run, self.task.and_then(|task| run.tasks().get(task))))
    }
}

/// A run's folder name and a task's number: what stays the same when rows move.
pub type Identity = (String, Option<usize>);

#[derive(Default)]
pub struct Roster {
    pub rows: Vec<Row>,
    pub selected: usize,
    /// The first row in view.
    pub top: usize,
    pub identity: Option<Identity>,
    unfolded: HashMap<String, bool>,
}

impl Roster {
    /// Puts first what needs a person, then what is at work. The selection stays with its task.
    pub fn arrange(&mut self, run_list: &mut RunList) {
        self.unfolded
            .retain(|name, _| run_list.runs.iter().any(|run| run.dir.name() == name));
        for (at, run) in run_list.runs.iter_mut().enumerate() {
            if *self
                .unfolded
                .entry(run.dir.name().into())
                .or_insert(at == 0 || run.is_live())
            {
                run.read_tasks();
            }
        }
        let mut runs: Vec<_> = run_list.runs.iter().enumerate().collect();
        runs.sort_by_cached_key(|(_, run)| {
            (
                !run.tasks().iter().any(TaskView::needs_a_person),
                !run.is_live(),
            )
        });
        self.rows.clear();
        for (at, run) in runs {
            let shown = if self.is_unfolded(run) {
                run.tasks()
            } else {
                &[]
            };
            let mut tasks: Vec<_> = shown.iter().enumerate().collect();
            tasks.sort_by_key(|(_, task)| {
                (
                    task.question.is_none(),
                    task.attention.is_none(),
                    task.status != TaskStatus::Running,
                )
            });
            self.rows.push(Row {
                run: at,
                task: None,
            });
            self.rows.extend(tasks.into_iter().map(|(task, _)| Row {
                run: at,
                task: Some(task),
            }));
        }
        let first_task = usize::from(self.rows.get(1).is_some_and(|row| row.task.is_some()));
        self.select(self.find_selected(run_list).unwrap_or(first_task), run_list);
    }

    pub fn select(&mut self, row: usize, run_list: &RunList) {
        self.selected = row.min(self.rows.len().saturating_sub(1));
        self.identity = self
            .selection(run_list)
            .map(|(run, task)| identity(run, task));
    }

    pub fn selection<'a>(
        &self,
        run_list: &'a RunList,
    ) -> Option<(&'a ListedRun, Option<&'a TaskView>)> {
        self.rows.get(self.selected)?.resolve(run_list)
    }

    pub fn is_unfolded(&self, run: &ListedRun) -> bool {
        self.unfolded.get(run.dir.name()) == Some(&true)
    }

    pub fn set_unfolded(&mut self, decide: impl Fn(bool) -> bool, run_list: &mut RunList) {
        if let Some(unfolded) = self
            .identity
            .as_ref()
            .and_then(|(run, _)| self.unfolded.get_mut(run))
        {
            *unfolded = decide(*unfolded);
        }
        self.arrange(run_list);
    }

    /// Selects the next task that needs a person, in a folded run too. Says whether there is one.
    pub fn select_next_question(&mut self, run_list: &mut RunList) -> bool {
        for run in run_list
            .runs
            .iter()
            .filter(|run| run.tasks().iter().any(TaskView::needs_a_person))
        {
            self.unfolded.insert(run.dir.name().into(), true);
        }
        self.arrange(run_list);
        let needs_a_person = |at: &usize| {
            self.rows[*at]
                .resolve(run_list)
                .and_then(|(_, task)| task)
                .is_some_and(TaskView::needs_a_person)
        };
        let count = self.rows.len();
        let next = (1..=count)
            .map(|step| (self.selected + step) % count)
            .find(needs_a_person);
        next.map(|row| self.select(row, run_list)).is_some()
    }

    /// A task that is folded away hands the selection to its run.
    fn find_selected(&self, run_list: &RunList) -> Option<usize> {
        let (name, order) = self.identity.as_ref()?;
        let run = run_list
            .runs
            .iter()
            .position(|run| run.dir.name() == name)?;
        let task = run_list.runs[run]
            .tasks()
            .iter()
            .position(|task| Some(task.order) == *order);
        [task, None]
            .into_iter()
            .find_map(|task| self.rows.iter().position(|row| *row == Row { run, task }))
    }
}

pub fn identity(run: &ListedRun, task: Option<&TaskView>) -> Identity {
    (run.dir.name().into(), task.map(|task| task.order))
}
