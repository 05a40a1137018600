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
        arrival: Arrival::Queued,
    }
}

struct World {
    scheduler: Scheduler,
    jobs: Vec<Job>,
    concurrency: usize,
    now: Time,
    active: BTreeSet<TaskIndex>,
    standby: BTreeSet<TaskIndex>,
    leaving: BTreeSet<TaskIndex>,
    settled: BTreeMap<TaskIndex, Outcome>,
    retries: BTreeMap<TaskIndex, u32>,
    starts_forbidden: bool,
    finished: bool,
}

impl World {
    fn send(&mut self, event: SchedulerEvent) {
        for effect in self.scheduler.step(event, self.now) {
            assert!(!self.finished, "{effect:?} came after the finish");
            self.apply(effect);
        }
        assert!(self.active.len() <= self.concurrency);
        assert!(self.standby.len() + self.leaving.len() <= self.concurrency);
        for &writer in self.active.iter().filter(|index| self.jobs[**index].writes) {
            let mut others = self
                .active
                .iter()
                .chain(&self.standby)
                .filter(|other| **other != writer);
            assert!(others.all(|other| self.jobs[*other].checkout != self.jobs[writer].checkout));
        }
    }

    fn apply(&mut self, effect: SchedulerEffect) {
        match effect {
            SchedulerEffect::Launch(index)
            | SchedulerEffect::Promote(index)
            | SchedulerEffect::Prestart(index) => {
                assert!(
                    !self.starts_forbidden
                        && !self.settled.contains_key(&index)
                        && !self.leaving.contains(&index)
                );
                assert!(
                    self.jobs[index]
                        .needs
                        .iter()
                        .all(|need| self.settled.get(need) == Some(&Outcome::Completed))
                );
                assert_eq!(
                    self.standby.remove(&index),
                    effect == SchedulerEffect::Promote(index)
                );
                assert!(!self.active.contains(&index));
                if effect == SchedulerEffect::Prestart(index) {
                    &mut self.standby
                } else {
                    &mut self.active
                }
                .insert(index);
            }
            SchedulerEffect::Discard(index) => {
                assert!(self.standby.remove(&index) && self.leaving.insert(index))
            }
            SchedulerEffect::Stop(index, _) => assert!(self.active.contains(&index)),
            SchedulerEffect::Requeue(index, again) => {
                let used = self.retries.entry(index).or_default();
                *used += u32::from(matches!(again, RequeueReason::Retry { .. }));
                assert!(*used <= self.jobs[index].retries_left);
            }
            SchedulerEffect::Settle(index, outcome) => {
                assert!(!self.active.contains(&index));
                assert!(
                    self.settled.insert(index, outcome).is_none(),
                    "settled twice"
                );
            }
            SchedulerEffect::Finish => {
                assert_eq!(self.settled.len(), self.jobs.len());
                assert!(self.standby.is_empty() && self.leaving.is_empty());
                self.finished = true;
            }
        }
    }

    fn act(&mut self, action: u8, pick: usize) {
        let one_of = |set: &BTreeSet<TaskIndex>| set.iter().nth(pick % set.len().max(1)).copied();
        match (
            action,
            one_of(&self.active),
            one_of(&(&self.standby | &self.leaving)),
        ) {
            (0..80, Some(index), _) => {
                self.active.remove(&index);
                self.send(match action {
                    0..50 => SchedulerEvent::Ended(index, Ending::Completed),
                    50..58 => {
                        SchedulerEvent::Ended(index, Ending::failed(ErrorKind::Reported, "no"))
                    }
                    58..66 => SchedulerEvent::Ended(
                        index,
                        Ending::failed(ErrorKind::ProviderError, "429"),
                    ),
                    66..74 => SchedulerEvent::Ended(
                        index,
                        Ending::cut_off(ErrorKind::PaneClosed, "closed"),
                    ),
                    _ => SchedulerEvent::Lost(index),
                });
            }
            (0..86, _, Some(index)) => {
                self.standby.remove(&index);
                self.leaving.remove(&index);
                self.send(SchedulerEvent::StandbyGone(index));
            }
            (86..90, ..) => self.send(SchedulerEvent::StopTask(
                pick % self.jobs.len(),
                StopCause::TaskCancelled,
            )),
            (90..94, ..) => self.send(SchedulerEvent::StopTask(
                pick % self.jobs.len(),
                StopCause::Redo,
            )),
            (94 | 95, ..) => {
                self.starts_forbidden = true;
                self.send(if action == 94 {
                    SchedulerEvent::StopRun(StopCause::RunCancelled)
                } else {
                    SchedulerEvent::BudgetSpent
                });
            }
            (100.., Some(index), _) => self.send(SchedulerEvent::UnderWay(index)),
            _ => {
                self.now = Millis::seconds(60).after(self.now);
                self.send(SchedulerEvent::Tick);
            }
        }
    }
}

fn graphs() -> impl Strategy<Value = Vec<Job>> {
    let task = (
        any::<bool>(),
        0..3_u8,
        0..3_u32,
        0..2_u32,
        any::<bool>(),
        any::<u8>(),
        prop::collection::vec(0..99_usize, 0..3),
    );
    prop::collection::vec(task, 1..14).prop_map(|tasks| {
        // A task may need any other of a lower rank, earlier or later in the file, which rules out cycles.
        let job_of = |(writes, checkout, retries, fallbacks, prestart, rank, picks): &(
            bool,
            u8,
            u32,
            u32,
            bool,
            u8,
            Vec<usize>,
        )| Job {
            checkout: checkout.to_string().into(),
            needs: BTreeSet::from_iter(
                picks
                    .iter()
                    .map(|pick| pick % tasks.len())
                    .filter(|need| tasks[*need].5 < *rank),
            )
            .into_iter()
            .collect(),
            retries_left: *retries,
            fallbacks_left: *fallbacks,
            // A writer that may wait has a checkout to itself, which none of these has.
            can_prestart: *prestart && !writes,
            ..job(*writes)
        };
        tasks.iter().map(job_of).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_order_of_events_keeps_the_invariants_and_finishes(
        jobs in graphs(),
        concurrency in 1..5_usize,
        fail_fast in prop::bool::weighted(0.2),
        actions in prop::collection::vec((0..170_u8, 0..99_usize), 0..80),
    ) {
        let mut world = World {
            scheduler: Scheduler::new(concurrency, fail_fast),
            jobs: jobs.clone(),
            concurrency,
            now: Time::UNIX_EPOCH,
            active: BTreeSet::new(),
            standby: BTreeSet::new(),
            leaving: BTreeSet::new(),
            settled: BTreeMap::new(),
            retries: BTreeMap::new(),
            starts_forbidden: false,
            finished: false,
        };
        world.send(SchedulerEvent::Admit(jobs));
        world.send(SchedulerEvent::Close);
        actions.into_iter().for_each(|(action, pick)| world.act(action, pick));
        (0..100).for_each(|_| world.act(0, 0));
        prop_assert!(world.finished);
    }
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
        [SchedulerEffect::Launch(0), SchedulerEffect::Launch(3)]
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
