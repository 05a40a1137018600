//! Decides what starts when, and how each task settles. Pure: no clock, file or thread.

mod dispatch;
mod endings;
mod machines;
mod ready_queue;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use self::machines::MachineSlots;
use self::ready_queue::ReadyQueue;
use crate::model::attempt::{Ending, StopCause};
use crate::model::machine::{LOCAL, Machine};
use crate::model::task::Outcome;
use crate::model::time::{Millis, Time};

/// A task's place in the run, from 0.
pub type TaskIndex = usize;

/// What the scheduler needs to know of a task.
#[derive(Debug, Clone)]
pub struct Job {
    pub name: String,
    pub checkout: PathBuf,
    pub writes: bool,
    pub needs: Vec<TaskIndex>,
    pub retries_left: u32,
    pub fallbacks_left: u32,
    /// For a writer, only if nobody else can want its checkout while it waits.
    pub can_prestart: bool,
    /// It is never launched and takes no slot. [`SchedulerEffect::Due`] says when its needs are met, and
    /// [`SchedulerEvent::Settle`] gives it its outcome. A stop or a failed need settles it like any queued task.
    pub is_external: bool,
    /// Each of its attempts waits for [`SchedulerEvent::Approved`].
    pub needs_approval: bool,
    /// Who serves its model, followed by who serves each fallback that is left. A command has none.
    pub providers: Vec<String>,
    /// Where it may run. With none, it runs here.
    pub machines: Vec<Machine>,
    /// The name of the machine on which its latest attempt was started.
    pub latest_machine: Option<String>,
    pub arrival: Arrival,
}

/// Where a task stood when it was admitted. A new task is queued; a resumed or linked run brings the others too.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arrival {
    Queued,
    /// An earlier supervisor left an attempt of it, which holds a slot until its end is told.
    Active,
    Completed,
    Failed,
    /// Settled with no result, through no failure in this run.
    Dropped,
}

/// Something that the scheduler is told.
#[derive(Debug, Clone)]
pub enum SchedulerEvent {
    Admit(Vec<Job>),
    /// The run may finish once its tasks have settled.
    Close,
    /// Starts nothing until further notice, and leaves the queue as it is.
    Hold(bool),
    /// How many tasks may run at once on all machines together, and how many of them on this one.
    SetConcurrency {
        total: usize,
        local: usize,
    },
    /// Whether the machine of this name answers. No task is started on one that does not.
    Reachable(String, bool),
    /// Starts no task of this provider before this time.
    HoldProvider(String, Time),
    /// The answer to [`SchedulerEffect::SeekApproval`], if it is a yes. Any other is a [`SchedulerEvent::Settle`].
    Approved(TaskIndex),
    /// Like [`SchedulerEvent::Ended`], for an attempt that met a limit of its provider. It costs no retry.
    Limited(TaskIndex, Ending),
    /// The attempt is past its start, so another agent may boot beside it.
    UnderWay(TaskIndex),
    /// The attempt's processes are gone and its changes are saved.
    Ended(TaskIndex, Ending),
    /// The attempt never began, or was lost while nobody supervised it. It costs no retry.
    Lost(TaskIndex),
    /// A pre-started agent is gone, whether it was discarded or died.
    StandbyGone(TaskIndex),
    /// Some of the task's work could not be saved, so the tasks that need it are skipped even if it completes.
    /// This comes before the task is admitted as completed, or before its attempt ends.
    Unsaved(TaskIndex),
    /// The outcome of an external task. It has no effect on one that has settled.
    Settle(TaskIndex, Outcome),
    StopRun(StopCause),
    StopTask(TaskIndex, StopCause),
    BudgetSpent,
    Tick,
}

/// Something that the scheduler has decided. Effects are to be carried out in the order given.
#[derive(Debug, Clone, PartialEq)]
pub enum SchedulerEffect {
    /// Prepare an attempt, and give it the go as soon as it is ready.
    Launch(TaskIndex),
    /// Prepare an attempt, and let it wait.
    Prestart(TaskIndex),
    /// Give a waiting attempt the go.
    Promote(TaskIndex),
    /// End a waiting attempt. [`SchedulerEvent::StandbyGone`] must follow.
    Discard(TaskIndex),
    /// The needs of an external task are met. This comes even while the run is held.
    Due(TaskIndex),
    /// The task could start but for its approval. This comes even while the run is held.
    SeekApproval(TaskIndex),
    /// A slot is free, and the task must leave it so because of a writer in its checkout. This comes once a checkout.
    TakesTurns(TaskIndex),
    Stop(TaskIndex, StopCause),
    Requeue(TaskIndex, RequeueReason),
    Settle(TaskIndex, Outcome),
    /// Every task has settled. It comes again after any that are admitted later.
    Finish,
}

/// Why a task gets another attempt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RequeueReason {
    Retry { after: Millis },
    Fallback,
    Limit,
    Redo,
    Lost,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    Queued,
    Active { stopping: Option<StopCause> },
    Settled { feeds_dependants: bool },
}

#[derive(Debug)]
struct ScheduledTask {
    job: Job,
    phase: Phase,
    unmet_needs: usize,
    dependants: Vec<TaskIndex>,
    retries_made: u32,
}

/// Who is in one checkout right now.
#[derive(Debug, Default)]
struct Occupancy {
    active: usize,
    writing: bool,
    unsettled_writers: BTreeSet<TaskIndex>,
    has_told_of_turns: bool,
}

/// The queue and the slots of one run. [`Scheduler::step`] is the only way to change it.
#[derive(Debug, Default)]
pub struct Scheduler {
    concurrency: usize,
    machines: MachineSlots,
    fail_fast: bool,
    tasks: Vec<ScheduledTask>,
    ready: ReadyQueue,
    /// Queued tasks that wait out the pause before a retry, each with the time at which that ends.
    backing_off: BTreeSet<(Time, TaskIndex)>,
    awaiting_approval: BTreeSet<TaskIndex>,
    /// The time until which each provider is held. Its tasks wait for that among those that are backing off.
    held_providers: HashMap<String, Time>,
    under_way: BTreeSet<TaskIndex>,
    unsaved: BTreeSet<TaskIndex>,
    standby: BTreeSet<TaskIndex>,
    /// Discarded standbys that are not gone yet.
    leaving: BTreeSet<TaskIndex>,
    checkouts: HashMap<PathBuf, Occupancy>,
    active: usize,
    unsettled: usize,
    stopping: Option<StopCause>,
    budget_spent: bool,
    held: bool,
    closed: bool,
    finished: bool,
    effects: Vec<SchedulerEffect>,
}

impl Scheduler {
    pub fn new(concurrency: usize, fail_fast: bool) -> Self {
        let mut scheduler = Self {
            fail_fast,
            ..Self::default()
        };
        scheduler.set_concurrency(concurrency, concurrency);
        scheduler
    }

    /// The name of the machine whose slot an active task holds.
    pub fn machine_of(&self, index: TaskIndex) -> &str {
        let latest = &self.tasks[index].job.latest_machine;
        latest.as_deref().unwrap_or(LOCAL)
    }

    /// Takes in one event, and returns all that follows from it.
    pub fn step(&mut self, event: SchedulerEvent, now: Time) -> Vec<SchedulerEffect> {
        match event {
            SchedulerEvent::Admit(jobs) => self.admit(jobs),
            SchedulerEvent::Close => self.closed = true,
            SchedulerEvent::Hold(held) => self.held = held,
            SchedulerEvent::SetConcurrency { total, local } => self.set_concurrency(total, local),
            SchedulerEvent::Reachable(name, answers) => self.machines.set_reachable(&name, answers),
            SchedulerEvent::HoldProvider(provider, until) => {
                self.held_providers.insert(provider, until);
            }
            SchedulerEvent::Approved(index) => {
                if self.awaiting_approval.remove(&index) {
                    self.ready.insert(index, &self.tasks[index].job.checkout);
                }
            }
            SchedulerEvent::Limited(index, ending) => self.attempt_limited(index, ending, now),
            SchedulerEvent::UnderWay(index) => self.got_under_way(index),
            SchedulerEvent::Ended(index, ending) => self.attempt_ended(index, ending, now),
            SchedulerEvent::Lost(index) => self.attempt_lost(index, now),
            SchedulerEvent::StandbyGone(index) => self.standby_gone(index),
            SchedulerEvent::Settle(index, outcome) => self.settle_unlaunched(index, outcome),
            SchedulerEvent::StopRun(cause) => self.stop_run(cause),
            SchedulerEvent::StopTask(index, cause) => self.stop_task(index, cause),
            SchedulerEvent::BudgetSpent => self.spend_budget(),
            SchedulerEvent::Unsaved(index) => {
                self.unsaved.insert(index);
            }
            SchedulerEvent::Tick => {}
        }
        self.dispatch(now);
        if self.closed && self.unsettled == 0 && self.leaving.is_empty() && !self.finished {
            self.finished = true;
            self.effects.push(SchedulerEffect::Finish);
        }
        std::mem::take(&mut self.effects)
    }

    /// When the next [`SchedulerEvent::Tick`] is due.
    pub fn wake_at(&self) -> Option<Time> {
        self.backing_off.first().map(|(time, _)| *time)
    }

    /// False once a new task could only be cancelled or skipped.
    pub fn starts_more(&self) -> bool {
        self.stopping.is_none() && !self.budget_spent
    }

    fn admit(&mut self, jobs: Vec<Job>) {
        // Tasks may be added to a run that had nothing left to do.
        self.finished = false;
        let first = self.tasks.len();
        for (index, job) in (first..).zip(jobs) {
            let phase = match job.arrival {
                // `link` gives an active one its slot.
                Arrival::Queued | Arrival::Active => Phase::Queued,
                Arrival::Completed => Phase::Settled {
                    feeds_dependants: !self.unsaved.contains(&index),
                },
                Arrival::Failed | Arrival::Dropped => Phase::Settled {
                    feeds_dependants: false,
                },
            };
            if phase == Phase::Queued {
                self.unsettled += 1;
                self.machines.add(&job.machines);
                let occupancy = self.checkouts.entry(job.checkout.clone()).or_default();
                if job.writes {
                    occupancy.unsettled_writers.insert(index);
                }
            }
            self.tasks.push(ScheduledTask {
                job,
                phase,
                unmet_needs: 0,
                dependants: Vec::new(),
                retries_made: 0,
            });
        }
        // A task may need a later one of its batch, so all are linked before any is skipped.
        for index in first..self.tasks.len() {
            self.link(index);
        }
        for index in first..self.tasks.len() {
            self.skip_if_need_failed(index);
        }
        let brings_failure = self.tasks[first..]
            .iter()
            .any(|task| task.job.arrival == Arrival::Failed);
        if self.fail_fast && brings_failure {
            self.stop_run(StopCause::FailFast);
        }
        self.clear_queue_if_over(first);
    }

    /// Connects a new task with those that it needs, and gives it its slot or its place in the queue.
    fn link(&mut self, index: TaskIndex) {
        for need in self.tasks[index].job.needs.clone() {
            self.tasks[need].dependants.push(index);
            if self.tasks[need].phase
                != (Phase::Settled {
                    feeds_dependants: true,
                })
            {
                self.tasks[index].unmet_needs += 1;
            }
        }
        match self.tasks[index].job.arrival {
            Arrival::Active => self.occupy(index),
            Arrival::Queued if self.tasks[index].unmet_needs == 0 => self.make_ready(index),
            _ => {}
        }
    }

    fn make_ready(&mut self, index: TaskIndex) {
        let job = &self.tasks[index].job;
        if job.is_external {
            self.effects.push(SchedulerEffect::Due(index));
        } else if job.needs_approval {
            self.awaiting_approval.insert(index);
            self.effects.push(SchedulerEffect::SeekApproval(index));
        } else {
            self.ready.insert(index, &job.checkout);
        }
    }
}
