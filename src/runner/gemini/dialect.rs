//! Gemini CLI's hooks, which are those of Claude Code under other names, with a few differences.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::session;
use crate::model::mail::AgentEvent;
use crate::process::poll;
use crate::runner::hooks::{self, HookTranslation, MESSAGE_PREFIX};
use crate::runner::transcript::text_of;
use crate::store::AttemptDir;

/// The hooks that we ask Gemini to call.
pub const HOOKS: [&str; 5] = [
    "BeforeAgent",
    "BeforeTool",
    "AfterTool",
    "AfterAgent",
    "Notification",
];

/// Gemini holds its first prompt back for its MCP servers, so ours has as a rule answered already.
const LONGEST_WAIT_FOR_TOOLS: Duration = Duration::from_secs(3);
const LONGEST_WAIT_FOR_IMPORT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(10);
const NO_TOOLS: &str =
    "Gemini CLI has not started the task's tools. It starts none until you trust this folder";
const NO_IMPORT: &str = "Gemini CLI did not load the session that holds the task";

/// Puts one of Gemini's events in the common terms.
pub fn translate_hook(mut event: Value, dir: &AttemptDir) -> HookTranslation {
    let mut news = Vec::new();
    let name = match event["hook_event_name"].as_str().unwrap_or_default() {
        "BeforeAgent" if !dir.prompt_sent_path().exists() => match begin(&event, dir) {
            Ok(transcript) => {
                news.push(AgentEvent::Session {
                    transcript: Some(transcript),
                    model: None,
                    conversation_id: None,
                });
                "UserPromptSubmit"
            }
            Err(obstacle) => return hold_back(obstacle),
        },
        // What a hook sends at the end of a turn comes back as a prompt, and is no person's.
        "BeforeAgent" if text_of(&event["prompt"]).starts_with(MESSAGE_PREFIX) => {
            return HookTranslation::default();
        }
        "BeforeAgent" => "UserPromptSubmit",
        "BeforeTool" => "PreToolUse",
        "AfterTool" => "PostToolUse",
        "AfterAgent" => {
            let transcript = text_of(&event["transcript_path"]);
            news.extend(session::trouble_with_last_request(transcript.as_ref()));
            if let [AgentEvent::TurnFailed { .. }] = news[..] {
                return HookTranslation::of_news(news);
            }
            "Stop"
        }
        "Notification" if event["notification_type"] == "ToolPermission" => {
            let details = event["details"].take();
            event["tool_name"] = details["toolName"].as_str().unwrap_or("a tool").into();
            event["tool_input"] =
                json!({ "command": details["command"], "file_path": details["filePath"] });
            "PermissionRequest"
        }
        _ => return HookTranslation::default(),
    };
    event["hook_event_name"] = name.into();
    if let Some(server) = event["mcp_context"]["server_name"].as_str() {
        let tool = text_of(&event["mcp_context"]["tool_name"]);
        event["tool_name"] = format!("mcp__{server}__{tool}").into();
    }
    hooks::add_call_id(&mut event);
    HookTranslation {
        news,
        ..HookTranslation::of_event(event)
    }
}

/// Gemini sends its first prompt without waiting for its import, or for its dialog on trust. Returns
/// its transcript once it has both the task and our tools, or else what is missing.
fn begin(event: &Value, dir: &AttemptDir) -> Result<PathBuf, &'static str> {
    let has_tools = || dir.tools_ready_path().exists();
    if !poll::until(LONGEST_WAIT_FOR_TOOLS, POLL, has_tools) {
        return Err(NO_TOOLS);
    }
    let named = text_of(&event["transcript_path"]);
    let id = text_of(&event["session_id"]);
    let imported = || session::imported_transcript(Path::new(&named), &id);
    poll::until_found(LONGEST_WAIT_FOR_IMPORT, POLL, imported).ok_or(NO_IMPORT)
}

fn hold_back(obstacle: &str) -> HookTranslation {
    let title = obstacle.into();
    HookTranslation {
        news: vec![AgentEvent::Dialog { title }],
        event: None,
        reply: Some(hooks::drop_prompt(obstacle)),
    }
}

/// Gemini takes the common replies as they are, except the refusal of a call.
pub fn translate_reply(reply: Value) -> Value {
    let details = &reply["hookSpecificOutput"];
    if details["permissionDecision"] != "deny" {
        return reply;
    }
    json!({ "decision": "deny", "reason": details["permissionDecisionReason"] })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::spec::RunnerSpec;
    use crate::runner::samples::SampleAttempt;
    use crate::store::files;

    fn translated(event: Value) -> Option<Value> {
        let attempt = SampleAttempt::new(RunnerSpec::Gemini { args: Vec::new() });
        files::create_new(&attempt.dir.prompt_sent_path()).unwrap();
        translate_hook(event, &attempt.dir).event
    }

    #[test]
    fn a_call_has_the_common_name_and_the_same_id_before_and_after() {
        let [before, after] = ["BeforeTool", "AfterTool"].map(|name| {
            let server = json!({ "server_name": "my_db", "tool_name": "run_query" });
            let event = json!({ "hook_event_name": name, "tool_name": "mcp_my_db_run_query", "mcp_context": server });
            hooks::tool_call(&translated(event).unwrap())
        });
        assert_eq!(before.tool, "mcp__my_db__run_query");
        assert!(before.id.is_some() && before.id == after.id);
    }

    #[test]
    fn our_own_reminder_is_not_taken_for_a_persons_prompt() {
        let prompt =
            |text: &str| translated(json!({ "hook_event_name": "BeforeAgent", "prompt": text }));
        assert_eq!(prompt(&format!("{MESSAGE_PREFIX}Report.")), None);
        assert_eq!(
            prompt("Why?").unwrap()["hook_event_name"],
            "UserPromptSubmit"
        );
    }
}
