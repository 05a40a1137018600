//! Stops a run or a task, whether or not it has a supervisor.

use std::time::{Duration, Instant};

use super::Context;
use crate::model::attempt::StopCause;
use crate::model::error::{Code, Error, Result};
use crate::model::mail::Mail;
use crate::model::run::Request;
use crate::model::view::RunView;
use crate::process::lock::Lock;
use crate::process::watch::Changes;
use crate::store::{RunDir, Tracker};
use crate::supervisor::{self, Duty};

/// Longer than a supervisor takes to end even a stuck wrapper.
const DEADLINE: Duration = Duration::from_secs(30);
/// A supervisor that has not acted by now may be suspended, so the children are told directly.
const SUPERVISOR_PATIENCE: Duration = Duration::from_secs(3);
const LOCK_POLL: Duration = Duration::from_millis(100);

/// Returns once the processes are gone and the outcome is on record.
pub fn cancel(context: &Context, run: &str, task: Option<&str>) -> Result<RunView> {
    let dir = context.project.find_run(run)?;
    if let Some(task) = task {
        let task = context.find_task(dir.name(), task)?;
        deliver(&dir, &Request::CancelTask { order: task.view.order }, || {
            Ok(task.dir.load()?.outcome().is_some())
        })?;
    } else {
        deliver(&dir, &Request::CancelRun, || Ok(dir.load()?.status.is_settled()))?;
    }
    Ok(Tracker::open(&dir)?.view)
}

/// Leaves a request and waits for its effect. If the run has no supervisor, carries it out itself.
pub(super) fn deliver(dir: &RunDir, request: &Request, has_effect: impl Fn() -> Result<bool>) -> Result<()> {
    if has_effect()? {
        return Ok(());
    }
    let changes = Changes::of(dir.path());
    if let Err(error) = dir.request(request) {
        stop_directly(dir, request);
        return Err(error);
    }
    let (started, mut bypassed) = (Instant::now(), false);
    while !has_effect()? {
        if let Some(lock) = Lock::try_take(&dir.lock_path())? {
            // Damaged records are no reason to leave children running.
            return supervisor::supervise(dir, lock, Duty::Errand, || {})
                .inspect_err(|_| stop_directly(dir, request));
        } else if started.elapsed() > DEADLINE {
            return Err(Error::new(
                Code::Unresponsive,
                format!("the supervisor of run {} does not respond", dir.short_id()),
            )
            .hint(
                "the request is on record; bring a suspended `run` back with `fg`, or end it and ask again",
            ));
        } else if started.elapsed() > SUPERVISOR_PATIENCE && !std::mem::replace(&mut bypassed, true) {
            stop_directly(dir, request);
        }
        changes.wait(LOCK_POLL);
    }
    Ok(())
}

fn stop_directly(dir: &RunDir, request: &Request) {
    let (order, cause) = match request {
        Request::CancelRun => (None, StopCause::RunCancelled),
        Request::CancelTask { order } => (Some(*order), StopCause::TaskCancelled),
        Request::Redo { .. } => return,
    };
    let tasks = dir
        .task_dirs()
        .unwrap_or_default()
        .into_iter()
        .filter(|task| order.is_none_or(|order| order == task.order()));
    for attempt in tasks.flat_map(|task| task.attempts()).filter(|attempt| attempt.has_wrapper()) {
        let _ = attempt.inbox().post(&Mail::Stop { cause });
    }
}
