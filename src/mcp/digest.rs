//! Runs, results and errors, cut to a size that a model's context can bear.

use std::fmt::Display;

use serde::Serialize;
use serde_json::{Value, json};

use super::arguments::ORIGIN;
use crate::model::error::{Error, Problem, Result};
use crate::model::run::RunStatus;
use crate::model::task::TaskStatus;
use crate::model::text::{clip, tally};
use crate::model::view::{RunView, TaskView};
use crate::ops::results::TaskResult;

const TASKS_SHOWN: usize = 40;
const ITEMS_SHOWN: usize = 20;
/// The most that a summary, an error or a task's data takes in a run's digest.
const FIELD_WIDTH: usize = 1000;
const PAGE_BYTES: usize = 24_000;

/// A run with its tasks. Of a large run, the tasks shown are those that need a person, have failed or are running.
pub fn run(run: &RunView) -> Value {
    let mut shown: Vec<_> = run.tasks.iter().collect();
    shown.sort_by_key(|task| {
        (
            !task.needs_a_person(),
            task.status != TaskStatus::Failed,
            task.status != TaskStatus::Running,
        )
    });
    shown.truncate(TASKS_SHOWN);
    shown.sort_by_key(|task| task.order);
    let tasks: Vec<_> = shown.into_iter().map(task).collect();
    let left_out = run.tasks.len() - tasks.len();
    let damaged = run.damaged.iter().take(ITEMS_SHOWN);
    let damaged: Vec<_> = damaged.map(|damage| &damage.message).collect();
    without_blanks(json!({
        "id": run.summary.id,
        "label": run.summary.label,
        "status": run.summary.status,
        "waitReason": run.wait_reason,
        "counts": tally(run.tasks.iter().map(|task| task.status)),
        "usage": run.usage,
        "error": run.error.as_deref().map(brief),
        "value": run.value.as_ref().map(brief_json),
        "tasks": tasks,
        "tasksLeftOut": (left_out > 0).then_some(left_out),
        "damaged": damaged,
        "next": next_step(run),
    }))
}

fn task(task: &TaskView) -> Value {
    without_blanks(json!({
        "name": task.name,
        "status": task.status,
        "summary": task.summary.as_deref().map(brief),
        "error": task.error.as_deref().map(brief),
        "errorKind": task.error_kind,
        "question": task.question,
        "attention": task.attention,
        "paneId": task.attention.as_ref().and(task.pane_id.as_ref()),
        "waitingFor": task.waiting_for.as_deref().map(brief),
        "warning": task.warning,
        "progress": task.progress.as_deref().filter(|_| !task.status.is_settled()).map(brief),
        "data": task.data.as_ref().map(brief_json),
        "resultPath": task.result_path,
        "documents": task.documents.iter().take(ITEMS_SHOWN).collect::<Vec<_>>(),
        "branch": task.branch,
    }))
}

/// What the model should do next. `None` once the run has ended.
fn next_step(run: &RunView) -> Option<String> {
    if run.summary.status.is_settled() {
        return None;
    }
    let step = if run.tasks.iter().any(|task| task.question.is_some()) {
        "answer with `respond`, then `wait`".to_owned()
    } else if run.tasks.iter().any(|task| task.attention.is_some()) {
        "only a person can help, in that task's pane: tell the user, and `wait` once they have"
            .to_owned()
    } else if run.summary.status == RunStatus::Interrupted {
        let id = run.summary.id.short();
        format!(
            "its supervisor is gone: run `herdr-subagents resume {id} --detach` in a shell, or `cancel`"
        )
    } else {
        "`wait`".to_owned()
    };
    Some(step)
}

fn brief(text: &str) -> String {
    // Cutting by bytes first saves measuring all of a long text.
    let head = &text[..text.floor_char_boundary(8 * FIELD_WIDTH)];
    clip(head, FIELD_WIDTH)
}

/// The value itself, or if it is large, a note that says where to get it.
fn brief_json(value: &(impl Serialize + Display)) -> Value {
    match value.to_string().len() {
        ..=FIELD_WIDTH => json!(value),
        bytes => format!("({bytes} bytes: `result` has it)").into(),
    }
}

/// Drops the members that are null, empty text or an empty list, which would only cost tokens.
pub fn without_blanks(mut object: Value) -> Value {
    if let Value::Object(members) = &mut object {
        members.retain(|_, value| !(value.is_null() || value == "" || *value == json!([])));
    }
    object
}

/// A page of one task's result, or of all of a run's under headings.
pub fn result(run: &RunView, task: Option<&str>, offset: usize) -> Result<Value> {
    let text = match task {
        Some(task) => result_text(&TaskResult::required(run.task(task)?)?),
        None => all_results(run, offset.saturating_add(PAGE_BYTES))?,
    };
    let start = text.floor_char_boundary(offset);
    let end = text.floor_char_boundary(start + PAGE_BYTES);
    let mut page = json!({ "text": text[start..end] });
    if end < text.len() {
        page["nextOffset"] = end.into();
    }
    Ok(page)
}

/// The run's value and its tasks' results under headings. No more are read once the text is over `bytes_needed`.
fn all_results(run: &RunView, bytes_needed: usize) -> Result<String> {
    let mut text = String::new();
    if let Some(value) = &run.value {
        text += &format!("## Value\n\n{value}\n\n");
    }
    for task in &run.tasks {
        if text.len() > bytes_needed {
            break;
        }
        let body = result_text(&TaskResult::of(task)?);
        text += &format!("## {} ({})\n\n", task.name, task.status);
        text += body.trim_end();
        text += "\n\n";
    }
    Ok(text)
}

fn result_text(TaskResult { task, result }: &TaskResult) -> String {
    let mut text = match result {
        Some(result) => String::from_utf8_lossy(result).into_owned(),
        None => format!("(no result) {}", task.headline()),
    };
    if let Some(data) = &task.data {
        text += &format!("\n\ndata: {data}");
    }
    text
}

/// An error with its hint, or with the first of its several problems and their hints.
pub fn error(error: &Error) -> Value {
    let mut digest = json!({ "code": error.code, "message": error.message });
    match error.problems.as_slice() {
        [] => digest["hint"] = json!(error.hint),
        [only] => {
            digest["message"] = problem_text(only).into();
            digest["hint"] = json!(error.hint);
        }
        several => digest["problems"] = several.iter().take(ITEMS_SHOWN).map(problem).collect(),
    }
    json!({ "error": without_blanks(digest) })
}

fn problem(problem: &Problem) -> Value {
    without_blanks(json!({ "message": problem_text(problem), "hint": problem.hint }))
}

fn problem_text(problem: &Problem) -> String {
    // Arguments have no lines, so their place says nothing.
    if problem.file == ORIGIN {
        problem.message.clone()
    } else {
        problem.to_string()
    }
}
