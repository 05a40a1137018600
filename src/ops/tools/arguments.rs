//! The arguments of a parent's tools. They are read as task files are, so a mistake gets the same help.
//!
//! A field's doc comment is its description for the model. One whose name says enough has none.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use serde_json::{Value, json};

use super::schema;
use crate::config::document::Node;
use crate::config::fields::{At, FromNode, Reader, fields, value};
use crate::config::task_file::{BudgetFields, ContextChoice};
use crate::model::error::{Error, Problem, Result};
use crate::model::mail::SteerMode;
use crate::model::run::RunStatus;
use crate::model::spec::Thinking;
use crate::model::text::quoted;
use crate::model::time::Millis;

/// Stands where a file's name would in a problem.
pub const ORIGIN: &str = "arguments";

fields! {
    StartArguments {
        prompt: String = "prompt",
        /// They start in this order, as slots free up. Each has `prompt` or `command`.
        tasks: DescribedTasks = "tasks",
        script: String = "script",
        /// A saved workflow. `review` and `review-loop` (implements, then reviews) are built in, and take `args.task`.
        workflow: String = "workflow",
        /// Values for `{{args.KEY}}` in prompts, and for a script's `args`.
        args: BTreeMap<String, Value> = "args",
        /// Names the run and its tab.
        label: String = "label",
        /// How many tasks run at once.
        concurrency: NonZeroUsize = "concurrency",
        /// Task fields for every task. `agent`, `model`, `thinking` and `context` may stand beside it too.
        defaults: BTreeMap<String, Value> = "defaults",
        agent: String = "agent",
        model: String = "model",
        thinking: Thinking = "thinking",
        context: ContextChoice = "context",
        /// Once spent, no more tasks start.
        budget: BudgetFields = "budget",
        /// Its tasks are told this mission's objective and decisions, and share its budget.
        mission: String = "mission",
        /// Cancel the rest when a task fails.
        fail_fast: bool = "failFast",
        /// Go on to wait this long, as the tool `wait` does.
        wait: Millis = "wait",
        /// Also return when a task has long been silent.
        on_stall: bool = "onStall",
    }
}

fields! {
    WaitArguments {
        /// Its id, a prefix of that, or its label.
        run: String = "run" | "runId",
        /// Seconds, or such as "30s". The longest allowed by default.
        timeout: Millis = "timeout",
        /// Also return when a task has long been silent.
        on_stall: bool = "onStall",
    }
}

fields! {
    StatusArguments {
        run: String = "run" | "runId",
    }
}

fields! {
    /// For the tools that read a long text.
    PageArguments {
        run: String = "run" | "runId",
        task: String = "task",
        /// The `nextOffset` of the page before.
        offset: u64 = "offset",
    }
}

fields! {
    RespondArguments {
        run: String = "run" | "runId",
        task: String = "task",
        text: String = "text" | "message",
    }
}

fields! {
    SteerArguments {
        run: String = "run" | "runId",
        task: String = "task",
        text: String = "text" | "message",
        /// Delivered after the agent's current step (`steer`, the default) or its current work.
        mode: SteerMode = "mode",
    }
}

fields! {
    CancelArguments {
        run: String = "run" | "runId",
        task: String = "task",
    }
}

fields! {
    HistoryArguments {
        limit: NonZeroUsize = "limit",
        /// The `nextCursor` of the page before.
        cursor: String = "cursor",
        status: RunStatus = "status",
        /// Such as "3h".
        since: Millis = "since",
        /// Every project of the user.
        all: bool = "all",
    }
}

fields! {
    AddArguments {
        run: String = "run" | "runId",
        prompt: String = "prompt",
        agent: String = "agent",
        /// As when a run is started.
        tasks: UndescribedTasks = "tasks",
    }
}

fields! {
    RetryArguments {
        run: String = "run" | "runId",
        /// Only these, by name.
        tasks: Vec<String> = "tasks" | "task",
        /// Start new conversations.
        fresh: bool = "fresh",
        model: String = "model",
        wait: Millis = "wait",
    }
}

fields! {
    ContinueArguments {
        run: String = "run" | "runId",
        task: String = "task",
        text: String = "text" | "message" | "prompt",
        model: String = "model",
        wait: Millis = "wait",
    }
}

fields! {
    /// There is no `pr`, since only the user may publish work.
    LandArguments {
        run: String = "run" | "runId",
        /// Only these, by name.
        tasks: Vec<String> = "tasks" | "task",
        /// The branch; the current one by default.
        into: String = "into",
        /// A shell line, in place of the usual gate.
        gate: String = "gate",
        /// Only say what would land.
        dry_run: bool = "dryRun",
        wait: Millis = "wait",
    }
}

fields! {
    /// There is no `force`, since only the user may drop work.
    CleanupArguments {
        run: String = "run" | "runId",
    }
}

/// A list of tasks. It is left for the planner to read, which reports all of its problems together.
#[derive(Debug, Clone)]
pub struct DescribedTasks(pub Value);

impl FromNode for DescribedTasks {
    fn read(node: &Node, _field: &str, _reader: &mut Reader) -> Option<Self> {
        Some(Self(node.to_json()))
    }

    fn schema() -> Value {
        json!({ "type": "array", "items": schema::of_task() })
    }
}

/// Like [`DescribedTasks`], in a tool that leaves it to `start` to spell out their fields.
#[derive(Debug, Clone)]
pub struct UndescribedTasks(pub Value);

impl FromNode for UndescribedTasks {
    fn read(node: &Node, _field: &str, _reader: &mut Reader) -> Option<Self> {
        Some(Self(node.to_json()))
    }

    fn schema() -> Value {
        json!({ "type": "array", "items": { "type": "object" } })
    }
}

/// Reads a tool's arguments, and reports all of their problems together.
pub fn read<T: FromNode + Default>(arguments: &Value) -> Result<T> {
    let mut reader = Reader::strict(ORIGIN);
    let fields = T::read(&Node::from_json(arguments, 1), ORIGIN, &mut reader);
    reader.check()?;
    Ok(fields.unwrap_or_default())
}

/// The value of an argument that must be given.
pub fn required(field: &Option<At<String>>, name: &str) -> Result<String> {
    value(field).ok_or_else(|| missing(name))
}

pub fn is_set(flag: &Option<At<bool>>) -> bool {
    value(flag).unwrap_or(false)
}

pub fn missing(name: &str) -> Error {
    refusal(format!("{} is missing", quoted(name)))
}

/// An error about the arguments as a whole.
pub fn refusal(message: impl Into<String>) -> Error {
    Problem::new(ORIGIN, None, message).into()
}
