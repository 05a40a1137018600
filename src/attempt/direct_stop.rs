//! Stops a run's children when its supervisor or its records cannot: a cancel must work even then.

use std::time::{Duration, Instant};

use super::teardown;
use crate::model::attempt::StopCause;
use crate::model::mail::Control;
use crate::model::request::Request;
use crate::process::sweep::ProcessMatcher;
use crate::store::{AttemptDir, RunDir};

/// How long the wrappers that were told to stop may take, all together.
const DEADLINE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);

/// Tells the wrapper of each attempt that `request` cancels to stop. Returns those attempts, each with
/// whether it had a wrapper that could be told.
pub fn stop_directly(dir: &RunDir, request: &Request) -> Vec<(AttemptDir, bool)> {
    let (order, cause) = match request {
        Request::CancelRun => (None, StopCause::RunCancelled),
        Request::CancelTask { order } => (Some(*order), StopCause::TaskCancelled),
        _ => return Vec::new(),
    };
    let mut attempts = Vec::new();
    for task in dir.task_dirs().unwrap_or_default() {
        if order.is_some_and(|order| order != task.order()) {
            continue;
        }
        for attempt in task.attempts() {
            let stop = Control::Stop { cause };
            let was_told = attempt.has_wrapper() && attempt.controls().post(&stop).is_ok();
            attempts.push((attempt, was_told));
        }
    }
    attempts
}

/// Ends the processes without recording anything. Those whose wrapper cannot be told are ended from here.
pub fn stop_and_wait(dir: &RunDir, request: &Request) {
    let started = Instant::now();
    for (attempt, was_told) in stop_directly(dir, request) {
        while was_told && attempt.has_wrapper() && started.elapsed() < DEADLINE {
            std::thread::sleep(POLL);
        }
        let state = attempt.state();
        if !state.closed
            && let Ok(spec) = attempt.spec()
        {
            let remembered = teardown::load_descendants(&attempt);
            ProcessMatcher::new(spec.id, state.process).end_with(&remembered);
        }
    }
}
