//! The settings and the system prompt of one launch. Claude Code heeds only the last of each on its
//! command line, so ours and the user's are joined.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::model::attempt::AttemptSpec;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::runner::hooks::{WAKE_FILE, WAKE_TEXT, claude_settings_path, confirming_hook};
use crate::runner::user_args::UserArgs;
use crate::runner::{InvocationContext, TOOL_TIMEOUT_SECONDS};
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

const HOOKS: [&str; 11] = [
    "SessionStart",
    "CwdChanged",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolBatch",
    "PermissionRequest",
    "Notification",
    "SubagentStart",
    "SubagentStop",
    "Stop",
    "StopFailure",
];

/// Takes each `--settings` out of `args`, and returns what they set together.
pub fn take_given_settings(args: &mut UserArgs, cwd: &Path) -> Result<Value> {
    let mut all = json!({});
    for given in args.take(&["--settings"]) {
        let text = if given.trim_start().starts_with('{') {
            given
        } else {
            read_file(&cwd.join(given))?
        };
        let settings = serde_json::from_str(&text)
            .map_err(|fault| refusal(&format!("is not a JSON object: {fault}")))?;
        merge(&mut all, Value::Object(settings));
    }
    if all["disableAllHooks"] == true {
        return Err(refusal("sets disableAllHooks, and a task needs our hooks"));
    }
    Ok(all)
}

fn refusal(complaint: &str) -> Error {
    let message = format!("the --settings in runners.claude.args {complaint}");
    Error::new(Code::InvalidInput, message)
}

/// Writes `parts` and our hooks as one file of settings, and returns its path. The user's part may
/// hold a key, which a command line would show to everyone.
pub fn write_settings(attempt: &InvocationContext<'_>, parts: [Value; 2]) -> Result<PathBuf> {
    let mut settings = hook_settings(attempt.own_program, attempt.spec);
    if attempt.spec.has_guards_in_hooks() {
        // Claude Code reads the project's settings again when they change, and the agent can change them.
        settings["disableAllHooks"] = false.into();
    }
    for part in parts {
        merge(&mut settings, part);
    }
    let path = claude_settings_path(attempt.dir);
    files::write_json(&path, &settings, Durability::Cached)?;
    Ok(path)
}

/// Takes out of `args` what they add to the system prompt. Returns a file that holds that and ours.
pub fn system_prompt(dir: &AttemptDir, args: &mut UserArgs, cwd: &Path) -> Result<PathBuf> {
    let mut parts = args.take(&["--append-system-prompt"]);
    for file in args.take(&["--append-system-prompt-file"]) {
        parts.push(read_file(&cwd.join(file))?);
    }
    if parts.is_empty() {
        return Ok(dir.system_prompt_path());
    }
    parts.push(read_file(&dir.system_prompt_path())?);
    let path = dir.path().join("claude-system-prompt.md");
    files::write(&path, parts.join("\n\n").as_bytes(), Durability::Cached)?;
    Ok(path)
}

fn read_file(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).at("read", path)
}

/// Makes each of [`HOOKS`] call this program, and a change to [`WAKE_FILE`] start a turn.
fn hook_settings(own_program: &Path, spec: &AttemptSpec) -> Value {
    let command =
        json!({ "type": "command", "command": own_program, "args": ["internal", "hook"] });
    let mut hooks = serde_json::Map::new();
    for event in HOOKS {
        hooks.insert(event.into(), json!([{ "hooks": [command] }]));
    }
    if spec.task.guards.tool_timeout.is_some() {
        for event in ["PostToolUse", "PostToolUseFailure"] {
            hooks.insert(event.into(), json!([{ "hooks": [command] }]));
        }
    }
    if spec.has_call_guards() {
        // A call may be held for a person, and would run if its hook timed out.
        hooks["PreToolUse"][0]["hooks"][0]["timeout"] = TOOL_TIMEOUT_SECONDS.into();
    }
    // A hook with `asyncRewake` that exits with 2 wakes an idle agent, and its stderr is the prompt.
    let wake = json!({
        "type": "command",
        "command": "/bin/sh",
        "args": ["-c", r#"echo "$0" >&2; exit 2"#, WAKE_TEXT],
        "asyncRewake": true,
        "rewakeMessage": "Note:",
        "rewakeSummary": WAKE_TEXT,
    });
    let on_change = json!([{ "matcher": WAKE_FILE, "hooks": [wake] }]);
    hooks.insert("FileChanged".into(), on_change);
    let mut settings = json!({ "hooks": hooks });
    merge(
        &mut settings,
        json!({ "hooks": { "UserPromptSubmit": [confirming_hook()] } }),
    );
    settings
}

/// Objects are merged and lists are joined. Any other value of `addition` replaces the one in `base`.
fn merge(base: &mut Value, addition: Value) {
    match (base, addition) {
        (Value::Object(base), Value::Object(members)) => {
            for (key, member) in members {
                merge(base.entry(key).or_insert(Value::Null), member);
            }
        }
        (Value::Array(base), Value::Array(items)) => base.extend(items),
        (Value::Object(_) | Value::Array(_), Value::Null) => {}
        (base, other) => *base = other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(args: &[&str], cwd: &Path) -> Result<Value> {
        let args: Vec<_> = args.iter().map(|arg| (*arg).to_owned()).collect();
        take_given_settings(&mut UserArgs::new(&args), cwd)
    }

    #[test]
    fn settings_from_a_file_and_from_text_are_joined() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("s.json"), r#"{"a": {"b": [1], "c": 1}}"#).unwrap();
        let args = [
            "--settings",
            "s.json",
            r#"--settings={"a": {"b": [2], "c": 2}}"#,
        ];
        let joined = given(&args, folder.path()).unwrap();
        assert_eq!(joined, json!({ "a": { "b": [1, 2], "c": 2 } }));
    }

    #[test]
    fn settings_that_are_missing_or_broken_or_silence_hooks_are_refused() {
        for (settings, complaint) in [
            ("absent.json", "absent.json"),
            ("{broken", "not a JSON object"),
            (r#"{"disableAllHooks": true}"#, "disableAllHooks"),
        ] {
            let error = given(&["--settings", settings], Path::new("/project")).unwrap_err();
            assert!(error.message.contains(complaint), "{}", error.message);
        }
    }
}
