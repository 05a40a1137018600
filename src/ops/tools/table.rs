//! The one table of a parent's tools.
//!
//! A parent's model is sent all of this on every turn. So a description says only what a model could not guess, and a
//! test keeps each front end's list within a limit.

use serde_json::Value;

use super::arguments::{
    AddArguments, CancelArguments, CleanupArguments, ContinueArguments, HistoryArguments,
    LandArguments, PageArguments, RespondArguments, RetryArguments, StartArguments,
    StatusArguments, SteerArguments, WaitArguments,
};
use super::schema;
use crate::model::words::words;

/// The most that a front end's whole list of tools may take as JSON.
#[cfg(test)]
pub const LIST_BYTES: usize = 12_000;

words! {
    /// The tools, by the names that an MCP client calls them by.
    ParentTool {
        Start = "start", Wait = "wait", Status = "status", Result = "result", Respond = "respond",
        Steer = "steer", Cancel = "cancel", History = "history", Personas = "personas",
        Add = "add", Retry = "retry", Continue = "continue", Logs = "logs", Diff = "diff",
        Land = "land", Cleanup = "cleanup",
    }
}

/// What a call of a tool does to the runs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ToolEffect {
    Reads,
    Changes,
    /// It makes a new run, which the caller will want to follow.
    StartsRun,
}

/// One row of the table.
pub struct ToolDefinition {
    pub description: &'static str,
    pub effect: ToolEffect,
    /// The JSON Schema of its arguments.
    pub schema: Value,
}

const START: &str = "Start a run of subagents. Give one of `prompt`, `tasks`, `script` and `workflow`.
A child sees none of your conversation, so its prompt must hold the goal, the relevant paths, and what to hand back. \
The default persona, `worker`, edits files; `explorer`, `reviewer` and `analyst` only read. Readers can run side by side \
(set `concurrency`); writers that could overlap each get a worktree and a branch, for `land`.
A `script` is for steps that depend on results. It is the body of an async JavaScript function: \
`await runs.run(key, {agent, prompt, ...})` runs one task and throws if it fails; `await runs.all([{key, prompt, ...}])` \
runs several and does not. A result has `ok`, `output`, and `structuredOutput` if the task had an `outputSchema`. What the \
script returns is the run's `value`. `await runs.ask(text, {options})` asks the user. It has no files, network, commands or gates.";

/// The schema of a type of arguments, followed by the names of those that must be given.
macro_rules! schema_of {
    ($arguments:ty $(, $required:literal)*) => {
        schema::of::<$arguments>(&<$arguments>::keys(), &[$($required),*])
    };
}

impl ParentTool {
    pub fn definition(self) -> ToolDefinition {
        use ToolEffect::{Changes, Reads, StartsRun};
        let (effect, description, schema) = match self {
            Self::Start => (StartsRun, START, schema_of!(StartArguments)),
            Self::Wait => (
                Reads,
                "Wait until a run ends or a task needs you. `waitReason` says why it returned early; on `timeout`, call it again.",
                schema_of!(WaitArguments, "run"),
            ),
            Self::Status => (
                Reads,
                "Show a run and its tasks now; the newest run by default.",
                schema_of!(StatusArguments),
            ),
            Self::Result => (
                Reads,
                "Read the full result of a task, or of every task.",
                schema_of!(PageArguments),
            ),
            Self::Respond => (
                Changes,
                "Answer the question that a task is blocked on. Ask the user first if the decision is theirs.",
                schema_of!(RespondArguments, "run", "text"),
            ),
            Self::Steer => (
                Changes,
                "Send a correction to a running agent.",
                schema_of!(SteerArguments, "run", "text"),
            ),
            Self::Cancel => (
                Changes,
                "Stop a run, or one task. Finished results stay.",
                schema_of!(CancelArguments, "run"),
            ),
            Self::History => (
                Reads,
                "List runs, newest first, with their cost and who needs you.",
                schema_of!(HistoryArguments),
            ),
            Self::Personas => (
                Reads,
                "List the personas that a task's `agent` can name.",
                schema::of_no_arguments(),
            ),
            Self::Add => (
                Changes,
                "Add `tasks`, or one `prompt`, to a live run. They may need its earlier tasks.",
                schema_of!(AddArguments, "run"),
            ),
            Self::Retry => (
                StartsRun,
                "Run again what did not complete, as a new run.",
                schema_of!(RetryArguments, "run"),
            ),
            Self::Continue => (
                StartsRun,
                "Give an ended task a further prompt in its own conversation, as a new run.",
                schema_of!(ContinueArguments, "run", "task", "text"),
            ),
            Self::Logs => (
                Reads,
                "Read a task's transcript, or with no task the run's events. With no offset, the end.",
                schema_of!(PageArguments),
            ),
            Self::Diff => (
                Reads,
                "Read the patch on a task's branch, or on all of a run's.",
                schema_of!(PageArguments),
            ),
            Self::Land => (
                StartsRun,
                "Commit an ended run's branches to the user's branch once they pass the gate together, as a new run.",
                schema_of!(LandArguments, "run"),
            ),
            Self::Cleanup => (
                Changes,
                "Delete an ended run and its branches. Unmerged work is refused.",
                schema_of!(CleanupArguments, "run"),
            ),
        };
        ToolDefinition {
            description,
            effect,
            schema,
        }
    }
}
