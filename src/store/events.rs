//! A run's `events.jsonl`: written by its supervisor, followed by anyone.

use super::RunDir;
use super::files::{Durability, Journal, Tail};
use crate::model::error::Result;
use crate::model::event::{Event, EventKind, TaskTag};
use crate::model::task::TaskRecord;
use crate::model::time::now;

pub struct EventLog(Journal);

impl EventLog {
    pub fn open(run: &RunDir) -> Result<Self> {
        Journal::open(run.events_path()).map(Self)
    }

    pub fn record(&mut self, task: Option<&TaskRecord>, kind: EventKind) -> Result<()> {
        let task = task.map(|task| TaskTag {
            order: task.order,
            name: task.spec.name.clone(),
        });
        self.0.append(
            &Event {
                at: now(),
                task,
                kind,
            },
            Durability::Cached,
        )
    }
}

pub struct EventTail(Tail);

impl EventTail {
    pub fn from_now(run: &RunDir) -> Self {
        let length = run
            .events_path()
            .metadata()
            .map_or(0, |metadata| metadata.len());
        Self(Tail::new(run.events_path(), length))
    }

    pub fn new_events(&mut self) -> Vec<Event> {
        self.0.new_records()
    }
}
