//! JavaScript workflows. A script can do nothing but make calls and wait for their answers,
//! so giving it the same answers in the same order replays it exactly.

mod command_list;
mod engine;
pub mod library;
mod literals;
mod watchdog;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::command_list::listed_commands;
pub use self::engine::{Engine, check_syntax};
pub use self::literals::check_literals;
use crate::config::persona::Personas;
use crate::model::mail::SteerMode;
use crate::model::time::Time;
use crate::model::usage::Budget;

/// Something that a script asks of its host.
#[derive(Debug, Clone, Deserialize)]
pub struct Call {
    /// Counts from 1, in the order that the script made its calls.
    pub id: u64,
    #[serde(flatten)]
    pub op: Op,
}

/// A call that a script makes to its host.
#[derive(Debug, Clone, Deserialize)]
#[serde(tag = "op", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Op {
    /// Admits all of these tasks, or none.
    Admit {
        tasks: Vec<serde_json::Map<String, Value>>,
    },
    /// Admits the task that puts a question to the user.
    Ask {
        question: ScriptQuestion,
    },
    /// Answered once the task has settled.
    Await {
        key: String,
    },
    Status {
        key: String,
    },
    Steer {
        key: String,
        text: String,
        mode: SteerMode,
        patience_ms: u64,
    },
    /// Lowers the run's budget.
    Budget {
        budget: Budget,
    },
    GetState {
        key: String,
    },
    /// `entry` has no `value` when the key is to be removed.
    SetState {
        key: String,
        entry: Value,
    },
    Log {
        text: String,
    },
    Emit {
        value: Value,
    },
}

/// What a script gives to `runs.ask`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScriptQuestion {
    pub key: String,
    pub text: String,
    pub options: Vec<String>,
    pub schema: Option<Value>,
    pub timeout_ms: Option<u64>,
}

/// One line of a run's journal.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CallAnswer {
    pub id: u64,
    /// What the script's clock reads until the next answer.
    pub at: Time,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub value: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// What a script did between two waits.
#[derive(Debug, Default)]
pub struct Turn {
    pub calls: Vec<Call>,
    /// What it returned, or why it failed, once it has ended.
    pub end: Option<Result<Option<Value>, String>>,
}

/// The built-in agents of pi-subagents that have a counterpart here.
const COUNTERPARTS: [(&str, &str); 4] = [
    ("scout", "explorer"),
    ("researcher", "analyst"),
    ("oracle", "analyst"),
    ("delegate", "worker"),
];

/// The persona that a script means by `name`. A persona that has this very name comes before any counterpart.
pub fn persona_meant<'a>(name: &'a str, personas: &Personas) -> &'a str {
    match COUNTERPARTS.iter().find(|(theirs, _)| *theirs == name) {
        Some((_, ours)) if !personas.0.contains_key(name) => ours,
        _ => name,
    }
}
