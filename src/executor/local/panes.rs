//! Makes the calls to the multiplexer, in order and on a thread of their own.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::wrapper_socket::WrapperLink;
use super::{LocalMessage, LocalSender};
use crate::executor::AttemptKey;
use crate::model::error::{Code, Error, Result};
use crate::model::pane::Pane;
use crate::mux::{Mux, PaneGroup, PaneRequest, PaneSlot};
use crate::process::background;
use crate::process::lock::is_freed_within;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

/// A wrapper that has let go of its attempt is gone well within this.
const VANISHING: Duration = Duration::from_millis(500);
const VANISHING_POLL: Duration = Duration::from_millis(2);
/// The next pane usually takes the room of the last within this, and then nothing needs to move.
const TIDYING_DELAY: Duration = Duration::from_secs(1);
/// How long a wrapper's exit, or the calls still to be made at the end of a run, are waited for.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

/// The pane of an attempt that is over.
pub struct Vacancy {
    pub pane: Pane,
    pub attempt: AttemptDir,
    /// Its wrapper keeps the pane open until this closes.
    pub link: Option<WrapperLink>,
}

impl Vacancy {
    /// Waits for its wrapper to let go of the attempt, by when that has decided whether to keep the pane open.
    fn is_leaving(&self) -> bool {
        is_freed_within(&self.attempt.lock_path(), EXIT_TIMEOUT) && !self.attempt.state().lingering
    }
}

/// A call to the multiplexer, which waits its turn on the panes' thread.
pub enum PaneJob {
    Open(AttemptKey, PaneRequest, AttemptDir),
    /// Sees that the pane is still there. With a request, also types its launch line again.
    Check(AttemptKey, Pane, Option<PaneRequest>),
    Promote(Pane, String),
    Adopt(Pane),
    Release(Vacancy),
    /// Opens or promotes a pane in the room of a finished one.
    Succeed(Vacancy, Box<PaneJob>),
    Notify {
        title: String,
        body: String,
    },
}

/// The answer to a [`PaneJob::Open`] or a [`PaneJob::Check`].
#[derive(Debug)]
pub enum PaneNews {
    Opened(Pane),
    Present { retyped: bool },
    Closed,
    Failed(Error),
}

/// The launch loop's handle on the thread that talks to the multiplexer.
pub struct Panes {
    /// `None` only while this is being dropped.
    jobs: Option<mpsc::Sender<PaneJob>>,
    /// Disconnects when the thread has ended.
    stopped: mpsc::Receiver<()>,
    vacancies: Vec<(AttemptKey, Vacancy)>,
}

impl Panes {
    pub fn start(mux: Box<dyn Mux>, group: PaneGroup, messages: LocalSender) -> Result<Self> {
        let (jobs, pending) = mpsc::channel();
        let (running, stopped) = mpsc::channel();
        let mut worker = PaneWorker {
            mux,
            group,
            messages,
            fault: None,
            is_untidy: false,
        };
        background(move || {
            worker.work_through(&pending);
            drop(running);
        })?;
        Ok(Self {
            jobs: Some(jobs),
            stopped,
            vacancies: Vec::new(),
        })
    }

    /// Keeps the pane until [`Self::take_vacancy`] hands it out or [`Self::release_vacancy_of`] lets it go.
    pub fn vacate(&mut self, key: AttemptKey, vacancy: Vacancy) {
        self.vacancies.push((key, vacancy));
    }

    pub fn take_vacancy(&mut self) -> Option<Vacancy> {
        let (_, vacancy) = self.vacancies.pop()?;
        Some(vacancy)
    }

    pub fn release_vacancy_of(&mut self, key: AttemptKey) {
        if let Some(position) = self.vacancies.iter().position(|(owner, _)| *owner == key) {
            let (_, vacancy) = self.vacancies.remove(position);
            self.release(vacancy);
        }
    }

    /// Sends a job that puts a pane somewhere: in the room of `vacancy`, if there is one.
    pub fn place(&self, job: PaneJob, vacancy: Option<Vacancy>) {
        match vacancy {
            Some(vacancy) => self.send(PaneJob::Succeed(vacancy, Box::new(job))),
            None => self.send(job),
        }
    }

    /// Its wrapper is hung up on here, so that many panes close at once however long the calls for each take.
    pub fn release(&self, mut vacancy: Vacancy) {
        vacancy.link = None;
        self.send(PaneJob::Release(vacancy));
    }

    pub fn send(&self, job: PaneJob) {
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(job);
        }
    }
}

impl Drop for Panes {
    fn drop(&mut self) {
        while let Some(vacancy) = self.take_vacancy() {
            self.release(vacancy);
        }
        self.jobs = None;
        let _ = self.stopped.recv_timeout(EXIT_TIMEOUT);
    }
}

struct PaneWorker {
    mux: Box<dyn Mux>,
    group: PaneGroup,
    messages: LocalSender,
    /// Once a launch has found the multiplexer unreachable, no other call waits out the same deadline.
    fault: Option<Error>,
    /// A pane has closed, and its room has not been shared out yet.
    is_untidy: bool,
}

impl PaneWorker {
    fn work_through(&mut self, jobs: &mpsc::Receiver<PaneJob>) {
        loop {
            let timeout = if self.is_untidy {
                TIDYING_DELAY
            } else {
                Duration::MAX
            };
            match jobs.recv_timeout(timeout) {
                Ok(job) => {
                    if let Some((key, news)) = self.carry_out(job, None) {
                        let _ = self.messages.send(LocalMessage::Pane(key, news));
                    }
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    self.is_untidy = false;
                    log_failure(self.mux.tidy(&self.group));
                }
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn carry_out(
        &mut self,
        job: PaneJob,
        room: Option<PaneSlot>,
    ) -> Option<(AttemptKey, PaneNews)> {
        match job {
            PaneJob::Open(key, request, attempt) => {
                let request = PaneRequest { room, ..request };
                let news = self.unless_unreachable(|this| this.open(&request, &attempt));
                return Some((key, news.unwrap_or_else(PaneNews::Failed)));
            }
            PaneJob::Check(key, pane, request) => {
                let news = self.unless_unreachable(|this| this.check(&pane, request.as_ref()));
                return Some((key, news.unwrap_or_else(PaneNews::Failed)));
            }
            PaneJob::Succeed(vacancy, job) => return self.succeed(vacancy, *job),
            _ if self.fault.is_some() => {}
            PaneJob::Promote(pane, title) => {
                log_failure(self.mux.promote(&self.group, &pane, &title, room));
            }
            PaneJob::Adopt(pane) => self.mux.adopt(&pane),
            PaneJob::Release(vacancy) => {
                self.is_untidy = true;
                log_failure(self.release(vacancy));
            }
            PaneJob::Notify { title, body } => log_failure(self.mux.notify(&title, &body)),
        }
        None
    }

    /// Makes a call unless the multiplexer is known to be unreachable, and remembers if the call finds it so.
    fn unless_unreachable<T>(&mut self, call: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let outcome = call(self);
        if let Err(error) = &outcome
            && error.code == Code::MuxUnavailable
        {
            self.fault = Some(error.clone());
        }
        outcome
    }

    fn open(&mut self, request: &PaneRequest, attempt: &AttemptDir) -> Result<PaneNews> {
        let record = |pane: &Pane| {
            let path = attempt.pane_path();
            log_failure(files::write_json(&path, pane, Durability::Cached));
        };
        let pane = self.mux.open(&self.group, request, &record)?;
        Ok(PaneNews::Opened(pane))
    }

    /// Fails only if the multiplexer is unreachable.
    fn check(&mut self, pane: &Pane, retype: Option<&PaneRequest>) -> Result<PaneNews> {
        let retyped = match (self.mux.inspect(pane), retype) {
            (Ok(None), _) => return Ok(PaneNews::Closed),
            (Err(error), _) if error.code == Code::MuxUnavailable => return Err(error),
            // A call that failed may still have typed the line.
            (Ok(Some(_)), Some(request)) => self.mux.resend(pane, request).unwrap_or(true),
            _ => false,
        };
        Ok(PaneNews::Present { retyped })
    }

    /// The news waits until the old pane is gone, so that the new child starts at its full size.
    fn succeed(&mut self, vacancy: Vacancy, job: PaneJob) -> Option<(AttemptKey, PaneNews)> {
        let Some(room) = self.room_left_by(&vacancy) else {
            self.carry_out(PaneJob::Release(vacancy), None);
            return self.carry_out(job, None);
        };
        let stays_open = !room.closes_pane;
        let news = self.carry_out(job, Some(room));
        if stays_open && self.fault.is_none() {
            log_failure(self.release(vacancy));
        }
        news
    }

    fn room_left_by(&mut self, vacancy: &Vacancy) -> Option<PaneSlot> {
        if self.fault.is_some() || !vacancy.is_leaving() {
            return None;
        }
        self.unless_unreachable(|this| this.mux.room_of(&vacancy.pane))
            .ok()?
    }

    fn release(&self, mut vacancy: Vacancy) -> Result<()> {
        vacancy.link = None;
        if !vacancy.is_leaving() {
            return Ok(());
        }
        let started = Instant::now();
        while self.mux.inspect(&vacancy.pane)?.is_some() {
            if started.elapsed() > VANISHING {
                return self.mux.close(&vacancy.pane);
            }
            std::thread::sleep(VANISHING_POLL.max(started.elapsed() / 2));
        }
        Ok(())
    }
}

fn log_failure(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::debug!(%error, "a call to the multiplexer failed");
    }
}
