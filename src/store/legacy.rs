//! Reads the runs that the Pi extension `pi-herdr-subagents` leaves in the same folder.

use serde::Deserialize;

use super::{RunDir, TaskDir, files};
use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::report::Document;
use crate::model::run::RunStatus;
use crate::model::task::TaskStatus;
use crate::model::time::Time;
use crate::model::view::{Damage, RunSummary, RunView, TaskView};
use crate::model::words::Word;

/// As much of the Pi extension's `run.json` as a view needs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LegacyRun {
    id: Id,
    label: Option<String>,
    status: String,
    started_at: Time,
    completed_at: Option<Time>,
    task_ids: Vec<String>,
    requested_concurrency: Option<usize>,
    effective_concurrency: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LegacyTask {
    name: String,
    agent: Option<String>,
    status: String,
    error: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LegacyReport {
    attempt_id: Option<String>,
    summary: Option<String>,
    #[serde(default)]
    documents: Vec<Document>,
    error: Option<String>,
}

impl LegacyRun {
    pub(super) fn summary(&self) -> RunSummary {
        RunSummary {
            id: self.id.clone(),
            label: self.label.clone().unwrap_or_default(),
            status: RunStatus::from_word(&self.status).unwrap_or(RunStatus::Running),
            paused: false,
            started_at: self.started_at,
            completed_at: self.completed_at,
            task_count: self.task_ids.len(),
            parent_run_id: None,
            mission: None,
        }
    }

    pub(super) fn view(&self, run: &RunDir) -> Result<RunView> {
        let mut tasks = Vec::new();
        let mut damaged = Vec::new();
        for dir in run.task_dirs()? {
            match task_view(&dir) {
                Ok(task) => tasks.push(task),
                Err(error) => damaged.push(Damage {
                    path: dir.path().to_owned(),
                    message: error.message,
                }),
            }
        }
        Ok(RunView {
            requested_concurrency: self.requested_concurrency.unwrap_or(1),
            effective_concurrency: self.effective_concurrency.unwrap_or(1),
            tasks,
            damaged,
            ..RunView::empty(self.summary(), run.path())
        })
    }
}

fn task_view(dir: &TaskDir) -> Result<TaskView> {
    let task: LegacyTask = files::require_json(&dir.record_path())?;
    let status = TaskStatus::from_word(&task.status).unwrap_or(TaskStatus::Running);
    let mut view = TaskView::new(dir.order(), task.name, status);
    view.agent = task.agent;
    view.error = task.error;
    view.attempts = u32::from(status != TaskStatus::Queued);
    view.result_path = files::existing(dir.path().join("result.md"));
    if let Some(report) = files::read_json::<LegacyReport>(&dir.report_path())? {
        // The id becomes part of a path, which must stay inside the task's folder.
        let attempt = report.attempt_id.filter(|id| !id.contains('/'));
        let own_result = attempt
            .and_then(|id| files::existing(dir.path().join(format!("attempt-results/{id}.md"))));
        view.result_path = own_result.or(view.result_path);
        view.report_path = Some(dir.report_path());
        view.summary = report.summary;
        view.documents = report.documents;
        view.error = report.error.or(view.error);
    }
    Ok(view)
}
