//! Makes the supervisor's calls to the multiplexer, in order and on a thread of their own.

use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::{Event, Sender, Token};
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
const LAST_CALLS: Duration = Duration::from_secs(3);

/// The pane of an attempt that is over.
pub struct Vacancy {
    pub pane: Pane,
    pub attempt: AttemptDir,
    /// Its wrapper keeps the pane open until this closes.
    pub link: Option<UnixStream>,
}

impl Vacancy {
    /// Waits for its wrapper to let go of the attempt, by when that has decided whether to linger.
    fn is_leaving(&self) -> bool {
        is_freed_within(&self.attempt.lock_path(), LAST_CALLS) && !self.attempt.state().lingering
    }
}

pub enum Job {
    Open(Token, PaneRequest, AttemptDir),
    /// No wrapper has connected yet: see that the pane is there, and type its line again.
    Nudge(Token, Pane, PaneRequest),
    Promote(Pane, String),
    Adopt(Pane),
    Release(Vacancy),
    /// Opens or promotes a pane in the room of a finished one.
    Succeed(Vacancy, Box<Job>),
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
    vacancies: Vec<Vacancy>,
}

impl Panes {
    pub fn start(mux: Box<dyn Mux>, site: PaneGroup, events: Sender) -> Result<Self> {
        let ((jobs, pending), (running, stopped)) = (mpsc::channel(), mpsc::channel());
        let mut worker = Worker {
            mux,
            site,
            events,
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

    /// The pane's room goes to the next one that is placed before [`Self::release_vacancies`].
    pub fn vacate(&mut self, vacancy: Vacancy) {
        self.vacancies.push(vacancy);
    }

    /// Sends a job that puts a pane among the working ones.
    pub fn place(&mut self, job: Job) {
        let job = match self.vacancies.pop() {
            Some(vacancy) => Job::Succeed(vacancy, Box::new(job)),
            None => job,
        };
        self.send(job);
    }

    /// Its wrapper is hung up on here, so that many panes close at once however long the calls for each take.
    pub fn release(&self, vacancy: Vacancy) {
        self.send(Job::Release(Vacancy {
            link: None,
            ..vacancy
        }));
    }

    pub fn release_vacancies(&mut self) {
        while let Some(vacancy) = self.vacancies.pop() {
            self.release(vacancy);
        }
    }

    pub fn send(&self, job: Job) {
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(job);
        }
    }
}

impl Drop for Panes {
    fn drop(&mut self) {
        self.release_vacancies();
        self.jobs = None;
        let _ = self.stopped.recv_timeout(LAST_CALLS);
    }
}

struct Worker {
    mux: Box<dyn Mux>,
    site: PaneGroup,
    events: Sender,
    /// Once a launch has found the multiplexer unreachable, no other call waits out the same deadline.
    fault: Option<Error>,
    is_untidy: bool,
}

impl Worker {
    fn work_through(&mut self, jobs: &mpsc::Receiver<Job>) {
        loop {
            match jobs.recv_timeout(if self.is_untidy {
                TIDYING_DELAY
            } else {
                Duration::MAX
            }) {
                Ok(job) => {
                    let event = self.carry_out(job, None);
                    event
                        .into_iter()
                        .for_each(|event| _ = self.events.send(event));
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    self.is_untidy = false;
                    log(self.mux.tidy(&self.site));
                }
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn carry_out(&mut self, job: Job, room: Option<PaneSlot>) -> Option<Event> {
        match job {
            Job::Open(token, request, attempt) => {
                return Some(Event::Opened(
                    token,
                    self.open(&PaneRequest { room, ..request }, &attempt),
                ));
            }
            Job::Nudge(token, pane, request) => {
                return Some(
                    match self
                        .fault
                        .clone()
                        .map_or_else(|| self.nudge(&pane, &request), Err)
                    {
                        Ok(nudged) => Event::Nudged(token, nudged),
                        Err(fault) => Event::Opened(token, Err(self.fault.insert(fault).clone())),
                    },
                );
            }
            Job::Succeed(vacancy, job) => return self.succeed(vacancy, *job),
            _ if self.fault.is_some() => {}
            Job::Promote(pane, title) => log(self.mux.promote(&self.site, &pane, &title, room)),
            Job::Adopt(pane) => self.mux.adopt(&pane),
            Job::Release(vacancy) => {
                self.is_untidy = true;
                log(self.release(vacancy));
            }
            Job::Notify { title, body } => log(self.mux.notify(&title, &body)),
        }
        None
    }

    fn open(&mut self, request: &PaneRequest, attempt: &AttemptDir) -> Result<Pane> {
        let record = |pane: &Pane| {
            log(files::write_json(
                &attempt.pane_path(),
                pane,
                Durability::Cached,
            ))
        };
        let opened = self
            .fault
            .clone()
            .map_or_else(|| self.mux.open(&self.site, request, &record), Err);
        self.note_fault(opened)
    }

    /// The news waits until the old pane is gone, so that the new child starts at its full size.
    fn succeed(&mut self, vacancy: Vacancy, job: Job) -> Option<Event> {
        let Some(room) = self.room_left_by(&vacancy) else {
            self.carry_out(Job::Release(vacancy), None);
            return self.carry_out(job, None);
        };
        let stays_open = !room.closes_pane;
        let event = self.carry_out(job, Some(room));
        if stays_open && self.fault.is_none() {
            log(self.release(vacancy));
        }
        event
    }

    fn room_left_by(&mut self, vacancy: &Vacancy) -> Option<PaneSlot> {
        if self.fault.is_some() || !vacancy.is_leaving() {
            return None;
        }
        let room = self.mux.room_of(&vacancy.pane);
        self.note_fault(room).ok().flatten()
    }

    fn note_fault<T>(&mut self, outcome: Result<T>) -> Result<T> {
        self.fault = outcome
            .as_ref()
            .err()
            .filter(|error| error.code == Code::MuxUnavailable)
            .cloned();
        outcome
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

    fn release(&self, mut vacancy: Vacancy) -> Result<()> {
        vacancy.link = None;
        if !vacancy.is_leaving() {
            return Ok(());
        }
        let (pane, started) = (&vacancy.pane, Instant::now());
        while self.mux.inspect(pane)?.is_some() {
            if started.elapsed() > VANISHING {
                return self.mux.close(pane);
            }
            std::thread::sleep(VANISHING_POLL.max(started.elapsed() / 2));
        }
        Ok(())
    }
}

fn log(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::debug!(%error, "a call to the multiplexer failed");
    }
}
