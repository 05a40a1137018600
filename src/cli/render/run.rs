//! A whole run, as `status` shows it.

use console::style;
use serde_json::Value;

use super::columns::table;
use super::landing::landing_lines;
use super::status::run_status;
use super::task;
use crate::model::run::RunStatus;
use crate::model::text::{one_line, printable, tally};
use crate::model::time::{Millis, now};
use crate::model::view::RunView;

/// A heading, the tasks, what the run as a whole came to, and what to type next.
pub fn run(run: &RunView) -> String {
    let label = style(one_line(&run.summary.label, 60)).bold();
    let id = run.summary.id.short();
    let status = run_status(run.summary.status);
    let mut lines = vec![format!("{label} {id}  {status}  {}", totals(run))];
    lines.extend(task_lines(run));
    for limit in &run.provider_limits {
        let left = Millis::between(now(), limit.until).brief();
        let held = format!(
            "the tasks of {} are held for {left} more: {}",
            limit.provider, limit.message
        );
        lines.push(style(printable(&held)).yellow().to_string());
    }
    if let Some(landing) = &run.landing {
        lines.extend(landing_lines(landing));
    }
    if let Some(error) = &run.error {
        lines.push(format!("{} {}", style("error:").red(), printable(error)));
    }
    match &run.value {
        Some(Value::String(text)) => lines.push(printable(text)),
        Some(value) => lines.push(printable(&format!("{value:#}"))),
        None => {}
    }
    if let Some(step) = next_step(run) {
        lines.push(style(step).dim().to_string());
    }
    lines.join("\n")
}

/// The count of tasks by status, the time taken, and the usage.
pub fn totals(run: &RunView) -> String {
    let tasks = if run.tasks.is_empty() {
        "no tasks".into()
    } else {
        tally(run.tasks.iter().map(|task| task.status))
    };
    let end = run.summary.completed_at.unwrap_or_else(now);
    let elapsed = Millis::between(run.summary.started_at, end);
    let mut parts = vec![tasks, elapsed.brief()];
    if run.summary.paused {
        parts.insert(0, "paused".into());
    }
    if let Some(usage) = run.usage {
        parts.push(usage.to_string());
    } else if run.tasks.iter().any(task::has_run_an_agent) {
        parts.push(task::UNKNOWN_USAGE.into());
    }
    parts.join(" · ")
}

/// Each task's row and details, with a heading wherever the phase changes.
fn task_lines(run: &RunView) -> Vec<String> {
    let rows: Vec<_> = run.tasks.iter().map(task::row).collect();
    let mut lines = Vec::new();
    let mut phase = None;
    for (task, row) in run.tasks.iter().zip(table(&rows)) {
        if task.phase.as_deref() != phase {
            phase = task.phase.as_deref();
            let heading = one_line(phase.unwrap_or_default(), 60);
            lines.push(style(heading).bold().to_string());
        }
        lines.push(row);
        for detail in task::details(&run.summary.id, task) {
            lines.extend(detail.lines().map(|line| format!("      {line}")));
        }
    }
    lines
}

fn next_step(run: &RunView) -> Option<String> {
    if run.tasks.is_empty() {
        return None;
    }
    let status = run.summary.status;
    let mut verbs = match status {
        RunStatus::Running if run.summary.paused => vec!["resume", "cancel"],
        RunStatus::Running => vec!["wait", "watch"],
        RunStatus::Interrupted => vec!["resume", "cancel"],
        _ if run.landing.is_some() => return None,
        RunStatus::Completed => vec!["result"],
        RunStatus::Partial | RunStatus::Failed | RunStatus::Cancelled => vec!["result", "retry"],
    };
    let has_changes = run
        .tasks
        .iter()
        .any(|task| task.branch.is_some() && !task.changed_files.is_empty());
    if has_changes && status.is_settled() {
        verbs.extend(["diff", "land", "merge"]);
    }
    let id = run.summary.id.short();
    let commands: Vec<_> = verbs.iter().map(|verb| format!("{verb} {id}")).collect();
    Some(format!("next: herdr-subagents {}", commands.join(" | ")))
}
