//! The table of a parent's tools, served to any MCP client.

use rmcp::model::{Tool, ToolAnnotations};

use super::server::{self, ToolCall, Toolbox};
use crate::model::error::Result;
use crate::model::run::Parent;
use crate::model::time::Millis;
use crate::model::words::Word;
use crate::ops::Context;
use crate::ops::tools::table::{ParentTool, ToolEffect};
use crate::ops::tools::{Toolset, digest};

const INSTRUCTIONS: &str = "Delegates work to coding agents that run in terminal panes the user can watch. \
`start` a run, then `wait` until its status is no longer `running`, answering any question with `respond`. \
Replies carry summaries and paths; `result` has the full text. A run goes on when this server or your session ends.";

/// Serves until the client hangs up. No call waits for a run for longer than `longest_wait`.
pub fn serve(context: Context, longest_wait: Millis) -> Result<()> {
    server::serve(ParentToolbox {
        context,
        longest_wait,
    })
}

struct ParentToolbox {
    context: Context,
    longest_wait: Millis,
}

impl Toolbox for ParentToolbox {
    fn instructions(&self) -> &str {
        INSTRUCTIONS
    }

    fn tools(&self) -> Vec<Tool> {
        all_tools()
    }

    fn call(&self, call: ToolCall<'_>) -> Result<String, String> {
        let tool = ParentTool::from_word(call.tool).ok_or("unknown tool")?;
        let toolset = Toolset {
            context: &self.context,
            parent: &Parent::default(),
            longest_wait: self.longest_wait,
            is_abandoned: call.is_abandoned,
        };
        match toolset.call(tool, &call.arguments) {
            Ok(reply) => Ok(digest::reply(reply).to_string()),
            Err(error) => Err(digest::error(&error).to_string()),
        }
    }
}

fn all_tools() -> Vec<Tool> {
    ParentTool::ALL.iter().copied().map(describe).collect()
}

fn describe(tool: ParentTool) -> Tool {
    let definition = tool.definition();
    let schema = definition.schema.as_object().cloned().unwrap_or_default();
    let annotations = ToolAnnotations::new().read_only(definition.effect == ToolEffect::Reads);
    Tool::new(tool.word(), definition.description, schema).annotate(annotations)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::tools::table::LIST_BYTES;

    #[test]
    fn the_tools_fit_the_limit() {
        let bytes = serde_json::json!({ "tools": all_tools() })
            .to_string()
            .len();
        assert!(bytes < LIST_BYTES, "{bytes} bytes");
    }
}
