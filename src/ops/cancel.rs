//! Stops a run or a task, whether or not it has a supervisor.

use std::time::{Duration, Instant};

use super::Context;
use crate::attempt::direct_stop::{stop_and_wait, stop_directly};
use crate::model::error::{Code, Error, Result};
use crate::model::run::Request;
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
    let task = task
        .map(|task| context.find_task(dir.name(), task))
        .transpose()?;
    let request = task
        .as_ref()
        .map_or(Request::CancelRun, |task| Request::CancelTask {
            order: task.view.order,
        });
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

/// Leaves a request and waits for its effect. If the run has no supervisor, carries it out itself.
pub(super) fn deliver(
    dir: &RunDir,
    request: &Request,
    has_effect: impl Fn() -> Result<bool>,
) -> Result<()> {
    if has_effect()? {
        return Ok(());
    }
    let changes = FolderWatch::of(dir.path());
    dir.request(request)?;
    let (started, mut bypassed) = (Instant::now(), false);
    while !has_effect()? {
        if let Some(lock) = Lock::try_take(&dir.lock_path())? {
            return supervisor::supervise(dir, lock, SupervisorMode::RequestsOnly, || {});
        } else if started.elapsed() > DEADLINE {
            return Err(Error::new(
                Code::Unresponsive,
                format!("the supervisor of run {} does not respond", dir.short_id()),
            )
            .hint(
                "the request is on record; bring a suspended `run` back with `fg`, or end it and ask again",
            ));
        } else if started.elapsed() > SUPERVISOR_PATIENCE && !std::mem::replace(&mut bypassed, true)
        {
            stop_directly(dir, request);
        }
        changes.wait(LOCK_POLL);
    }
    Ok(())
}
