//! The results that tasks produced.

use serde::Serialize;

use crate::model::error::{Code, Error, Result};
use crate::model::output;
use crate::model::text::quoted;
use crate::model::view::TaskView;
use crate::store::files;

/// A task with its full result, if it has one. A `file-only` task has a line that says where that is.
#[derive(Serialize)]
pub struct TaskResult {
    #[serde(flatten)]
    pub task: TaskView,
    #[serde(serialize_with = "as_text")]
    pub result: Option<Vec<u8>>,
}

fn as_text<S: serde::Serializer>(
    bytes: &Option<Vec<u8>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    bytes
        .as_deref()
        .map(String::from_utf8_lossy)
        .serialize(serializer)
}

impl TaskResult {
    pub fn of(task: &TaskView) -> Result<Self> {
        let mut result = task
            .result_path
            .as_deref()
            .map(files::read)
            .transpose()?
            .flatten();
        if let Some(path) = task.saved_to() {
            result = result.map(|text| output::pointer(path, &text).into_bytes());
        }
        Ok(Self {
            task: task.clone(),
            result,
        })
    }

    /// Fails if there is no result, and says why.
    pub fn required(task: &TaskView) -> Result<Self> {
        Some(Self::of(task)?)
            .filter(|found| found.result.is_some())
            .ok_or_else(|| {
                let error = Error::new(
                    Code::NoResult,
                    format!(
                        "task {} is {} and has no result",
                        quoted(&task.name),
                        task.status
                    ),
                );
                error.hint(
                    task.error.clone().unwrap_or(
                        "`herdr-subagents wait RUN` returns when the run has ended".into(),
                    ),
                )
            })
    }
}
