//! The supervisor's handler: it passes events to the scheduler, and the scheduler's effects to the ledger and the
//! executor. It is synchronous, so tests can feed it events.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

use super::admission::{TaskBatch, TaskOrigin};
use super::approval::{self, Clearance};
use super::attempts::{AttemptPhase, LiveAttempts};
use super::driver::{DriverRequest, RunLink};
use super::fan_out::{DueGroups, GroupNews};
use super::follow::{self, FollowNews};
use super::intake::{Admission, AdmissionSource, Intake, WrittenAdmission};
use super::ledger::RunLedger;
use super::news::news;
use super::requests::RequestReader;
use super::spending::SpendingWatch;
use super::{SupervisorEvent, SupervisorSender, addition, mission_share, provider_limits};
use crate::executor::{
    self, AttemptControl, AttemptEvent, AttemptKey, Executor, ExecutorEvent, ReadyAttempt,
    StartMode,
};
use crate::model::attempt::{AttemptState, Ending, StopCause};
use crate::model::error::{Code, Error, Result};
use crate::model::event::EventKind;
use crate::model::request::{Addition, Request, RunChange};
use crate::model::run::RunRecord;
use crate::model::task::{Changes, ErrorKind, Failure, Outcome, TaskRecord};
use crate::model::text::{one_line, quoted, tally};
use crate::model::time::{Time, now};
use crate::process::cancel::CancelToken;
use crate::scheduler::{Scheduler, SchedulerEffect, SchedulerEvent, TaskIndex};
use crate::store::{RunDir, files};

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
    launching: Launching,
    phase: RunPhase,
    /// The run's deadline, until it has passed.
    deadline: Option<Time>,
    /// How many calls of [`Executor::retire`] have not been answered.
    retirements: usize,
    was_interrupted: bool,
    /// Set from another thread once a [`SupervisorEvent::Interrupt`] is on its way.
    interrupt: CancelToken,
    /// The driver has asked that the run should not settle yet.
    is_held_open: bool,
    /// The scheduler has heard all that happened under earlier supervisors, and so has the driver.
    is_caught_up: bool,
    /// The run was cancelled or its deadline has passed, so it ends even if it is paused.
    must_end: bool,
    spending: SpendingWatch,
    /// The names of the machines that the executor has been asked to watch.
    watched_machines: HashSet<String>,
}

/// Whether this supervisor starts attempts.
enum Launching {
    Allowed,
    /// It only serves requests.
    Never,
    /// It did until this fault. It exits with it once the live attempts have ended, and leaves the queue for `resume`.
    Halted(Error),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum RunPhase {
    Working,
    /// The run was told to stop, and takes no more tasks.
    Stopping,
    /// Every task has settled. Some processes may still be exiting.
    Settled,
    RetiringWorktrees,
    /// Only the run's own outcome is left to record.
    Finishing,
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
            launching: if may_launch {
                Launching::Allowed
            } else {
                Launching::Never
            },
            phase: RunPhase::Working,
            deadline: run.options.deadline,
            retirements: 0,
            was_interrupted: false,
            interrupt: CancelToken::default(),
            is_held_open: false,
            is_caught_up: false,
            must_end: false,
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
        if self.phase != RunPhase::Working || !matches!(self.launching, Launching::Allowed) {
            return None;
        }
        let link = self.ledger.link_driver(sender);
        self.check_deadline();
        self.ledger.has_driver().then_some(link)
    }

    /// The only way for tasks to enter the run.
    fn admit(&mut self, batch: TaskBatch) -> Result<()> {
        let first = self.ledger.tasks().len();
        let jobs = self.ledger.admit(batch)?;
        for index in first..self.ledger.tasks().len() {
            if self.ledger.tasks()[index].is_completed() {
                self.note_unsaved_work(index);
            }
            self.watch_machines_of(index);
        }
        // Other runs may have spent it while this one had nothing to do.
        self.check_mission_budget()?;
        self.pending_events.push_back(SchedulerEvent::Admit(jobs));
        Ok(())
    }

    fn watch_machines_of(&mut self, index: TaskIndex) {
        let task = &self.ledger.tasks()[index];
        if task.outcome().is_some() || !matches!(self.launching, Launching::Allowed) {
            return;
        }
        for machine in task.spec.machines.iter().filter(|it| it.is_remote()) {
            if self.watched_machines.insert(machine.name.clone()) {
                self.executor.watch_machine(machine.clone());
            }
        }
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

    /// Has the tasks written and admitted. [`Self::on_admitted`] follows, and the run does not end before that.
    fn take_in(&mut self, admission: Admission) {
        self.intake.push(admission);
    }

    fn on_written(&mut self, written: WrittenAdmission) -> Result<()> {
        self.intake.finish_writing();
        // The group was cancelled while its items were being written. Folders that are not admitted do not count.
        if let AdmissionSource::Expansion(group) = written.source
            && self.ledger.tasks()[group].outcome().is_some()
        {
            return Ok(());
        }
        let checked = written.batch.and_then(|batch| {
            addition::check_names_are_free(batch.tasks(), self.ledger.tasks())?;
            if let AdmissionSource::Request(..) = written.source {
                self.check_takes_additions()?;
            }
            Ok(batch)
        });
        let batch = match checked {
            Ok(batch) => batch,
            Err(error) => return self.on_admitted(written.source, Err(error)),
        };
        if let AdmissionSource::Request(_, args) = &written.source {
            self.ledger.add_args(args)?;
        }
        if self.phase == RunPhase::Settled {
            self.phase = RunPhase::Working;
        }
        let first = self.ledger.tasks().len();
        self.admit(batch)?;
        for notice in written.notices {
            self.ledger.notice(notice)?;
        }
        self.on_admitted(written.source, Ok(first..self.ledger.tasks().len()))
    }

    /// Tells whatever brought some tasks which places they got, or why they got none.
    fn on_admitted(
        &mut self,
        source: AdmissionSource,
        admitted: Result<Range<TaskIndex>>,
    ) -> Result<()> {
        match source {
            AdmissionSource::Request(key, _) => self.requests.conclude(&key, admitted.map(drop)),
            AdmissionSource::FollowedGroup(record) => match admitted {
                Ok(_) => self.carry_over(*record),
                Err(error) if error.code == Code::Io => return Err(error),
                Err(error) => self.give_up_following(record.order - 1, &error),
            },
            AdmissionSource::Expansion(group) => match admitted {
                Ok(_) => self.groups.note_admission(group),
                // Records that cannot be written are not the task's fault, so the run is left for `resume`.
                Err(error) if error.code == Code::Io => return Err(error),
                // An `add` has taken one of the names meanwhile, so the items are named again.
                Err(error) if error.code == Code::WrongState => {
                    self.groups.add(group, &self.ledger)
                }
                Err(error) => {
                    self.fail_group(group, Failure::new(ErrorKind::LaunchFailed, error.message));
                }
            },
        }
        Ok(())
    }

    fn check_takes_additions(&self) -> Result<()> {
        let is_open = matches!(self.phase, RunPhase::Working | RunPhase::Settled);
        if is_open && self.scheduler.starts_more() {
            return Ok(());
        }
        let id = self.ledger.run().id.short();
        let message = format!("run {id} is coming to its end, and starts no more tasks");
        Err(Error::new(Code::WrongState, message).hint("`run` starts them in a run of their own"))
    }

    fn on_addition(&mut self, key: String, mut added: Addition) {
        if addition::is_admitted(&added, self.ledger.tasks()) {
            return self.requests.conclude(&key, Ok(()));
        }
        let checked = self.check_takes_additions();
        if let Err(refusal) = checked.and_then(|()| addition::check_args(&added, self.ledger.run()))
        {
            return self.requests.conclude(&key, Err(refusal));
        }
        // What an agent may ask for was checked by the `add` that resolved the tasks.
        self.take_in(Admission {
            origin: TaskOrigin::User,
            source: AdmissionSource::Request(key, std::mem::take(&mut added.args)),
            tasks: addition::new_tasks(added),
            notices: Vec::new(),
        });
    }

    fn on_change(&mut self, key: &str, change: &RunChange) -> Result<()> {
        if self.must_end
            || matches!(
                self.phase,
                RunPhase::RetiringWorktrees | RunPhase::Finishing
            )
        {
            let message = format!("run {} is coming to its end", self.ledger.run().id.short());
            self.requests
                .conclude(key, Err(Error::new(Code::WrongState, message)));
            return Ok(());
        }
        self.ledger.change(change)?;
        if self.ledger.run().paused {
            self.call_off_launches();
        }
        self.check_mission_budget()?;
        // A pause takes hold before more slots could be filled.
        self.update_hold();
        self.pending_events
            .push_back(concurrency_of(self.ledger.run()));
        self.requests.conclude(key, Ok(()));
        Ok(())
    }

    fn on_follow_news(&mut self, news: FollowNews) -> Result<()> {
        match news {
            FollowNews::Settled { record, items } => {
                let is_awaited = self.ledger.tasks()[record.order - 1].outcome().is_none();
                let has_items = !self.ledger.members_of(&record.spec.name).is_empty();
                if items.is_empty() || has_items || !is_awaited {
                    self.carry_over(*record);
                } else {
                    self.take_in(Admission {
                        origin: TaskOrigin::User,
                        tasks: items,
                        notices: Vec::new(),
                        source: AdmissionSource::FollowedGroup(record),
                    });
                }
            }
            FollowNews::Lost(index, error) => self.give_up_following(index, &error),
            FollowNews::Interrupted(source) => {
                let id = source.short();
                self.ledger.notice(format!(
                    "this run waits for tasks of run {id}, which is interrupted; `herdr-subagents resume {id}` goes on with it"
                ))?;
            }
            FollowNews::Fault(error) => return Err(error),
        }
        Ok(())
    }

    fn carry_over(&mut self, record: TaskRecord) {
        let events = follow::carry_over(&mut self.ledger, record);
        self.pending_events.extend(events);
    }

    fn give_up_following(&mut self, index: TaskIndex, error: &Error) {
        let event = follow::give_up(&mut self.ledger, index, error);
        self.pending_events.push_back(event);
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

    fn on_group_news(&mut self, group: TaskIndex, news: GroupNews) -> Result<()> {
        self.groups.note_answer(group);
        if self.ledger.tasks()[group].outcome().is_some() {
            return Ok(());
        }
        match news {
            GroupNews::Expanded(Ok(tasks)) if tasks.is_empty() => self.groups.note_admission(group),
            // The items differ from their group only in text, and the group was checked when it was admitted.
            GroupNews::Expanded(Ok(tasks)) => self.take_in(Admission {
                origin: TaskOrigin::User,
                tasks,
                notices: Vec::new(),
                source: AdmissionSource::Expansion(group),
            }),
            GroupNews::Expanded(Err(failure)) => self.fail_group(group, failure),
            GroupNews::Listed(outcome) => {
                let settled = SchedulerEvent::Settle(group, outcome?);
                self.ledger.count_listing(group);
                self.pending_events.push_back(settled);
            }
        }
        Ok(())
    }

    fn fail_group(&mut self, group: TaskIndex, failure: Failure) {
        let failed = SchedulerEvent::Settle(group, Outcome::Failed(failure));
        self.pending_events.push_back(failed);
    }

    /// Call it before the scheduler hears that the task has completed.
    fn note_unsaved_work(&mut self, index: TaskIndex) {
        if self.ledger.tasks()[index].unsaved().is_some() {
            self.pending_events
                .push_back(SchedulerEvent::Unsaved(index));
        }
    }

    /// Hands the executor whatever attempt of this task an earlier supervisor left.
    fn attach(&mut self, index: TaskIndex) -> Result<()> {
        let task = &self.ledger.tasks()[index];
        if task.follows.is_some() {
            return Ok(());
        }
        let dir = self.ledger.live_attempt_dir(index);
        let slot = || executor::recorded_slot(&dir);
        if task.is_running() {
            // A damaged attempt is reported now, before anything is changed.
            dir.spec()?;
            let key = self.attempts.add(index, AttemptPhase::Attaching, slot());
            self.executor.attach(key, task.clone());
            // What it has used counts against the budget before anything new starts.
            return self.on_state(key, dir.state());
        }
        if !dir.path().exists() {
            return Ok(());
        }
        if task.outcome().is_none() && dir.spec().is_ok() {
            let key = self.attempts.add(index, AttemptPhase::Starting, slot());
            self.executor.attach(key, task.clone());
            self.stop(index, StopCause::TaskCancelled);
        } else {
            // No pane opens before its folder is whole, and a standby ends with its supervisor.
            files::remove_dir(dir.path())?;
            self.pending_events.push_back(SchedulerEvent::Lost(index));
        }
        Ok(())
    }

    /// When the next [`SupervisorEvent::Tick`] is due at the latest.
    pub fn wake_at(&self) -> Option<Time> {
        self.deadline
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
        let may_expand = matches!(self.launching, Launching::Allowed) && self.intake.is_idle();
        self.groups.advance(&self.ledger, may_expand)?;
        let is_only_waiting =
            self.retirements == 0 && self.intake.is_idle() && self.groups.is_idle();
        let is_quiet = is_only_waiting && self.attempts.is_empty();
        if self.phase == RunPhase::Settled && is_quiet && !self.is_kept_open() {
            let worktrees = self.ledger.worktrees();
            if worktrees.is_empty() {
                self.phase = RunPhase::Finishing;
            } else {
                self.phase = RunPhase::RetiringWorktrees;
                self.retirements += 1;
                self.executor.retire_last(worktrees);
            }
        }
        match (self.phase, &self.launching) {
            (RunPhase::Finishing, _) => {
                self.finish()?;
                Ok(Progression::Done)
            }
            (RunPhase::Settled, Launching::Never) if is_quiet => Ok(Progression::Done),
            (RunPhase::Settled | RunPhase::RetiringWorktrees, _) => Ok(Progression::Waiting),
            (_, Launching::Halted(fault)) if is_quiet => Err(fault.clone()),
            (_, Launching::Never) if is_only_waiting && self.attempts.are_all_working() => {
                Ok(Progression::Done)
            }
            _ => Ok(Progression::Waiting),
        }
    }

    /// Whether the run stays as it is even though all of its tasks have settled. A paused one may still get more.
    fn is_kept_open(&self) -> bool {
        self.is_held_open || self.ledger.run().paused && !self.must_end
    }

    /// After a failure: Ctrl-C must stop the children even though nothing of that can be recorded.
    pub fn obey_interrupt_unrecorded(&mut self) {
        if self.was_interrupted {
            self.executor.abandon();
        }
    }

    fn finish(&mut self) -> Result<()> {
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

    /// One event can settle thousands of tasks, as when the task that they all need fails. The children must not
    /// work on until that is recorded, so they are stopped now, and the scheduler hears of it afterwards.
    fn stop_attempts_if_interrupted(&mut self) -> Result<()> {
        if self.was_interrupted || !self.interrupt.is_cancelled() || self.attempts.is_empty() {
            return Ok(());
        }
        self.on_interrupt()?;
        for index in self.attempts.unstopped_tasks() {
            self.stop(index, StopCause::RunCancelled);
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
                    self.retirements += 1;
                    self.executor.retire(vec![worktree]);
                }
            }
            SchedulerEffect::Finish => self.phase = RunPhase::Settled,
        }
        Ok(())
    }

    fn launch(&mut self, index: TaskIndex) -> Result<()> {
        // What the task would run may have changed while it waited for a slot, and is then asked about anew.
        let needs_approval = self.ledger.tasks()[index].spec.guards.approve;
        if needs_approval && approval::seek(&mut self.ledger, index)? != Clearance::Given {
            self.pending_events.push_back(SchedulerEvent::Lost(index));
        } else {
            self.ledger
                .choose_machine(index, self.scheduler.machine_of(index));
            self.start(index, StartMode::Now);
        }
        Ok(())
    }

    fn start(&mut self, index: TaskIndex, mode: StartMode) {
        let phase = match mode {
            StartMode::Now => AttemptPhase::Starting,
            StartMode::Standby => AttemptPhase::Standby(None),
        };
        let slot = self.attempts.lowest_free_slot();
        let key = self.attempts.add(index, phase, Some(slot));
        tracing::debug!(task = index, key = key.0, slot, ?mode, "starting");
        self.executor
            .start(key, self.ledger.plan(index, slot), mode);
    }

    fn promote(&mut self, index: TaskIndex) -> Result<()> {
        let Some((key, attempt)) = self.attempts.of_task(index) else {
            self.pending_events.push_back(SchedulerEvent::Lost(index));
            return Ok(());
        };
        match std::mem::replace(&mut attempt.phase, AttemptPhase::Starting) {
            AttemptPhase::Standby(Some(ready)) => self.on_ready(key, ready),
            _ => Ok(()),
        }
    }

    fn stop(&mut self, index: TaskIndex, cause: StopCause) {
        match self.attempts.of_task(index) {
            Some((key, attempt)) => {
                attempt.stop = Some(cause);
                self.executor.send(key, AttemptControl::Stop(cause));
            }
            None => {
                let ended = SchedulerEvent::Ended(index, Ending::Stopped { cause });
                self.pending_events.push_back(ended);
            }
        }
    }

    fn on_attempt_event(&mut self, key: AttemptKey, event: AttemptEvent) -> Result<()> {
        let Some(attempt) = self.attempts.get_mut(key) else {
            return Ok(());
        };
        match event {
            AttemptEvent::Ready(ready) => self.on_ready(key, ready)?,
            AttemptEvent::NoLongerReady => {
                if let AttemptPhase::Standby(ready) = &mut attempt.phase {
                    *ready = None;
                }
            }
            AttemptEvent::Adopted => attempt.phase = AttemptPhase::Working,
            AttemptEvent::State(state) => self.on_state(key, *state)?,
            AttemptEvent::Ended(ending, changes) => self.on_end(key, Some(ending), changes)?,
            AttemptEvent::Lost(changes) => self.on_end(key, None, changes)?,
            // Its go was recorded just as it died, so its number is used up after all.
            AttemptEvent::NotStarted(changes) if attempt.phase.had_go() => {
                self.on_end(key, None, changes)?;
            }
            AttemptEvent::NotStarted(changes) => self.on_not_started(key, changes)?,
            AttemptEvent::Gone => {
                // An attempt that is left for `resume` has no end of its own, so a stop that crossed it is its end.
                if let Some(attempt) = self.attempts.remove(key)
                    && attempt.phase != AttemptPhase::Ended
                    && let Some(cause) = attempt.stop
                {
                    self.stop(attempt.task, cause);
                }
            }
        }
        Ok(())
    }

    fn on_ready(&mut self, key: AttemptKey, ready: ReadyAttempt) -> Result<()> {
        let Some(attempt) = self.attempts.get_mut(key) else {
            return Ok(());
        };
        let index = attempt.task;
        match &mut attempt.phase {
            _ if attempt.stop.is_some() => return Ok(()),
            AttemptPhase::Ended => return Ok(()),
            AttemptPhase::Standby(waiting) => {
                *waiting = Some(ready);
                return Ok(());
            }
            AttemptPhase::Starting if self.ledger.run().paused => {
                self.call_off_launches();
                return Ok(());
            }
            AttemptPhase::Starting => self.ledger.record_go(index, ready.base_commit)?,
            // Only its gate runs again, which is no new attempt.
            AttemptPhase::Attaching | AttemptPhase::Working => {}
        }
        attempt.phase = AttemptPhase::Working;
        self.executor.send(key, AttemptControl::Go);
        let started = EventKind::Started {
            attempt: self.ledger.tasks()[index].attempts,
            pane_id: ready.pane_id,
        };
        self.ledger.note(index, started)
    }

    fn on_state(&mut self, key: AttemptKey, state: AttemptState) -> Result<()> {
        let Some(attempt) = self.attempts.get_mut(key) else {
            return Ok(());
        };
        let index = attempt.task;
        let seen = std::mem::replace(&mut attempt.seen, state.clone());
        let pane_id = || Some(self.ledger.live_attempt_dir(index).pane()?.id);
        for kind in news(&seen, &state, pane_id) {
            self.ledger.note(index, kind)?;
        }
        if state.under_way && !seen.under_way {
            self.pending_events
                .push_back(SchedulerEvent::UnderWay(index));
        }
        if state.usage != seen.usage {
            self.check_budget(Some(index))?;
        }
        for text in state.notices {
            self.ledger.notice(text)?;
        }
        Ok(())
    }

    /// With no `ending`, the attempt was lost.
    fn on_end(
        &mut self,
        key: AttemptKey,
        ending: Option<Ending>,
        changes: Option<Changes>,
    ) -> Result<()> {
        let Some(attempt) = self.attempts.get_mut(key) else {
            return Ok(());
        };
        let index = attempt.task;
        let usage = attempt.seen.usage;
        // A stop that was asked for before this end must reach the scheduler first, or it would start another attempt.
        self.read_requests()?;
        self.tell_scheduler()?;
        if let Some(attempt) = self.attempts.get_mut(key) {
            attempt.phase = AttemptPhase::Ended;
        }
        self.ledger.keep_changes(index, changes);
        if ending == Some(Ending::Completed) {
            self.note_unsaved_work(index);
        }
        self.ledger.count_attempt(index, ending.clone(), usage);
        self.check_budget(None)?;
        let events = match ending {
            Some(ending) => provider_limits::end_events(&mut self.ledger, index, ending, usage)?,
            None => vec![SchedulerEvent::Lost(index)],
        };
        self.pending_events.extend(events);
        self.tell_scheduler()?;
        self.executor.send(key, AttemptControl::Release);
        Ok(())
    }

    fn on_not_started(&mut self, key: AttemptKey, changes: Option<Changes>) -> Result<()> {
        let Some(attempt) = self.attempts.get_mut(key) else {
            return Ok(());
        };
        let index = attempt.task;
        let event = match std::mem::replace(&mut attempt.phase, AttemptPhase::Ended) {
            AttemptPhase::Standby(_) => SchedulerEvent::StandbyGone(index),
            _ => SchedulerEvent::Lost(index),
        };
        self.ledger.keep_changes(index, changes);
        // It was no attempt, and its number is free again.
        files::remove_dir(self.ledger.live_attempt_dir(index).path())?;
        self.pending_events.push_back(event);
        Ok(())
    }

    fn on_retired(&mut self, kept: &[Error]) -> Result<()> {
        self.retirements = self.retirements.saturating_sub(1);
        // A worktree that is kept while the run goes on is tried again at its end, and only that try is reported.
        if self.phase == RunPhase::RetiringWorktrees {
            self.phase = RunPhase::Finishing;
            for error in kept {
                self.ledger.notice(format!("a worktree is kept: {error}"))?;
            }
        }
        Ok(())
    }

    fn on_driver_request(&mut self, request: DriverRequest) -> Result<()> {
        match request {
            DriverRequest::HoldOpen(is_held) => self.is_held_open = is_held,
            _ if !self.ledger.has_driver() => {}
            DriverRequest::CaughtUp => self.release_hold(),
            DriverRequest::Admit { batch, notices } => {
                self.admit(batch)?;
                for notice in notices {
                    self.ledger.notice(notice)?;
                }
            }
            DriverRequest::NarrowBudget(budget) => {
                self.ledger.narrow_budget(budget)?;
                self.check_budget(None)?;
            }
            DriverRequest::End(end) => {
                self.ledger.end_driver(end)?;
                // The tasks that are still live have nobody left to read their results.
                self.stop_run(StopCause::ScriptEnded);
            }
            DriverRequest::Fail(error) => return Err(error),
        }
        Ok(())
    }

    fn on_interrupt(&mut self) -> Result<()> {
        tracing::debug!(phase = ?self.phase, "interrupted");
        let only_worktrees_are_left = self.attempts.is_empty()
            && !self.is_kept_open()
            && matches!(self.phase, RunPhase::Settled | RunPhase::RetiringWorktrees);
        if only_worktrees_are_left {
            self.phase = RunPhase::Finishing;
            let notice = "some worktrees may be left; `herdr-subagents cleanup` removes them";
            return self.ledger.notice(notice.into());
        }
        self.was_interrupted = true;
        self.ledger.dir().request(&Request::CancelRun)?;
        self.read_requests()
    }

    /// No task is to blame, so none fails: the queue stays as it is.
    fn halt(&mut self, error: Error) -> Result<()> {
        self.ledger
            .notice(format!("{error}; nothing more is started"))?;
        let run = self.ledger.run().id.short();
        let hint = format!("once that is mended, `herdr-subagents resume {run}` goes on");
        self.launching = Launching::Halted(error.hint(hint));
        self.update_hold();
        Ok(())
    }

    fn release_hold(&mut self) {
        self.is_caught_up = true;
        self.update_hold();
    }

    /// Tells the scheduler whether it may start tasks.
    fn update_hold(&mut self) {
        let may_launch = self.is_caught_up && matches!(self.launching, Launching::Allowed);
        let is_paused = self.ledger.run().paused;
        self.pending_events
            .push_back(SchedulerEvent::Hold(is_paused || !may_launch));
    }

    /// An attempt that is stopped before its go does not count, and its task is queued as it was.
    fn call_off_launches(&mut self) {
        for index in self.attempts.starting_tasks() {
            self.stop(index, StopCause::TaskCancelled);
        }
    }

    fn read_requests(&mut self) -> Result<()> {
        for request in self.requests.accept_new(self.ledger.tasks()) {
            let key = request.key();
            match request {
                Request::CancelRun => {
                    self.executor.cancel_retirements();
                    self.stop_run(StopCause::RunCancelled);
                }
                Request::CancelTask { order } => {
                    self.stop_task(order - 1, StopCause::TaskCancelled)
                }
                Request::Redo { order, .. } => self.stop_task(order - 1, StopCause::Redo),
                Request::Change(change) => self.on_change(&key, &change)?,
                Request::Add(added) => self.on_addition(key, *added),
                Request::Approve {
                    order,
                    question,
                    answer,
                } => {
                    let index = order - 1;
                    let taken =
                        approval::record_answer(&mut self.ledger, index, &question, answer)?;
                    if taken.is_ok() && self.ledger.tasks()[index].next_approval().is_some() {
                        self.seek_approval(index)?;
                    }
                    self.requests.conclude(&key, taken);
                }
            }
        }
        Ok(())
    }

    /// Stopping the task that stands for a group stops its members too.
    fn stop_task(&mut self, index: TaskIndex, cause: StopCause) {
        let members = self
            .ledger
            .members_of(&self.ledger.tasks()[index].spec.name);
        // The queued ones come last in the run and go first, so that none takes a slot that another frees.
        for index in [index].iter().chain(members.iter().rev()) {
            self.pending_events
                .push_back(SchedulerEvent::StopTask(*index, cause));
        }
    }

    fn check_deadline(&mut self) {
        if self
            .deadline
            .take_if(|deadline| *deadline <= now())
            .is_some()
        {
            self.stop_run(StopCause::Deadline);
        }
    }

    /// `spender` is the live task whose usage has just grown, if that is the occasion.
    fn check_budget(&mut self, spender: Option<TaskIndex>) -> Result<()> {
        let events = self.spending.check(&self.ledger, &self.attempts, spender);
        self.pending_events.extend(events);
        self.check_mission_budget()
    }

    fn check_mission_budget(&mut self) -> Result<()> {
        if mission_share::exchange(&mut self.ledger, &self.attempts)? {
            self.pending_events.push_back(SchedulerEvent::BudgetSpent);
        }
        Ok(())
    }

    fn stop_run(&mut self, cause: StopCause) {
        self.must_end |= cause != StopCause::ScriptEnded;
        let error = (cause == StopCause::Deadline).then(|| cause.reason());
        self.ledger.stop_driver(error);
        if self.phase == RunPhase::Working {
            self.phase = RunPhase::Stopping;
        }
        self.pending_events
            .push_back(SchedulerEvent::StopRun(cause));
        self.pending_events.push_back(SchedulerEvent::Close);
    }
}

fn concurrency_of(run: &RunRecord) -> SchedulerEvent {
    SchedulerEvent::SetConcurrency {
        total: run.total_slots(),
        local: run.slots(),
    }
}
