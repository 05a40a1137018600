//! Codex, set up for one launch: the user's own settings are read, and never written.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::hooks::{self, IdleAgent, WAKE_TEXT, WakeMethod};
use super::transcript::{Entry, TranscriptLine, sum_of, text_of};
use super::user_args::{self, CODEX_CONFIG, UserArgs, config_key};
use super::{
    InRunnerTable, Invocation, InvocationContext, Runner, Style, TOOL_SERVER, TOOL_TIMEOUT_SECONDS,
};
use crate::model::attempt::AttemptSpec;
use crate::model::error::Result;
use crate::model::guards::tools::RuleAction;
use crate::model::mail::AgentEvent;
use crate::model::runners::{self, BuiltInRunner};
use crate::model::spec::{Access, TaskSpec};
use crate::model::usage::Usage;
use crate::model::vars;
use crate::policy::permission;
use crate::policy::tool_names::WEB_SEARCH;
use crate::store::AttemptDir;
use crate::store::files::Tail;

const SANDBOX_OPTION: [&str; 2] = ["-s", "--sandbox"];
/// Each of these brings a sandbox of its own, or none.
const SANDBOX_FLAGS: [&str; 4] = [
    "--approve-for-me",
    "--dangerously-bypass-approvals-and-sandbox",
    "--full-auto",
    "--yolo",
];
const SANDBOX_KEYS: [&str; 2] = ["sandbox_mode", "default_permissions"];
/// macOS lets no process in a sandbox enter a second one.
const SANDBOXES_NEST: bool = !cfg!(target_os = "macos");
/// Codex is ended before it has saved the reply to its report, and a later conversation shows that call as aborted.
const ABOUT_EARLIER_REPORTS: &str =
    "An earlier subagent_report may show as aborted although it was received. ";

/// One of the hooks that we ask Codex to call.
struct CodexHook {
    event: &'static str,
    /// The event's name in Codex's record of trusted hooks.
    trust_name: &'static str,
    timeout_seconds: u64,
    /// True if our reply may put text before the model.
    adds_context: bool,
}

const HOOKS: [CodexHook; 9] = [
    CodexHook::new("SessionStart", "session_start").adding_context(),
    CodexHook::new("UserPromptSubmit", "user_prompt_submit").adding_context(),
    // A call may be held for a person, and would run if its hook timed out.
    CodexHook {
        timeout_seconds: TOOL_TIMEOUT_SECONDS,
        ..CodexHook::new("PreToolUse", "pre_tool_use")
    },
    CodexHook::new("PostToolUse", "post_tool_use").adding_context(),
    CodexHook::new("PermissionRequest", "permission_request"),
    CodexHook::new("SubagentStart", "subagent_start"),
    CodexHook::new("SubagentStop", "subagent_stop"),
    CodexHook::new("Stop", "stop"),
    CodexHook {
        timeout_seconds: 3,
        ..CodexHook::new("Interrupt", "interrupt")
    },
];

pub struct Codex<'a> {
    /// The arguments that the settings add.
    pub args: &'a [String],
}

impl InRunnerTable for Codex<'_> {
    const ROW: &'static BuiltInRunner = &runners::CODEX;
}

impl Runner for Codex<'_> {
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

    fn conflicting_argument(&self) -> Option<String> {
        user_args::conflict_in_codex(&UserArgs::new(self.args))
    }

    /// A hook that asks it to stop only replaces the tool's result.
    fn goes_on_after_its_report(&self) -> bool {
        true
    }

    fn wake_method(&self, idle: IdleAgent<'_>) -> Option<WakeMethod> {
        // After Esc, Codex leaves its queue alone until someone has typed.
        if idle.was_interrupted {
            return Some(WakeMethod::Type {
                empty_input: "Ask Codex to do anything",
            });
        }
        let args = [
            "queue",
            "--thread",
            idle.conversation_id?,
            "--message",
            WAKE_TEXT,
        ];
        Some(WakeMethod::RunProgram {
            args: args.map(str::to_owned).into(),
        })
    }

    fn invocation(&self, attempt: &InvocationContext<'_>) -> Result<Invocation> {
        let InvocationContext {
            dir,
            spec,
            agent,
            own_program,
            ..
        } = *attempt;
        let mut codex = Invocation::default();
        let continued_session = latest_session_id(dir);
        if continued_session.is_some() {
            codex.arg("fork");
        }
        codex.arg("--no-daemon");
        codex.option("--cd", &spec.task.cwd);
        if let Some(model) = &agent.model {
            codex.option("--model", model);
        }
        if let Some(level) = agent.thinking {
            configure(&mut codex, "model_reasoning_effort", &json!(level));
        }
        let args = UserArgs::new(self.args);
        if spec.task.guards.sandbox.is_none() {
            add_args_and_sandbox(&mut codex, args, spec.task.access);
        } else {
            add_args_inside_our_sandbox(&mut codex, args, &spec.task, SANDBOXES_NEST);
        }
        // These follow the user's arguments, because the last value of a key counts.
        configure_tool_server(&mut codex, own_program, &spec.task.cwd);
        configure_hooks(&mut codex);
        configure_guards(&mut codex, spec);
        codex.arg("--");
        let mut opening = "";
        if let Some(id) = continued_session {
            codex.arg(id);
            opening = ABOUT_EARLIER_REPORTS;
        }
        codex.arg(format!(
            "{opening}Do the task in the developer message that follows. It is also in {}",
            dir.prompt_path().display()
        ));
        Ok(codex)
    }

    fn read_line(&self, line: &Value) -> TranscriptLine {
        let payload = &line["payload"];
        let mut read = TranscriptLine::default();
        match line["type"].as_str() {
            Some("response_item") => {
                let entry = read_item(payload);
                // A call that fails, or that leaves its command running, fires no hook as it ends.
                if let Some(Entry::ToolResult { .. }) = entry {
                    let call_id = text_of(&payload["call_id"]);
                    read.event = Some(AgentEvent::ToolEnded { call_id });
                }
                read.entries.extend(entry);
            }
            Some("token_usage_record") => {
                read.usage = Some(Usage {
                    input_tokens: sum_of(&payload["usage"], &["input_tokens"]),
                    output_tokens: sum_of(&payload["usage"], &["output_tokens"]),
                    cost: None,
                });
            }
            // A failed request fires no hook, and leaves only this line.
            Some("event_msg") if payload["type"] == "task_complete" => {
                if let Some(error) = payload["error"]["message"].as_str() {
                    read.entries.push(Entry::Error { text: error.into() });
                    read.event = Some(AgentEvent::TurnFailed {
                        error: error.into(),
                    });
                }
            }
            _ => {}
        }
        read
    }
}

fn read_item(item: &Value) -> Option<Entry> {
    match item["type"].as_str()? {
        "message" => {
            let text = text_of(&item["content"]);
            if item["role"] == "assistant" {
                return Some(Entry::Assistant { text });
            }
            // Codex's own instructions come as messages too, wrapped in tags.
            if text.starts_with('<') && !text.starts_with("<hook_prompt") {
                return None;
            }
            Some(Entry::User { text })
        }
        "function_call" | "custom_tool_call" => {
            let written = text_of(item.get("arguments").unwrap_or(&item["input"]));
            let arguments = serde_json::from_str(&written).unwrap_or(Value::String(written));
            let name = text_of(&item["name"]);
            Some(Entry::ToolCall { name, arguments })
        }
        "function_call_output" | "custom_tool_call_output" => Some(Entry::ToolResult {
            text: text_of(&item["output"]),
            is_error: false,
        }),
        _ => None,
    }
}

/// Codex's id for the conversation that the attempt continues, if it continues one.
fn latest_session_id(dir: &AttemptDir) -> Option<String> {
    let mut id = None;
    Tail::new(dir.session_path(), 0).for_each_new_line(|bytes| {
        let line: Value = serde_json::from_slice(bytes).unwrap_or_default();
        if line["type"] == "session_meta" {
            id = Some(text_of(&line["payload"]["id"]));
        }
    });
    id
}

/// Overrides one key of Codex's configuration for this launch.
fn configure(codex: &mut Invocation, key: &str, value: &Value) {
    codex.option("-c", format!("{key}={}", toml(value)));
}

/// A writer gets the sandbox that the user's arguments choose, if they choose one. A reader never does.
fn add_args_and_sandbox(codex: &mut Invocation, mut args: UserArgs, access: Access) {
    let without_sandbox = without_sandbox(args.clone());
    if access == Access::Read {
        args = without_sandbox;
        // This names more folders to write in.
        args.take(&["--add-dir"]);
        codex.option("--sandbox", "read-only");
    } else if args == without_sandbox {
        codex.option("--sandbox", "workspace-write");
    }
    for arg in args.into_vec() {
        codex.arg(arg);
    }
    if access == Access::Read {
        // Otherwise a model could let a command out of the sandbox, with no person asked.
        configure(codex, "approvals_reviewer", &json!("user"));
    }
}

/// Codex's own sandbox also keeps commands off the network, so it stays wherever it `can_nest` in ours.
fn add_args_inside_our_sandbox(
    codex: &mut Invocation,
    args: UserArgs,
    task: &TaskSpec,
    can_nest: bool,
) {
    if !can_nest {
        codex.option("--sandbox", "danger-full-access");
        for arg in without_sandbox(args).into_vec() {
            codex.arg(arg);
        }
        return;
    }
    add_args_and_sandbox(codex, args, task.access);
    if task.access == Access::Write {
        // It makes folders in each place that it lets commands write, and /tmp is read-only here.
        configure(
            codex,
            "sandbox_workspace_write.exclude_slash_tmp",
            &json!(true),
        );
        for path in task.sandbox_write_paths() {
            codex.option("--add-dir", path);
        }
    }
}

fn without_sandbox(mut args: UserArgs) -> UserArgs {
    args.take(&SANDBOX_OPTION);
    args.remove_flags(&SANDBOX_FLAGS);
    args.take_if(&CODEX_CONFIG, |setting| {
        SANDBOX_KEYS.contains(&config_key(setting).as_str())
    });
    args
}

/// Codex merges this with a server of the same name in the user's configuration, so every key that
/// could keep our tools away is set.
fn configure_tool_server(codex: &mut Invocation, own_program: &Path, cwd: &Path) {
    let server = json!({
        "enabled": true,
        "enabled_tools": ["subagent_report", "subagent_ask", "subagent_progress"],
        "disabled_tools": [],
        "cwd": cwd.to_string_lossy(),
        "startup_timeout_sec": 60,
        "command": own_program,
        "args": ["internal", "tools"],
        "env_vars": [vars::ATTEMPT_DIR, vars::LINEAGE],
        "required": true,
        "tool_timeout_sec": TOOL_TIMEOUT_SECONDS,
        "default_tools_approval_mode": "approve",
        "omit_tools_from": ["deferred", "code_mode"],
    });
    configure(codex, &format!("mcp_servers.{TOOL_SERVER}"), &server);
}

fn configure_guards(codex: &mut Invocation, spec: &AttemptSpec) {
    if spec.has_guards_in_hooks() {
        configure(codex, "features.hooks", &json!(true));
    }
    // The provider runs searches itself, so no hook could refuse one.
    if permission::action_for_tool(&spec.task.guards.permission, WEB_SEARCH) != RuleAction::Allow {
        configure(codex, "web_search", &json!("disabled"));
    }
}

fn configure_hooks(codex: &mut Invocation) {
    let mut trusted = serde_json::Map::new();
    for hook in HOOKS {
        let handlers = json!([{ "hooks": [hook.definition()] }]);
        configure(codex, &format!("hooks.{}", hook.event), &handlers);
        let place = format!("/<session-flags>/config.toml:{}:0:0", hook.trust_name);
        trusted.insert(place, json!({ "trusted_hash": hook.fingerprint() }));
    }
    // This vouches for our own hooks alone, and for this launch alone.
    configure(codex, "hooks.state", &trusted.into());
}

impl CodexHook {
    const fn new(event: &'static str, trust_name: &'static str) -> Self {
        Self {
            event,
            trust_name,
            timeout_seconds: 60,
            adds_context: false,
        }
    }

    const fn adding_context(self) -> Self {
        Self {
            adds_context: true,
            ..self
        }
    }

    /// Its keys are sorted, as the fingerprint needs them.
    fn definition(&self) -> Value {
        let mut definition = json!({
            "async": false,
            "command": hooks::SHELL_COMMAND,
            "timeout": self.timeout_seconds,
            "type": "command",
        });
        if self.adds_context {
            definition["additionalContextLimit"] = 0.into();
        }
        definition.sort_all_objects();
        definition
    }

    /// How Codex recognises a hook that it has been told to trust.
    fn fingerprint(&self) -> String {
        let hashed = json!({ "event_name": self.trust_name, "hooks": [self.definition()] });
        let digest = Sha256::digest(hashed.to_string());
        format!("sha256:{:02x}", digest.iter().format(""))
    }
}

/// An inline TOML value. Its strings, numbers and booleans are written as JSON's are.
fn toml(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(toml).join(",")),
        Value::Object(members) => {
            let mut pairs = members
                .iter()
                .map(|(key, item)| format!("{}={}", json!(key), toml(item)));
            format!("{{{}}}", pairs.join(","))
        }
        scalar => scalar.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::spec::RunnerSpec;
    use crate::runner::samples::SampleAttempt;

    #[test]
    fn the_sandbox_follows_the_access_unless_the_user_chose_one() {
        let mut attempt = SampleAttempt::new(RunnerSpec::Codex { args: Vec::new() });
        assert_eq!(
            attempt.invocation().value_of("--sandbox"),
            Some("read-only")
        );
        attempt.spec.task.access = Access::Write;
        assert_eq!(
            attempt.invocation().value_of("--sandbox"),
            Some("workspace-write")
        );
        let args = vec!["-s".into(), "read-only".into()];
        attempt.agent().runner = RunnerSpec::Codex { args };
        assert_eq!(attempt.invocation().value_of("--sandbox"), None);
    }

    #[test]
    fn its_own_sandbox_gives_way_to_ours_only_where_the_two_cannot_nest() {
        let task = SampleAttempt::new(RunnerSpec::Codex { args: Vec::new() })
            .spec
            .task;
        for (can_nest, mode) in [(true, "read-only"), (false, "danger-full-access")] {
            let mut codex = Invocation::default();
            let args = UserArgs::new(&["--full-auto".to_owned()]);
            add_args_inside_our_sandbox(&mut codex, args, &task, can_nest);
            assert_eq!(codex.value_of("--sandbox"), Some(mode));
            assert!(!codex.args.contains(&"--full-auto".into()));
        }
    }

    #[test]
    fn a_continued_attempt_forks_the_latest_session() {
        let attempt = SampleAttempt::new(RunnerSpec::Codex { args: Vec::new() });
        let header = |id| json!({ "type": "session_meta", "payload": { "id": id } });
        let session = format!("{}\n{}\n{{}}\n", header("old"), header("new"));
        std::fs::write(attempt.dir.session_path(), session).unwrap();
        let codex = attempt.invocation();
        assert_eq!(codex.args[0], "fork");
        assert_eq!(codex.value_of("--"), Some("new"));
        let prompt = codex.args.last().unwrap().to_string_lossy();
        assert!(prompt.starts_with(ABOUT_EARLIER_REPORTS), "{prompt}");
    }

    #[test]
    fn values_are_written_as_inline_toml() {
        let value = json!({ "a.b": ["x\"y", 1], "on": true });
        assert_eq!(toml(&value), r#"{"a.b"=["x\"y",1],"on"=true}"#);
    }

    #[test]
    fn codexs_own_instructions_are_not_shown_as_the_users() {
        let message =
            |text| read_item(&json!({ "type": "message", "role": "user", "content": text }));
        assert_eq!(message("<environment_context>"), None);
        assert_eq!(
            message("<hook_prompt>go on"),
            Some(Entry::User {
                text: "<hook_prompt>go on".into()
            })
        );
    }

    #[test]
    fn a_task_that_completes_with_an_error_is_a_failed_turn() {
        let event = |error: Value| {
            let payload = json!({ "type": "task_complete", "error": error });
            let line = json!({ "type": "event_msg", "payload": payload });
            Codex { args: &[] }.read_line(&line).event
        };
        assert_eq!(event(json!(null)), None);
        assert_eq!(
            event(json!({ "message": "401" })),
            Some(AgentEvent::TurnFailed {
                error: "401".into()
            })
        );
    }

    #[test]
    fn no_argument_takes_the_read_only_sandbox_from_a_reader() {
        for (line, writers_sandbox) in [
            (
                "-c sandbox_workspace_write.network_access=true",
                Some("workspace-write"),
            ),
            ("--add-dir /unsafe", Some("workspace-write")),
            ("-c sandbox_mode=unsafe", None),
            ("--sandbox=unsafe", None),
            ("--yolo", None),
        ] {
            let args = line.split(' ').map(str::to_owned).collect();
            let mut attempt = SampleAttempt::new(RunnerSpec::Codex { args });
            let reader = attempt.invocation();
            assert_eq!(reader.value_of("--sandbox"), Some("read-only"), "{line}");
            let all = format!("{:?}", reader.args);
            assert!(!all.contains("unsafe") && !all.contains("--yolo"), "{line}");
            attempt.spec.task.access = Access::Write;
            assert_eq!(
                attempt.invocation().value_of("--sandbox"),
                writers_sandbox,
                "{line}"
            );
        }
    }
}
