//! Random graphs under random event orders, checked against an independent account of the effects.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::task::ErrorKind;

fn job(writes: bool) -> Job {
    Job {
        name: "task".into(),
        checkout: "main".into(),
        writes,
        needs: Vec::new(),
        retries_left: 0,
        fallbacks_left: 0,
        can_prestart: false,
        is_external: false,
        needs_approval: false,
        providers: Vec::new(),
        machines: Vec::new(),
        latest_machine: None,
        arrival: Arrival::Queued,
    }
}

/// One thing that can happen to a run. Which task it happens to is picked separately.
#[derive(Debug, Clone)]
enum Happening {
    Ends(Ending),
    IsLost,
    ObeysStop,
    GetsUnderWay,
    StandbyGoes,
    TaskIsStopped(StopCause),
    RunIsCancelled,
    BudgetIsSpent,
    HoldChanges,
    SecondBatchComes,
    SupervisorIsReplaced,
    TimePasses,
}

/// What a supervisor would know of a run, from the effects alone.
#[derive(Default)]
struct ObservedRun {
    scheduler: Scheduler,
    concurrency: usize,
    fail_fast: bool,
    now: Time,
    /// The admitted tasks, each with the retries and fallbacks that it has left.
    jobs: Vec<Job>,
    /// `None` once it has been admitted, which closes the run.
    second_batch: Option<Vec<Job>>,
    active: BTreeSet<TaskIndex>,
    /// The active tasks that have been told to stop.
    told_to_stop: BTreeMap<TaskIndex, StopCause>,
    standby: BTreeSet<TaskIndex>,
    leaving: BTreeSet<TaskIndex>,
    settled: BTreeMap<TaskIndex, Outcome>,
    cancelled_tasks: BTreeSet<TaskIndex>,
    is_cancelled: bool,
    budget_is_spent: bool,
    is_held: bool,
    is_finished: bool,
}

impl ObservedRun {
    fn send(&mut self, event: SchedulerEvent) {
        for effect in self.scheduler.step(event, self.now) {
            assert!(!self.is_finished, "{effect:?} came after the finish");
            self.apply(effect);
        }
        assert!(self.active.len() <= self.concurrency);
        assert!(self.standby.len() + self.leaving.len() <= self.concurrency);
        assert!(!self.is_held || self.standby.is_empty());
        for &writer in self.active.iter().filter(|index| self.jobs[**index].writes) {
            for &other in self.active.iter().chain(&self.standby) {
                assert!(other == writer || self.jobs[other].checkout != self.jobs[writer].checkout);
            }
        }
    }

    fn must_not_start(&self, index: TaskIndex) -> bool {
        self.is_cancelled || self.budget_is_spent || self.cancelled_tasks.contains(&index)
    }

    fn check_start(&self, index: TaskIndex) {
        assert!(!self.is_held && !self.must_not_start(index));
        assert!(!self.settled.contains_key(&index));
        assert!(!self.active.contains(&index) && !self.standby.contains(&index));
        assert!(!self.leaving.contains(&index));
        for need in &self.jobs[index].needs {
            assert_eq!(self.settled.get(need), Some(&Outcome::Completed));
        }
    }

    fn apply(&mut self, effect: SchedulerEffect) {
        match effect {
            SchedulerEffect::SeekApproval(index) => assert!(self.jobs[index].needs_approval),
            SchedulerEffect::TakesTurns(index) => {
                let shares =
                    |other: &&usize| self.jobs[**other].checkout == self.jobs[index].checkout;
                let mut rivals = self.active.iter().filter(shares);
                assert!(rivals.any(|other| self.jobs[*other].writes || self.jobs[index].writes));
                assert!(self.active.len() < self.concurrency);
            }
            SchedulerEffect::Launch(index) => {
                self.check_start(index);
                self.active.insert(index);
            }
            SchedulerEffect::Promote(index) => {
                assert!(self.standby.remove(&index));
                self.check_start(index);
                self.active.insert(index);
            }
            SchedulerEffect::Prestart(index) => {
                self.check_start(index);
                self.standby.insert(index);
            }
            SchedulerEffect::Discard(index) => {
                assert!(self.standby.remove(&index));
                self.leaving.insert(index);
            }
            SchedulerEffect::Stop(index, cause) => {
                assert!(self.active.contains(&index));
                assert_eq!(self.told_to_stop.insert(index, cause), None);
            }
            SchedulerEffect::Requeue(index, reason) => {
                assert!(!self.must_not_start(index));
                let job = &mut self.jobs[index];
                let left = match reason {
                    RequeueReason::Retry { .. } => &mut job.retries_left,
                    RequeueReason::Fallback => &mut job.fallbacks_left,
                    RequeueReason::Redo | RequeueReason::Lost | RequeueReason::Limit => return,
                };
                *left = left.checked_sub(1).expect("none was left");
            }
            SchedulerEffect::Settle(index, outcome) => {
                assert!(!self.active.contains(&index));
                assert_eq!(self.settled.insert(index, outcome), None, "settled twice");
            }
            SchedulerEffect::Due(index) => assert!(self.jobs[index].is_external),
            SchedulerEffect::Finish => {
                assert!(self.second_batch.is_none());
                assert_eq!(self.settled.len(), self.jobs.len());
                assert!(self.standby.is_empty() && self.leaving.is_empty());
                self.is_finished = true;
            }
        }
    }

    fn end(&mut self, index: TaskIndex, event: SchedulerEvent) {
        self.active.remove(&index);
        self.told_to_stop.remove(&index);
        self.send(event);
    }

    fn act(&mut self, happening: Happening, pick: usize) {
        let one_of = |set: &BTreeSet<TaskIndex>| set.iter().nth(pick % set.len().max(1)).copied();
        match (happening, one_of(&self.active)) {
            (Happening::Ends(ending), Some(index)) => {
                self.end(index, SchedulerEvent::Ended(index, ending));
            }
            (Happening::IsLost, Some(index)) => self.end(index, SchedulerEvent::Lost(index)),
            (Happening::GetsUnderWay, Some(index)) => self.send(SchedulerEvent::UnderWay(index)),
            (Happening::ObeysStop, _) => {
                if let Some((index, cause)) = self.told_to_stop.pop_first() {
                    self.end(
                        index,
                        SchedulerEvent::Ended(index, Ending::Stopped { cause }),
                    );
                    let outcome = self.settled.get(&index);
                    let is_cancelled = matches!(outcome, Some(Outcome::Cancelled { .. }));
                    assert!(is_cancelled || cause == StopCause::Redo);
                }
            }
            (Happening::StandbyGoes, _) => {
                if let Some(index) = one_of(&(&self.standby | &self.leaving)) {
                    self.standby.remove(&index);
                    self.leaving.remove(&index);
                    self.send(SchedulerEvent::StandbyGone(index));
                }
            }
            (Happening::TaskIsStopped(cause), _) => {
                let index = pick % self.jobs.len();
                if cause != StopCause::Redo {
                    self.cancelled_tasks.insert(index);
                }
                self.send(SchedulerEvent::StopTask(index, cause));
                assert!(!self.active.contains(&index) || self.told_to_stop.contains_key(&index));
            }
            (Happening::RunIsCancelled, _) => {
                self.is_cancelled = true;
                self.send(SchedulerEvent::StopRun(StopCause::RunCancelled));
                assert!(self.active.iter().eq(self.told_to_stop.keys()));
            }
            (Happening::BudgetIsSpent, _) => {
                self.budget_is_spent = true;
                self.send(SchedulerEvent::BudgetSpent);
            }
            (Happening::HoldChanges, _) => self.hold(!self.is_held),
            (Happening::SecondBatchComes, _) => self.admit_second_batch(),
            (Happening::SupervisorIsReplaced, _) if !self.is_finished => self.take_over(),
            _ => {
                self.now = Millis::seconds(60).after(self.now);
                self.send(SchedulerEvent::Tick);
            }
        }
    }

    fn hold(&mut self, is_held: bool) {
        self.is_held = is_held;
        self.send(SchedulerEvent::Hold(is_held));
    }

    fn admit_second_batch(&mut self) {
        let Some(mut batch) = self.second_batch.take() else {
            return;
        };
        let first = self.jobs.len();
        for (position, job) in batch.iter_mut().enumerate() {
            for need in &mut job.needs {
                *need += first;
            }
            if position % 2 == 1 {
                job.needs.push(position % first);
            }
        }
        self.jobs.extend(batch.clone());
        self.send(SchedulerEvent::Admit(batch));
        self.send(SchedulerEvent::Close);
    }

    /// Starts a new scheduler from what would be on record, as a supervisor does.
    fn take_over(&mut self) {
        self.scheduler = Scheduler::new(self.concurrency, self.fail_fast);
        self.standby.clear();
        self.leaving.clear();
        self.told_to_stop.clear();
        for (index, job) in self.jobs.iter_mut().enumerate() {
            job.arrival = match self.settled.get(&index) {
                Some(Outcome::Completed) => Arrival::Completed,
                Some(Outcome::Failed(_)) => Arrival::Failed,
                Some(_) => Arrival::Dropped,
                None if self.active.contains(&index) => Arrival::Active,
                None => Arrival::Queued,
            };
        }
        self.hold(true);
        self.send(SchedulerEvent::Admit(self.jobs.clone()));
        for index in self.cancelled_tasks.clone() {
            self.send(SchedulerEvent::StopTask(index, StopCause::TaskCancelled));
        }
        if self.is_cancelled {
            self.send(SchedulerEvent::StopRun(StopCause::RunCancelled));
        }
        if self.budget_is_spent {
            self.send(SchedulerEvent::BudgetSpent);
        }
        if self.second_batch.is_none() {
            self.send(SchedulerEvent::Close);
        }
        self.hold(false);
    }
}

fn happenings() -> impl Strategy<Value = Happening> {
    let fails = |kind| Just(Happening::Ends(Ending::failed(kind, "no")));
    prop_oneof![
        40 => Just(Happening::Ends(Ending::Completed)),
        5 => fails(ErrorKind::Reported),
        8 => fails(ErrorKind::ProviderError),
        8 => Just(Happening::Ends(Ending::cut_off(ErrorKind::PaneClosed, "closed"))),
        6 => Just(Happening::IsLost),
        12 => Just(Happening::ObeysStop),
        60 => Just(Happening::GetsUnderWay),
        8 => Just(Happening::StandbyGoes),
        4 => Just(Happening::TaskIsStopped(StopCause::TaskCancelled)),
        6 => Just(Happening::TaskIsStopped(StopCause::Redo)),
        1 => Just(Happening::RunIsCancelled),
        1 => Just(Happening::BudgetIsSpent),
        5 => Just(Happening::HoldChanges),
        8 => Just(Happening::SecondBatchComes),
        8 => Just(Happening::SupervisorIsReplaced),
        8 => Just(Happening::TimePasses),
    ]
}

prop_compose! {
    /// A job and its rank. Its `needs` are arbitrary numbers, which [`graphs`] turns into tasks.
    fn ranked_jobs()(
        writes in any::<bool>(),
        checkout in 0..3_u8,
        retries_left in 0..3_u32,
        fallbacks_left in 0..2_u32,
        prestart in any::<bool>(),
        rank in any::<u8>(),
        needs in prop::collection::vec(0..99_usize, 0..3),
    ) -> (Job, u8) {
        let job = Job {
            checkout: checkout.to_string().into(),
            needs,
            retries_left,
            fallbacks_left,
            // A writer that may wait has a checkout to itself, which none of these has.
            can_prestart: prestart && !writes,
            ..job(writes)
        };
        (job, rank)
    }
}

fn graphs() -> impl Strategy<Value = Vec<Job>> {
    prop::collection::vec(ranked_jobs(), 1..10).prop_map(|ranked| {
        let (mut jobs, ranks): (Vec<Job>, Vec<u8>) = ranked.into_iter().unzip();
        for (job, rank) in jobs.iter_mut().zip(&ranks) {
            // A task may need any other of a lower rank, earlier or later in the file, which rules out cycles.
            let picked = job.needs.iter().map(|pick| pick % ranks.len());
            let needs: BTreeSet<_> = picked.filter(|need| ranks[*need] < *rank).collect();
            job.needs = needs.into_iter().collect();
        }
        jobs
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_order_of_events_keeps_the_invariants_and_finishes(
        jobs in graphs(),
        second_batch in graphs(),
        concurrency in 1..5_usize,
        fail_fast in prop::bool::weighted(0.2),
        happenings in prop::collection::vec((happenings(), 0..99_usize), 0..80),
    ) {
        let mut run = ObservedRun {
            concurrency,
            fail_fast,
            jobs,
            second_batch: Some(second_batch),
            ..ObservedRun::default()
        };
        run.take_over();
        for (happening, pick) in happenings {
            run.act(happening, pick);
        }
        run.admit_second_batch();
        run.hold(false);
        for _ in 0..50 {
            run.act(Happening::Ends(Ending::Completed), 0);
            if !run.leaving.is_empty() {
                run.act(Happening::StandbyGoes, 0);
            }
        }
        prop_assert!(run.is_finished);
    }
}

#[test]
fn an_external_task_takes_no_slot_and_outlasts_the_budget() {
    use SchedulerEffect::{Due, Finish, Launch, Settle};
    let mut scheduler = Scheduler::new(1, false);
    let mut step = |event| scheduler.step(event, Time::UNIX_EPOCH);
    let external = Job {
        is_external: true,
        needs: vec![0],
        ..job(false)
    };
    let jobs = vec![job(false), external, job(false)];
    assert_eq!(step(SchedulerEvent::Admit(jobs)), [Launch(0)]);
    assert_eq!(
        step(SchedulerEvent::Ended(0, Ending::Completed)),
        [Settle(0, Outcome::Completed), Due(1), Launch(2)]
    );
    assert_eq!(step(SchedulerEvent::BudgetSpent), []);
    assert_eq!(step(SchedulerEvent::Close), []);
    step(SchedulerEvent::Ended(2, Ending::Completed));
    assert_eq!(
        step(SchedulerEvent::Settle(1, Outcome::Completed)),
        [Settle(1, Outcome::Completed), Finish]
    );
    assert_eq!(step(SchedulerEvent::Settle(1, Outcome::Completed)), []);
}

#[test]
fn a_waiting_writer_is_not_overtaken_in_its_checkout() {
    let elsewhere = Job {
        checkout: "other".into(),
        ..job(false)
    };
    let mut scheduler = Scheduler::new(4, false);
    let effects = scheduler.step(
        SchedulerEvent::Admit(vec![job(false), job(true), job(false), elsewhere]),
        Time::UNIX_EPOCH,
    );
    assert_eq!(
        effects,
        [
            SchedulerEffect::Launch(0),
            SchedulerEffect::Launch(3),
            SchedulerEffect::TakesTurns(1)
        ]
    );
}

#[test]
fn a_task_goes_to_the_machine_with_most_free_slots_that_answers() {
    let machine = |name: &str, slots| Machine {
        name: name.into(),
        connection: Some(crate::model::machine::Connection::Ssh(name.into())),
        ..Machine::local(slots)
    };
    let anywhere = Job {
        machines: vec![Machine::local(0), machine("small", 1), machine("big", 2)],
        ..job(false)
    };
    let mut scheduler = Scheduler::new(1, false);
    let mut placed = |event| {
        let effects = scheduler.step(event, Time::UNIX_EPOCH);
        let launched = effects.into_iter().filter_map(|effect| match effect {
            SchedulerEffect::Launch(index) => Some(scheduler.machine_of(index).to_owned()),
            _ => None,
        });
        launched.collect::<Vec<_>>()
    };
    placed(SchedulerEvent::SetConcurrency { total: 9, local: 1 });
    assert_eq!(
        placed(SchedulerEvent::Admit(vec![anywhere; 6])),
        ["big", "local", "small", "big"]
    );
    assert!(placed(SchedulerEvent::Reachable("big".into(), false)).is_empty());
    assert!(placed(SchedulerEvent::Ended(0, Ending::Completed)).is_empty());
    assert_eq!(
        placed(SchedulerEvent::Ended(2, Ending::Completed)),
        ["small"]
    );
    assert_eq!(
        placed(SchedulerEvent::Reachable("big".into(), true)),
        ["big"]
    );
}

#[test]
fn fallbacks_come_before_retries_and_retries_back_off() {
    let mut scheduler = Scheduler::new(1, false);
    let mut now = Time::UNIX_EPOCH;
    scheduler.step(
        SchedulerEvent::Admit(vec![Job {
            retries_left: 2,
            fallbacks_left: 1,
            ..job(false)
        }]),
        now,
    );
    let overloaded =
        || SchedulerEvent::Ended(0, Ending::failed(ErrorKind::ProviderError, "overloaded"));
    assert_eq!(
        scheduler.step(overloaded(), now),
        [
            SchedulerEffect::Requeue(0, RequeueReason::Fallback),
            SchedulerEffect::Launch(0)
        ]
    );
    for after in [Millis::seconds(1), Millis::seconds(2)] {
        assert_eq!(
            scheduler.step(overloaded(), now),
            [SchedulerEffect::Requeue(0, RequeueReason::Retry { after })]
        );
        now = after.after(now);
        assert_eq!(scheduler.wake_at(), Some(now));
        assert_eq!(
            scheduler.step(SchedulerEvent::Tick, now),
            [SchedulerEffect::Launch(0)]
        );
    }
    assert!(matches!(
        scheduler.step(overloaded(), now)[..],
        [SchedulerEffect::Settle(0, Outcome::Failed(_))]
    ));
}

#[test]
fn each_slot_gets_a_standby_once_its_own_task_is_under_way() {
    let mut scheduler = Scheduler::new(2, false);
    let mut step = |event| scheduler.step(event, Time::UNIX_EPOCH);
    let reader = Job {
        can_prestart: true,
        ..job(false)
    };
    assert_eq!(
        step(SchedulerEvent::Admit(vec![reader; 5])),
        [SchedulerEffect::Launch(0), SchedulerEffect::Launch(1)]
    );
    assert_eq!(
        step(SchedulerEvent::UnderWay(1)),
        [SchedulerEffect::Prestart(2)]
    );
    let settled = SchedulerEffect::Settle(1, Outcome::Completed);
    assert_eq!(
        step(SchedulerEvent::Ended(1, Ending::Completed)),
        [settled, SchedulerEffect::Promote(2)]
    );
    assert_eq!(step(SchedulerEvent::UnderWay(1)), []);
    assert_eq!(
        step(SchedulerEvent::UnderWay(2)),
        [SchedulerEffect::Prestart(3)]
    );
    assert_eq!(
        step(SchedulerEvent::UnderWay(0)),
        [SchedulerEffect::Prestart(4)]
    );
}

/// A closed run of `jobs`, with the effects of their admission.
fn admitted(concurrency: usize, jobs: Vec<Job>) -> (Scheduler, Vec<SchedulerEffect>) {
    let mut scheduler = Scheduler::new(concurrency, false);
    let effects = scheduler.step(SchedulerEvent::Admit(jobs), Time::default());
    scheduler.step(SchedulerEvent::Close, Time::default());
    (scheduler, effects)
}

fn served_by(providers: &[&str]) -> Job {
    Job {
        providers: providers.iter().map(|name| (*name).into()).collect(),
        fallbacks_left: providers.len() as u32 - 1,
        ..job(false)
    }
}

/// Tells the scheduler that the first task has met a limit of the provider `a`, which holds until the time returned.
fn meet_limit(scheduler: &mut Scheduler) -> (Time, Vec<SchedulerEffect>) {
    let now = Time::default();
    let until = Millis::seconds(60).after(now);
    scheduler.step(SchedulerEvent::HoldProvider("a".into(), until), now);
    let ending = Ending::failed(ErrorKind::ProviderError, "429");
    (
        until,
        scheduler.step(SchedulerEvent::Limited(0, ending), now),
    )
}

#[test]
fn a_held_provider_leaves_its_slots_to_others_and_then_goes_on_in_order() {
    let jobs = vec![served_by(&["a"]), served_by(&["a"]), served_by(&["b"])];
    let (mut scheduler, _) = admitted(1, jobs);
    let (until, effects) = meet_limit(&mut scheduler);
    let requeued = SchedulerEffect::Requeue(0, RequeueReason::Limit);
    assert_eq!(effects, [requeued, SchedulerEffect::Launch(2)]);
    scheduler.step(SchedulerEvent::Ended(2, Ending::Completed), Time::default());
    assert_eq!(scheduler.wake_at(), Some(until));
    let effects = scheduler.step(SchedulerEvent::Tick, until);
    assert_eq!(effects, [SchedulerEffect::Launch(0)]);
}

#[test]
fn a_limited_task_falls_back_only_to_another_provider() {
    let (mut scheduler, _) = admitted(1, vec![served_by(&["a", "b"])]);
    let fell_back = SchedulerEffect::Requeue(0, RequeueReason::Fallback);
    assert_eq!(
        meet_limit(&mut scheduler).1,
        [fell_back, SchedulerEffect::Launch(0)]
    );

    let (mut scheduler, _) = admitted(1, vec![served_by(&["a", "a"])]);
    let waits = SchedulerEffect::Requeue(0, RequeueReason::Limit);
    assert_eq!(meet_limit(&mut scheduler).1, [waits]);
}

#[test]
fn a_writer_that_awaits_approval_keeps_nobody_out_of_its_checkout() {
    let guarded = Job {
        needs_approval: true,
        ..job(true)
    };
    let (mut scheduler, effects) = admitted(1, vec![guarded, job(false)]);
    assert_eq!(
        effects,
        [SchedulerEffect::SeekApproval(0), SchedulerEffect::Launch(1)]
    );
    let now = Time::default();
    assert_eq!(scheduler.step(SchedulerEvent::Approved(0), now), []);
    let effects = scheduler.step(SchedulerEvent::Ended(1, Ending::Completed), now);
    assert_eq!(effects.last(), Some(&SchedulerEffect::Launch(0)));
}
