//! What a run came to: each task's outcome, verdict, gate, changed lines, time and cost.

mod comparison;
mod markdown;

use std::collections::HashMap;

use serde::Serialize;
use serde_with::skip_serializing_none;

pub use self::comparison::{COMPARISON_COLUMNS, Comparison};
pub use self::markdown::markdown;
use super::diff::{BranchDiffRange, FileStat, by_branch};
use super::rivalry::rivalries;
use crate::model::attempt::Ending;
use crate::model::error::Result;
use crate::model::guards::acceptance::AcceptanceStatus;
use crate::model::task::{ErrorKind, TaskRecord, TaskStatus};
use crate::model::text::{count, one_line, tally};
use crate::model::time::{Millis, Time, now};
use crate::model::usage::Usage;
use crate::model::view::{GateOutcome, GateView, RunSummary, TaskView};
use crate::store::{RunDir, TaskDir, Tracker, files};

/// The headings of the columns that [`TaskOverview::cells`] and [`RunOverview::total_cells`] fill.
pub const COLUMNS: [&str; 8] = [
    "Task", "Outcome", "Verdict", "Gate", "Lines", "Time", "Tokens", "Cost",
];

/// A run as `summary` shows it.
#[derive(Debug, Serialize)]
pub struct RunOverview {
    #[serde(flatten)]
    pub run: RunSummary,
    pub tasks: Vec<TaskOverview>,
    pub totals: RunTotals,
    /// One for each task that has several variants.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Comparison>,
    /// What could not be read, and so is missing from the rest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// One row of a run's summary.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskOverview {
    pub order: usize,
    pub name: String,
    pub status: TaskStatus,
    pub summary: Option<String>,
    pub error: Option<String>,
    pub error_kind: Option<ErrorKind>,
    /// The `verdict` in its report's data.
    pub verdict: Option<String>,
    pub acceptance: Option<AcceptanceStatus>,
    /// Of all its gates together.
    pub gate: Option<GateOutcome>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<GateView>,
    pub branch: Option<String>,
    /// Of its whole branch. Work in the user's own checkout is not counted.
    pub changes: Option<ChangeSize>,
    /// Other tasks wrote on its branch too, so `changes` is theirs as well.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shares_branch: bool,
    pub duration_ms: Option<Millis>,
    pub usage: Option<Usage>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct ChangeSize {
    pub files: usize,
    pub added: u64,
    pub removed: u64,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunTotals {
    /// Each branch counts once.
    pub changes: Option<ChangeSize>,
    /// From the run's start to its end, which is less than the sum where tasks ran at once.
    pub duration_ms: Millis,
    /// Without the tasks that were carried over from another run.
    pub usage: Option<Usage>,
}

/// Sums up the run as it stands now.
pub fn summarize(dir: &RunDir) -> Result<RunOverview> {
    let tracker = Tracker::open(dir)?;
    let view = &tracker.view;
    let time = now();
    let mut warnings: Vec<_> = view.damaged.iter().map(|it| it.message.clone()).collect();
    let mut tasks = Vec::new();
    let mut records = Vec::new();
    for task in &view.tasks {
        let mut overview = TaskOverview::of(task, time);
        if let Some(task_dir) = tracker.task_dir(task.order) {
            let record = task_dir.load()?;
            if !record.spec.is_group() {
                overview.gate = gate_outcome(task_dir, &record);
            }
            records.push(record);
        }
        tasks.push(overview);
    }
    let changes = add_changes(dir, &mut tasks, &records, &mut warnings);
    let variants = rivalries(dir, &records)
        .iter()
        .filter(|rivalry| rivalry.variants.len() > 1)
        .map(|rivalry| Comparison::of(rivalry, view, &tasks))
        .collect();
    let ended = view.summary.completed_at.unwrap_or(time);
    Ok(RunOverview {
        run: view.summary.clone(),
        tasks,
        totals: RunTotals {
            changes,
            duration_ms: Millis::between(view.summary.started_at, ended),
            usage: view.usage,
        },
        variants,
        warnings,
    })
}

fn gate_outcome(dir: &TaskDir, task: &TaskRecord) -> Option<GateOutcome> {
    let gates = task.spec.gates().count();
    if gates == 0 {
        return None;
    }
    let attempt = dir.attempt(task.attempts);
    let outcome = match files::read_json(&attempt.gate_path()) {
        Ok(Some(Ending::Completed)) => GateOutcome::Passed,
        Ok(Some(Ending::Failed(failure))) if failure.error_kind == ErrorKind::GateFailed => {
            GateOutcome::Failed
        }
        // What came after the gates, such as a review, is no concern of theirs.
        Ok(Some(_)) if attempt.checks().gates_run == gates => GateOutcome::Passed,
        _ => GateOutcome::NotRun,
    };
    Some(outcome)
}

/// Gives each writer the size of the change on its branch, and returns the total.
fn add_changes(
    dir: &RunDir,
    tasks: &mut [TaskOverview],
    records: &[TaskRecord],
    warnings: &mut Vec<String>,
) -> Option<ChangeSize> {
    let mut by_order: HashMap<_, _> = tasks.iter_mut().map(|task| (task.order, task)).collect();
    let mut all_files: Option<Vec<FileStat>> = None;
    for group in by_branch(records) {
        let (branch, stats) = match measure(dir, &group) {
            Ok(Some(measured)) => measured,
            Ok(None) => continue,
            Err(reason) => {
                warnings.push(reason);
                continue;
            }
        };
        let mut writers = group.clone();
        writers.retain(|task| !task.spec.is_reader() && task.pinned_base().is_some());
        for writer in &writers {
            let Some(task) = by_order.get_mut(&writer.order) else {
                continue;
            };
            task.changes = Some(ChangeSize::of(&stats));
            task.shares_branch = writers.len() > 1;
            if !stats.is_empty() {
                task.branch = Some(branch.clone());
            }
        }
        all_files.get_or_insert_default().extend(stats);
    }
    all_files.as_deref().map(ChangeSize::of)
}

/// The branch that `tasks` share and the files that it changes, or why they cannot be counted.
fn measure(dir: &RunDir, tasks: &[&TaskRecord]) -> Result<Option<(String, Vec<FileStat>)>, String> {
    let Some(change) = BranchDiffRange::shared_by(dir, tasks).map_err(|error| error.message)?
    else {
        return Ok(None);
    };
    if change.is_gone {
        let branch = change.branch;
        return Err(format!("{branch} is gone, so its lines are not counted"));
    }
    let stats = change.file_stats().map_err(|error| error.message)?;
    Ok(Some((change.branch, stats)))
}

impl ChangeSize {
    fn of(stats: &[FileStat]) -> Self {
        let paths: std::collections::HashSet<_> = stats.iter().map(|stat| &stat.path).collect();
        Self {
            files: paths.len(),
            added: stats.iter().map(|stat| stat.added).sum(),
            removed: stats.iter().map(|stat| stat.removed).sum(),
        }
    }
}

impl std::fmt::Display for ChangeSize {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.files == 0 {
            return out.write_str("none");
        }
        let files = count(self.files, "file");
        write!(out, "+{} -{} in {files}", self.added, self.removed)
    }
}

impl TaskOverview {
    fn of(task: &TaskView, time: Time) -> Self {
        let verdict = task.verdict();
        Self {
            order: task.order,
            name: task.name.clone(),
            status: task.status,
            summary: task.summary.clone(),
            error: task.error.clone(),
            error_kind: task.error_kind,
            verdict: verdict.map(str::to_owned),
            acceptance: task.acceptance,
            gate: None,
            gates: task.gates.clone(),
            branch: task.branch.clone(),
            changes: None,
            shares_branch: false,
            duration_ms: task.elapsed(time),
            usage: task.usage,
        }
    }

    /// Its row under [`COLUMNS`]. The name and the verdict, which others wrote, go through `quote`.
    pub fn cells(&self, quote: fn(&str) -> String) -> [String; 8] {
        let outcome = match self.error_kind {
            Some(kind) => format!("{} ({kind})", self.status),
            None => self.status.to_string(),
        };
        let own_verdict = quote(&one_line(self.verdict.as_deref().unwrap_or_default(), 30));
        let verdict = format!("{own_verdict} {}", text_or_empty(self.acceptance));
        let mut lines = text_or_empty(self.changes);
        if self.shares_branch {
            lines.push_str(" (shared)");
        }
        [
            quote(&one_line(&self.name, 40)),
            outcome,
            verdict.trim().to_owned(),
            text_or_empty(self.gate).replace('_', " "),
            lines,
            text_or_empty(self.duration_ms.map(Millis::brief)),
            text_or_empty(self.usage.map(Usage::brief_tokens)),
            text_or_empty(self.usage.map(cost)),
        ]
    }
}

impl RunOverview {
    /// The last row under [`COLUMNS`].
    pub fn total_cells(&self) -> [String; 8] {
        let totals = &self.totals;
        [
            "Total".into(),
            tally(self.tasks.iter().map(|task| task.status)),
            String::new(),
            String::new(),
            text_or_empty(totals.changes),
            totals.duration_ms.brief(),
            text_or_empty(totals.usage.map(Usage::brief_tokens)),
            text_or_empty(totals.usage.map(cost)),
        ]
    }
}

fn text_or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn cost(usage: Usage) -> String {
    match usage.cost {
        Some(cost) if cost < 0.1 => format!("${cost:.4}"),
        Some(cost) => format!("${cost:.2}"),
        None => "unknown".into(),
    }
}
