//! Builds views from records. It needs no supervisor, and changes nothing.

use super::acceptance_view::add_checks;
use super::files::existing;
use super::slot_folder::{SlotFolder, folder_of};
use super::{AttemptDir, RunDir, Stored, TaskDir, Verdict};
use crate::model::attempt::Ending;
use crate::model::error::Result;
use crate::model::provider_limit::is_limit;
use crate::model::run::{RunRecord, RunStatus};
use crate::model::spec::Worktree;
use crate::model::task::{ErrorKind, Failure, Outcome, TaskRecord, TaskState, TaskStatus};
use crate::model::usage::Usage;
use crate::model::view::{RunSummary, TaskView};

/// What `history` lists of a run. It reads no task's record.
pub fn summary(run: &RunDir) -> Result<RunSummary> {
    Ok(match load(run)? {
        Stored::Ours(record) => summary_of(&record),
        Stored::Legacy(legacy) => legacy.summary(),
    })
}

/// The run's record, with `interrupted` worked out from its lock.
pub(super) fn load(run: &RunDir) -> Result<Stored> {
    let stored = run.load_any()?;
    let is_running = matches!(&stored, Stored::Ours(record) if record.status == RunStatus::Running);
    if !is_running || run.is_supervised() {
        return Ok(stored);
    }
    // The supervisor may have finished between reading the record and testing the lock.
    let mut stored = run.load_any()?;
    if let Stored::Ours(record) = &mut stored
        && record.status == RunStatus::Running
    {
        record.status = RunStatus::Interrupted;
    }
    Ok(stored)
}

pub(super) fn summary_of(record: &RunRecord) -> RunSummary {
    RunSummary {
        id: record.id.clone(),
        label: record.label.clone(),
        status: record.status,
        paused: record.paused,
        started_at: record.started_at,
        completed_at: record.completed_at,
        task_count: record.task_count,
        parent_run_id: record.parent_run_id.clone(),
        mission: record.mission.clone(),
    }
}

/// A task as it stands now. If the run is not `supervised`, an outcome that nobody has recorded yet is shown too.
pub fn task_view(dir: &TaskDir, task: &TaskRecord, supervised: bool) -> TaskView {
    let spec = &task.spec;
    // The task that stands for a group runs no agent, though its items are copied from its spec.
    let agent = spec.agent().filter(|_| !spec.is_group());
    let changes = task.changes.clone().unwrap_or_default();
    let worktree = spec
        .worktree
        .as_ref()
        .filter(|_| changes.base_commit.is_some());
    let mut view = TaskView {
        label: spec.label.clone(),
        phase: spec.phase.clone(),
        group: spec.member.clone(),
        stands_for: spec.fan_out.as_ref().map(|fan_out| fan_out.kind),
        agent: agent.map(|agent| agent.persona.clone()),
        runner: agent.map(|agent| agent.runner.name().to_owned()),
        model: agent.and_then(|agent| agent.model.clone()),
        machine: match spec.machines.as_slice() {
            [only] => Some(only.name.clone()),
            _ => task.machine.clone(),
        },
        attempts: task.attempts,
        output_mode: spec.output_mode,
        output_path: dir.output_of(task),
        usage: task.usage,
        changed_files: changes.files,
        branch: task.branch().map(str::to_owned),
        worktree: worktree.and_then(|worktree| existing(folder_of(worktree))),
        unsaved: changes.unsaved,
        commit_first: changes.commit_first,
        warning: (!changes.warnings.is_empty()).then(|| changes.warnings.join("; ")),
        carried_from: task.carried_from.clone(),
        started_at: task.started_at,
        ..TaskView::new(task.order, spec.name.clone(), TaskStatus::Queued)
    };
    let attempt = dir.attempt(task.attempts);
    match &task.state {
        TaskState::Queued { .. } if let Some(source) = &task.follows => {
            view.waiting_for = Some(format!("its outcome in run {}", source.short()));
        }
        TaskState::Queued { .. } if let Some(question) = task.open_approval() => {
            view.status = TaskStatus::Blocked;
            view.question = Some(Box::new(question.clone()));
            view.needs_approval = true;
        }
        TaskState::Queued { .. } => {
            view.waiting_for = dir.attempt(task.attempts + 1).state().waiting_for
        }
        TaskState::Running => {
            add_work(&mut view, &attempt);
            add_live_state(&mut view, &attempt, task, supervised);
        }
        TaskState::Settled {
            outcome,
            completed_at,
            ..
        } => {
            if task.attempts > 0 {
                add_work(&mut view, &attempt);
            }
            add_outcome(&mut view, outcome);
            view.completed_at = Some(*completed_at);
            view.report_path = existing(dir.report_path());
            if let Some(worktree) = worktree {
                point_at_document_copies(&mut view, &attempt, worktree);
            }
        }
    }
    let has_attempt = task.attempts > 0 && view.status != TaskStatus::Queued;
    add_checks(&mut view, spec, has_attempt.then_some(&attempt));
    view
}

/// A document's copy outlives the worktree, and stays as it was reported.
fn point_at_document_copies(view: &mut TaskView, attempt: &AttemptDir, worktree: &Worktree) {
    for document in &mut view.documents {
        let mut worktree = worktree.clone();
        // An item reported its documents in the folder that it had borrowed.
        if worktree.borrows_folder
            && let Some(folder) = document.path.ancestors().filter_map(SlotFolder::at).last()
        {
            worktree.path = folder.path().to_owned();
        }
        let copy = attempt.document_copy(&document.path, &worktree);
        if let Some(copy) = copy.and_then(existing) {
            document.path = copy;
        }
    }
}

fn add_work(view: &mut TaskView, attempt: &AttemptDir) {
    let state = attempt.state();
    view.model = state.model.or(view.model.take());
    view.messages = state.messages;
    view.progress = state.progress;
    view.pane_id = attempt.pane().map(|pane| pane.id);
    view.result_path = existing(attempt.result_path());
    view.session_path = existing(attempt.session_path());
    view.screen_path = existing(attempt.screen_path());
    view.gate_output_path = existing(attempt.gate_output_path());
    if let Some(report) = attempt.report_with() {
        view.report_path = Some(attempt.report_path());
        view.summary = Some(report.summary);
        view.documents = report.documents;
        view.data = report.data;
        view.criteria = report.criteria;
    }
}

fn add_live_state(view: &mut TaskView, attempt: &AttemptDir, task: &TaskRecord, supervised: bool) {
    let alive = attempt.has_wrapper();
    let state = attempt.state();
    view.status = TaskStatus::Running;
    view.usage = Usage::total([task.usage, state.usage]);
    match attempt.verdict(task.spec.has_checks()) {
        Verdict::Open if alive => {
            if attempt.is_away() {
                view.waiting_for.clone_from(&state.waiting_for);
                view.out_of_reach.clone_from(&state.out_of_reach);
            }
            view.question = state.open_question().cloned().map(Box::new);
            view.status = if view.question.is_some() {
                TaskStatus::Blocked
            } else {
                TaskStatus::Running
            };
            view.attention = state.attention;
            view.warning = state.stalled.then(|| "silent for a long time".into());
            view.stalled = state.stalled;
            view.tool = state.tool;
        }
        Verdict::AwaitingGate => {
            let usual = if task.spec.gates().next().is_some() {
                "its gate"
            } else {
                "its checks"
            };
            view.waiting_for = state.waiting_for.or(Some(usual.into()));
        }
        _ if supervised => {}
        // With no supervisor to record it, show the outcomes that nothing can change any more.
        Verdict::Ended(Ending::Completed) => add_outcome(view, &Outcome::Completed),
        Verdict::Ended(Ending::Failed(failure)) if is_final(attempt, task, &failure) => {
            add_outcome(view, &Outcome::Failed(failure));
        }
        Verdict::Ended(ending) => view.waiting_for = Some(format!("`resume` ({ending})")),
        Verdict::Open if attempt.is_away() => {
            view.waiting_for = Some("`resume` (it may still be at work on its machine)".into());
        }
        Verdict::Open => view.waiting_for = Some("`resume` (its processes are gone)".into()),
    }
}

/// Whether this failure of `attempt` gets the task no further one.
fn is_final(attempt: &AttemptDir, task: &TaskRecord, failure: &Failure) -> bool {
    let kind = failure.error_kind;
    if kind == ErrorKind::ProviderError
        && is_limit(&failure.error)
        && let Ok(Stored::Ours(run)) = attempt.task().run().load_any()
        && run.options.wait_for_limits.is_some()
    {
        return false;
    }
    let has_fallback = kind == ErrorKind::ProviderError && task.fallbacks_left() > 0;
    kind == ErrorKind::Reported || (task.retries_left() == 0 && !has_fallback)
}

fn add_outcome(view: &mut TaskView, outcome: &Outcome) {
    view.status = outcome.status();
    view.error = outcome.error().map(str::to_owned);
    view.error_kind = outcome.error_kind();
}
