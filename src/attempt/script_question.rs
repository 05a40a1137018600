//! A script's question to the user is a small task of its run. So it is shown, announced, answered and recovered
//! just as a child's question is.

use std::path::Path;

use serde_json::json;

use super::child::Child;
use super::report::ReportDraft;
use crate::model::attempt::Question;
use crate::model::error::{IoContext, Result};
use crate::model::question::{NO_ANSWER, NOBODY_IS_THERE};
use crate::model::spec::{CommandLine, TaskSpec};
use crate::model::text::one_line;
use crate::model::vars;

/// The variable of the task's `env` that holds its question as JSON.
const QUESTION: &str = "SCRIPT_QUESTION";

/// The task that asks `question`. No other task works in `folder`, so it keeps no writer waiting.
pub fn task(name: &str, question: &Question, folder: &Path) -> TaskSpec {
    let command = CommandLine::Shell(format!("exec \"${}\" internal script-question", vars::BIN));
    let mut spec = TaskSpec::command_in(name, command, folder);
    spec.env
        .insert(QUESTION.into(), json!(question).to_string());
    spec
}

/// The work of that task. Its report has the answer as `data.answer`, and fails if nobody gave one.
pub fn ask_and_report(child: &Child) -> Result<()> {
    let json = child.spec.task.env.get(QUESTION).map_or("", String::as_str);
    let question: Question = serde_json::from_str(json).during("read the script's question")?;
    let answer = child.ask_in_pane(question.clone())?;
    let failure =
        |reason| json!({ "status": "failed", "summary": reason, "error": reason, "result": "" });
    let report = match answer.as_str() {
        NO_ANSWER => failure("no answer came in time"),
        NOBODY_IS_THERE => failure("the run is unattended, so nobody can answer"),
        _ => json!({
            "status": "completed",
            "summary": format!("answered: {}", one_line(&answer, 200)),
            "result": answer,
            "data": { "answer": question.read_answer(&answer)? },
        }),
    };
    child.report(ReportDraft::from_tool_call(report))
}
