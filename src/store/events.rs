//! A run's `events.jsonl`: written by its supervisor, followed by anyone.

use std::sync::{Arc, Mutex, PoisonError};

use super::RunDir;
use super::files::{Durability, Journal, Tail};
use crate::model::error::Result;
use crate::model::event::{Event, EventKind, TaskTag};
use crate::model::task::TaskRecord;
use crate::model::time::now;

/// Appends to the events. Its clones share one file, so that several threads can write whole lines.
#[derive(Clone)]
pub struct EventLog(Arc<Mutex<Journal>>);

impl EventLog {
    pub fn open(run: &RunDir) -> Result<Self> {
        let journal = Journal::open(run.events_path())?;
        Ok(Self(Arc::new(Mutex::new(journal))))
    }

    pub fn record(&self, task: Option<&TaskRecord>, kind: EventKind) -> Result<()> {
        let task = task.map(|task| TaskTag {
            order: task.order,
            name: task.spec.name.clone(),
        });
        let mut journal = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        journal.append(
            &Event {
                at: now(),
                task,
                kind,
            },
            Durability::Cached,
        )
    }
}

/// Follows the events as they are appended.
pub struct EventTail(Tail);

impl EventTail {
    /// Starts `offset` bytes into the events.
    pub fn at(run: &RunDir, offset: u64) -> Self {
        Self(Tail::new(run.events_path(), offset))
    }

    pub fn from_now(run: &RunDir) -> Self {
        Self::at(run, Self::end_of(run))
    }

    /// The offset at which the next event will be written.
    pub fn end_of(run: &RunDir) -> u64 {
        let file = run.events_path().metadata();
        file.map_or(0, |file| file.len())
    }

    pub fn new_events(&mut self) -> Vec<Event> {
        self.0.new_records()
    }
}
