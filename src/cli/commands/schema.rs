use serde_json::{Value, json};

use crate::cli::{Exit, Session};
use crate::config::fields::FromNode;
use crate::config::task_file::{TaskFields, TaskFile};
use crate::model::error::Result;

/// Print the JSON Schema of a task file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents schema > tasks.schema.json")]
pub struct SchemaArgs {}

pub fn run(SchemaArgs {}: SchemaArgs, session: &Session) -> Result<Exit> {
    session
        .out
        .result(&schema(), |schema| format!("{schema:#}"));
    Ok(Exit::Success)
}

/// A task file is an object with `tasks`, a list of tasks, or one task. The task fields are defined once, under `$defs`.
fn schema() -> Value {
    let link = |name: &str| json!({ "$ref": format!("#/$defs/{name}") });
    let mut file = TaskFile::schema();
    for (property, definition) in [("tasks", "tasks"), ("defaults", "fields")] {
        let mut linked = link(definition);
        linked["description"] = file["properties"][property]["description"].take();
        file["properties"][property] = linked;
    }
    file["required"] = json!(["tasks"]);
    let kinds_of_work =
        ["prompt", "task", "promptFile", "command"].map(|key| json!({ "required": [key] }));
    // Each variant may bring its own.
    let has_work = json!([{ "oneOf": kinds_of_work }, { "required": ["variants"] }]);
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "herdr-subagents task file",
        "anyOf": [link("file"), link("tasks"), link("task")],
        "$defs": {
            "file": file,
            "tasks": { "type": "array", "items": link("task"), "minItems": 1 },
            "task": { "allOf": [link("fields")], "anyOf": has_work },
            "fields": TaskFields::schema(),
        },
    })
}
