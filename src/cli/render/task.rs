//! One task: its row in a run's table, and the details below that.

use console::{Style, style};
use itertools::Itertools;

use super::columns::WIDEST_NAME;
use super::status::task_style;
use crate::model::attempt::Delivery;
use crate::model::id::Id;
use crate::model::paths::path_list;
use crate::model::task::TaskStatus;
use crate::model::text::{count, one_line, printable};
use crate::model::time::{Millis, now};
use crate::model::view::{GateOutcome, TaskView, address};

pub const UNKNOWN_USAGE: &str = "usage unknown";

pub fn has_run_an_agent(task: &TaskView) -> bool {
    task.agent.is_some() && task.attempts > 0
}

pub fn name_cell(task: &TaskView) -> String {
    one_line(task.title(), WIDEST_NAME)
}

fn usage_cell(task: &TaskView) -> String {
    match task.usage {
        Some(usage) => usage.to_string(),
        None if has_run_an_agent(task) => UNKNOWN_USAGE.into(),
        None => String::new(),
    }
}

pub fn row(task: &TaskView) -> Vec<String> {
    let colour = task_style(task.status);
    let sign_colour = if task.status == TaskStatus::Completed && task.is_blocked_by_verdict() {
        Style::new().red().bold()
    } else {
        colour.clone()
    };
    let mut status = colour.apply_to(task.status).to_string();
    if let Some(judgement) = task.judgement() {
        status += &format!(" ({})", sign_colour.apply_to(judgement));
    }
    let attempts = if task.attempts > 1 {
        count(task.attempts as usize, "attempt")
    } else {
        String::new()
    };
    let mut worker = one_line(task.agent.as_deref().unwrap_or("command"), WIDEST_NAME);
    if let Some(machine) = &task.machine {
        worker += &format!(" on {}", one_line(machine, WIDEST_NAME));
    }
    vec![
        format!("{:>3} {}", task.order, sign_colour.apply_to(task.symbol())),
        name_cell(task),
        worker,
        status,
        task.elapsed(now()).map(Millis::brief).unwrap_or_default(),
        usage_cell(task),
        attempts,
    ]
}

/// What is shown below the task's row. An entry may have several lines.
pub fn details(run: &Id, task: &TaskView) -> Vec<String> {
    let mut details = vec![headline(run, task)];
    if let Some(cause) = &task.out_of_reach {
        details.push(style(one_line(cause, 400)).yellow().to_string());
    }
    if let Some(review) = &task.review {
        let summary = one_line(&review.summary, 300);
        details.push(dim(&format!(
            "{} {}: {summary}",
            review.agent, review.verdict
        )));
    }
    for gate in &task.gates {
        if gate.allow_failure && gate.outcome == GateOutcome::Failed {
            let note = format!(
                "the gate `{}` failed, which it is allowed to",
                one_line(&gate.name, 80)
            );
            details.push(style(note).yellow().to_string());
        }
    }
    if let Some(changes) = changes(task) {
        details.push(dim(&changes));
    }
    if let Some(warning) = &task.warning
        && task.status.is_settled()
    {
        details.push(style(printable(warning)).yellow().to_string());
    }
    if task.status == TaskStatus::Failed
        && let Some(kept) = kept_files(task)
    {
        details.push(dim(&kept));
    }
    for document in &task.documents {
        let description = one_line(&document.description, 100);
        details.push(dim(&format!("{}  {description}", document.path.display())));
    }
    for message in &task.messages {
        if message.delivery != Delivery::Delivered {
            let preview = one_line(&message.preview, 80);
            details.push(dim(&format!("message {}: {preview}", message.delivery)));
        }
    }
    details
}

fn dim(text: &str) -> String {
    style(printable(text)).dim().to_string()
}

/// A question or an error in full, and anything else on one line.
fn headline(run: &Id, task: &TaskView) -> String {
    if let Some(question) = &task.question {
        let address = address(run, &task.name, task.order);
        question_text(&question.shown_text(), &question.options, &address)
    } else if task.error.is_some() {
        printable(&task.headline())
    } else {
        one_line(&task.headline(), 400)
    }
}

/// Where the task's changes to files are.
fn changes(task: &TaskView) -> Option<String> {
    if let Some(branch) = &task.branch
        && task.status.is_settled()
    {
        return Some(changes_in_worktree(task, branch));
    }
    if task.changed_files.is_empty() {
        return None;
    }
    let files = task
        .changed_files
        .iter()
        .map(|path| path.display())
        .join(", ");
    Some(format!(
        "uncommitted in its checkout: {}",
        one_line(&files, 200)
    ))
}

fn changes_in_worktree(task: &TaskView, branch: &str) -> String {
    if let (Some(reason), Some(worktree)) = (&task.unsaved, &task.worktree) {
        return format!("changes are still in {}: {reason}", worktree.display());
    }
    let files = count(task.changed_files.len(), "file");
    if task.commit_first.is_empty() {
        return format!("{files} changed on {branch}");
    }
    let uncommitted = path_list(&task.commit_first);
    format!("{files} changed; to merge that, first commit your {uncommitted}")
}

/// Names the files that hold a failed task's partial work.
fn kept_files(task: &TaskView) -> Option<String> {
    let paths = [
        &task.result_path,
        &task.gate_output_path,
        &task.screen_path,
        &task.session_path,
    ];
    let kept: Vec<_> = paths.into_iter().flatten().collect();
    let folder = kept.last()?.parent()?;
    let mut names = kept.iter().filter_map(|path| path.file_name()?.to_str());
    Some(format!("kept {} in {}", names.join(", "), folder.display()))
}

/// A question with its options, and the command that answers it. `address` names the task in that command.
pub fn question_text(question: &str, options: &[String], address: &str) -> String {
    let mut lines = vec![format!("asks: {}", printable(question))];
    for option in options {
        lines.push(format!("  - {}", one_line(option, 200)));
    }
    lines.push(format!(
        "answer with: herdr-subagents respond {address} \"…\""
    ));
    lines.join("\n")
}
