//! The hook protocol that Claude Code and Codex share: a JSON event on stdin, a JSON reply on stdout.

use serde_json::{Value, json};

use super::transcript::text_of;

/// What a hook tells us. Tools are named without the prefix of their MCP server.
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
    /// `None` for an event that we have no use for.
    pub fn of(event: &Value) -> Option<Self> {
        let name = event["hook_event_name"].as_str()?;
        // An agent's own subagents fire the same hooks. Only their dialogs concern us.
        if !event["agent_id"].is_null() && name != "PermissionRequest" {
            return None;
        }
        let hook = match name {
            "SessionStart" => Self::SessionStarted {
                after_compaction: event["source"] == "compact",
            },
            "UserPromptSubmit" => Self::PromptSubmitted,
            "PreToolUse" => Self::ToolStarted(tool_name(event)),
            "PostToolUse" | "PostToolBatch" => Self::ToolsFinished,
            "PermissionRequest" => Self::PermissionNeeded(tool_name(event)),
            "Stop" => Self::Stopping,
            "StopFailure" => {
                let error = event
                    .get("last_assistant_message")
                    .unwrap_or(&event["error"]);
                Self::Failed(text_of(error))
            }
            "Interrupt" => Self::Interrupted,
            _ => return None,
        };
        Some(hook)
    }
}

fn tool_name(event: &Value) -> String {
    let full_name = event["tool_name"].as_str().unwrap_or_default();
    match full_name.rsplit_once("__") {
        Some((_server, name)) => name.to_owned(),
        None => full_name.to_owned(),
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

/// A reply that ends the turn with no further request to the model.
pub fn end_turn() -> Value {
    json!({ "continue": false, "stopReason": "Reported" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_is_named_without_its_server() {
        let event =
            json!({ "hook_event_name": "PreToolUse", "tool_name": "mcp__subagents__subagent_ask" });
        assert_eq!(
            Hook::of(&event),
            Some(Hook::ToolStarted("subagent_ask".into()))
        );
    }

    #[test]
    fn of_an_agents_own_subagent_only_a_dialog_counts() {
        let hook = |name| {
            Hook::of(&json!({ "hook_event_name": name, "agent_id": "a1", "tool_name": "Bash" }))
        };
        assert_eq!(hook("PostToolUse"), None);
        assert_eq!(
            hook("PermissionRequest"),
            Some(Hook::PermissionNeeded("Bash".into()))
        );
    }

    #[test]
    fn an_unknown_event_is_ignored() {
        assert_eq!(
            Hook::of(&json!({ "hook_event_name": "Notification" })),
            None
        );
        assert_eq!(Hook::of(&json!("Stop")), None);
    }
}
