//! What other processes may ask of a run's supervisor, and how it answers.

use serde::{Deserialize, Serialize};

use super::attempt::Answer;
use super::error::Error;
use super::id::Id;
use super::run::{Parent, RunRecord};
use super::task::TaskRecord;
use super::template::Args;
use super::time::{Millis, Time, now};

/// Something that another process asks of a run's supervisor. A task is named by its order, from 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Request {
    CancelRun,
    CancelTask {
        order: usize,
    },
    Redo {
        order: usize,
        attempt: u32,
        guidance: String,
    },
    Change(RunChange),
    Add(Box<Addition>),
    /// A person's answer to the approval whose question has the id `question`.
    Approve {
        order: usize,
        question: Id,
        answer: Answer,
    },
}

impl Request {
    /// How the key of every [`Self::Change`] begins.
    pub const CHANGE_PREFIX: &str = "change";

    /// Requests with one key are one request, which makes repeating them harmless. They are read in the order of
    /// their keys.
    pub fn key(&self) -> String {
        match self {
            Self::CancelRun => "cancel".into(),
            Self::CancelTask { order } => format!("cancel-{order}"),
            Self::Redo { order, attempt, .. } => Self::redo_key(*order, *attempt),
            Self::Change(change) => {
                let at = change.at.timestamp_millis();
                format!("{}-{at}-{}", Self::CHANGE_PREFIX, change.id.short())
            }
            Self::Add(addition) => format!("add-{}", addition.id.short()),
            Self::Approve { answer, .. } => format!("approve-{}", answer.id.short()),
        }
    }

    pub fn redo_key(order: usize, attempt: u32) -> String {
        format!("redo-{order}-{attempt}")
    }

    /// Whether its own file is the record of it, which every later supervisor obeys again. The others change the
    /// run's records, and are answered and removed once that is done.
    pub fn stays_on_record(&self) -> bool {
        matches!(
            self,
            Self::CancelRun | Self::CancelTask { .. } | Self::Redo { .. }
        )
    }
}

/// What can be changed in a run while it is live. `None` leaves a thing as it is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunChange {
    id: Id,
    /// Of two changes that wait, the later one counts.
    at: Time,
    pub paused: Option<bool>,
    pub concurrency: Option<ConcurrencyChange>,
    pub wait_for_limits: Option<Millis>,
}

/// How many tasks at once are asked for, and how many of those the settings allow.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ConcurrencyChange {
    pub requested: usize,
    pub slots: usize,
}

impl RunChange {
    pub fn nothing() -> Self {
        Self {
            id: Id::random(),
            at: now(),
            paused: None,
            concurrency: None,
            wait_for_limits: None,
        }
    }

    pub fn is_nothing(&self) -> bool {
        self.paused.is_none() && self.concurrency.is_none() && self.wait_for_limits.is_none()
    }

    pub fn apply_to(&self, run: &mut RunRecord) {
        run.paused = self.paused.unwrap_or(run.paused);
        run.options.wait_for_limits = self.wait_for_limits.or(run.options.wait_for_limits);
        if let Some(concurrency) = self.concurrency {
            run.requested_concurrency = concurrency.requested;
            run.slots = Some(concurrency.slots);
        }
    }
}

/// Resolved tasks for a run that exists already.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Addition {
    pub id: Id,
    /// Their ids tell a supervisor whether the one before it has admitted them.
    pub tasks: Vec<TaskRecord>,
    /// Further values for `{{args.KEY}}`.
    pub args: Args,
    pub parent: Parent,
}

/// A supervisor's answer to a [`Request`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "camelCase")]
pub enum RequestReply {
    /// It is on record. The records show when a stop has taken effect.
    Accepted,
    /// It will not be carried out, by this supervisor or a later one.
    Refused { error: Error },
}
