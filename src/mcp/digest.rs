//! Runs, results and errors, cut to a size that a model's context can bear.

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
    without_blanks(json!({
        "id": run.summary.id,
        "label": run.summary.label,
        "status": run.summary.status,
        "waitReason": run.wait_reason,
        "counts": tally(run.tasks.iter().map(|task| task.status)),
        "usage": run.usage,
        "error": run.error.as_deref().map(brief),
        "value": run.value.as_ref().map(brief_json),
        "tasks": shown.into_iter().map(task).collect::<Vec<_>>(),
        "tasksLeftOut": run.tasks.len().checked_sub(TASKS_SHOWN).filter(|count| *count > 0),
        "damaged": run.damaged.iter().take(ITEMS_SHOWN).map(|damage| &damage.message).collect::<Vec<_>>(),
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

fn next_step(run: &RunView) -> Option<String> {
    let any = |holds: fn(&TaskView) -> bool| run.tasks.iter().any(holds);
    Some(match run.summary.status {
        status if status.is_settled() => return None,
        _ if any(|task| task.question.is_some()) => "answer with `respond`, then `wait`".into(),
        _ if any(|task| task.attention.is_some()) => {
            "only a person can help, in that task's pane: tell the user, and `wait` once they have"
                .into()
        }
        RunStatus::Interrupted => format!(
            "its supervisor is gone: run `herdr-subagents resume {} --detach` in a shell, or `cancel`",
            run.summary.id.short()
        ),
        _ => "`wait`".into(),
    })
}

fn brief(text: &str) -> String {
    clip(
        &text[..text.floor_char_boundary(8 * FIELD_WIDTH)],
        FIELD_WIDTH,
    )
}

fn brief_json(value: &Value) -> Value {
    match value.to_string().len() {
        ..=FIELD_WIDTH => value.clone(),
        bytes => format!("({bytes} bytes: `result` has it)").into(),
    }
}

pub fn without_blanks(mut object: Value) -> Value {
    if let Value::Object(members) = &mut object {
        members.retain(|_, value| !(value.is_null() || value == "" || *value == json!([])));
    }
    object
}

/// A page of one task's result, or of all of a run's under headings.
pub fn result(run: &RunView, task: Option<&str>, offset: usize) -> Result<Value> {
    let mut text = String::new();
    if let Some(task) = task {
        text = body(&TaskResult::required(run.task(task)?)?);
    } else {
        text.extend(
            run.value
                .iter()
                .map(|value| format!("## Value\n\n{value}\n\n")),
        );
        for task in &run.tasks {
            if text.len() > offset.saturating_add(PAGE_BYTES) {
                break;
            }
            let body = body(&TaskResult::of(task)?);
            text += &format!(
                "## {} ({})\n\n{}\n\n",
                task.name,
                task.status,
                body.trim_end()
            );
        }
    }
    let start = text.floor_char_boundary(offset);
    let end = text.floor_char_boundary(start + PAGE_BYTES);
    let mut page = json!({ "text": text[start..end] });
    if end < text.len() {
        page["nextOffset"] = end.into();
    }
    Ok(page)
}

fn body(TaskResult { task, result }: &TaskResult) -> String {
    let mut body = match result {
        Some(result) => String::from_utf8_lossy(result).into_owned(),
        None => format!("(no result) {}", task.headline()),
    };
    body.extend(task.data.iter().map(|data| format!("\n\ndata: {data}")));
    body
}

pub fn error(error: &Error) -> Value {
    // Arguments have no lines, so their place says nothing.
    let words = |problem: &Problem| match problem.file == ORIGIN {
        true => problem.message.clone(),
        false => problem.to_string(),
    };
    let (message, problems) = match error.problems.as_slice() {
        [only] => (words(only), &[][..]),
        all => (error.message.clone(), all),
    };
    let problem =
        |problem| without_blanks(json!({ "message": words(problem), "hint": problem.hint }));
    json!({ "error": without_blanks(json!({
        "code": error.code,
        "message": message,
        "hint": error.hint.as_ref().filter(|_| problems.is_empty()),
        "problems": problems.iter().take(ITEMS_SHOWN).map(problem).collect::<Vec<_>>(),
    })) })
}
