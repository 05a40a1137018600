//! Adds to a task's view what its checks found.

use super::AttemptDir;
use super::files::existing;
use crate::model::guards::acceptance::AcceptanceStatus;
use crate::model::spec::TaskSpec;
use crate::model::task::TaskStatus;
use crate::model::view::{GateOutcome, GateView, TaskView};

/// `view` must have its status already. `attempt` is the task's latest, if one stands behind that status.
pub fn add_checks(view: &mut TaskView, task: &TaskSpec, attempt: Option<&AttemptDir>) {
    view.acceptance = acceptance_status(task, view.status);
    let Some(attempt) = attempt.filter(|_| task.has_checks()) else {
        return;
    };
    let record = attempt.checks();
    view.review = record.review.map(|mut review| {
        review.result_path = existing(attempt.review_path());
        Box::new(review)
    });
    // The outcome of a lone gate is that of its task.
    if task.gates().eq(&task.gate) && !task.gates().any(|gate| gate.allow_failure) {
        return;
    }
    for (place, gate) in task.gates().enumerate() {
        let outcome = if record.gates_failed.contains(&place) {
            GateOutcome::Failed
        } else if place < record.gates_run {
            GateOutcome::Passed
        } else {
            GateOutcome::NotRun
        };
        view.gates.push(GateView {
            name: gate.title(),
            outcome,
            allow_failure: gate.allow_failure,
        });
    }
}

/// A task completes only once all of its checks have passed, so the strongest of them is how far it was accepted.
fn acceptance_status(task: &TaskSpec, status: TaskStatus) -> Option<AcceptanceStatus> {
    let acceptance = task.guards.acceptance.as_ref()?;
    match status {
        TaskStatus::Completed if acceptance.review.is_some() => Some(AcceptanceStatus::Reviewed),
        TaskStatus::Completed if task.gates().any(|gate| !gate.allow_failure) => {
            Some(AcceptanceStatus::Verified)
        }
        TaskStatus::Completed => Some(AcceptanceStatus::Attested),
        TaskStatus::Failed => Some(AcceptanceStatus::Rejected),
        _ => None,
    }
}
