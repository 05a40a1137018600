//! The hook protocol that Claude Code and Codex share: a JSON event on stdin, a JSON reply on stdout.

use serde_json::{Value, json};

use super::transcript::text_of;

#[derive(Debug, PartialEq)]
pub enum Hook {
    SessionStarted { after_compaction: bool },
    PromptSubmitted,
    ToolStarted(String),
    ToolsFinished,
    PermissionNeeded(String),
    Stopping,
    Failed(String),
    Interrupted,
}

impl Hook {
    pub fn of(event: &Value) -> Option<Self> {
        let tool = || {
            text_of(&event["tool_name"])
                .rsplit("__")
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        Some(match event["hook_event_name"].as_str()? {
            "SessionStart" => Self::SessionStarted {
                after_compaction: event["source"] == "compact",
            },
            "UserPromptSubmit" => Self::PromptSubmitted,
            "PreToolUse" => Self::ToolStarted(tool()),
            "PostToolUse" | "PostToolBatch" => Self::ToolsFinished,
            "PermissionRequest" => Self::PermissionNeeded(tool()),
            "Stop" => Self::Stopping,
            "StopFailure" => Self::Failed(text_of(
                event
                    .get("last_assistant_message")
                    .unwrap_or(&event["error"]),
            )),
            "Interrupt" => Self::Interrupted,
            _ => return None,
        })
    }
}

/// A reply that puts `text` before the model.
pub fn add_context(event: &Value, text: &str) -> Value {
    json!({ "hookSpecificOutput": { "hookEventName": event["hook_event_name"], "additionalContext": text } })
}

/// A reply that keeps the turn from ending, and tells the model why.
pub fn go_on(text: &str) -> Value {
    json!({ "decision": "block", "reason": text })
}

pub fn end_turn() -> Value {
    json!({ "continue": false, "stopReason": "Reported" })
}
