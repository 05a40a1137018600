//! The tools of a child that is not Pi: one server for each attempt.

use rmcp::model::Tool;
use serde_json::{Value, json};

use super::server::{self, Call, Toolbox};
use crate::attempt::child::{self, Child};
use crate::attempt::report::ReportFields;
use crate::config::fields::FromNode;
use crate::model::error::Result;
use crate::model::words::Word;
use crate::store::files;

pub fn serve() -> Result<()> {
    server::serve(Child::current()?)
}

impl Toolbox for Child {
    fn instructions(&self) -> &str {
        "These tools reach whoever gave you your task."
    }

    fn tools(&self) -> Vec<Tool> {
        // The agent's first hook holds its prompt back until it has been given this list.
        let _ = files::create_new(&self.dir.tools_ready_path());
        let mut report = ReportFields::schema()["properties"].take();
        report.as_object_mut().map(|properties| properties.remove("$schema"));
        report["status"]["type"] = "string".into();
        let ask = json!({
            "question": { "type": "string", "description": "Self-contained: its reader has not followed your work" },
            "options": { "type": "array", "items": { "type": "string" }, "description": "Likely answers" },
        });
        vec![
            tool(
                "subagent_report",
                "Hand in your finished task. Call it once, last: it ends your work, and only what it carries is passed on.",
                report,
                &["status", "summary", "result"],
            ),
            tool(
                "subagent_ask",
                "Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make yourself.",
                ask,
                &["question"],
            ),
            tool(
                "subagent_progress",
                "Post one line on where you stand, at milestones of a long task. It does not wait for a reply.",
                json!({ "text": { "type": "string" } }),
                &["text"],
            ),
        ]
    }

    fn call(&self, call: Call<'_>) -> Result<String, String> {
        let tool =
            call.tool.strip_prefix("subagent_").and_then(child::Tool::from_word).ok_or("unknown tool")?;
        Self::call(self, tool, call.arguments).map_err(|error| error.message)
    }
}

fn tool(name: &'static str, description: &'static str, properties: Value, required: &[&str]) -> Tool {
    let schema = [("type", json!("object")), ("properties", properties), ("required", json!(required))];
    Tool::new(
        name,
        description,
        schema.into_iter().map(|(key, value)| (key.to_owned(), value)).collect::<serde_json::Map<_, _>>(),
    )
}
