//! The supervisor's handler: it passes events to the scheduler, and the scheduler's effects to the ledger and the
//! executor. It is synchronous, so tests can feed it events.

mod attempt_events;
mod control;
mod new_tasks;

use std::collections::{HashSet, VecDeque};

use super::admission::TaskBatch;
use super::approval::{self, Clearance};
use super::attempts::LiveAttempts;
use super::driver::RunLink;
use super::fan_out::DueGroups;
use super::intake::Intake;
use super::ledger::RunLedger;
use super::lifecycle::{RunActivity, RunLifecycle, SupervisorStep};
use super::mission_share;
use super::requests::RequestReader;
use super::spending::SpendingWatch;
use super::{SupervisorEvent, SupervisorSender};
use crate::executor::{Executor, ExecutorEvent, StartMode};
use crate::model::attempt::StopCause;
use crate::model::error::{Error, Result};
use crate::model::run::RunRecord;
use crate::model::task::TaskRecord;
use crate::model::text::{one_line, quoted, tally};
use crate::model::time::{Time, now};
use crate::process::cancel::CancelToken;
use crate::scheduler::{Scheduler, SchedulerEffect, SchedulerEvent, TaskIndex};
use crate::store::RunDir;

/// Owns one run. [`Supervisor::handle`] takes in an event, and [`Supervisor::advance`] acts on it.
pub struct Supervisor {
    ledger: RunLedger,
    scheduler: Scheduler,
    /// What the scheduler is still to be told. Effects add to it, so the scheduler never runs inside itself.
    pending_events: VecDeque<SchedulerEvent>,
    attempts: LiveAttempts,
    executor: Box<dyn Executor>,
    requests: RequestReader,
    intake: Intake,
    groups: DueGroups,
    lifecycle: RunLifecycle,
    was_interrupted: bool,
    /// Set from another thread once a [`SupervisorEvent::Interrupt`] is on its way.
    interrupt: CancelToken,
    spending: SpendingWatch,
    /// The names of the machines that the executor has been asked to watch.
    watched_machines: HashSet<String>,
}

/// Whether a supervisor has anything left to do.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Progression {
    /// The supervisor needs another event to get any further.
    Waiting,
    Done,
}

impl Supervisor {
    /// Takes a run over from its records. A new run is the case in which nothing has happened yet.
    pub fn take_over(
        dir: RunDir,
        run: RunRecord,
        executor: Box<dyn Executor>,
        sender: SupervisorSender,
        may_launch: bool,
    ) -> Result<Self> {
        let recorded = TaskBatch::recorded(&dir, &run)?;
        let is_driven = run.is_driven();
        let mut supervisor = Self {
            scheduler: Scheduler::new(run.slots(), run.options.fail_fast),
            // Nothing starts until the scheduler has heard all that happened while nobody listened.
            pending_events: VecDeque::from([SchedulerEvent::Hold(true), concurrency_of(&run)]),
            attempts: LiveAttempts::default(),
            executor,
            requests: RequestReader::new(dir.clone()),
            groups: DueGroups::new(sender.clone()),
            intake: Intake::new(sender),
            lifecycle: RunLifecycle::new(may_launch, run.options.deadline),
            was_interrupted: false,
            interrupt: CancelToken::default(),
            spending: SpendingWatch::default(),
            watched_machines: HashSet::new(),
            ledger: RunLedger::open(dir, run)?,
        };
        supervisor.admit(recorded)?;
        for index in 0..supervisor.ledger.tasks().len() {
            supervisor.attach(index)?;
        }
        for limit in supervisor.ledger.run().provider_limits.clone() {
            let hold = SchedulerEvent::HoldProvider(limit.provider, limit.until);
            supervisor.pending_events.push_back(hold);
        }
        supervisor.read_requests()?;
        supervisor.check_budget(None)?;
        if !is_driven {
            supervisor.pending_events.push_back(SchedulerEvent::Close);
        }
        if !is_driven || !may_launch {
            supervisor.check_deadline();
            supervisor.release_hold();
        }
        Ok(supervisor)
    }

    pub fn tasks(&self) -> &[TaskRecord] {
        self.ledger.tasks()
    }

    /// Lets the supervisor learn of an interrupt while it is too busy to take the event.
    pub fn watch_interrupt(&mut self, interrupt: CancelToken) {
        self.interrupt = interrupt;
    }

    /// Gives the run a driver, unless it can start no more tasks. Nothing starts until the driver has caught up.
    pub fn link_driver(&mut self, sender: SupervisorSender) -> Option<RunLink> {
        if !self.lifecycle.takes_a_driver() {
            return None;
        }
        let link = self.ledger.link_driver(sender);
        self.check_deadline();
        self.ledger.has_driver().then_some(link)
    }

    fn on_reach(&mut self, machine: String, fault: Option<Error>) -> Result<()> {
        let text = match &fault {
            Some(error) => format!("{error}; no task starts there until it answers"),
            None => format!("the machine {} answers again", quoted(&machine)),
        };
        let event = SchedulerEvent::Reachable(machine, fault.is_none());
        self.pending_events.push_back(event);
        self.ledger.notice_again(text)
    }

    fn seek_approval(&mut self, index: TaskIndex) -> Result<()> {
        if self.ledger.tasks()[index].outcome().is_some() {
            return Ok(());
        }
        let event = match approval::seek(&mut self.ledger, index)? {
            Clearance::Given => SchedulerEvent::Approved(index),
            Clearance::Denied(outcome) => SchedulerEvent::Settle(index, outcome),
            Clearance::Awaited => return Ok(()),
        };
        self.pending_events.push_back(event);
        Ok(())
    }

    /// When the next [`SupervisorEvent::Tick`] is due at the latest.
    pub fn wake_at(&self) -> Option<Time> {
        self.lifecycle
            .deadline()
            .into_iter()
            .chain(self.scheduler.wake_at())
            .min()
    }

    /// Takes in one event. [`Self::advance`] must follow.
    pub fn handle(&mut self, event: SupervisorEvent) -> Result<()> {
        match event {
            SupervisorEvent::Tick => {
                self.read_requests()?;
                self.check_deadline();
                mission_share::catch_up(&self.ledger, &self.attempts)?;
                self.pending_events.push_back(SchedulerEvent::Tick);
            }
            SupervisorEvent::RequestsChanged => self.read_requests()?,
            SupervisorEvent::Interrupt => self.on_interrupt()?,
            SupervisorEvent::Driver(request) => self.on_driver_request(request)?,
            SupervisorEvent::Group(group, news) => self.on_group_news(group, news)?,
            SupervisorEvent::Followed(news) => self.on_follow_news(news)?,
            SupervisorEvent::Written(written) => self.on_written(written)?,
            SupervisorEvent::Executor(ExecutorEvent::Attempt(key, event)) => {
                self.on_attempt_event(key, event)?;
            }
            SupervisorEvent::Executor(ExecutorEvent::Retired(kept)) => self.on_retired(&kept)?,
            SupervisorEvent::Executor(ExecutorEvent::Unavailable(error)) => self.halt(error)?,
            SupervisorEvent::Executor(ExecutorEvent::Reach(machine, fault)) => {
                self.on_reach(machine, fault)?;
            }
            SupervisorEvent::Executor(ExecutorEvent::Failed(error)) => return Err(error),
        }
        Ok(())
    }

    /// Does all that can be done without another event.
    pub fn advance(&mut self) -> Result<Progression> {
        self.tell_scheduler()?;
        self.intake
            .write_next(self.ledger.dir(), self.ledger.run())?;
        let may_expand = self.lifecycle.may_launch() && self.intake.is_idle();
        self.groups.advance(&self.ledger, may_expand)?;
        let activity = self.activity();
        if self.lifecycle.is_ready_to_end(activity) {
            let worktrees = self.ledger.worktrees();
            if worktrees.is_empty() {
                self.lifecycle.finish();
            } else {
                self.lifecycle.begin_last_retirement();
                self.executor.retire_last(worktrees);
            }
        }
        match self.lifecycle.next_step(activity) {
            SupervisorStep::Wait => Ok(Progression::Waiting),
            SupervisorStep::Leave => Ok(Progression::Done),
            SupervisorStep::Fail(fault) => Err(fault),
            SupervisorStep::Finish => {
                self.finish()?;
                Ok(Progression::Done)
            }
        }
    }

    fn activity(&self) -> RunActivity {
        RunActivity {
            is_paused: self.ledger.run().paused,
            is_admitting: !self.intake.is_idle() || !self.groups.is_idle(),
            has_attempts: !self.attempts.is_empty(),
            are_all_attempts_working: self.attempts.are_all_working(),
        }
    }

    /// After a failure: Ctrl-C must stop the children even though nothing of that can be recorded.
    pub fn obey_interrupt_unrecorded(&mut self) {
        if self.was_interrupted {
            self.executor.abandon();
        }
    }

    fn finish(&mut self) -> Result<()> {
        mission_share::conclude(&mut self.ledger, &self.attempts, &self.interrupt)?;
        let was_cancelled = self.requests.run_is_cancelled();
        self.ledger.finish(was_cancelled, &self.interrupt)?;
        let run = self.ledger.run();
        let title = format!("{} {}", one_line(&run.label, 60), run.status);
        self.executor.announce(title, tally(self.ledger.statuses()));
        Ok(())
    }

    fn tell_scheduler(&mut self) -> Result<()> {
        while let Some(event) = self.pending_events.pop_front() {
            match &event {
                SchedulerEvent::Tick => {}
                SchedulerEvent::Admit(jobs) => tracing::debug!(count = jobs.len(), "admitted"),
                event => tracing::debug!(?event, "scheduler"),
            }
            for effect in self.scheduler.step(event, now()) {
                tracing::debug!(?effect, "scheduler");
                self.carry_out(effect)?;
                self.stop_attempts_if_interrupted()?;
            }
        }
        Ok(())
    }

    fn carry_out(&mut self, effect: SchedulerEffect) -> Result<()> {
        match effect {
            SchedulerEffect::Launch(index) => self.launch(index)?,
            SchedulerEffect::Prestart(index) => self.start(index, StartMode::Standby),
            SchedulerEffect::Promote(index) => self.promote(index)?,
            SchedulerEffect::SeekApproval(index) => self.seek_approval(index)?,
            SchedulerEffect::TakesTurns(index) => {
                let checkout = self.ledger.tasks()[index].spec.checkout.display();
                self.ledger.notice(format!(
                    "a writer has {checkout} to itself, so tasks take turns there while slots are free; with \"worktree\": true, writers run side by side"
                ))?;
            }
            // Its follower is watching for it already.
            SchedulerEffect::Due(index) if self.ledger.tasks()[index].follows.is_some() => {}
            SchedulerEffect::Due(index) => self.groups.add(index, &self.ledger),
            SchedulerEffect::Discard(index) => self.stop(index, StopCause::TaskCancelled),
            SchedulerEffect::Stop(index, cause) => self.stop(index, cause),
            SchedulerEffect::Requeue(index, reason) => {
                let guidance = self.requests.guidance_for(&self.ledger.tasks()[index]);
                self.ledger.requeue(index, reason, guidance)?;
            }
            SchedulerEffect::Settle(index, outcome) => {
                if let Some(worktree) = self.ledger.settle(index, outcome)? {
                    self.lifecycle.begin_retirement();
                    self.executor.retire(vec![worktree]);
                }
            }
            SchedulerEffect::Finish => self.lifecycle.note_all_settled(),
        }
        Ok(())
    }

    fn on_retired(&mut self, kept: &[Error]) -> Result<()> {
        let was_last = self.lifecycle.end_retirement();
        // A worktree that is kept while the run goes on is tried again at its end, and only that try is reported.
        if was_last {
            for error in kept {
                self.ledger.notice(format!("a worktree is kept: {error}"))?;
            }
        }
        Ok(())
    }
}

fn concurrency_of(run: &RunRecord) -> SchedulerEvent {
    SchedulerEvent::SetConcurrency {
        total: run.total_slots(),
        local: run.slots(),
    }
}
