//! What an agent asked of the model, in the same shape for every API.

use std::time::Instant;

use serde_json::Value;

/// Claude Code still offers its tools when it compacts, and forbids their use in these words.
const CLAUDE_COMPACTION_ORDER: &str = "CRITICAL: Respond with TEXT ONLY.";

#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    pub model: String,
    pub api_key: String,
    /// All system and developer messages, joined by newlines.
    pub system: String,
    pub user_messages: Vec<String>,
    pub tool_results: Vec<String>,
    /// The names of the offered tools. A namespaced one reads `namespace.name`.
    pub tools: Vec<String>,
    pub body: Value,
}

impl Request {
    /// Whether the system prompt, a user message or a tool result contains `text`.
    pub fn mentions(&self, text: &str) -> bool {
        let mut messages = self.user_messages.iter().chain(&self.tool_results);
        self.system.contains(text) || messages.any(|message| message.contains(text))
    }

    /// The offered tool called `name`, or else one whose name ends with it, as an MCP tool's does.
    pub(super) fn find_tool(&self, name: &str) -> Option<&str> {
        let exact = self.tools.iter().find(|tool| *tool == name);
        exact
            .or_else(|| self.tools.iter().find(|tool| tool.ends_with(name)))
            .map(String::as_str)
    }

    /// Whether the agent asks this for its own housekeeping, and not to work on its task.
    pub(super) fn is_side_request(&self) -> bool {
        self.tools.is_empty()
            || self
                .user_messages
                .last()
                .is_some_and(|message| message.contains(CLAUDE_COMPACTION_ORDER))
    }
}
