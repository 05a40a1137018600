//! The groups of variants in a run, and which variant has won in each.

use itertools::Itertools;

use crate::model::fan_out::winner::{self, Winner};
use crate::model::task::TaskRecord;
use crate::model::text::quoted;
use crate::store::RunDir;
use crate::store::votes::votes_of;

/// The rival tries of one task.
pub struct Rivalry<'a> {
    pub name: &'a str,
    pub variants: Vec<&'a TaskRecord>,
    /// The error says why there is none.
    pub winner: Result<Winner<'a>, String>,
}

/// The rivalries among `tasks`, which are those of `run`, in the run's order.
pub fn rivalries<'a>(run: &RunDir, tasks: &'a [TaskRecord]) -> Vec<Rivalry<'a>> {
    let names = tasks.iter().filter_map(|task| task.spec.rivalry());
    let rivalry = |name| Rivalry::of(name, run, tasks);
    names.unique().map(rivalry).collect()
}

impl<'a> Rivalry<'a> {
    fn of(name: &'a str, run: &RunDir, tasks: &'a [TaskRecord]) -> Self {
        let is_variant = |task: &&TaskRecord| task.spec.rivalry() == Some(name);
        let variants: Vec<_> = tasks.iter().filter(is_variant).collect();
        let names_them =
            |need: &String| need == name || variants.iter().any(|it| it.spec.name == *need);
        let judges: Vec<_> = tasks
            .iter()
            .filter(|task| task.spec.needs.iter().any(names_them))
            .collect();
        let votes = votes_of(run, judges.iter().copied());
        let mut winner = winner::decide(name, &variants, &votes);
        // The only variant that completed does not win for as long as a task may still turn it down.
        let needs_all = |task: &TaskRecord| task.spec.needs.iter().any(|need| need == name);
        if winner.as_ref().is_ok_and(|winner| winner.judge.is_none())
            && let Some(judge) = judges.iter().find(|it| needs_all(it) && !it.is_completed())
        {
            winner = Err(format!(
                "{}, which needs the variants of {}, has not completed",
                quoted(&judge.spec.name),
                quoted(name)
            ));
        }
        Self {
            name,
            variants,
            winner,
        }
    }
}
