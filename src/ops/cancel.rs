//! Stops a run or a task, whether or not it has a supervisor.

use std::time::{Duration, Instant};

use super::Context;
use crate::attempt::direct_stop::{stop_and_wait, stop_directly};
use crate::model::error::{Code, Error, Result};
use crate::model::request::{Request, RequestReply};
use crate::model::view::RunView;
use crate::process::lock::Lock;
use crate::process::watch::FolderWatch;
use crate::store::{RunDir, Tracker};
use crate::supervisor::{self, SupervisorMode};

/// Longer than a supervisor takes to end even a stuck wrapper.
const DEADLINE: Duration = Duration::from_secs(30);
/// A supervisor that has not acted by now may be suspended, so the children are told directly.
const SUPERVISOR_PATIENCE: Duration = Duration::from_secs(3);
const LOCK_POLL: Duration = Duration::from_millis(100);

/// Returns once the processes are gone and the outcome is on record.
pub fn cancel(context: &Context, run: &str, task: Option<&str>) -> Result<RunView> {
    let dir = context.project.find_run(run)?;
    let task = match task {
        Some(task) => Some(context.find_task(dir.name(), task)?),
        None => None,
    };
    let request = match &task {
        Some(task) => Request::CancelTask {
            order: task.view.order,
        },
        None => Request::CancelRun,
    };
    let has_settled = || match &task {
        Some(task) => Ok(task.dir.load()?.outcome().is_some()),
        None => Ok(dir.load()?.status.is_settled()),
    };
    deliver(&dir, &request, has_settled).inspect_err(|error| {
        // Damaged records and a full disk are no reason to leave children running.
        if matches!(error.code, Code::DamagedRecord | Code::Io) {
            stop_and_wait(&dir, &request);
        }
    })?;
    Ok(Tracker::open(&dir)?.view)
}

/// Leaves a request and waits for its effect, or fails with the supervisor's refusal.
/// If the run has no supervisor, this process stands in for one.
pub(super) fn deliver(
    dir: &RunDir,
    request: &Request,
    has_effect: impl Fn() -> Result<bool>,
) -> Result<()> {
    if has_effect()? {
        return Ok(());
    }
    // A request that was refused because its effect had just come about by itself has not failed.
    let check_reply = || match dir.reply(&request.key()) {
        Some(RequestReply::Refused { error }) if !has_effect()? => Err(error),
        _ => Ok(()),
    };
    let changes = FolderWatch::of(dir.path());
    dir.request(request)?;
    let started = Instant::now();
    let mut told_children = false;
    while !has_effect()? {
        check_reply()?;
        if let Some(lock) = Lock::try_take(&dir.lock_path())? {
            supervisor::supervise(dir, lock, SupervisorMode::RequestsOnly, || {})?;
            return check_reply();
        }
        if started.elapsed() > DEADLINE {
            return Err(overdue(dir, request));
        }
        if started.elapsed() > SUPERVISOR_PATIENCE && !told_children {
            told_children = true;
            stop_directly(dir, request);
        }
        changes.wait(LOCK_POLL);
    }
    Ok(())
}

fn overdue(dir: &RunDir, request: &Request) -> Error {
    let run = dir.short_id();
    if let Some(RequestReply::Accepted) = dir.reply(&request.key()) {
        let message =
            format!("the supervisor of run {run} accepted the request, but is not done with it");
        let hint = format!("`herdr-subagents wait {run}` waits for it");
        return Error::new(Code::Unresponsive, message).hint(hint);
    }
    let message = format!("the supervisor of run {run} does not respond");
    Error::new(Code::Unresponsive, message).hint(
        "the request is on record; bring a suspended `run` back with `fg`, or end it and ask again",
    )
}
