//! Makes the supervisor's calls to the multiplexer, in order and on a thread of their own.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::{Event, Sender, Token};
use crate::model::error::{Code, Error, Result};
use crate::model::pane::Pane;
use crate::mux::{Mux, PaneRequest, Site};
use crate::process::lock::wait_until_free;
use crate::process::{background, sweep, within};
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

/// A wrapper that has let go of its attempt is gone well within this.
const VANISHING: Duration = Duration::from_millis(500);
const VANISHING_POLL: Duration = Duration::from_millis(1);
/// The next pane usually takes the room of the last within this, and then nothing needs to move.
const TIDYING_DELAY: Duration = Duration::from_secs(1);
const LAST_CALLS: Duration = Duration::from_secs(3);

pub enum Job {
    Open(Token, PaneRequest, AttemptDir),
    /// No wrapper has knocked yet: see that the pane is there, and type its line again.
    Nudge(Token, Pane, PaneRequest),
    Promote(Pane, String),
    Adopt(Pane),
    /// Lets a finished pane go, so that the next one takes its room.
    Release(Pane, AttemptDir),
    Notify {
        title: String,
        body: String,
    },
}

pub enum Nudged {
    Resent,
    Unchanged,
    Gone,
}

pub struct Panes {
    jobs: Option<mpsc::Sender<Job>>,
    stopped: mpsc::Receiver<()>,
}

impl Panes {
    pub fn start(mux: Box<dyn Mux>, site: Site, events: Sender) -> Result<Self> {
        let ((jobs, pending), (running, stopped)) = (mpsc::channel(), mpsc::channel());
        let mut worker = Worker { mux, site, events, fault: None };
        background(move || {
            worker.work_through(&pending);
            drop(running);
        })?;
        Ok(Self { jobs: Some(jobs), stopped })
    }

    pub fn send(&self, job: Job) {
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(job);
        }
    }
}

impl Drop for Panes {
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.stopped.recv_timeout(LAST_CALLS);
    }
}

struct Worker {
    mux: Box<dyn Mux>,
    site: Site,
    events: Sender,
    /// Once a launch has found the multiplexer unreachable, no other call waits out the same deadline.
    fault: Option<Error>,
}

impl Worker {
    fn work_through(&mut self, jobs: &mpsc::Receiver<Job>) {
        let mut is_untidy = false;
        loop {
            match jobs.recv_timeout(if is_untidy { TIDYING_DELAY } else { Duration::MAX }) {
                Ok(job) => {
                    is_untidy |= matches!(job, Job::Release(..)) && self.fault.is_none();
                    self.carry_out(job);
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    is_untidy = false;
                    log(self.mux.tidy(&self.site));
                }
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn carry_out(&mut self, job: Job) {
        let event = match job {
            Job::Open(token, request, attempt) => {
                let record =
                    |pane: &Pane| log(files::write_json(&attempt.pane_path(), pane, Durability::Cached));
                let opened =
                    self.fault.clone().map_or_else(|| self.mux.open(&self.site, &request, &record), Err);
                self.fault =
                    opened.as_ref().err().filter(|error| error.code == Code::MuxUnavailable).cloned();
                Event::Opened(token, opened)
            }
            Job::Nudge(token, ..) if let Some(fault) = &self.fault => {
                Event::Opened(token, Err(fault.clone()))
            }
            Job::Nudge(token, pane, request) => match self.nudge(&pane, &request) {
                Ok(nudged) => Event::Nudged(token, nudged),
                Err(fault) => Event::Opened(token, Err(self.fault.insert(fault).clone())),
            },
            _ if self.fault.is_some() => return,
            Job::Promote(pane, title) => return log(self.mux.promote(&self.site, &pane, &title)),
            Job::Adopt(pane) => return self.mux.adopt(&pane),
            Job::Release(pane, attempt) => return log(self.release(&pane, &attempt)),
            Job::Notify { title, body } => return log(self.mux.notify(&title, &body)),
        };
        let _ = self.events.send(event);
    }

    /// Fails only if the multiplexer is unreachable.
    fn nudge(&mut self, pane: &Pane, request: &PaneRequest) -> Result<Nudged> {
        match self.mux.inspect(pane) {
            Ok(None) => Ok(Nudged::Gone),
            // A call that failed may still have typed the line.
            Ok(Some(_)) if self.mux.resend(pane, request).unwrap_or(true) => Ok(Nudged::Resent),
            Err(error) if error.code == Code::MuxUnavailable => Err(error),
            _ => Ok(Nudged::Unchanged),
        }
    }

    fn release(&self, pane: &Pane, attempt: &AttemptDir) -> Result<()> {
        let lock = attempt.lock_path();
        let has_let_go = within(Instant::now() + LAST_CALLS, move || wait_until_free(&lock)).is_some();
        let state = attempt.state();
        if !has_let_go || state.lingering {
            return Ok(());
        }
        let started = Instant::now();
        // Asking the kernel is far cheaper than asking the multiplexer.
        while state.wrapper.is_some_and(sweep::is_listed) && started.elapsed() < VANISHING {
            std::thread::sleep(VANISHING_POLL);
        }
        while self.mux.inspect(pane)?.is_some() {
            if started.elapsed() > VANISHING {
                return self.mux.close(pane);
            }
            std::thread::sleep(VANISHING_POLL.max(started.elapsed() / 4));
        }
        Ok(())
    }
}

fn log(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::debug!(%error, "a call to the multiplexer failed");
    }
}
