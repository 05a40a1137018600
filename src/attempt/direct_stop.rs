//! Stops a run's children when its supervisor or its records cannot: a cancel must work even then.

use std::time::{Duration, Instant};

use crate::model::attempt::StopCause;
use crate::model::mail::Control;
use crate::model::run::Request;
use crate::process::sweep::ProcessMatcher;
use crate::store::{AttemptDir, RunDir};

/// For wrappers that were told to stop.
const DEADLINE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);

/// Tells the wrappers concerned, and returns all attempts concerned, each with whether it was told.
pub fn stop_directly(dir: &RunDir, request: &Request) -> Vec<(AttemptDir, bool)> {
    let (order, cause) = match request {
        Request::CancelRun => (None, StopCause::RunCancelled),
        Request::CancelTask { order } => (Some(*order), StopCause::TaskCancelled),
        Request::Redo { .. } => return Vec::new(),
    };
    let tasks = dir.task_dirs().unwrap_or_default().into_iter();
    let attempts = tasks
        .filter(|task| order.is_none_or(|order| order == task.order()))
        .flat_map(|task| task.attempts());
    let tell = |attempt: AttemptDir| {
        let was_told =
            attempt.has_wrapper() && attempt.controls().post(&Control::Stop { cause }).is_ok();
        (attempt, was_told)
    };
    attempts.map(tell).collect()
}

/// Ends the processes without recording anything. Those whose wrapper cannot be told are ended from here.
pub fn stop_and_wait(dir: &RunDir, request: &Request) {
    let started = Instant::now();
    for (attempt, was_told) in stop_directly(dir, request) {
        while was_told && attempt.has_wrapper() && started.elapsed() < DEADLINE {
            std::thread::sleep(POLL);
        }
        let state = attempt.state();
        if let (false, Ok(spec)) = (state.closed, attempt.spec()) {
            ProcessMatcher::new(spec.id, state.process).end();
        }
    }
}
