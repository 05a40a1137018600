//! The event loop that owns a run. It gathers events, asks the scheduler, and carries out the answer.

pub mod briefing;
mod finalize;
pub mod inherit;
mod launch;
mod opening;
mod panes;
mod prepare;
mod recover;
mod scripted;
mod settle;
mod stops;
mod wrapper_socket;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Instant;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use self::finalize::Finalized;
use self::launch::Launch;
use self::panes::{Nudged, Panes};
use self::wrapper_socket::WrapperSocket;
use crate::attempt::direct_stop::stop_and_wait;
use crate::model::attempt::StopCause;
use crate::model::error::{Error, IoContext, Result};
use crate::model::event::EventKind;
use crate::model::pane::{Pane, Server};
use crate::model::run::{Request, RunRecord};
use crate::model::task::TaskRecord;
use crate::model::time::{Millis, now};
use crate::process::lock::Lock;
use crate::process::watch::Watcher;
use crate::scheduler::{Scheduler, SchedulerEffect, SchedulerEvent, TaskIndex};
use crate::store::{EventLog, RunDir};

pub enum SupervisorMode {
    /// See the run through, with panes in this multiplexer.
    Supervise(Server),
    /// Carry out the waiting requests and settle what has ended, but start nothing.
    RequestsOnly,
}

/// Names one launch, so that news of an earlier one cannot be taken for news of the next.
type Token = String;

enum Event {
    Tick,
    Interrupt,
    ScriptMoved,
    Changed(PathBuf),
    Opened(Token, Result<Pane>),
    Nudged(Token, Nudged),
    Connected(Token, UnixStream),
    Ready(Token),
    HungUp(Token),
    Finalized(Token, Result<Finalized>),
}

type Sender = mpsc::UnboundedSender<Event>;

struct Supervisor {
    dir: RunDir,
    run: RunRecord,
    tasks: Vec<TaskRecord>,
    index_by_name: HashMap<String, TaskIndex>,
    scheduler: Scheduler,
    /// What the scheduler is still to be told. Effects add to it, so it never runs inside itself.
    pending_events: VecDeque<SchedulerEvent>,
    launches: BTreeMap<TaskIndex, Launch>,
    /// `None` on an errand.
    launcher: Option<(WrapperSocket, Panes)>,
    /// `None` once it has ended, and on an errand.
    script: Option<scripted::Script>,
    log: EventLog,
    watcher: Watcher,
    sender: Sender,
    requests_seen: HashMap<String, Request>,
    notices_seen: HashSet<String>,
    settlements: usize,
    deadline_passed: bool,
    was_interrupted: bool,
    all_settled: bool,
    /// Why nothing more can be started. The run is left to be resumed.
    fault: Option<Error>,
}

/// Runs until the run has settled, or until there is nothing left that `mode` can do.
/// `on_start` is called once Ctrl-C would cancel the run.
pub fn supervise(
    dir: &RunDir,
    lock: Lock,
    mode: SupervisorMode,
    on_start: impl FnOnce(),
) -> Result<()> {
    let keeps_fault = matches!(mode, SupervisorMode::RequestsOnly);
    let outcome = crate::process::runtime()?.block_on(async {
        let (sender, events) = mpsc::unbounded_channel();
        if let SupervisorMode::Supervise(_) = mode {
            // A hang-up is not handled: like a crash, it leaves the children working and the run to be resumed.
            listen_for([SignalKind::interrupt(), SignalKind::terminate()], &sender)?;
            dir.set_fault(None);
        }
        on_start();
        let run = dir.load()?;
        if run.status.is_settled() {
            return Ok(());
        }
        Supervisor::take_over(dir.clone(), run, mode, sender)?
            .run(events)
            .await
    });
    if let (Err(fault), false) = (&outcome, keeps_fault) {
        dir.set_fault(Some(fault));
    }
    drop(lock);
    outcome
}

fn listen_for(kinds: [SignalKind; 2], sender: &Sender) -> Result<()> {
    for kind in kinds {
        let (mut stream, sender) = (signal(kind).during("listen for signals")?, sender.clone());
        tokio::spawn(async move {
            while stream.recv().await.is_some() && sender.send(Event::Interrupt).is_ok() {}
        });
    }
    Ok(())
}

impl Supervisor {
    async fn run(mut self, events: mpsc::UnboundedReceiver<Event>) -> Result<()> {
        let outcome = self.run_loop(events).await;
        if outcome.is_err() && self.was_interrupted {
            stop_and_wait(&self.dir, &Request::CancelRun);
        }
        outcome
    }

    async fn run_loop(&mut self, mut events: mpsc::UnboundedReceiver<Event>) -> Result<()> {
        let mut next_look = Instant::now() + self.watcher.fallback_interval();
        loop {
            self.tell_scheduler()?;
            self.drive_script()?;
            self.tell_scheduler()?;
            self.launcher
                .iter_mut()
                .for_each(|(_, panes)| panes.release_vacancies());
            if self.all_settled && self.launches.is_empty() {
                return self.finish();
            } else if self.has_nothing_left_to_do() {
                return self.fault.take().map_or(Ok(()), Err);
            }
            let due = self
                .next_deadline()
                .map_or(next_look, |deadline| deadline.min(next_look));
            // Checked first, or a steady stream of events would starve the timers.
            let event = match due <= Instant::now() {
                true => Event::Tick,
                false => tokio::time::timeout_at(due.into(), events.recv())
                    .await
                    .ok()
                    .flatten()
                    .unwrap_or(Event::Tick),
            };
            if let Event::Tick = event {
                next_look = Instant::now() + self.watcher.fallback_interval();
            }
            self.handle(event)?;
            // Signals and knocks are heard only while we yield, and a busy script never makes us wait.
            tokio::task::yield_now().await;
        }
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Tick => {
                self.read_requests();
                self.check_deadline();
                self.pending_events.push_back(SchedulerEvent::Tick);
                self.launches
                    .keys()
                    .copied()
                    .collect::<Vec<_>>()
                    .into_iter()
                    .try_for_each(|index| self.on_tick(index))
            }
            Event::ScriptMoved => Ok(()),
            Event::Interrupt => {
                self.was_interrupted = true;
                self.dir
                    .request(&Request::CancelRun)
                    .map(|()| self.read_requests())
            }
            Event::Changed(path) if path.starts_with(self.dir.requests_folder()) => {
                self.read_requests();
                Ok(())
            }
            Event::Changed(path) => {
                let changed = self
                    .launches
                    .iter()
                    .find(|(_, launch)| path == launch.dir.state_path())
                    .map(|(index, _)| *index);
                changed.map_or(Ok(()), |index| {
                    self.relay_state(index)
                        .map(|()| self.settle_early_if_at_rest(index))
                })
            }
            Event::Opened(token, pane) => {
                self.with_launch(&token, |this, index| this.opened(index, pane))
            }
            Event::Nudged(token, nudged) => {
                self.with_launch(&token, |this, index| this.nudged(index, nudged))
            }
            Event::Connected(token, stream) => self.connected(&token, stream),
            Event::Ready(token) => self.with_launch(&token, Self::ready),
            Event::HungUp(token) => self.with_launch(&token, Self::hung_up),
            Event::Finalized(token, finalized) => {
                self.with_launch(&token, |this, index| this.finalized(index, finalized?))
            }
        }
    }

    fn with_launch(
        &mut self,
        token: &str,
        act: impl FnOnce(&mut Self, TaskIndex) -> Result<()>,
    ) -> Result<()> {
        let index = self
            .launches
            .iter()
            .find(|(_, launch)| launch.token == token)
            .map(|(index, _)| *index);
        index.map_or(Ok(()), |index| act(self, index))
    }

    fn tell_scheduler(&mut self) -> Result<()> {
        while let Some(event) = self.pending_events.pop_front() {
            tracing::debug!(?event, "scheduler");
            for effect in self.scheduler.step(event, now()) {
                tracing::debug!(?effect, "scheduler");
                match effect {
                    SchedulerEffect::Launch(index) => self.launch(index, false)?,
                    SchedulerEffect::Prestart(index) => self.launch(index, true)?,
                    SchedulerEffect::Promote(index) => self.promote(index)?,
                    SchedulerEffect::Discard(index) => {
                        self.stop(index, StopCause::TaskCancelled)?
                    }
                    SchedulerEffect::Stop(index, cause) => self.stop(index, cause)?,
                    SchedulerEffect::Requeue(index, again) => self.requeue(index, again)?,
                    SchedulerEffect::Settle(index, outcome) => self.settle(index, outcome)?,
                    SchedulerEffect::Finish => self.all_settled = true,
                }
            }
        }
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        let run_deadline = self.run.options.deadline.filter(|_| !self.deadline_passed);
        let by_calendar = run_deadline.into_iter().chain(self.scheduler.wake_at());
        let by_calendar =
            by_calendar.map(|time| Instant::now() + Millis::between(now(), time).duration());
        let of_script = self
            .script
            .as_ref()
            .and_then(scripted::Script::next_deadline);
        by_calendar
            .chain(of_script)
            .chain(self.launches.values().filter_map(Launch::next_deadline))
            .min()
    }

    fn has_nothing_left_to_do(&self) -> bool {
        match self.launcher {
            Some(_) => self.fault.is_some() && self.launches.is_empty(),
            None => self.launches.values().all(Launch::is_left_working),
        }
    }

    fn note(&mut self, index: TaskIndex, kind: EventKind) -> Result<()> {
        self.log.record(Some(&self.tasks[index]), kind)
    }

    /// Each distinct notice is given once, however many tasks it concerns.
    fn notice(&mut self, text: String) -> Result<()> {
        match self.notices_seen.insert(text.clone()) {
            true => self.log.record(None, EventKind::Notice { text }),
            false => Ok(()),
        }
    }

    fn save_task(&self, index: TaskIndex) -> Result<()> {
        self.dir.task(&self.tasks[index]).save(&self.tasks[index])
    }
}
