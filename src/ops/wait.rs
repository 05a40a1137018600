//! Follows a run until it settles, or until it needs someone.

use std::time::{Duration, Instant};

use crate::model::error::Result;
use crate::model::event::Event;
use crate::model::run::RunStatus;
use crate::model::time::Millis;
use crate::model::view::{RunView, WaitReason};
use crate::process::watch::FolderWatch;
use crate::store::{RunDir, Tracker};

/// A supervisor's death changes no file, so it is looked for this often.
const LIVENESS_INTERVAL: Duration = Duration::from_secs(1);
/// A burst of events is read in one go.
const GATHER: Duration = Duration::from_millis(15);

/// When to stop waiting, and how often to look.
#[derive(Debug, Clone, Copy, Default)]
pub struct WaitOptions {
    pub timeout: Option<Millis>,
    /// Stay on through questions, as a foreground run does.
    pub outlasts_questions: bool,
    /// Also return when a task has been silent for longer than the settings allow.
    pub returns_on_stall: bool,
    /// Look this often even when nothing happens, for a display with a clock in it.
    pub pace: Option<Duration>,
}

/// Waits until the run settles, or until there is a reason to return early, and gives that reason. After every look,
/// `observe` gets the view and the new events. [`view_after`] gives the run as it then stands.
pub fn wait(
    mut tracker: Tracker,
    options: WaitOptions,
    mut observe: impl FnMut(&RunView, &[Event]),
) -> Result<Option<WaitReason>> {
    // This refuses a run of the Pi extension, which we cannot follow.
    tracker.dir.load()?;
    let changes = FolderWatch::of(tracker.dir.path());
    let deadline = options
        .timeout
        .map(|timeout| Instant::now() + timeout.duration());
    loop {
        let events = tracker.refresh()?;
        observe(&tracker.view, &events);
        if tracker.view.summary.status.is_settled() {
            return Ok(None);
        }
        let left = match deadline {
            Some(deadline) => deadline.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        };
        match reason_to_return(&tracker, options) {
            Some(WaitReason::Interrupted) if let Some(fault) = tracker.dir.fault() => {
                return Err(fault);
            }
            Some(reason) => return Ok(Some(reason)),
            None if left.is_zero() => return Ok(Some(WaitReason::Timeout)),
            None => {}
        }
        // With no task at work, the run may be about to end.
        if !events.is_empty() && tracker.active_tasks().next().is_some() {
            std::thread::sleep(GATHER);
        }
        changes.wait(left.min(options.pace.unwrap_or(LIVENESS_INTERVAL)));
    }
}

/// Reads the run afresh after a [`wait`] that gave `reason`. A tracker does not look at a settled task again, but its
/// screen may have been saved since, or its worktree removed.
pub fn view_after(dir: &RunDir, reason: Option<WaitReason>) -> Result<RunView> {
    let view = Tracker::open(dir)?.view;
    Ok(RunView {
        wait_reason: reason.filter(|_| !view.summary.status.is_settled()),
        ..view
    })
}

fn reason_to_return(tracker: &Tracker, options: WaitOptions) -> Option<WaitReason> {
    if !options.outlasts_questions {
        if tracker.active_tasks().any(|task| task.question.is_some()) {
            return Some(WaitReason::Question);
        }
        if tracker.active_tasks().any(|task| task.attention.is_some()) {
            return Some(WaitReason::Attention);
        }
    }
    if options.returns_on_stall && tracker.active_tasks().any(|task| task.stalled) {
        return Some(WaitReason::Stall);
    }
    let is_interrupted = tracker.view.summary.status == RunStatus::Interrupted;
    is_interrupted.then_some(WaitReason::Interrupted)
}
