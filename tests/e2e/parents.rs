//! Agents as parents: an MCP client, and a real Pi with the template's extension.

mod mcp;
mod pi;

use serde_json::json;

use crate::support::model::Step;

/// A child that asks which port to use, and reports the answer that it gets.
fn asking_child() -> [Step; 2] {
    [
        Step::call(
            "subagent_ask",
            json!({ "question": "Which port?", "options": ["80", "8080"] }),
        ),
        Step::with(|request| {
            Step::report("Port chosen", format!("Told: {}", request.tool_results[0]))
        }),
    ]
}
