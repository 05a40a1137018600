//! Codex, set up for one launch: the user's own settings are read, and never written.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::transcript::{Entry, Record, sum_of, text_of};
use super::{
    Feature, Invocation, InvocationContext, Runner, Style, TOOL_SERVER, TOOL_TIMEOUT_SECONDS,
};
use crate::model::error::Result;
use crate::model::mail::AgentEvent;
use crate::model::spec::{Access, Thinking};
use crate::model::usage::Usage;
use crate::model::vars;
use crate::store::files::Tail;

/// Shell text, and so a constant: the path comes from the environment.
const HOOK_COMMAND: &str = r#""$HERDR_SUBAGENTS_BIN" internal hook"#;

/// Each hook, its name in Codex's record of trust, its timeout in seconds, and whether it adds context.
const HOOKS: [(&str, &str, u32, bool); 7] = [
    ("SessionStart", "session_start", 60, true),
    ("UserPromptSubmit", "user_prompt_submit", 60, true),
    ("PreToolUse", "pre_tool_use", 60, false),
    ("PostToolUse", "post_tool_use", 60, true),
    ("PermissionRequest", "permission_request", 60, false),
    ("Stop", "stop", 60, false),
    ("Interrupt", "interrupt", 3, false),
];

pub struct Codex<'a> {
    pub args: &'a [String],
}

impl Runner for Codex<'_> {
    fn program(&self) -> &str {
        "codex"
    }

    fn install_hint(&self) -> String {
        "install it with `npm install -g @openai/codex`".into()
    }

    fn supports(&self, feature: Feature) -> bool {
        match feature {
            Feature::Thinking(level) => level >= Thinking::Low,
            other => matches!(
                other,
                Feature::Model | Feature::Steering | Feature::Continuing
            ),
        }
    }

    /// Its stdin must be the terminal, and a prompt in its argv that starts with `!` would run as a command.
    fn style(&self) -> Style {
        Style::Hooked {
            prompt_by_hook: true,
        }
    }

    fn opening_dialogs(&self) -> &[&str] {
        &[
            "Trust this folder",
            "Sign in with ChatGPT",
            "Hooks need review",
        ]
    }

    fn invocation(
        &self,
        &InvocationContext {
            dir,
            spec,
            agent,
            own_program,
        }: &InvocationContext<'_>,
    ) -> Result<Invocation> {
        let mut codex = Invocation::default();
        let mut forked = None;
        Tail::new(dir.session_path(), 0).for_each_new_line(|line| {
            let header = serde_json::from_slice::<Value>(line)
                .ok()
                .filter(|line| line["type"] == "session_meta");
            forked = header
                .map(|header| text_of(&header["payload"]["id"]))
                .or(forked.take());
        });
        forked.iter().for_each(|_| codex.flag("fork"));
        codex.flag("--no-daemon");
        codex.option("--cd", &spec.task.cwd);
        agent
            .model
            .iter()
            .for_each(|model| codex.option("--model", model));
        if !self
            .args
            .iter()
            .any(|arg| arg == "-s" || arg.contains("sandbox"))
        {
            codex.option(
                "--sandbox",
                if spec.task.access == Access::Read {
                    "read-only"
                } else {
                    "workspace-write"
                },
            );
        }
        let mut set =
            |key: &str, value: Value| codex.option("-c", format!("{key}={}", toml(&value)));
        agent
            .thinking
            .iter()
            .for_each(|level| set("model_reasoning_effort", json!(level)));
        let server = json!({
            "command": own_program,
            "args": ["internal", "tools"],
            "env_vars": [vars::ATTEMPT_DIR, vars::LINEAGE],
            "required": true,
            "tool_timeout_sec": TOOL_TIMEOUT_SECONDS,
            "default_tools_approval_mode": "approve",
            "omit_tools_from": ["deferred", "code_mode"],
        });
        set(&format!("mcp_servers.{TOOL_SERVER}"), server);
        let mut trusted = serde_json::Map::new();
        for (event, trust_name, timeout, adds_context) in HOOKS {
            let hook = hook(timeout, adds_context);
            trusted.insert(
                format!("/<session-flags>/config.toml:{trust_name}:0:0"),
                json!({ "trusted_hash": fingerprint(trust_name, &hook) }),
            );
            set(&format!("hooks.{event}"), json!([{ "hooks": [hook] }]));
        }
        // This vouches for our own hooks alone, and for this launch alone.
        set("hooks.state", trusted.into());
        self.args.iter().for_each(|arg| codex.flag(arg));
        codex.flag("--");
        forked.iter().for_each(|id| codex.flag(id));
        codex.flag(&format!(
            "Do the task in the developer message that follows. It is also in {}",
            dir.prompt_path().display()
        ));
        Ok(codex)
    }

    fn read_line(&self, line: &Value) -> Record {
        let (payload, mut record) = (&line["payload"], Record::default());
        match (line["type"].as_str(), payload["type"].as_str()) {
            (Some("response_item"), Some("message")) => {
                let text = text_of(&payload["content"]);
                // Codex's own instructions come as messages too, wrapped in tags.
                let is_own = text.starts_with('<') && !text.starts_with("<hook_prompt");
                record.entries.extend(if payload["role"] == "assistant" {
                    Some(Entry::Assistant { text })
                } else {
                    (!is_own).then_some(Entry::User { text })
                });
            }
            (Some("response_item"), Some("function_call" | "custom_tool_call")) => {
                let written = text_of(payload.get("arguments").unwrap_or(&payload["input"]));
                let arguments = serde_json::from_str(&written).unwrap_or(Value::String(written));
                record.entries.push(Entry::ToolCall {
                    name: text_of(&payload["name"]),
                    arguments,
                });
            }
            (Some("response_item"), Some("function_call_output" | "custom_tool_call_output")) => {
                record.entries.push(Entry::ToolResult {
                    text: text_of(&payload["output"]),
                    is_error: false,
                });
            }
            (Some("token_usage_record"), _) => {
                let count = |field| sum_of(&payload["usage"], &[field]);
                record.usage = Some(Usage {
                    input_tokens: count("input_tokens"),
                    output_tokens: count("output_tokens"),
                    cost: None,
                });
            }
            // A failed request fires no hook, and leaves only this line.
            (Some("event_msg"), Some("task_complete"))
                if let Some(error) = payload["error"]["message"].as_str() =>
            {
                record.entries.push(Entry::Error { text: error.into() });
                record.sign = Some(AgentEvent::TurnFailed {
                    error: error.into(),
                });
            }
            _ => {}
        }
        record
    }
}

/// With its keys in order, as [`fingerprint`] needs them.
fn hook(timeout: u32, adds_context: bool) -> Value {
    let mut hook =
        json!({ "async": false, "command": HOOK_COMMAND, "timeout": timeout, "type": "command" });
    if adds_context {
        hook["additionalContextLimit"] = 0.into();
        hook.sort_all_objects();
    }
    hook
}

/// How Codex recognises a hook that it has been told to trust.
fn fingerprint(trust_name: &str, hook: &Value) -> String {
    let digest = Sha256::digest(json!({ "event_name": trust_name, "hooks": [hook] }).to_string());
    digest
        .iter()
        .fold("sha256:".to_owned(), |hex, byte| format!("{hex}{byte:02x}"))
}

/// An inline TOML value. Its strings, numbers and booleans are written as JSON's are.
fn toml(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(toml).collect::<Vec<_>>().join(","))
        }
        Value::Object(members) => format!(
            "{{{}}}",
            members
                .iter()
                .map(|(key, item)| format!("{}={}", json!(key), toml(item)))
                .collect::<Vec<_>>()
                .join(",")
        ),
        scalar => scalar.to_string(),
    }
}
