//! Runs and tasks as text for people.

use console::{Style, StyledObject};
use unicode_width::UnicodeWidthStr;

use crate::model::landing::{self, BranchLanding, LandingStatus, LandingView};
use crate::model::paths::path_list;
use crate::model::run::RunStatus;
use crate::model::task::TaskStatus;
use crate::model::text::{count, one_line, pad, printable, tally};
use crate::model::time::{Millis, now};
use crate::model::view::{RunView, TaskView, address};

const WIDEST_NAME: usize = 32;

pub fn task_style(status: TaskStatus) -> Style {
    match status {
        TaskStatus::Completed => Style::new().green(),
        TaskStatus::Failed => Style::new().red(),
        TaskStatus::Running => Style::new().cyan(),
        TaskStatus::Blocked => Style::new().yellow().bold(),
        TaskStatus::Queued | TaskStatus::Cancelled | TaskStatus::Skipped => Style::new().dim(),
    }
}

pub fn run_status(status: RunStatus) -> StyledObject<RunStatus> {
    let style = match status {
        RunStatus::Completed => Style::new().green(),
        RunStatus::Failed => Style::new().red(),
        RunStatus::Running => Style::new().cyan(),
        RunStatus::Partial | RunStatus::Interrupted => Style::new().yellow(),
        RunStatus::Cancelled => Style::new().dim(),
    };
    style.apply_to(status)
}

/// Lines of aligned cells. A column that is empty throughout takes no room.
pub fn table(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| console::measure_text_width(cell))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0))
        .map(width)
        .collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
        cells
            .map(|(cell, width)| console::pad_str(cell, *width, console::Alignment::Left, None))
            .collect::<Vec<_>>()
            .join("  ")
            .trim_end()
            .to_owned()
    };
    rows.iter().map(line).collect()
}

pub fn totals(run: &RunView) -> String {
    let elapsed = Millis::between(
        run.summary.started_at,
        run.summary.completed_at.unwrap_or_else(now),
    );
    let has_agents = run
        .tasks
        .iter()
        .any(|task| task.agent.is_some() && task.attempts > 0);
    let usage = run
        .usage
        .map(|usage| usage.to_string())
        .or(has_agents.then(|| "usage unknown".into()));
    let tasks = if run.tasks.is_empty() {
        "no tasks".into()
    } else {
        tally(run.tasks.iter().map(|task| task.status))
    };
    [Some(tasks), Some(elapsed.brief()), usage]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" · ")
}

pub fn name_cell(task: &TaskView) -> String {
    one_line(task.title(), WIDEST_NAME)
}

pub fn usage_cell(task: &TaskView) -> String {
    match task.usage {
        Some(usage) => usage.to_string(),
        None if task.agent.is_some() && task.attempts > 0 => "usage unknown".into(),
        None => String::new(),
    }
}

pub fn run(run: &RunView) -> String {
    let summary = &run.summary;
    let bold = Style::new().bold();
    let mut lines = vec![format!(
        "{} {}  {}  {}",
        bold.apply_to(one_line(&summary.label, 60)),
        summary.id.short(),
        run_status(summary.status),
        totals(run)
    )];
    let row = |task: &TaskView| {
        vec![
            format!(
                "{:>3} {}",
                task.order,
                task_style(task.status).apply_to(task.status.symbol())
            ),
            name_cell(task),
            one_line(task.agent.as_deref().unwrap_or("command"), WIDEST_NAME),
            task_style(task.status).apply_to(task.status).to_string(),
            task.elapsed(now()).map(Millis::brief).unwrap_or_default(),
            usage_cell(task),
            if task.attempts > 1 {
                count(task.attempts as usize, "attempt")
            } else {
                String::new()
            },
        ]
    };
    let mut phase = None;
    for (task, line) in run
        .tasks
        .iter()
        .zip(table(&run.tasks.iter().map(row).collect::<Vec<_>>()))
    {
        if std::mem::replace(&mut phase, task.phase.as_ref()) != task.phase.as_ref() {
            lines.push(
                bold.apply_to(one_line(task.phase.as_deref().unwrap_or_default(), 60))
                    .to_string(),
            );
        }
        lines.push(line);
        lines.extend(
            details(run, task)
                .iter()
                .flat_map(|detail| detail.lines())
                .map(|line| format!("      {line}")),
        );
    }
    if let Some(landing) = &run.landing {
        lines.extend(landing_lines(landing));
    }
    lines.extend(run.error.iter().map(|error| {
        format!(
            "{} {}",
            Style::new().red().apply_to("error:"),
            printable(error)
        )
    }));
    lines.extend(run.value.iter().map(|value| {
        printable(
            &value
                .as_str()
                .map_or_else(|| format!("{value:#}"), str::to_owned),
        )
    }));
    lines.extend(next_step(run).map(|step| Style::new().dim().apply_to(step).to_string()));
    lines.join("\n")
}

fn details(run: &RunView, task: &TaskView) -> Vec<String> {
    let dim = |text: String| Style::new().dim().apply_to(printable(&text)).to_string();
    let mut details = match &task.question {
        Some(question) => vec![question_text(
            &question.text,
            &question.options,
            &address(&run.summary.id, &task.name, task.order),
        )],
        None if task.error.is_some() => vec![printable(&task.headline())],
        None => vec![one_line(&task.headline(), 400)],
    };
    if let Some(branch) = task.branch.as_ref().filter(|_| task.status.is_settled()) {
        details.push(dim(match (&task.unsaved, &task.worktree) {
            (Some(reason), Some(worktree)) => {
                format!("changes are still in {}: {reason}", worktree.display())
            }
            _ if !task.commit_first.is_empty() => format!(
                "{} changed; to merge that, first commit your {}",
                count(task.changed_files.len(), "file"),
                path_list(&task.commit_first)
            ),
            _ => format!(
                "{} changed on {branch}",
                count(task.changed_files.len(), "file")
            ),
        }));
    } else if !task.changed_files.is_empty() {
        let files: Vec<_> = task
            .changed_files
            .iter()
            .map(|path| path.display().to_string())
            .collect();
        details.push(dim(format!(
            "uncommitted in its checkout: {}",
            one_line(&files.join(", "), 200)
        )));
    }
    if let Some(warning) = task.warning.as_ref().filter(|_| task.status.is_settled()) {
        details.push(
            Style::new()
                .yellow()
                .apply_to(printable(warning))
                .to_string(),
        );
    }
    if task.status == TaskStatus::Failed {
        let kept = [
            &task.result_path,
            &task.gate_output_path,
            &task.screen_path,
            &task.session_path,
        ]
        .into_iter()
        .flatten();
        let names: Vec<_> = kept
            .clone()
            .filter_map(|path| path.file_name()?.to_str())
            .collect();
        details.extend(
            kept.last()
                .and_then(|path| path.parent())
                .map(|folder| dim(format!("kept {} in {}", names.join(", "), folder.display()))),
        );
    }
    details.extend(task.documents.iter().map(|document| {
        dim(format!(
            "{}  {}",
            document.path.display(),
            one_line(&document.description, 100)
        ))
    }));
    let unread = task
        .messages
        .iter()
        .filter(|message| message.delivery != crate::model::attempt::Delivery::Delivered);
    details.extend(unread.map(|message| {
        dim(format!(
            "message {}: {}",
            message.delivery,
            one_line(&message.preview, 80)
        ))
    }));
    details
}

pub fn question_text(question: &str, options: &[String], address: &str) -> String {
    let options = options
        .iter()
        .map(|option| format!("\n  - {}", one_line(option, 200)))
        .collect::<String>();
    format!(
        "asks: {}{options}\nanswer with: herdr-subagents respond {address} \"…\"",
        printable(question)
    )
}

fn landing_lines(landing: &LandingView) -> Vec<String> {
    let commit = landing.commit.get(..10).unwrap_or(&landing.commit);
    let mut lines = vec![format!(
        "{} is at {commit}",
        Style::new().bold().apply_to(printable(&landing.target))
    )];
    lines.extend(landing_rows(landing));
    let has_moved = landing.branches.iter().any(|branch| {
        matches!(
            branch.status,
            LandingStatus::Landed | LandingStatus::Resolved
        )
    });
    if has_moved && !landing.checked {
        lines.push(
            Style::new()
                .yellow()
                .apply_to(landing::UNCHECKED)
                .to_string(),
        );
    }
    lines.extend(
        landing
            .pull_request
            .iter()
            .map(|address| format!("pull request: {}", one_line(address, 300))),
    );
    lines
}

/// One line for each branch of a landing.
pub fn landing_rows(landing: &LandingView) -> Vec<String> {
    let row = |branch: &BranchLanding| {
        let style = if branch.status.is_on_target() {
            Style::new().green()
        } else {
            Style::new().red()
        };
        vec![
            format!(
                "  {}",
                style.apply_to(branch.status.to_string().replace('_', " "))
            ),
            branch.branch.clone(),
            one_line(branch.reason.as_deref().unwrap_or_default(), 600),
        ]
    };
    table(&landing.branches.iter().map(row).collect::<Vec<_>>())
}

fn next_step(run: &RunView) -> Option<String> {
    let status = run.summary.status;
    let mut verbs = match status {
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
    (!run.tasks.is_empty()).then(|| format!("next: herdr-subagents {}", commands.join(" | ")))
}

/// Pads a cell to the widest of `cells`, for lines that are printed one at a time.
pub fn pad_like<'a>(cell: &str, cells: impl Iterator<Item = &'a str>) -> String {
    pad(
        &one_line(cell, WIDEST_NAME),
        cells
            .take(200)
            .map(UnicodeWidthStr::width)
            .max()
            .unwrap_or(0)
            .clamp(cell.width().min(WIDEST_NAME), WIDEST_NAME),
    )
}
