//! Turns the arguments of `start` and `add` into the task file or the script that they stand for.

use serde_json::{Map, Value, json};

use super::arguments::{AddArguments, ORIGIN, StartArguments, refusal};
use crate::config::fields::value;
use crate::model::error::Result;
use crate::model::text::quoted;
use crate::ops::Context;
use crate::ops::start::Source;

/// What to run: the prompt, the tasks, the script or the saved workflow, whichever one was given.
pub fn to_start(context: &Context, given: &StartArguments) -> Result<Source> {
    let defaults = defaults_of(given)?;
    let tasks = value(&given.tasks).map(|tasks| tasks.0);
    let one_task = value(&given.prompt).map(|prompt| json!([{ "prompt": prompt }]));
    let script = match (
        one_task,
        tasks,
        value(&given.script),
        value(&given.workflow),
    ) {
        (Some(tasks), None, None, None) | (None, Some(tasks), None, None) => {
            let file = json!({ "tasks": tasks, "defaults": defaults });
            return Source::text(ORIGIN, &file.to_string());
        }
        (None, None, Some(script), None) => Source::inline_script(&script),
        (None, None, None, Some(name)) => Source::workflow(context, &name)?,
        _ => {
            return Err(refusal(
                r#"give exactly one of "prompt", "tasks", "script" and "workflow""#,
            ));
        }
    };
    if !defaults.is_empty() {
        return Err(refusal(
            r#""defaults", "agent", "model", "thinking" and "context" go with "prompt" or "tasks""#,
        ));
    }
    Ok(script)
}

/// The argument `defaults`, with the arguments that stand for one of its fields.
fn defaults_of(given: &StartArguments) -> Result<Map<String, Value>> {
    let mut defaults = Map::from_iter(value(&given.defaults).unwrap_or_default());
    let beside = [
        ("agent", json!(value(&given.agent))),
        ("model", json!(value(&given.model))),
        ("thinking", json!(value(&given.thinking))),
        ("context", json!(value(&given.context))),
    ];
    for (name, setting) in beside {
        if !setting.is_null() && defaults.insert(name.to_owned(), setting).is_some() {
            let name = quoted(name);
            return Err(refusal(format!("{name} is in \"defaults\" and beside it")));
        }
    }
    Ok(defaults)
}

/// The tasks to add to a run.
pub fn to_add(given: &AddArguments) -> Result<Source> {
    let tasks = match (value(&given.prompt), value(&given.tasks)) {
        (Some(prompt), None) => json!([{ "prompt": prompt }]),
        (None, Some(tasks)) => tasks.0,
        _ => return Err(refusal(r#"give exactly one of "prompt" and "tasks""#)),
    };
    let file = json!({ "tasks": tasks, "defaults": { "agent": value(&given.agent) } });
    Source::text(ORIGIN, &file.to_string())
}
