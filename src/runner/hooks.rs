//! The hook protocol that Claude Code and Codex share: a JSON event on stdin, a JSON reply on stdout.
//!
//! Other agents have their events and replies translated, by their runner, to and from these terms.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::TOOL_SERVER;
use super::transcript::{blocks_of, text_of};
use crate::model::mail::{AgentEvent, ToolCall};
use crate::model::spec::RunnerSpec;
use crate::model::text::one_line;
use crate::store::AttemptDir;

/// Our hook, for an agent that runs it through a shell. Our path comes from the environment, and is never spliced in.
pub const SHELL_COMMAND: &str = r#""$HERDR_SUBAGENTS_BIN" internal hook"#;
/// What a steer or a reminder starts with.
pub const MESSAGE_PREFIX: &str = "From whoever gave you this task: ";
/// The prompt that wakes an idle agent. Its hook adds the message itself.
pub const WAKE_TEXT: &str = "A message has come from whoever gave you this task.";
/// The file in an attempt's folder that an idle agent watches.
pub const WAKE_FILE: &str = "herdr-subagents-wake";
/// A tool that our server does not list. Claude Code calls it from a hook, and for that waits until it
/// has the server's tools.
pub const CONFIRMING_TOOL: &str = "confirm_tools";
/// How the prompts begin that the agents' programs send by themselves.
const AUTOMATIC_PROMPTS: [&str; 6] = [
    "<task-notification",
    "<agent-message",
    "<teammate-message",
    "<cross-session-message",
    "<channel",
    "<subagent_notification",
];

/// What a hook tells us. Tools are named without the prefix of their MCP server.
#[derive(Debug, PartialEq)]
pub enum Hook {
    SessionStarted {
        after_compaction: bool,
    },
    FolderChanged,
    PromptSubmitted,
    ToolStarted(String),
    ToolsFinished,
    /// A request to the model is about to be made. Only our own plugins can tell of this.
    Requesting,
    PermissionNeeded(String),
    /// Some dialog has been open for a few seconds. This is all that is told of some of them.
    DialogUnanswered(String),
    Stopping {
        has_background_work: bool,
    },
    Failed(String),
    Interrupted,
    /// One of the agent's own subagents fired the hook.
    Subagent {
        id: String,
        step: SubagentStep,
    },
}

/// Who sent a prompt, as far as its text tells.
#[derive(Debug, PartialEq)]
pub enum PromptSource {
    Person,
    /// The agent's program, as when background work has finished.
    Program,
    /// The wrapper. The program may have joined news of its own to it, unless it `is_alone`.
    WakeUp {
        is_alone: bool,
    },
}

#[derive(Debug, PartialEq)]
pub enum SubagentStep {
    Started {
        transcript: Option<PathBuf>,
    },
    Working,
    ToolStarted,
    ToolsFinished,
    /// It is about to call our report tool, which it has inherited.
    Reporting,
    PermissionNeeded(String),
    Ended {
        transcript: Option<PathBuf>,
    },
}

/// What a runner makes of one event from its agent.
#[derive(Default)]
pub struct HookTranslation {
    /// What the wrapper is told first.
    pub news: Vec<AgentEvent>,
    /// The event in the common terms, if it is to be handled.
    pub event: Option<Value>,
    /// The reply if it is not.
    pub reply: Option<Value>,
}

impl HookTranslation {
    pub fn of_event(event: Value) -> Self {
        Self {
            event: Some(event),
            ..Self::default()
        }
    }

    pub fn of_news(news: Vec<AgentEvent>) -> Self {
        Self {
            news,
            ..Self::default()
        }
    }
}

impl Hook {
    /// `None` for an event that we have no use for.
    pub fn of(event: &Value) -> Option<Self> {
        let name = event["hook_event_name"].as_str()?;
        if name == "CwdChanged" {
            return Some(Self::FolderChanged);
        }
        if let Some(id) = event["agent_id"].as_str() {
            let step = SubagentStep::of(name, id, event);
            return Some(Self::Subagent {
                id: id.to_owned(),
                step,
            });
        }
        let hook = match name {
            "SessionStart" => Self::SessionStarted {
                after_compaction: event["source"] == "compact",
            },
            "UserPromptSubmit" => Self::PromptSubmitted,
            "PreToolUse" => Self::ToolStarted(tool_name(event)),
            "PostToolUse" | "PostToolBatch" => Self::ToolsFinished,
            "PreModelRequest" => Self::Requesting,
            "PermissionRequest" => Self::PermissionNeeded(tool_and_subject(event)),
            "Notification" if is_about_a_dialog(event) => {
                Self::DialogUnanswered(text_of(&event["message"]))
            }
            "Stop" => Self::Stopping {
                has_background_work: has_background_work(event),
            },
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

impl PromptSource {
    pub fn of(prompt: &str) -> Self {
        let is_automatic = AUTOMATIC_PROMPTS.iter().any(|tag| prompt.starts_with(tag));
        if prompt == WAKE_TEXT {
            Self::WakeUp { is_alone: true }
        } else if !is_automatic {
            Self::Person
        } else if prompt.contains(WAKE_TEXT) {
            Self::WakeUp { is_alone: false }
        } else {
            Self::Program
        }
    }
}

impl SubagentStep {
    fn of(hook_name: &str, id: &str, event: &Value) -> Self {
        match hook_name {
            "SubagentStart" => Self::Started {
                transcript: event["transcript_path"]
                    .as_str()
                    .map(|path| subagent_transcript(path.as_ref(), id)),
            },
            "SubagentStop" => Self::Ended {
                transcript: event["agent_transcript_path"].as_str().map(Into::into),
            },
            "PreToolUse" if tool_name(event) == "subagent_report" => Self::Reporting,
            "PreToolUse" => Self::ToolStarted,
            "PostToolUse" | "PostToolBatch" => Self::ToolsFinished,
            "PermissionRequest" => Self::PermissionNeeded(tool_and_subject(event)),
            _ => Self::Working,
        }
    }
}

/// As a subagent starts, Codex names its transcript. Claude Code names that of the main agent, and
/// keeps the subagent's in a folder beside it.
fn subagent_transcript(named: &Path, id: &str) -> PathBuf {
    if named.to_string_lossy().contains(id) {
        return named.to_owned();
    }
    named
        .with_extension("")
        .join(format!("subagents/agent-{id}.jsonl"))
}

fn is_about_a_dialog(notification: &Value) -> bool {
    let kind = notification["notification_type"]
        .as_str()
        .unwrap_or_default();
    matches!(kind, "permission_prompt" | "agent_needs_input") || kind.ends_with("_dialog")
}

/// Claude Code lists the subagents, commands and timers that will wake it.
fn has_background_work(event: &Value) -> bool {
    ["background_tasks", "session_crons"]
        .iter()
        .any(|list| event[list].get(0).is_some())
}

/// True if the agent tells of its background work as a turn ends, and wakes when that is done.
pub fn follows_its_subagents(runner: &RunnerSpec) -> bool {
    matches!(runner, RunnerSpec::Claude { .. })
}

/// True if the agent calls [`CONFIRMING_TOOL`] as it takes its prompt.
pub fn confirms_our_tools(runner: &RunnerSpec) -> bool {
    matches!(runner, RunnerSpec::Claude { .. })
}

/// The entry under `UserPromptSubmit` in Claude Code's settings that makes it do so.
pub fn confirming_hook() -> Value {
    json!({ "hooks": [{ "type": "mcp_tool", "server": TOOL_SERVER, "tool": CONFIRMING_TOOL }] })
}

/// The file of settings that Claude Code is given for one launch.
pub fn claude_settings_path(dir: &AttemptDir) -> PathBuf {
    dir.path().join("claude-settings.json")
}

/// How to make an idle agent start a turn with [`WAKE_TEXT`].
pub enum WakeMethod {
    /// Write something new to [`wake_path`].
    ChangeFile,
    /// Run the agent's program once more, with these arguments.
    RunProgram { args: Vec<String> },
    /// Type it in the agent's terminal, while that shows the words which mark an empty input box.
    Type { empty_input: &'static str },
}

/// What the choice of a [`WakeMethod`] may depend on.
#[derive(Clone, Copy)]
pub struct IdleAgent<'a> {
    pub conversation_id: Option<&'a str>,
    /// A person pressed Esc.
    pub was_interrupted: bool,
}

pub fn wake_path(dir: &AttemptDir) -> PathBuf {
    dir.path().join(WAKE_FILE)
}

fn tool_name(event: &Value) -> String {
    let full_name = event["tool_name"].as_str().unwrap_or_default();
    match full_name.rsplit_once("__") {
        Some((_server, name)) => name.to_owned(),
        None => full_name.to_owned(),
    }
}

/// The tool, with the command or the file that it is asked for.
fn tool_and_subject(event: &Value) -> String {
    let input = &event["tool_input"];
    match input["command"].as_str().or(input["file_path"].as_str()) {
        Some(subject) => format!("{}: {}", tool_name(event), one_line(subject, 200)),
        None => tool_name(event),
    }
}

/// The call that a `PreToolUse` event is about.
pub fn tool_call(event: &Value) -> ToolCall {
    let tool = event["tool_name"].as_str().unwrap_or_default();
    ToolCall::new(call_id(event), tool, &event["tool_input"])
}

/// A call that Codex makes inside another is known by the outer one's id, since only that is in its transcript.
fn call_id(event: &Value) -> Option<&str> {
    let outer = event["parent_tool_use_id"].as_str();
    outer.or(event["tool_use_id"].as_str())
}

/// Gives a call that has no id one which is the same before and after it, since it is made from what the call says.
pub fn add_call_id(event: &mut Value) {
    let Some(tool) = event["tool_name"].as_str() else {
        return;
    };
    if call_id(event).is_none() {
        let mut hasher = DefaultHasher::new();
        (tool, event["tool_input"].to_string()).hash(&mut hasher);
        event["tool_use_id"] = format!("{:016x}", hasher.finish()).into();
    }
}

/// The ids of the calls whose end an event tells of.
pub fn ended_calls(event: &Value) -> Vec<&str> {
    match event["hook_event_name"].as_str() {
        Some("PostToolUse" | "PostToolUseFailure") => call_id(event).into_iter().collect(),
        Some("PostToolBatch") => {
            let calls = event["tool_calls"].as_array().into_iter().flatten();
            calls.filter_map(call_id).collect()
        }
        _ => Vec::new(),
    }
}

/// True for the end of one of Claude Code's calls. Unlike Codex, it also tells when the whole batch has ended.
pub fn is_part_of_a_batch(runner: &RunnerSpec, event: &Value) -> bool {
    matches!(runner, RunnerSpec::Claude { .. })
        && (event["hook_event_name"] == "PostToolUse"
            || event["hook_event_name"] == "PostToolUseFailure")
}

/// The transcript of whoever fired `event`, if the latest response may not be in it yet. Claude Code writes its own
/// up to a tenth of a second late.
pub fn late_transcript(runner: &RunnerSpec, event: &Value) -> Option<PathBuf> {
    if !matches!(runner, RunnerSpec::Claude { .. }) {
        return None;
    }
    let named = Path::new(event["transcript_path"].as_str()?);
    Some(match event["agent_id"].as_str() {
        Some(id) => subagent_transcript(named, id),
        None => named.to_owned(),
    })
}

/// True if this line of a [`late_transcript`] is the response that made the call. Claude Code notes the call's start
/// sooner, on a line that has the same id and no usage.
pub fn is_response_with_call(line: &[u8], call_id: &str) -> bool {
    // Most lines are not worth parsing.
    if !str::from_utf8(line).is_ok_and(|line| line.contains(call_id)) {
        return false;
    }
    let line: Value = serde_json::from_slice(line).unwrap_or_default();
    let mut calls = blocks_of(&line["message"]["content"], "tool_use");
    calls.any(|call| call["id"] == call_id)
}

/// A reply that puts `text` before the model.
pub fn add_context(event: &Value, text: &str) -> Value {
    json!({ "hookSpecificOutput": { "hookEventName": event["hook_event_name"], "additionalContext": text } })
}

/// A reply that has Claude Code fire a hook when the file at `path` changes.
pub fn watch_file(event: &Value, path: &Path) -> Value {
    let paths = [path.to_string_lossy()];
    json!({ "hookSpecificOutput": { "hookEventName": event["hook_event_name"], "watchPaths": paths } })
}

/// A reply that keeps a tool from running, and tells the model why.
pub fn refuse_tool(reason: &str) -> Value {
    json!({ "hookSpecificOutput": {
        "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason,
    } })
}

/// A reply that spares a call the agent's own dialog. Its rules that deny still hold.
pub fn approve_tool() -> Value {
    json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "permissionDecision": "allow" } })
}

/// A reply that keeps a prompt from the model, and tells the person why.
pub fn drop_prompt(reason: &str) -> Value {
    json!({ "decision": "block", "reason": reason })
}

/// A reply that keeps the turn from ending, and tells the model why.
pub fn go_on(text: &str) -> Value {
    json!({ "decision": "block", "reason": text })
}

/// A reply that ends the turn with no further request to the model.
pub fn end_turn(reason: &str) -> Value {
    json!({ "continue": false, "stopReason": reason })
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
    fn a_subagents_hooks_are_never_taken_for_the_agents() {
        let step = |name, tool| {
            let event = json!({ "hook_event_name": name, "agent_id": "a1", "tool_name": tool });
            match Hook::of(&event) {
                Some(Hook::Subagent { step, .. }) => step,
                other => panic!("{other:?}"),
            }
        };
        assert_eq!(step("PostToolUse", "Bash"), SubagentStep::ToolsFinished);
        assert_eq!(
            step("PermissionRequest", "Bash"),
            SubagentStep::PermissionNeeded("Bash".into())
        );
        assert_eq!(
            step("PreToolUse", "mcp__subagents__subagent_report"),
            SubagentStep::Reporting
        );
    }

    #[test]
    fn a_prompt_is_a_persons_unless_the_program_or_the_wrapper_sent_it() {
        assert_eq!(PromptSource::of("<div> is wrong"), PromptSource::Person);
        assert_eq!(
            PromptSource::of("<task-notification>done"),
            PromptSource::Program
        );
        assert_eq!(
            PromptSource::of(WAKE_TEXT),
            PromptSource::WakeUp { is_alone: true }
        );
        let wrapped = format!("<task-notification>{WAKE_TEXT}");
        assert_eq!(
            PromptSource::of(&wrapped),
            PromptSource::WakeUp { is_alone: false }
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

    #[test]
    fn a_note_of_a_calls_start_is_not_taken_for_its_response() {
        let matches = |line: Value| is_response_with_call(line.to_string().as_bytes(), "toolu_3");
        let response = |id| json!({ "message": { "content": [{ "type": "tool_use", "id": id }] } });
        assert!(matches(response("toolu_3")));
        assert!(!matches(response("toolu_30")));
        assert!(!matches(json!({ "type": "call-started", "id": "toolu_3" })));
    }
}
