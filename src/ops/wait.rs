//! Follows a run until it settles, or until it needs someone.

use std::time::{Duration, Instant};

use crate::model::error::Result;
use crate::model::event::Event;
use crate::model::run::RunStatus;
use crate::model::time::Millis;
use crate::model::view::{RunView, WaitReason};
use crate::process::watch::FolderWatch;
use crate::store::Tracker;

/// A supervisor's death changes no file, so it is looked for this often.
const LIVENESS_INTERVAL: Duration = Duration::from_secs(1);
/// A burst of events is read in one go.
const GATHER: Duration = Duration::from_millis(15);

#[derive(Debug, Clone, Copy, Default)]
pub struct WaitOptions {
    pub timeout: Option<Millis>,
    /// Stay on through questions, as a foreground run does.
    pub outlasts_questions: bool,
    /// Look this often even when nothing happens, for a display with a clock in it.
    pub pace: Option<Duration>,
}

/// Calls `observe` after every look.
pub fn wait(
    mut tracker: Tracker,
    options: WaitOptions,
    mut observe: impl FnMut(&RunView, &[Event]),
) -> Result<RunView> {
    tracker.dir.load()?;
    let changes = FolderWatch::of(tracker.dir.path());
    let deadline = options
        .timeout
        .map(|timeout| Instant::now() + timeout.duration());
    loop {
        let events = tracker.refresh()?;
        observe(&tracker.view, &events);
        if tracker.view.summary.status.is_settled() {
            return up_to_date(&tracker, None);
        }
        let left = deadline.map_or(Duration::MAX, |deadline| {
            deadline.saturating_duration_since(Instant::now())
        });
        match reason_to_return(&tracker.view, options)
            .or(left.is_zero().then_some(WaitReason::Timeout))
        {
            Some(WaitReason::Interrupted) if let Some(fault) = tracker.dir.fault() => {
                return Err(fault);
            }
            Some(reason) => return up_to_date(&tracker, Some(reason)),
            None if events.is_empty() => {}
            None => std::thread::sleep(GATHER),
        }
        changes.wait(left.min(options.pace.unwrap_or(LIVENESS_INTERVAL)));
    }
}

/// A tracker does not look at a settled task again, but its screen may be saved since, or its worktree gone.
fn up_to_date(tracker: &Tracker, reason: Option<WaitReason>) -> Result<RunView> {
    let view = Tracker::open(&tracker.dir)?.view;
    Ok(RunView {
        wait_reason: reason.filter(|_| !view.summary.status.is_settled()),
        ..view
    })
}

fn reason_to_return(run: &RunView, options: WaitOptions) -> Option<WaitReason> {
    let needs_someone = match options.outlasts_questions {
        true => None,
        false if run.tasks.iter().any(|task| task.question.is_some()) => Some(WaitReason::Question),
        false => run
            .tasks
            .iter()
            .any(|task| task.attention.is_some())
            .then_some(WaitReason::Attention),
    };
    needs_someone
        .or((run.summary.status == RunStatus::Interrupted).then_some(WaitReason::Interrupted))
}
