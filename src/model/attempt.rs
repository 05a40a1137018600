//! One try at a task: what it was given, how it is going, and how it ended.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::id::Id;
use super::mail::SteerMode;
use super::run::{Ceilings, Timeouts};
use super::spec::{TaskSpec, Work};
use super::task::{ErrorKind, Failure};
use super::time::Time;
use super::usage::Usage;
use super::words::words;

/// All that a wrapper needs, so that it can work on without a supervisor.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptSpec {
    pub id: Id,
    pub number: u32,
    pub prepared_at: Time,
    pub run_id: Id,
    pub order: usize,
    pub project: PathBuf,
    /// With its placeholders filled in and this attempt's model.
    pub task: TaskSpec,
    /// The task before the wrapper put its port in, if it uses one. A later launch starts from this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_without_port: Option<Box<TaskSpec>>,
    /// A number from 0 that no other live attempt of the run has.
    #[serde(default)]
    pub slot: Option<usize>,
    /// What the runtime added to the prompt, or sent in its place.
    pub note: String,
    /// How the attempt before this one ended.
    pub previous: Option<String>,
    /// Whether the conversation that it continues already holds the prompt.
    pub briefed: bool,
    /// The results of other tasks that its texts may name. They go along if it runs on another machine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<PathBuf>,
    /// The same for those tasks' branches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upstream_branches: Vec<String>,
    /// Where its own part of the session file begins.
    pub session_offset: u64,
    pub deadline: Option<Time>,
    #[serde(rename = "patience")]
    pub timeouts: Timeouts,
    pub keep_pane: bool,
    /// Nobody is there, so nothing may wait for a person.
    #[serde(default)]
    pub unattended: bool,
    /// What the task's earlier attempts used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spent_before: Option<Usage>,
    /// What was left of the run's `--max-cost` when the attempt was prepared, in US dollars.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_cost_left: Option<f64>,
    /// That limit itself, for an attempt that can read what the run's other attempts cost from here on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_max_cost: Option<f64>,
    pub ceilings: Ceilings,
    pub depth: u32,
}

impl AttemptSpec {
    /// The prompt and the note. A prompt with nothing added is its author's, byte for byte.
    pub fn whole_prompt(&self) -> String {
        match &self.task.work {
            Work::Command(command) => format!("{command}\n"),
            Work::Agent(agent) if self.note.is_empty() => agent.prompt.clone(),
            Work::Agent(agent) => format!("{}\n\n---\n\n{}", agent.prompt, self.note),
        }
    }

    /// Its task with the placeholders filled in, except the port, which the next launch chooses anew.
    pub fn task_to_repeat(self) -> TaskSpec {
        let mut task = self.task_without_port.map_or(self.task, |task| *task);
        if let Some(marker) = task.port_marker.take() {
            for text in task.port_texts_mut() {
                *text = text.replace(&marker, "{{task.port}}");
            }
        }
        task
    }

    /// The attempt's `task.md`.
    pub fn message(&self) -> String {
        if self.briefed {
            self.note.clone()
        } else {
            self.whole_prompt()
        }
    }
}

/// The wrapper's running account of its attempt. It informs; it never settles anything.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttemptState {
    pub wrapper: Option<ProcessId>,
    pub process: Option<ProcessId>,
    pub waiting_for: Option<String>,
    /// Why the machine that it runs on cannot be reached just now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of_reach: Option<String>,
    pub attention: Option<String>,
    pub stalled: bool,
    pub model: Option<String>,
    /// The file in which an agent other than Pi keeps its conversation.
    pub transcript: Option<PathBuf>,
    /// The files in which the agent's own subagents keep theirs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subagent_transcripts: Vec<PathBuf>,
    /// What an agent other than Pi calls its conversation.
    pub conversation_id: Option<String>,
    /// How often a turn has ended with neither a reminder nor a failure. A hook that holds a turn open
    /// lets go when this grows.
    pub times_left_idle: u64,
    pub tool: Option<String>,
    pub progress: Option<String>,
    /// With that of its reviewers.
    pub usage: Option<Usage>,
    /// The part of `usage` that is its reviewer's and its watchdog's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review_usage: Option<Usage>,
    pub notices: Vec<String>,
    /// What the guards have kept the agent from doing, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<String>,
    pub questions: Vec<Question>,
    pub messages: Vec<MessageReceipt>,
    /// It has booted and been at work for a moment, so it is no longer what keeps the processor busy.
    pub under_way: bool,
    /// The agent has reported and ended its turn.
    pub at_rest: bool,
    /// Every process of the attempt has been ended, and all that it made is saved.
    pub closed: bool,
    /// The wrapper stays to keep the pane open.
    pub lingering: bool,
}

impl AttemptState {
    /// What the attempt is known to have cost, in US dollars.
    pub fn cost(&self) -> f64 {
        self.usage.and_then(|usage| usage.cost).unwrap_or(0.0)
    }

    pub fn open_question(&self) -> Option<&Question> {
        self.questions
            .iter()
            .find(|question| question.answer.is_none())
    }
}

/// A pid alone may have been given to another process since.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    pub started: u64,
}

/// Something that a child has asked. It is open until it has an answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: Id,
    pub text: String,
    pub options: Vec<String>,
    /// A JSON Schema that a person's answer must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<serde_json::Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
}

/// The reply to a [`Question`], from a person or from the end of `askTimeout`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// Lets each of two people who answer at once learn whose answer stood.
    pub id: Id,
    pub text: String,
}

words! {
    Delivery { Queued = "queued", Delivered = "delivered", Missed = "missed" }
}

impl Delivery {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Queued => "queued: it has not been read yet; `status` shows what becomes of it",
            Self::Delivered => "delivered",
            Self::Missed => {
                "missed: the task ended before it was read; `continue` picks its conversation up"
            }
        }
    }
}

/// What has become of one steering message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MessageReceipt {
    pub id: Id,
    pub mode: SteerMode,
    /// The start of the text.
    pub preview: String,
    pub delivery: Delivery,
}

/// Why an attempt is told to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StopCause {
    RunCancelled,
    TaskCancelled,
    FailFast,
    Deadline,
    Redo,
    ScriptEnded,
    MaxCost,
}

impl StopCause {
    pub fn reason(self) -> &'static str {
        match self {
            Self::RunCancelled => "the run was cancelled",
            Self::TaskCancelled => "the task was cancelled",
            Self::FailFast => "another task failed, and the run has --fail-fast",
            Self::Deadline => "the run's deadline passed",
            Self::Redo => "it was stopped to start over with new guidance",
            Self::ScriptEnded => "the script ended without waiting for it",
            Self::MaxCost => "the run reached its --max-cost",
        }
    }
}

/// How an attempt, or its gate, ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "ending", rename_all = "camelCase")]
pub enum Ending {
    Completed,
    Failed(Failure),
    /// Ended from outside, through no fault of the work. `resume` gives these a new attempt.
    CutOff(Failure),
    Stopped {
        cause: StopCause,
    },
}

impl Ending {
    pub fn failed(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(kind, message))
    }

    pub fn cut_off(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::CutOff(Failure::new(kind, message))
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Completed => out.write_str("completed"),
            Self::Failed(failure) | Self::CutOff(failure) => failure.fmt(out),
            Self::Stopped { cause } => out.write_str(cause.reason()),
        }
    }
}
