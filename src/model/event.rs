//! The lines of a run's `events.jsonl`.

use serde::{Deserialize, Serialize};

use super::attempt::Question;
use super::run::RunStatus;
use super::task::TaskStatus;
use super::time::Time;

/// One thing that happened in a run, or to one of its tasks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskTag>,
    #[serde(flatten)]
    pub kind: EventKind,
}

/// Names the task that an event is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskTag {
    pub order: usize,
    pub name: String,
}

/// What happened. Its name is the `event` field of the line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "event",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
pub enum EventKind {
    Admitted {
        count: usize,
    },
    Paused,
    Resumed,
    Notice {
        text: String,
    },
    Log {
        text: String,
    },
    Emitted {
        value: serde_json::Value,
    },
    Started {
        attempt: u32,
        pane_id: Option<String>,
    },
    Waiting {
        reason: String,
    },
    Attention {
        reason: String,
        pane_id: Option<String>,
    },
    Stalled,
    Asked {
        question: Question,
    },
    Answered {
        text: String,
    },
    Progress {
        text: String,
    },
    /// A guard kept the task from doing something.
    Refused {
        reason: String,
    },
    Requeued {
        reason: String,
    },
    Settled {
        status: TaskStatus,
        detail: String,
    },
    Finished {
        status: RunStatus,
    },
}
