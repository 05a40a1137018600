//! The arguments of a parent's tools. They are read as task files are, so a mistake gets the same help.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use serde_json::{Value, json};

use crate::config::document::Node;
use crate::config::fields::{At, FromNode, Reader, fields, value};
use crate::config::task_file::{BudgetFields, TaskFields};
use crate::model::error::{Error, Problem, Result};
use crate::model::mail::SteerMode;
use crate::model::run::RunStatus;
use crate::model::text::quoted;
use crate::model::time::Millis;

/// Stands where a file's name would in a problem.
pub const ORIGIN: &str = "arguments";

fields! {
    StartArguments {
        /// They start in this order, as slots free up. Each has `prompt` or `command`.
        tasks: Unparsed<Vec<TaskFields>> = "tasks",
        /// A JavaScript workflow, in place of `tasks`.
        script: String = "script",
        /// A saved workflow, in place of `tasks`. `review` and `review-loop` (implements, then reviews) are built in, and take `args.task`.
        workflow: String = "workflow",
        /// Values for `{{args.KEY}}` in prompts, and for a script's `args`.
        args: BTreeMap<String, String> = "args",
        /// Names the run and its tab.
        label: String = "label",
        /// How many tasks run at once.
        concurrency: NonZeroUsize = "concurrency",
        /// Task fields for every one of `tasks` that they apply to.
        defaults: BTreeMap<String, Value> = "defaults",
        /// Once spent, no more of `tasks` start.
        budget: Unparsed<BudgetFields> = "budget",
        /// Cancel the rest when a task fails.
        fail_fast: bool = "failFast",
        /// Go on to wait this long, as the tool `wait` does: seconds, or a duration such as "45s".
        wait: Millis = "wait",
    }
}

fields! {
    WaitArguments {
        /// The run's id, or a unique prefix of it.
        run: String = "run" | "runId",
        /// Seconds, or a duration such as "30s". The default is the longest that this server allows.
        timeout: Millis = "timeout",
    }
}

fields! {
    StatusArguments {
        /// The run's id, or a unique prefix of it; the newest run by default.
        run: String = "run" | "runId",
    }
}

fields! {
    ResultArguments {
        /// The run's id, or a unique prefix of it.
        run: String = "run" | "runId",
        /// A task's name or number; all tasks by default.
        task: String = "task",
        /// The `nextOffset` of the page before.
        offset: u64 = "offset",
    }
}

fields! {
    RespondArguments {
        /// The run's id, or a unique prefix of it.
        run: String = "run" | "runId",
        /// The name or number of the task that asks.
        task: String = "task",
        /// The answer.
        text: String = "text",
    }
}

fields! {
    SteerArguments {
        /// The run's id, or a unique prefix of it.
        run: String = "run" | "runId",
        /// The task's name or number.
        task: String = "task",
        /// The message.
        text: String = "text",
        /// `steer` (the default) delivers it after the agent's current step, `follow-up` after its current work.
        mode: SteerMode = "mode",
    }
}

fields! {
    CancelArguments {
        /// The run's id, or a unique prefix of it.
        run: String = "run" | "runId",
        /// Only this task, by name or number.
        task: String = "task",
    }
}

fields! {
    HistoryArguments {
        /// How many runs to list; 10 by default.
        limit: NonZeroUsize = "limit",
        /// The `nextCursor` of the page before.
        cursor: String = "cursor",
        /// Only runs in this state.
        status: RunStatus = "status",
    }
}

/// Has the schema of `T`, and is left for the planner to read, which reports all of its problems together.
#[derive(Debug, Clone)]
pub struct Unparsed<T>(pub Value, std::marker::PhantomData<T>);

impl<T: FromNode> FromNode for Unparsed<T> {
    fn read(node: &Node, _field: &str, _reader: &mut Reader) -> Option<Self> {
        Some(Self(node.to_json(), std::marker::PhantomData))
    }

    fn schema() -> Value {
        T::schema()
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
    value(field).ok_or_else(|| refusal(format!("{} is missing", quoted(name))))
}

/// An error about the arguments as a whole.
pub fn refusal(message: impl Into<String>) -> Error {
    Problem::new(ORIGIN, None, message).into()
}

/// The schema of `T` as a model should see it.
pub fn schema<T: FromNode>(required: &[&str]) -> Value {
    let mut schema = T::schema();
    trim(&mut schema);
    schema["required"] = json!(required);
    schema
}

/// Drops aliases, which only cost tokens, and the property `$schema`, whose name is no identifier.
fn trim(schema: &mut Value) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        // An alias is a copy of its field, and comes just before it.
        let mut all = std::mem::take(properties).into_iter().peekable();
        while let Some((name, property)) = all.next() {
            let is_alias = all.peek().is_some_and(|(_, next)| *next == property);
            if !is_alias && name != "$schema" {
                properties.insert(name, property);
            }
        }
    }
    match schema {
        Value::Object(members) => {
            for member in members.values_mut() {
                trim(member);
            }
        }
        Value::Array(items) => {
            for item in items {
                trim(item);
            }
        }
        _ => {}
    }
}
