//! Hands out slots.

use super::{Occupancy, Phase, Scheduler, SchedulerEffect, TaskIndex};
use crate::model::time::Time;

impl Scheduler {
    pub(super) fn dispatch(&mut self, now: Time) {
        while let Some(&(_, index)) = self.backing_off.first().filter(|(due, _)| *due <= now) {
            self.backing_off.pop_first();
            self.make_ready(index);
        }
        if self.held {
            for index in self.standby.clone() {
                self.discard_standby(index);
            }
            return;
        }
        while let Some((index, machine)) = self.next_to_start() {
            self.ready.remove(index, &self.tasks[index].job.checkout);
            if let Some(until) = self.held_until(index, 0, now) {
                self.backing_off.insert((until, index));
                self.discard_standby(index);
                continue;
            }
            self.tasks[index].job.latest_machine = Some(machine);
            self.occupy(index);
            let was_waiting = self.standby.remove(&index);
            self.effects.push(if was_waiting {
                SchedulerEffect::Promote(index)
            } else {
                SchedulerEffect::Launch(index)
            });
        }
        self.tell_of_turns();
        self.keep_standbys(now);
    }

    /// The end of the hold on the task's provider, or with `fallback` 1, on that of its next fallback.
    pub(super) fn held_until(&self, index: TaskIndex, fallback: usize, now: Time) -> Option<Time> {
        let provider = self.tasks[index].job.providers.get(fallback)?;
        let until = self.held_providers.get(provider)?;
        (*until > now).then_some(*until)
    }

    /// Live tasks go on if there are now too many, and agents that wait for a slot do not.
    pub(super) fn set_concurrency(&mut self, total: usize, local: usize) {
        self.concurrency = total;
        self.machines.set_local_slots(local);
        let surplus: Vec<_> = self.standby.iter().copied().skip(local).collect();
        for index in surplus {
            self.discard_standby(index);
        }
    }

    /// Call it once all that can start has started.
    fn tell_of_turns(&mut self) {
        if !self.has_free_slot() {
            return;
        }
        let has_machine = |index: &TaskIndex| self.machine_for(*index).is_some();
        let waiting: Vec<_> = self.ready.firsts().filter(has_machine).collect();
        for index in waiting {
            if !self.leaving.contains(&index) && !self.occupancy(index).has_told_of_turns {
                self.occupancy_mut(index).has_told_of_turns = true;
                self.effects.push(SchedulerEffect::TakesTurns(index));
            }
        }
    }

    fn has_free_slot(&self) -> bool {
        self.active < self.concurrency && self.machines.has_any_free()
    }

    fn machine_for(&self, index: TaskIndex) -> Option<&str> {
        self.machines.choose(&self.tasks[index].job.machines)
    }

    /// The first ready task that may run, and its machine. One that must wait for its checkout
    /// keeps later tasks out of that checkout, or a stream of readers would starve a writer.
    fn next_to_start(&self) -> Option<(TaskIndex, String)> {
        if !self.has_free_slot() {
            return None;
        }
        let mut unhindered = self.ready.firsts().filter(|index| {
            let occupancy = self.occupancy(*index);
            let writes = self.tasks[*index].job.writes;
            let clashes = occupancy.writing || writes && occupancy.active > 0;
            !clashes && !self.leaving.contains(index)
        });
        unhindered.find_map(|index| Some((index, self.machine_for(index)?.to_owned())))
    }

    /// Boots the agents next in line, one for each task that is under way. Sooner, they would slow its own start.
    fn keep_standbys(&mut self, now: Time) {
        let stale: Vec<_> = self
            .standby
            .iter()
            .copied()
            .filter(|index| self.writer_goes_first(*index))
            .collect();
        for index in stale {
            self.discard_standby(index);
        }
        let slots = self.machines.local_slots();
        let next_in_line: Vec<_> = self.ready.iter().take(slots).collect();
        for index in next_in_line {
            let job = &self.tasks[index].job;
            let has_room =
                self.standby.len() + self.leaving.len() < self.under_way.len().min(slots);
            let may_wait = job.can_prestart
                && !self.writer_goes_first(index)
                && self.held_until(index, 0, now).is_none();
            if has_room && may_wait && !self.leaving.contains(&index) && self.standby.insert(index)
            {
                self.effects.push(SchedulerEffect::Prestart(index));
            }
        }
    }

    /// An agent reads its project's instructions as it boots, so it must not boot ahead of a writer.
    fn writer_goes_first(&self, index: TaskIndex) -> bool {
        let occupancy = self.occupancy(index);
        occupancy.writing
            || occupancy
                .unsettled_writers
                .first()
                .is_some_and(|writer| *writer < index)
    }

    pub(super) fn got_under_way(&mut self, index: TaskIndex) {
        if let Phase::Active { .. } = self.tasks[index].phase {
            self.under_way.insert(index);
        }
    }

    pub(super) fn discard_standby(&mut self, index: TaskIndex) {
        if self.standby.remove(&index) {
            self.leaving.insert(index);
            self.effects.push(SchedulerEffect::Discard(index));
        }
    }

    pub(super) fn standby_gone(&mut self, index: TaskIndex) {
        // Whatever killed it would kill the next one too; an ordinary launch will tell the cause.
        if self.standby.remove(&index) {
            self.tasks[index].job.can_prestart = false;
        }
        self.leaving.remove(&index);
    }

    pub(super) fn occupy(&mut self, index: TaskIndex) {
        self.tasks[index].phase = Phase::Active { stopping: None };
        self.active += 1;
        let machine = self.machine_of(index).to_owned();
        self.machines.occupy(&machine);
        let writes = self.tasks[index].job.writes;
        let occupancy = self.occupancy_mut(index);
        occupancy.active += 1;
        occupancy.writing |= writes;
    }

    pub(super) fn vacate(&mut self, index: TaskIndex) {
        self.tasks[index].phase = Phase::Queued;
        self.active -= 1;
        let machine = self.machine_of(index).to_owned();
        self.machines.vacate(&machine);
        self.under_way.remove(&index);
        let writes = self.tasks[index].job.writes;
        let occupancy = self.occupancy_mut(index);
        occupancy.active -= 1;
        if writes {
            occupancy.writing = false;
        }
    }

    fn occupancy(&self, index: TaskIndex) -> &Occupancy {
        &self.checkouts[&self.tasks[index].job.checkout]
    }

    pub(super) fn occupancy_mut(&mut self, index: TaskIndex) -> &mut Occupancy {
        self.checkouts
            .entry(self.tasks[index].job.checkout.clone())
            .or_default()
    }
}
