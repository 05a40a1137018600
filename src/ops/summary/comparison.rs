//! A task's rival variants side by side.

use serde::Serialize;
use serde_with::skip_serializing_none;

use super::TaskOverview;
use crate::model::text::one_line;
use crate::model::view::RunView;
use crate::ops::rivalry::Rivalry;

/// The headings of the columns that [`Comparison::rows`] fills.
pub const COMPARISON_COLUMNS: [&str; 9] = [
    "Variant",
    "Runs with",
    "Outcome",
    "Gate",
    "Lines",
    "Time",
    "Tokens",
    "Cost",
    "Winner",
];

/// The variants of one task.
#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub name: String,
    pub winner: Option<String>,
    /// The task that named the winner. There is none where only one variant completed.
    pub chosen_by: Option<String>,
    /// Why there is no winner.
    pub undecided: Option<String>,
    pub tasks: Vec<VariantOverview>,
}

/// One variant's row of the run's summary, and what it ran with.
#[skip_serializing_none]
#[derive(Debug, Serialize)]
pub struct VariantOverview {
    #[serde(flatten)]
    pub task: TaskOverview,
    pub agent: Option<String>,
    pub runner: Option<String>,
    pub model: Option<String>,
}

impl Comparison {
    /// `overviews` are those of the tasks in `view`, in the same order.
    pub(super) fn of(rivalry: &Rivalry<'_>, view: &RunView, overviews: &[TaskOverview]) -> Self {
        let mut tasks = Vec::new();
        for (task, overview) in view.tasks.iter().zip(overviews) {
            if rivalry.variants.iter().any(|it| it.order == task.order) {
                tasks.push(VariantOverview {
                    task: overview.clone(),
                    agent: task.agent.clone(),
                    runner: task.runner.clone(),
                    model: task.model.clone(),
                });
            }
        }
        let winner = rivalry.winner.as_ref().ok();
        Self {
            name: rivalry.name.to_owned(),
            winner: winner.map(|winner| winner.task.spec.name.clone()),
            chosen_by: winner.and_then(|winner| winner.judge.clone()),
            undecided: rivalry.winner.as_ref().err().cloned(),
            tasks,
        }
    }

    /// One line that names the winner, or says why there is none. What others wrote goes through `quote`.
    pub fn heading(&self, quote: fn(&str) -> String) -> String {
        let shown = |text: &str| quote(&one_line(text, 200));
        let outcome = match (&self.winner, &self.chosen_by) {
            (Some(winner), Some(judge)) => format!("{} chose {}", shown(judge), shown(winner)),
            (Some(winner), None) => format!("only {} completed", shown(winner)),
            (None, _) => shown(self.undecided.as_deref().unwrap_or_default()),
        };
        format!("Variants of {}: {outcome}", shown(&self.name))
    }

    /// A row under [`COMPARISON_COLUMNS`] for each variant.
    pub fn rows(&self, quote: fn(&str) -> String) -> Vec<[String; 9]> {
        let row = |variant: &VariantOverview| {
            let [name, outcome, _, gate, lines, time, tokens, cost] = variant.task.cells(quote);
            let parts = [&variant.agent, &variant.runner, &variant.model];
            let runs_with = match &variant.agent {
                Some(_) => itertools::join(parts.into_iter().flatten(), ", "),
                None => "command".into(),
            };
            let runs_with = quote(&one_line(&runs_with, 60));
            let has_won = self.winner.as_ref() == Some(&variant.task.name);
            let mark = if has_won { "yes" } else { "" }.to_owned();
            [
                name, runs_with, outcome, gate, lines, time, tokens, cost, mark,
            ]
        };
        self.tasks.iter().map(row).collect()
    }
}
