//! The table as the Pi extension offers it: `start` is one tool, and all the others are actions of a second.
//!
//! The extension waits for the runs that it starts, so its tools have `background` where the table has `wait`.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::arguments::refusal;
use super::schema::properties_of;
use super::table::{ParentTool, ToolEffect};
use super::{ToolReply, Toolset};
use crate::model::error::{Code, Error, Result};
use crate::model::text::quoted;
use crate::model::words::Word;

const START_TOOL: &str = "herdr_subagents";
const CONTROL_TOOL: &str = "herdr_subagents_control";

/// The one action that is not in the table. It is `history` for each status of a run that has not ended.
const LIST_ACTION: &str = "list";

/// Where the extension's name for a tool or an argument is not the table's.
const RENAMED: [(&str, &str); 3] = [
    ("personas", "agents"),
    ("run", "runId"),
    ("text", "message"),
];

/// Models give these to actions that have no use for them, and have always been let off.
const HARMLESS_EXTRAS: [&str; 4] = ["runId", "mode", "limit", "cursor"];

/// A tool as Pi's `registerTool` takes it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PiTool {
    name: &'static str,
    label: &'static str,
    prompt_snippet: &'static str,
    description: String,
    parameters: Value,
}

/// The extension's tools.
pub fn tools() -> [PiTool; 2] {
    [start_tool(), control_tool()]
}

fn start_tool() -> PiTool {
    let description = ParentTool::Start.definition().description;
    PiTool {
        name: START_TOOL,
        label: "Subagents",
        prompt_snippet: "Delegate tasks to subagents in visible panes",
        description: format!(
            "{description}\nThe call returns when the run ends or a child asks a question. Children use your model by \
             default, and `context: \"fork\"` starts one from this conversation."
        ),
        parameters: json!({ "type": "object", "properties": arguments_of(ParentTool::Start) }),
    }
}

fn control_tool() -> PiTool {
    let mut lines = vec![
        format!("Manage runs of {START_TOOL}. The actions, with their arguments:"),
        format!("{LIST_ACTION}(): List the runs that have not ended."),
    ];
    let mut properties = Map::new();
    properties.insert(
        "action".into(),
        json!({ "type": "string", "enum": action_names() }),
    );
    for tool in actions() {
        let arguments = arguments_of(tool);
        let required = required_of(tool);
        let mark = |name: &String| {
            let suffix = if required.contains(name) { "" } else { "?" };
            format!("{name}{suffix}")
        };
        let signature = arguments.keys().map(mark).join(", ");
        let description = tool.definition().description;
        lines.push(format!(
            "{}({signature}): {description}",
            pi_name(tool.word())
        ));
        for (name, schema) in arguments {
            let merged = match properties.get(&name) {
                Some(known) => merge(known, schema),
                None => schema,
            };
            properties.insert(name, merged);
        }
    }
    PiTool {
        name: CONTROL_TOOL,
        label: "Subagent runs",
        prompt_snippet: "Inspect, answer, steer, extend, land or cancel subagent runs",
        description: lines.join("\n"),
        parameters: json!({ "type": "object", "properties": properties, "required": ["action"] }),
    }
}

fn actions() -> impl Iterator<Item = ParentTool> {
    let tools = ParentTool::ALL.iter().copied();
    tools.filter(|tool| *tool != ParentTool::Start)
}

fn action_names() -> Vec<&'static str> {
    let names = actions().map(|tool| pi_name(tool.word()));
    std::iter::once(LIST_ACTION).chain(names).collect()
}

fn pi_name(name: &str) -> &str {
    let renamed = RENAMED.iter().find(|(in_table, _)| *in_table == name);
    renamed.map_or(name, |(_, in_pi)| in_pi)
}

/// The schemas of a tool's arguments, by the names that they have in Pi.
fn arguments_of(tool: ParentTool) -> Map<String, Value> {
    let definition = tool.definition();
    let mut arguments = Map::new();
    for (name, schema) in properties_of(&definition.schema) {
        if name == "wait" {
            let description = "Return at once; you are woken when the run asks or ends.";
            let background = json!({ "type": "boolean", "description": description });
            arguments.insert("background".into(), background);
        } else {
            arguments.insert(pi_name(name).into(), schema.clone());
        }
    }
    arguments
}

fn required_of(tool: ParentTool) -> Vec<String> {
    let schema = tool.definition().schema;
    let names = schema["required"].as_array().into_iter().flatten();
    let names = names.filter_map(Value::as_str);
    names.map(|name| pi_name(name).to_owned()).collect()
}

/// The schema of an argument that several actions take. Only a list's items may differ between them.
fn merge(known: &Value, mut other: Value) -> Value {
    let known_items = &known["items"];
    let is_among_known = match known_items["anyOf"].as_array() {
        Some(alternatives) => alternatives.contains(&other["items"]),
        None => *known_items == other["items"],
    };
    if !is_among_known {
        return json!({ "type": "array", "items": { "anyOf": [known_items, other["items"]] } });
    }
    if known.get("description").is_some() || known.get("items").is_some() {
        other = known.clone();
    }
    other
}

/// What a call gives back to the extension.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PiReply {
    /// Whether the reply's run is a new one, for the extension to follow.
    is_new_run: bool,
    #[serde(flatten)]
    reply: ToolReply,
}

/// Carries out a call of the extension's tool `name`.
pub fn call(toolset: &Toolset, name: &str, given: Value) -> Result<PiReply> {
    let Value::Object(mut given) = given else {
        return Err(refusal("the arguments must be an object"));
    };
    // Some models give every argument, and leave blank those that they do not mean.
    given.retain(|_, value| !is_blank(value));
    let action = given.shift_remove("action").unwrap_or_default();
    let tool = match name {
        START_TOOL => ParentTool::Start,
        CONTROL_TOOL if action == LIST_ACTION => return list(toolset, &given),
        CONTROL_TOOL => tool_of(&action)?,
        _ => {
            let message = format!("there is no tool {}", quoted(name));
            return Err(Error::new(Code::Usage, message)
                .hint(format!("the tools are {START_TOOL} and {CONTROL_TOOL}")));
        }
    };
    let reply = toolset.call(tool, &table_arguments(tool, given)?)?;
    let starts_run = tool.definition().effect == ToolEffect::StartsRun;
    Ok(PiReply {
        is_new_run: starts_run && matches!(reply, ToolReply::Run { .. }),
        reply,
    })
}

fn is_blank(value: &Value) -> bool {
    [json!(null), json!(""), json!([]), json!({}), json!(false)].contains(value)
}

fn tool_of(action: &Value) -> Result<ParentTool> {
    let tool = actions().find(|tool| action == pi_name(tool.word()));
    tool.ok_or_else(|| refusal(format!("the actions are: {}", action_names().join(", "))))
}

/// The arguments that are left for the table's tool, which knows the extension's names as aliases.
fn table_arguments(tool: ParentTool, mut given: Map<String, Value>) -> Result<Value> {
    if let Some(name) = required_of(tool).iter().find(|it| !given.contains_key(*it)) {
        let action = pi_name(tool.word());
        return Err(refusal(format!("the action {action} needs `{name}`")));
    }
    let known = arguments_of(tool);
    let effect = tool.definition().effect;
    given.retain(|name, _| match name.as_str() {
        // The extension acts on these itself, as it follows the new run.
        "background" | "onStall" if effect == ToolEffect::StartsRun => false,
        name if known.contains_key(name) => true,
        // Elsewhere a `task` that went unheeded would widen what is changed.
        "task" | "message" if effect == ToolEffect::Reads => false,
        name => !HARMLESS_EXTRAS.contains(&name),
    });
    Ok(given.into())
}

fn list(toolset: &Toolset, given: &Map<String, Value>) -> Result<PiReply> {
    let mut runs = Vec::new();
    for status in ["running", "interrupted"] {
        let query = json!({ "status": status, "limit": 50, "all": given.get("all") });
        if let ToolReply::Data { data } = toolset.call(ParentTool::History, &query)? {
            runs.extend(data["runs"].as_array().into_iter().flatten().cloned());
        }
    }
    Ok(PiReply {
        is_new_run: false,
        reply: ToolReply::Data {
            data: json!({ "runs": runs }),
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::tools::table::LIST_BYTES;

    fn names(tool: &PiTool) -> Vec<&str> {
        let properties = properties_of(&tool.parameters);
        properties.map(|(name, _)| name.as_str()).collect()
    }

    #[test]
    fn the_tools_fit_the_limit() {
        let bytes = json!(tools()).to_string().len();
        assert!(bytes < LIST_BYTES, "{bytes} bytes");
    }

    #[test]
    fn the_released_names_and_arguments_are_all_there() {
        let [start, control] = tools();
        for name in
            "label concurrency tasks background prompt agent model thinking context".split(' ')
        {
            assert!(names(&start).contains(&name), "{name}");
        }
        for name in "action runId task message mode limit cursor".split(' ') {
            assert!(names(&control).contains(&name), "{name}");
        }
        for name in "list status history result agents respond steer cancel cleanup".split(' ') {
            assert!(action_names().contains(&name), "{name}");
        }
    }

    #[test]
    fn an_argument_that_actions_share_fits_each_of_them() {
        let shared = control_tool().parameters;
        for tool in actions() {
            for (name, schema) in arguments_of(tool) {
                assert_eq!(
                    shared["properties"][&name]["type"], schema["type"],
                    "{name}"
                );
            }
        }
        let items = json!({ "anyOf": [{ "type": "object" }, { "type": "string" }] });
        assert_eq!(shared["properties"]["tasks"]["items"], items);
    }

    #[test]
    fn only_harmless_extras_are_passed_over() {
        let given = json!({ "runId": "last", "limit": 10, "background": true, "pr": true });
        let Value::Object(given) = given else {
            panic!()
        };
        let passed_on = table_arguments(ParentTool::Land, given).unwrap();
        assert_eq!(passed_on, json!({ "runId": "last", "pr": true }));

        let given = Map::from_iter([("runId".into(), json!("last")), ("task".into(), json!("a"))]);
        let task_for = |tool| table_arguments(tool, given.clone()).unwrap()["task"].take();
        assert_eq!(task_for(ParentTool::Status), Value::Null);
        assert_eq!(task_for(ParentTool::Cleanup), "a");
    }
}
