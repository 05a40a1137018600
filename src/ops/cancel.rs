//! Stops a run or a task, whether or not it has a supervisor.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::Context;
use crate::attempt::direct_stop::{stop_and_wait, stop_directly};
use crate::executor::remote::home::RemoteProgress;
use crate::model::error::{Code, Error, Result};
use crate::model::request::{Request, RequestReply};
use crate::model::text::quoted;
use crate::model::view::RunView;
use crate::process::background;
use crate::process::lock::Lock;
use crate::process::watch::FolderWatch;
use crate::store::{AttemptDir, RunDir, TaskDir, Tracker};
use crate::supervisor::{self, SupervisorMode};

/// Longer than a supervisor takes to end even a stuck wrapper.
const DEADLINE: Duration = Duration::from_secs(30);
/// A supervisor that has not acted by now may be suspended, so the children are told directly.
const SUPERVISOR_PATIENCE: Duration = Duration::from_secs(3);
const LOCK_POLL: Duration = Duration::from_millis(100);

/// A link that was lost a moment ago is given this long to come back.
const LINK_PATIENCE: Duration = Duration::from_secs(2);

/// Returns once the processes are gone and the outcome is on record. If a machine is out of reach, it fails with
/// [`Code::MachineUnreachable`] once all else has stopped, and the stop is carried out when that machine is back.
pub fn cancel(context: &Context, run: &str, task: Option<&str>) -> Result<RunView> {
    Cancellation::find(context, run, task)?.carry_out()
}

/// Like [`cancel`], but an attempt whose machine is out of reach is recorded as cancelled without having been stopped.
pub fn abandon(context: &Context, run: &str, task: Option<&str>) -> Result<RunView> {
    let cancellation = Cancellation::find(context, run, task)?;
    if cancellation.has_settled()? {
        return cancellation.carry_out();
    }
    // The request comes first, so that no other attempt takes the place of one that is given up.
    cancellation.dir.request(&cancellation.request)?;
    for attempt in cancellation.unended_attempts() {
        if attempt.is_away() {
            RemoteProgress::of(&attempt).abandon()?;
        }
    }
    cancellation.carry_out()
}

/// The stopping of a run, or of one task.
#[derive(Clone)]
struct Cancellation {
    dir: RunDir,
    task: Option<TaskDir>,
    request: Request,
}

impl Cancellation {
    fn find(context: &Context, run: &str, task: Option<&str>) -> Result<Self> {
        let dir = context.project.find_run(run)?;
        let Some(task) = task else {
            return Ok(Self {
                dir,
                task: None,
                request: Request::CancelRun,
            });
        };
        let task = context.find_task(dir.name(), task)?;
        Ok(Self {
            dir,
            request: Request::CancelTask {
                order: task.view.order,
            },
            task: Some(task.dir),
        })
    }

    fn has_settled(&self) -> Result<bool> {
        match &self.task {
            Some(task) => Ok(task.load()?.outcome().is_some()),
            None => Ok(self.dir.load()?.status.is_settled()),
        }
    }

    fn carry_out(&self) -> Result<RunView> {
        // This process may stand in for a supervisor, which would wait for a machine for as long as it takes.
        let (sender, outcome) = mpsc::channel();
        let copy = self.clone();
        background(move || _ = sender.send(copy.deliver()))?;
        loop {
            match outcome.recv_timeout(LINK_PATIENCE) {
                Ok(delivered) => break delivered?,
                Err(mpsc::RecvTimeoutError::Timeout) => self.check_machines_answer()?,
                Err(mpsc::RecvTimeoutError::Disconnected) => {
                    return Err(overdue(&self.dir, &self.request));
                }
            }
        }
        Ok(Tracker::open(&self.dir)?.view)
    }

    fn deliver(&self) -> Result<()> {
        deliver(&self.dir, &self.request, || self.has_settled()).inspect_err(|error| {
            // Damaged records and a full disk are no reason to leave children running.
            if matches!(error.code, Code::DamagedRecord | Code::Io) {
                stop_and_wait(&self.dir, &self.request);
            }
        })
    }

    fn unended_attempts(&self) -> Vec<AttemptDir> {
        let tasks = match &self.task {
            Some(task) => vec![task.clone()],
            None => self.dir.task_dirs().unwrap_or_default(),
        };
        let attempts = tasks.iter().flat_map(TaskDir::attempts);
        attempts
            .filter(|attempt| attempt.has_wrapper() || attempt.is_away())
            .collect()
    }

    /// Fails if all that is left to stop has been told to, and is on machines that are out of reach.
    fn check_machines_answer(&self) -> Result<()> {
        let unended = self.unended_attempts();
        let is_stuck = |attempt: &AttemptDir| {
            attempt.state().out_of_reach.is_some()
                && !attempt.controls().peek().is_empty()
                && !RemoteProgress::of(attempt).is_abandoned()
        };
        let Some(first) = unended.first().filter(|_| unended.iter().all(is_stuck)) else {
            return Ok(());
        };
        let task = first.spec()?.task;
        let machine = quoted(task.remote_machine().map_or("", |it| &it.name));
        let cause = first.state().out_of_reach.unwrap_or_default();
        let message = format!(
            "task {} is not stopped yet, because the machine {machine} is out of reach ({cause})",
            quoted(&task.name)
        );
        let hint = "it is stopped as soon as that machine answers; if it is gone for good, add `--abandon`";
        Err(Error::new(Code::MachineUnreachable, message).hint(hint))
    }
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
