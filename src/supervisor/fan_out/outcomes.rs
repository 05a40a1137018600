//! Gives a group its result, which lists its members' outcomes as JSON, and decides its own outcome.

use std::path::PathBuf;

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use crate::model::error::Result;
use crate::model::fan_out::GroupKind;
use crate::model::id::Id;
use crate::model::report::ReportStatus;
use crate::model::report_data::ReportData;
use crate::model::task::{ErrorKind, Failure, Outcome, TaskRecord, TaskStatus};
use crate::model::text::{count, quoted};
use crate::model::time::now;
use crate::scheduler::TaskIndex;
use crate::store::files::{self, Durability};
use crate::store::{AttemptDir, RunDir, snapshot};
use crate::supervisor::ledger::RunLedger;

const NAMES_SHOWN: usize = 5;

/// One entry of `{{tasks.NAME.results}}`. This shape is a promise: add, never change.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MemberOutcome {
    name: String,
    index: Option<usize>,
    item: Option<Value>,
    status: TaskStatus,
    summary: Option<String>,
    data: Option<ReportData>,
    error: Option<String>,
    error_kind: Option<ErrorKind>,
    result_path: Option<PathBuf>,
    branch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changed_files: Vec<PathBuf>,
    /// Only variants have these two, since only they can differ in them.
    runner: Option<String>,
    model: Option<String>,
}

/// All that it takes to list one group's outcomes, copied out of the ledger.
pub struct OutcomeListing {
    run: RunDir,
    kind: GroupKind,
    /// Where the group's result and report go.
    attempt: AttemptDir,
    members: Vec<TaskRecord>,
}

impl OutcomeListing {
    pub fn of(index: TaskIndex, ledger: &RunLedger) -> Self {
        let spec = &ledger.tasks()[index].spec;
        let members = ledger.members_of(&spec.name).iter();
        Self {
            run: ledger.dir().clone(),
            kind: spec.fan_out.as_ref().map_or(GroupKind::Items, |it| it.kind),
            attempt: ledger.live_attempt_dir(index),
            members: members.map(|it| ledger.tasks()[*it].clone()).collect(),
        }
    }

    /// Writes the result and the report as an attempt would have, so that they are read like any other task's.
    pub fn write(self) -> Result<Outcome> {
        let entries: Vec<_> = self.members.iter().map(|it| self.entry(it)).collect();
        files::create_dir(self.attempt.path())?;
        files::write_json(&self.attempt.result_path(), &entries, Durability::Synced)?;

        let lacking: Vec<&str> = self
            .members
            .iter()
            .filter(|task| !task.is_completed() || task.unsaved().is_some())
            .map(|task| task.spec.name.as_str())
            .collect();
        let (summary, outcome) = conclude(self.kind, self.members.len(), &lacking);
        let status = match outcome {
            Outcome::Completed => ReportStatus::Completed,
            _ => ReportStatus::Failed,
        };
        let report = json!({
            "attemptId": Id::random(),
            "status": status,
            "summary": summary,
            "reportedAt": now(),
        });
        files::write_json(&self.attempt.report_path(), &report, Durability::Synced)?;
        Ok(outcome)
    }

    fn entry(&self, task: &TaskRecord) -> MemberOutcome {
        let view = snapshot::task_view(&self.run.task(task), task, true);
        let member = task.spec.member.as_ref();
        let is_variant = self.kind == GroupKind::Variants;
        MemberOutcome {
            name: view.name,
            index: member.map(|member| member.index),
            item: member.filter(|_| !is_variant).map(|it| it.item.clone()),
            status: view.status,
            summary: view.summary,
            data: view.data,
            error: view.error.or(view.unsaved),
            error_kind: view.error_kind,
            result_path: view.result_path,
            branch: view.branch,
            changed_files: view.changed_files,
            runner: view.runner.filter(|_| is_variant),
            model: view.model.filter(|_| is_variant),
        }
    }
}

/// A group's summary and outcome. `lacking` are the members that did not complete, or whose work is not saved.
fn conclude(kind: GroupKind, total: usize, lacking: &[&str]) -> (String, Outcome) {
    if total == 0 {
        let summary = "the list is empty, so there was nothing to do";
        return (summary.into(), Outcome::Completed);
    }
    let done = total - lacking.len();
    let summary = format!("{done} of {} completed", count(total, kind.noun()));
    if lacking.is_empty() || kind == GroupKind::Variants && done > 0 {
        return (summary, Outcome::Completed);
    }
    let shown = lacking.iter().take(NAMES_SHOWN);
    let mut names = shown.map(|name| quoted(name)).join(", ");
    if lacking.len() > NAMES_SHOWN {
        names += &format!(" and {} more", lacking.len() - NAMES_SHOWN);
    }
    let message = format!("{summary}; it lacks the work of {names}");
    let failure = Failure::new(ErrorKind::DependencyFailed, message);
    (summary, Outcome::Skipped(failure))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_must_all_complete_and_one_variant_is_enough() {
        let status = |kind, total, lacking| conclude(kind, total, lacking).1.status();
        assert_eq!(status(GroupKind::Items, 0, &[]), TaskStatus::Completed);
        assert_eq!(status(GroupKind::Items, 2, &[]), TaskStatus::Completed);
        assert_eq!(status(GroupKind::Items, 2, &["a"]), TaskStatus::Skipped);
        assert_eq!(
            status(GroupKind::Variants, 2, &["a"]),
            TaskStatus::Completed
        );
        assert_eq!(
            status(GroupKind::Variants, 2, &["a", "b"]),
            TaskStatus::Skipped
        );
    }
}
