//! Runs and errors, cut to a size that a model's context can bear.

use std::fmt::Display;

use serde::Serialize;
use serde_json::{Value, json};

use super::ToolReply;
use super::arguments::ORIGIN;
use crate::model::error::{Error, Problem};
use crate::model::run::RunStatus;
use crate::model::task::TaskStatus;
use crate::model::text::{clip, tally};
use crate::model::view::{RunView, TaskView, WaitReason};

const TASKS_SHOWN: usize = 40;
const ITEMS_SHOWN: usize = 20;
/// The most that a summary, an error or a task's data takes in a run's digest.
const FIELD_WIDTH: usize = 1000;

/// A tool's reply as one JSON object.
pub fn reply(reply: ToolReply) -> Value {
    match reply {
        ToolReply::Data { data } => data,
        ToolReply::Run {
            run: view,
            mut added,
            mut notices,
        } => {
            added.truncate(TASKS_SHOWN);
            notices.truncate(ITEMS_SHOWN);
            let mut digest = run(&view);
            digest["added"] = added.into();
            digest["notices"] = notices.into();
            without_blanks(digest)
        }
    }
}

/// A run with its tasks. Of a large run, the tasks shown are those that need a person, have stalled or failed, or are running.
fn run(run: &RunView) -> Value {
    let mut shown: Vec<_> = run.tasks.iter().collect();
    shown.sort_by_key(|task| {
        (
            !task.needs_a_person(),
            !task.stalled,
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
        "paused": run.summary.paused.then_some(true),
        "parentRunId": run.summary.parent_run_id,
        "waitReason": run.wait_reason,
        "counts": tally(run.tasks.iter().map(|task| task.status)),
        "usage": run.usage,
        "error": run.error.as_deref().map(brief),
        "value": run.value.as_ref().map(brief_json),
        "landing": run.landing,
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
        "stalled": task.stalled.then_some(true),
        "verdict": task.verdict().map(brief),
        "acceptance": task.acceptance,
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
    let id = run.summary.id.short();
    let asks = |task: &TaskView| task.question.is_some() && !task.needs_approval;
    let step = if run.tasks.iter().any(asks) {
        "answer with `respond`, then `wait`".to_owned()
    } else if run.tasks.iter().any(|task| task.needs_approval) {
        format!(
            "only the user can approve a task, in `herdr-subagents watch {id}`: tell them, and `wait` once they have"
        )
    } else if run.tasks.iter().any(|task| task.attention.is_some()) {
        "only a person can help, in that task's pane: tell the user, and `wait` once they have"
            .to_owned()
    } else if run.summary.status == RunStatus::Interrupted {
        format!(
            "its supervisor is gone: run `herdr-subagents resume {id} --detach` in a shell, or `cancel`"
        )
    } else if run.wait_reason == Some(WaitReason::Stall) {
        "read the stalled task's `logs`; then `steer` or `cancel` it, or `wait` without `onStall`"
            .to_owned()
    } else if run.summary.paused {
        format!("the user has paused it, and can go on with `herdr-subagents resume {id}`")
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
