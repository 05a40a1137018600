//! The wrapper's side of reviews: starting them, counting their cost, and running a watchdog beside the writer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, TryRecvError};
use std::time::Instant;

use super::Wrapper;
use super::event_loop::Wake;
use crate::attempt::review::watchdog::{LookOutcome, LookRequest, WatchdogSchedule};
use crate::attempt::review::{self, ReviewJob, ReviewLauncher, prompt};
use crate::git::Git;
use crate::model::attempt::AttemptSpec;
use crate::model::error::Result;
use crate::model::guards::acceptance::Reviewer;
use crate::model::id::Id;
use crate::model::mail::{AgentEvent, Control, Message, SteerMode};
use crate::model::text::{one_line, quoted};
use crate::process::background;
use crate::process::cancel::CancelToken;
use crate::workspace::own_work;

/// What a wrapper holds for its attempt's reviews.
pub struct Reviews {
    launcher: ReviewLauncher,
    /// Set by a review's thread when the reviewer has used more tokens.
    has_new_usage: Arc<AtomicBool>,
    tool_calls: u64,
    watchdog: Option<WatchdogSchedule>,
    look: Option<RunningLook>,
}

/// A look of the watchdog, on a thread of its own.
struct RunningLook {
    cancel: CancelToken,
    outcome: mpsc::Receiver<LookOutcome>,
}

impl Reviews {
    pub fn new(launcher: ReviewLauncher, spec: &AttemptSpec) -> Self {
        let watchdog = spec.task.guards.watchdog.as_ref();
        Self {
            launcher,
            has_new_usage: Arc::default(),
            tool_calls: 0,
            watchdog: watchdog.map(|watchdog| WatchdogSchedule::new(watchdog.every_calls)),
            look: None,
        }
    }

    /// Counts the agent's tool calls, except those of our own tools.
    pub fn notice(&mut self, event: &AgentEvent) {
        if matches!(event, AgentEvent::Tool { name: Some(name) } if !name.contains("subagent_")) {
            self.tool_calls += 1;
        }
    }

    /// Tells a look that is under way to stop, and starts no more. It does not wait.
    pub fn stop_watchdog(&mut self) {
        self.watchdog = None;
        if let Some(look) = &self.look {
            look.cancel.cancel();
        }
    }

    /// Like [`Self::stop_watchdog`], and returns once none of the watchdog's processes is left.
    pub fn end_watchdog(&mut self) {
        self.stop_watchdog();
        if let Some(look) = self.look.take() {
            let _ = look.outcome.recv();
        }
    }
}

impl Wrapper {
    pub(super) fn review_job(&self, reviewer: Reviewer) -> ReviewJob {
        let has_new_usage = self.reviews.has_new_usage.clone();
        let wakes = self.sources.sender.clone();
        ReviewJob {
            launcher: self.reviews.launcher.clone(),
            dir: self.dir.clone(),
            spec: self.spec.clone(),
            reviewer,
            on_spending: Box::new(move || {
                has_new_usage.store(true, Ordering::Relaxed);
                let _ = wakes.send(Wake::Files);
            }),
        }
    }

    /// Notes what the reviews have used so far. The session must be read next, for that to join the attempt's usage.
    pub(super) fn count_review_usage(&mut self) {
        review::take_account(&self.dir, self.session.is_some(), &mut self.machine.state);
    }

    /// Takes in what the reviews have done since the last wake, and starts the watchdog's next look if it is due.
    pub(super) fn follow_reviews(&mut self) {
        if self.reviews.has_new_usage.swap(false, Ordering::Relaxed) {
            self.count_review_usage();
        }
        if !self.machine.awaits_report() {
            return;
        }
        match self
            .reviews
            .look
            .as_ref()
            .map(|look| look.outcome.try_recv())
        {
            Some(Ok(outcome)) => self.end_look(outcome),
            Some(Err(TryRecvError::Disconnected)) => {
                self.end_look(LookOutcome::Failed("it gave no outcome".into()))
            }
            Some(Err(TryRecvError::Empty)) | None => {}
        }
        let is_in_call = self.machine.state.tool.is_some();
        if let Some(schedule) = &mut self.reviews.watchdog
            && let Some(request) = schedule.begin_look(self.reviews.tool_calls, is_in_call)
            && let Err(error) = self.begin_look(request)
        {
            self.end_look(LookOutcome::Failed(error.message));
        }
    }

    fn begin_look(&mut self, request: LookRequest) -> Result<()> {
        let Some(watchdog) = &self.spec.task.guards.watchdog else {
            return Ok(());
        };
        let job = self.review_job(watchdog.reviewer.clone());
        let cancel = CancelToken::default();
        let git = self.git(&cancel);
        let wakes = self.sources.sender.clone();
        let (sender, outcome) = mpsc::channel();
        background(move || {
            let found = look(&job, &git, request)
                .unwrap_or_else(|error| LookOutcome::Failed(error.message));
            let _ = sender.send(found);
            let _ = wakes.send(Wake::Files);
        })?;
        self.reviews.look = Some(RunningLook { cancel, outcome });
        Ok(())
    }

    fn end_look(&mut self, outcome: LookOutcome) {
        self.reviews.look = None;
        let Some(schedule) = &mut self.reviews.watchdog else {
            return;
        };
        let effects = schedule.end_look(outcome);
        if let Some(text) = effects.steer {
            let message = Message {
                id: Id::random(),
                mode: SteerMode::Steer,
                text,
            };
            self.machine.obey(Control::Steer(message), Instant::now());
        }
        if let Some(notice) = effects.notice {
            let task = quoted(&self.spec.task.name);
            let text = format!("the watchdog of task {task} {}", one_line(&notice, 400));
            self.machine.state.notices.push(text);
        }
    }
}

/// Has the watchdog judge the work so far, unless there is nothing new in it.
fn look(job: &ReviewJob, git: &Git, request: LookRequest) -> Result<LookOutcome> {
    let Some(before) = job.dir.checks().files_before else {
        return Ok(LookOutcome::Failed(
            "its checkout is not in a Git repository".into(),
        ));
    };
    let files = own_work::read_files(git)?;
    if files == before || request.approved_files.as_ref() == Some(&files) {
        return Ok(LookOutcome::NothingNew);
    }
    let diff = own_work::readable_diff(git, &before, &files)?;
    let prompt =
        |path: &_| prompt::for_watchdog(&job.spec, &job.reviewer, &request.warnings, &diff, path);
    Ok(match job.run(Some(&diff), prompt, git.cancel_token())? {
        Ok(findings) if findings.is_blocked() => LookOutcome::Warning {
            objections: findings.objections(),
            explanation: findings.explanation(),
        },
        Ok(_) => LookOutcome::Approved { files },
        Err(failure) => LookOutcome::Failed(failure.to_string()),
    })
}
