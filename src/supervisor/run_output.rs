//! Writes the file that `run --output` names.

use std::path::Path;

use serde_json::Value;

use crate::attempt::output;
use crate::model::error::Result;
use crate::model::run::{RunRecord, RunStatus};
use crate::model::task::{Failure, TaskRecord};
use crate::process::cancel::CancelToken;
use crate::store::files::{self, Durability};
use crate::store::{RunDir, snapshot};

/// The outer error is a fault in the run's own records, and the inner one in the user's file. Ctrl-C ends the wait
/// for a file that blocks, such as a pipe that nobody reads.
pub fn write(
    dir: &RunDir,
    run: &RunRecord,
    tasks: &[TaskRecord],
    file: &Path,
    interrupt: &CancelToken,
) -> Result<Result<(), Failure>> {
    let text = match (&run.error, &run.value) {
        (Some(error), _) => format!("error: {error}\n"),
        (None, Some(Value::String(text))) => text.clone(),
        (None, Some(value)) => format!("{value:#}\n"),
        (None, None) if run.status == RunStatus::Cancelled => {
            "error: the run was cancelled\n".into()
        }
        (None, None) => results(dir, tasks)?,
    };
    let kept = dir.path().join("output.txt");
    files::write(&kept, text.as_bytes(), Durability::Cached)?;
    Ok(output::deliver(&kept, file, interrupt))
}

/// One task's result as it is, or several under headings.
fn results(dir: &RunDir, tasks: &[TaskRecord]) -> Result<String> {
    let mut sections = Vec::new();
    for task in tasks {
        let view = snapshot::task_view(&dir.task(task), task, true);
        let body = match &view.result_path {
            Some(path) if task.is_completed() => files::read_text(path)?.unwrap_or_default(),
            _ => format!("error: {}\n", view.headline()),
        };
        if tasks.len() == 1 {
            return Ok(body);
        }
        sections.push(format!(
            "## {} ({})\n\n{}\n",
            view.name,
            view.status,
            body.trim_end()
        ));
    }
    Ok(sections.join("\n"))
}
