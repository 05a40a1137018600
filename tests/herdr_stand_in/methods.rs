//! The socket methods that do what a command does.

use serde_json::Value;

use crate::failure::Failure;
use crate::grammar::Command;

/// A method's command line, in which `/pointer` stands for a parameter, and `--option=/pointer` for an optional one.
const COMMAND_LINES: &[(&str, &str)] = &[
    ("pane.get", "pane get /pane_id"),
    ("pane.list", "pane list --workspace=/workspace_id"),
    ("pane.close", "pane close /pane_id"),
    ("pane.process_info", "pane process-info --pane=/pane_id"),
    ("pane.layout", "pane layout --pane=/pane_id"),
    (
        "pane.read",
        "pane read /pane_id --source /source --lines=/lines",
    ),
    ("pane.send_text", "pane send-text /pane_id /text"),
    ("pane.rename", "pane rename /pane_id /label"),
    (
        "pane.resize",
        "pane resize --pane=/pane_id --direction /direction --amount=/amount",
    ),
    (
        "pane.move",
        "pane move /pane_id --tab=/destination/tab_id --split=/destination/split \
         --target-pane=/destination/target_pane_id --label=/destination/label",
    ),
    (
        "pane.report_agent",
        "pane report-agent /pane_id --source /source --agent /agent --state /state --message=/message",
    ),
    (
        "pane.report_metadata",
        "pane report-metadata /pane_id --source /source --display-agent=/display_agent",
    ),
    ("notification.show", "notification show /title --body=/body"),
];

pub fn as_command(method: &str, mut params: Value) -> Result<Command, Failure> {
    let Some((_, line)) = COMMAND_LINES.iter().find(|(known, _)| *known == method) else {
        return Err(Failure::unsupported(&format!("the socket method {method}")));
    };
    if method == "pane.read" && params["source"] == "recent_unwrapped" {
        params["source"] = "recent-unwrapped".into();
    }
    let given = |pointer: &str| {
        let value = params.pointer(pointer).filter(|value| !value.is_null())?;
        Some(value.as_str().map_or(value.to_string(), str::to_owned))
    };
    let mut words = Vec::new();
    for part in line.split(' ') {
        if let Some((option, pointer)) = part.split_once('=') {
            if let Some(value) = given(pointer) {
                words.extend([option.to_owned(), value]);
            }
        } else if part.starts_with('/') {
            let missing = || Failure::new("invalid_request", format!("no {part}"));
            words.push(given(part).ok_or_else(missing)?);
        } else {
            words.push(part.to_owned());
        }
    }
    if params["destination"]["type"] == "new_tab" {
        words.push("--new-tab".into());
    }
    if params["focus"] == false {
        words.push("--no-focus".into());
    }
    Command::parse(&words, None).map_err(|fault| Failure::new("invalid_request", fault))
}
