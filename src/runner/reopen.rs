//! Starts a settled task's agent again, for a person to talk to.
//!
//! The command line is the one that a further attempt would get, so the model, the tools and the
//! access are the task's. What serves only to finish a task is taken out of it: the prompt, and our tools.
//! The conversation goes on in a folder of its own, laid out like an attempt's.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;

use super::hooks::{self, Hook};
use super::{Invocation, InvocationContext, Style};
use crate::model::attempt::AttemptSpec;
use crate::model::error::Result;
use crate::model::spec::{Access, AgentSpec, RunnerSpec};
use crate::process::environment::Environment;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

/// Names the folder of the reopened conversation, for the agent's hooks.
pub const FOLDER_VARIABLE: &str = "HERDR_SUBAGENTS_OPENED";

/// Holds the path of the file in which the agent kept the latest conversation.
const TRANSCRIPT_POINTER: &str = "transcript-path";
/// Tells a hook which runner it is called by.
const RUNNER_FILE: &str = "runner.json";
/// The system prompt, for an agent that has no flag for one and gets it from a hook.
const HOOK_CONTEXT: &str = "hook-context.md";

/// How the arguments that start our tool server read, both in JSON and in TOML.
const TOOL_SERVER_ARGS: &str = r#"["internal","tools"]"#;

const OWN_TOOLS: [&str; 3] = ["subagent_report", "subagent_ask", "subagent_progress"];

const INSTRUCTIONS: &str = "\
# Talking with the user

The task that this conversation began with is over, and so are the rules on how to end it and whom to ask. The user is \
now here and reads what you write. Answer in prose, and ask them directly.";

const READ_ONLY: &str =
    "You may only read here. Do not create, change or delete files, through the shell either.";

const IN_WORKTREE: &str = "You are in a Git worktree of the project. When the user leaves, its changes are saved to its \
branch, so stay in this folder and on this branch.";

/// Whether an agent of this runner can be reopened.
pub fn is_supported(runner: &RunnerSpec) -> bool {
    !matches!(runner, RunnerSpec::Custom { .. })
}

/// Writes `folder`, and returns how to start the agent in it. The conversation goes on from where
/// an earlier call left it there, or else from a copy of `original`.
pub fn invocation(
    folder: &AttemptDir,
    original: &Path,
    spec: &AttemptSpec,
    agent: &AgentSpec,
    own_program: &Path,
    environment: &Environment,
) -> Result<Invocation> {
    let runner = super::of(&agent.runner);
    keep_conversation(folder)?;
    let mut session = match files::read(&folder.session_path())? {
        Some(copy) => copy,
        None => files::read(original)?.unwrap_or_default(),
    };
    // A killed agent may have left half a line.
    let last_break = session.iter().rposition(|byte| *byte == b'\n');
    session.truncate(last_break.map_or(0, |position| position + 1));
    let session = runner.rewrite_cwd(session, &spec.task.cwd);
    files::write(&folder.session_path(), &session, Durability::Synced)?;

    let system_prompt = system_prompt(spec, agent);
    let mut prompt_paths = vec![folder.system_prompt_path()];
    if let Style::Hooked {
        prompt_by_hook: true,
    } = runner.style()
    {
        prompt_paths.push(folder.path().join(HOOK_CONTEXT));
    }
    for path in prompt_paths {
        files::write(&path, system_prompt.as_bytes(), Durability::Cached)?;
    }

    let spec = AttemptSpec {
        session_offset: session.len() as u64,
        ..spec.clone()
    };
    let mut agent = agent.clone();
    // A missing tool would be reported to the wrapper, and there is none.
    agent.pi.expected_tools.clear();
    let mut invocation = runner.invocation(&InvocationContext {
        dir: folder,
        spec: &spec,
        agent: &agent,
        own_program,
        environment,
        has_task: false,
    })?;
    let runner_path = folder.path().join(RUNNER_FILE);
    files::write_json(&runner_path, &agent.runner, Durability::Cached)?;
    // No prompt here is the task's, so none has to wait for our tools.
    files::create_new(&folder.prompt_sent_path())?;
    make_interactive(&mut invocation, &agent.runner);
    if hooks::confirms_our_tools(&agent.runner) {
        remove_confirming_hook(folder)?;
    }
    invocation
        .env
        .push((FOLDER_VARIABLE.into(), folder.path().into()));
    Ok(invocation)
}

fn system_prompt(spec: &AttemptSpec, agent: &AgentSpec) -> String {
    let mut paragraphs = vec![agent.persona_prompt.trim(), INSTRUCTIONS];
    if spec.task.access == Access::Read {
        paragraphs.push(READ_ONLY);
    } else if spec.task.worktree.is_some() {
        paragraphs.push(IN_WORKTREE);
    }
    paragraphs.join("\n\n").trim_start().to_owned() + "\n"
}

/// Takes the prompt and our tools out of an attempt's command line. The hooks stay, since they tell
/// where the conversation is kept.
fn make_interactive(invocation: &mut Invocation, runner: &RunnerSpec) {
    invocation.stdin = None;
    let args = &mut invocation.args;
    match runner {
        RunnerSpec::Pi => {
            remove_options(args, "--extension", |path| {
                path.ends_with("/herdr-subagents.ts")
            });
            remove_from_list(args, "--tools", |tool| OWN_TOOLS.contains(&tool));
        }
        RunnerSpec::Claude { .. } => {
            remove_options(args, "--mcp-config", |json| json.contains(TOOL_SERVER_ARGS));
            remove_from_list(args, "--disallowedTools", |tool| tool == "AskUserQuestion");
            remove_options(args, "--disallowedTools", str::is_empty);
        }
        RunnerSpec::Codex { .. } => {
            remove_options(args, "-c", |setting| setting.contains(TOOL_SERVER_ARGS));
            // The prompt comes last.
            args.pop();
        }
        // The others leave both out by themselves when there is no task.
        _ => {}
    }
}

/// That hook would fail at every prompt, now that there is no server of our tools.
fn remove_confirming_hook(folder: &AttemptDir) -> Result<()> {
    let path = hooks::claude_settings_path(folder);
    let mut settings: serde_json::Value = files::read_json(&path)?.unwrap_or_default();
    let on_prompt = settings.pointer_mut("/hooks/UserPromptSubmit");
    if let Some(serde_json::Value::Array(entries)) = on_prompt {
        entries.retain(|entry| *entry != hooks::confirming_hook());
    }
    files::write_json(&path, &settings, Durability::Cached)
}

/// Removes each `name VALUE` whose value `is_unwanted`.
fn remove_options(args: &mut Vec<OsString>, name: &str, is_unwanted: fn(&str) -> bool) {
    let matches = |pair: &[OsString]| pair[0] == name && is_unwanted(&pair[1].to_string_lossy());
    while let Some(position) = args.windows(2).position(matches) {
        args.drain(position..position + 2);
    }
}

/// Removes items from the list with commas that follows the first `name`.
fn remove_from_list(args: &mut [OsString], name: &str, is_unwanted: fn(&str) -> bool) {
    let Some(list) = args.iter_mut().skip_while(|arg| *arg != name).nth(1) else {
        return;
    };
    let written = list.to_string_lossy().into_owned();
    let mut kept = written.split(',').filter(|item| !is_unwanted(item));
    *list = kept.join(",").into();
}

/// Handles one hook of a reopened agent, and returns the reply if there is one.
pub fn hook(folder: &AttemptDir, event: &Value) -> Result<Option<Value>> {
    let runner: RunnerSpec = files::require_json(&folder.path().join(RUNNER_FILE))?;
    let translation = super::of(&runner).translate_hook(event.clone(), folder);
    let event = &translation.event.unwrap_or_default();
    match Hook::of(event) {
        Some(Hook::SessionStarted { .. }) => {
            let context = files::read_text(&folder.path().join(HOOK_CONTEXT))?;
            Ok(context.map(|text| hooks::add_context(event, &text)))
        }
        // Only now is there a conversation that is newer than the copy.
        Some(Hook::PromptSubmitted) => {
            if let Some(path) = event["transcript_path"].as_str() {
                let pointer = folder.path().join(TRANSCRIPT_POINTER);
                files::write(&pointer, path.as_bytes(), Durability::Synced)?;
            }
            Ok(None)
        }
        _ => Ok(None),
    }
}

/// Copies the latest conversation into `folder`, if the agent kept it in a place of its own.
pub fn keep_conversation(folder: &AttemptDir) -> Result<()> {
    let Some(path) = files::read_text(&folder.path().join(TRANSCRIPT_POINTER))? else {
        return Ok(());
    };
    match files::read(&PathBuf::from(path))? {
        Some(session) if !session.is_empty() => {
            files::write(&folder.session_path(), &session, Durability::Synced)
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::samples::SampleAttempt;

    fn reopened(runner: RunnerSpec) -> Invocation {
        let mut attempt = SampleAttempt::new(runner.clone());
        attempt.agent().model = Some("chosen".into());
        let header = r#"{"type":"session_meta","payload":{"id":"earlier"}}"#;
        std::fs::write(attempt.dir.session_path(), format!("{header}\n")).unwrap();
        let mut invocation = attempt.invocation();
        make_interactive(&mut invocation, &runner);
        invocation
    }

    #[test]
    fn claude_code_keeps_its_model_and_access_and_loses_its_prompt_and_our_tools() {
        let claude = reopened(RunnerSpec::Claude { args: Vec::new() });
        assert_eq!(claude.value_of("--model"), Some("chosen"));
        assert_eq!(claude.value_of("--mcp-config"), None);
        assert_eq!(claude.stdin, None);
        let withheld = claude.value_of("--disallowedTools").unwrap();
        assert!(withheld.contains("Write") && !withheld.contains("AskUserQuestion"));
    }

    #[test]
    fn codex_forks_the_conversation_with_no_prompt_and_no_tool_server() {
        let codex = reopened(RunnerSpec::Codex { args: Vec::new() });
        assert_eq!(codex.value_of("--sandbox"), Some("read-only"));
        assert_eq!(codex.args.last().unwrap(), "earlier");
        let mut args = codex.args.iter().map(|arg| arg.to_string_lossy());
        assert!(!args.any(|arg| arg.starts_with("mcp_servers.")));
    }

    #[test]
    fn pi_keeps_the_personas_tools_and_extensions_and_loses_ours() {
        let args =
            "--extension /c/pi/herdr-subagents.ts --extension own.ts --tools read,subagent_report";
        let mut pi = Invocation {
            args: args.split(' ').map(Into::into).collect(),
            ..Invocation::default()
        };
        make_interactive(&mut pi, &RunnerSpec::Pi);
        assert_eq!(pi.args, ["--extension", "own.ts", "--tools", "read"]);
    }
}
