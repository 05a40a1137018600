//! Messages to an attempt's wrapper, and from it to the agent.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::attempt::{Answer, Question, StopCause};
use super::id::Id;
use super::words::words;

words! {
    /// When a message reaches the agent: after its current step, or after its current work.
    SteerMode { Steer = "steer", FollowUp = "follow-up" }
}

/// A text for the agent to read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: Id,
    pub mode: SteerMode,
    pub text: String,
}

/// A command to an attempt's wrapper, from the supervisor or from a person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "kind",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
pub enum Control {
    Stop { cause: StopCause },
    Steer(Message),
    Answer { question_id: Id, answer: Answer },
}

/// One file of an attempt's inbox. Commands and events share the folder so that the wrapper reads
/// them in the order in which they were sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum InboxItem {
    Control(Control),
    Agent(AgentEvent),
}

/// Something that an agent did, as its tools, its hooks or its transcript tell it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "kind",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
pub enum AgentEvent {
    // From the child's tools.
    Ask(Question),
    /// The tool call that asked the question no longer waits for an answer.
    Withdraw {
        question_id: Id,
    },
    Progress {
        text: String,
    },
    ReportRefused {
        reason: String,
    },

    // From the agent's hooks, in terms common to every runner.
    /// From an agent that boots idle: it can now be sent its prompt.
    Ready {
        model: Option<String>,
        authenticated: bool,
    },
    /// From an agent that starts with its prompt: it is past its opening dialogs.
    Session {
        transcript: Option<PathBuf>,
        model: Option<String>,
        conversation_id: Option<String>,
    },
    /// Something that the user should be told once.
    Notice {
        text: String,
    },
    /// The message with this id is in the agent's conversation.
    Delivered {
        id: Id,
    },
    Working,
    /// A person sent the agent a message from its pane.
    Typed,
    /// A sign of life, with no change of state.
    Activity,
    /// The agent began to use a tool, or finished if there is no name.
    Tool {
        name: Option<String>,
    },
    /// The agent's process `parent` started the process `pid`, such as the shell of a tool call.
    Spawned {
        pid: u32,
        parent: u32,
    },
    /// The agent waits for a person to answer a dialog of its own.
    Dialog {
        title: String,
    },
    DialogClosed,
    /// One of the agent's own subagents began, or took a step.
    SubagentWorking {
        id: String,
        transcript: Option<PathBuf>,
    },
    SubagentDialog {
        id: String,
        title: String,
    },
    SubagentEnded {
        id: String,
        transcript: Option<PathBuf>,
    },
    /// The turn is about to end because the model may write no more in one reply.
    OutputLimitHit,
    TurnEnded,
    /// The turn ended, and the agent will be woken when its own background work is done.
    TurnSuspended,
    /// A person interrupted the turn.
    TurnAborted,
    /// A message followed the abort. It may be told long after the fact, so it says nothing of the present.
    Corrected,
    /// A request to the model failed for good.
    TurnFailed {
        error: String,
    },
}
