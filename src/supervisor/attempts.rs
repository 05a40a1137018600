//! The supervisor's own account of the attempts that it has handed to the executor. Plain data: no I/O.

use std::collections::{BTreeMap, BTreeSet};

use crate::executor::{AttemptKey, ReadyAttempt};
use crate::model::attempt::{AttemptState, StopCause};
use crate::model::usage::Usage;
use crate::scheduler::TaskIndex;

/// An attempt that the executor has not yet reported as gone.
pub struct LiveAttempt {
    pub task: TaskIndex,
    pub phase: AttemptPhase,
    pub stop: Option<StopCause>,
    /// The state whose news has been logged.
    pub seen: AttemptState,
    slot: Option<usize>,
}

/// How far an attempt has come, as the supervisor knows it.
#[derive(Debug, Clone, PartialEq)]
pub enum AttemptPhase {
    /// It was pre-started, and gets no go until its task's turn comes. It holds the word that it is ready, if it is.
    Standby(Option<ReadyAttempt>),
    /// It gets its go as soon as it is ready.
    Starting,
    /// It had its go from an earlier supervisor, and the executor has not said yet whether it still works.
    Attaching,
    /// Its go is on record.
    Working,
    /// The scheduler has heard of its end, and only its processes are still to go.
    Ended,
}

impl AttemptPhase {
    pub fn had_go(&self) -> bool {
        matches!(self, Self::Attaching | Self::Working)
    }
}

/// There are at most a few for each task that may run at once, so going through all of them is cheap.
#[derive(Default)]
pub struct LiveAttempts {
    by_key: BTreeMap<AttemptKey, LiveAttempt>,
    keys_used: u64,
}

impl LiveAttempts {
    pub fn add(&mut self, task: TaskIndex, phase: AttemptPhase, slot: Option<usize>) -> AttemptKey {
        self.keys_used += 1;
        let key = AttemptKey(self.keys_used);
        let attempt = LiveAttempt {
            task,
            phase,
            stop: None,
            seen: AttemptState::default(),
            slot,
        };
        self.by_key.insert(key, attempt);
        key
    }

    pub fn remove(&mut self, key: AttemptKey) -> Option<LiveAttempt> {
        self.by_key.remove(&key)
    }

    pub fn get_mut(&mut self, key: AttemptKey) -> Option<&mut LiveAttempt> {
        self.by_key.get_mut(&key)
    }

    /// The attempt of `task` that has not ended.
    pub fn of_task(&mut self, task: TaskIndex) -> Option<(AttemptKey, &mut LiveAttempt)> {
        self.by_key
            .iter_mut()
            .find(|(_, attempt)| attempt.task == task && attempt.phase != AttemptPhase::Ended)
            .map(|(key, attempt)| (*key, attempt))
    }

    /// The tasks whose attempts have neither ended nor been told to stop.
    pub fn unstopped_tasks(&self) -> Vec<TaskIndex> {
        let unstopped = self.unended().filter(|attempt| attempt.stop.is_none());
        unstopped.map(|attempt| attempt.task).collect()
    }

    /// The tasks whose attempts have a slot, are still to get their go, and have not been told to stop.
    pub fn starting_tasks(&self) -> Vec<TaskIndex> {
        let starting = self
            .unended()
            .filter(|attempt| attempt.phase == AttemptPhase::Starting && attempt.stop.is_none());
        starting.map(|attempt| attempt.task).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    /// True if every attempt is running normally, so a supervisor that only serves requests can exit without
    /// touching any of them.
    pub fn are_all_working(&self) -> bool {
        self.by_key
            .values()
            .all(|attempt| attempt.phase == AttemptPhase::Working && attempt.stop.is_none())
    }

    pub fn lowest_free_slot(&self) -> usize {
        let taken: BTreeSet<_> = self.unended().filter_map(|attempt| attempt.slot).collect();
        let mut slot = 0;
        while taken.contains(&slot) {
            slot += 1;
        }
        slot
    }

    /// What the attempts have used that is not in their tasks' records yet.
    pub fn usage(&self) -> impl Iterator<Item = Usage> + Clone {
        self.unended().filter_map(|attempt| attempt.seen.usage)
    }

    fn unended(&self) -> impl Iterator<Item = &LiveAttempt> + Clone {
        self.by_key
            .values()
            .filter(|attempt| attempt.phase != AttemptPhase::Ended)
    }
}
