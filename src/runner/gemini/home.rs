//! The stand-in for Gemini CLI's home folder, which is the only way to give one launch hooks and tools.
//!
//! It has a link to each entry of the user's `.gemini`, so their settings and their login hold. Only
//! its folders of extensions and of policies are its own, and each has ours beside theirs.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::dialect::HOOKS;
use crate::model::error::{IoContext, Result};
use crate::model::spec::Access;
use crate::model::vars;
use crate::runner::user_args::UserArgs;
use crate::runner::{
    Invocation, InvocationContext, TOOL_SERVER, TOOL_TIMEOUT_SECONDS, hooks, reopen, user_settings,
};
use crate::store::files::{self, Durability};

const HOME_VARIABLE: &str = "GEMINI_CLI_HOME";
const TRUST_FILE_VARIABLE: &str = "GEMINI_CLI_TRUSTED_FOLDERS_PATH";
const EXTENSION: &str = "herdr-subagents";
const POLICY_FILE: &str = "herdr-subagents.toml";
/// Linked even while they are missing, so that a login in the pane is saved in the user's folder.
const LOGIN_FILES: [&str; 4] = [
    "oauth_creds.json",
    "google_accounts.json",
    "gemini-credentials.json",
    "mcp-oauth-tokens.json",
];
/// Where Gemini keeps its sessions. A sandbox lets it write only in its own.
const SESSION_ENTRIES: [&str; 3] = ["tmp", "history", "projects.json"];
/// What Gemini reads from a home folder, beside `.gemini`.
const HOME_ENTRIES: [&str; 2] = [".agents", ".env"];
/// The first two would wait for somebody who is looking at the pane. A subagent's hooks could not be
/// told from the agent's, and its tokens would not be counted.
const UNFIT_FOR_A_TASK: [&str; 3] = ["ask_user", "enter_plan_mode", "invoke_agent"];
const WRITING_TOOLS: [&str; 2] = ["write_file", "replace"];

/// Makes the stand-in, and points `gemini` at it.
pub fn set_up(
    attempt: &InvocationContext<'_>,
    args: &mut UserArgs,
    gemini: &mut Invocation,
) -> Result<()> {
    let users_home = match attempt.variable(HOME_VARIABLE) {
        Some(folder) => PathBuf::from(folder),
        None => attempt.home(),
    };
    let users = users_home.join(".gemini");
    if attempt.has_task {
        let projects = attempt.spec.task.cwd.join(".gemini");
        let paths = [&users, &projects].map(|folder| folder.join("settings.json"));
        user_settings::check_hooks_are_on(&paths, turns_our_hooks_off)?;
    }
    let is_confined = attempt.spec.task.guards.sandbox.is_some();
    let home = if is_confined {
        attempt.dir.child_folder().join("gemini-home")
    } else {
        attempt.dir.path().join("gemini-home")
    };
    let own = home.join(".gemini");
    // A reopened conversation has the stand-in of the last visit.
    files::remove_dir(&home)?;
    link_entries(&users, &own, |name| {
        let is_own = matches!(name, "extensions" | "policies");
        !(is_own || LOGIN_FILES.contains(&name) || is_confined && SESSION_ENTRIES.contains(&name))
    })?;
    for name in LOGIN_FILES {
        link(&users.join(name), &own.join(name))?;
    }
    let settings = files::read_text(&users.join("settings.json"))?.unwrap_or_default();
    // Gemini takes the stand-in for the `~` in a path of its settings.
    link_entries(&users_home, &home, |name| {
        let is_named = settings.contains(&format!("~/{name}"));
        name != ".gemini" && (HOME_ENTRIES.contains(&name) || is_named)
    })?;
    let extensions = own.join("extensions");
    link_entries(&users.join("extensions"), &extensions, |name| {
        name != EXTENSION
    })?;
    write_extension(attempt, &extensions.join(EXTENSION))?;

    let our_policy = write_policies(&users.join("policies"), &own.join("policies"))?;
    let named = named_policies(args, &settings);
    // Once any policy is named, Gemini no longer looks in the folder.
    if !named.is_empty() {
        for policy in named {
            gemini.option("--policy", policy);
        }
        gemini.option("--policy", our_policy);
    }

    let trust_file = match attempt.variable(TRUST_FILE_VARIABLE) {
        Some(file) => PathBuf::from(file),
        None => users.join("trustedFolders.json"),
    };
    if let Some(worktree) = &attempt.spec.task.worktree
        && is_trusted(&worktree.repository, &trust_file)
    {
        gemini.arg("--skip-trust");
    }
    gemini.set_variable(TRUST_FILE_VARIABLE, trust_file);
    gemini.set_variable(HOME_VARIABLE, home);
    Ok(())
}

fn turns_our_hooks_off(settings: &Value) -> bool {
    let hooks = &settings["hooksConfig"];
    let mut disabled = hooks["disabled"].as_array().into_iter().flatten();
    hooks["enabled"] == false || disabled.any(|name| name == EXTENSION)
}

/// Makes the folder `to`, with a link to each entry of `from` whose name is wanted.
fn link_entries(from: &Path, to: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
    files::create_dir(to)?;
    for entry in std::fs::read_dir(from).into_iter().flatten().flatten() {
        if is_wanted(&entry.file_name().to_string_lossy()) {
            link(&entry.path(), &to.join(entry.file_name()))?;
        }
    }
    Ok(())
}

fn link(target: &Path, link: &Path) -> Result<()> {
    symlink(target, link).at("create", link)
}

fn write_extension(attempt: &InvocationContext<'_>, folder: &Path) -> Result<()> {
    // Gemini may keep its own variables from a hook or a server, but passes on those named for it.
    let mut env = Map::new();
    for name in [vars::ATTEMPT_DIR, vars::LINEAGE] {
        if let Some(value) = attempt.variable(name).filter(|_| attempt.has_task) {
            env.insert(name.into(), value.into());
        }
    }
    let mut withheld = Vec::new();
    if attempt.spec.task.access == Access::Read {
        withheld.extend(WRITING_TOOLS);
    }
    let program = attempt.own_program.to_string_lossy();
    let mut servers = json!({});
    if attempt.has_task {
        withheld.extend(UNFIT_FOR_A_TASK);
        servers[TOOL_SERVER] = json!({
            "command": program,
            "args": ["internal", "tools"],
            "env": env,
            "timeout": TOOL_TIMEOUT_SECONDS * 1000,
        });
    } else {
        let folder = attempt.dir.path().to_string_lossy();
        env.insert(reopen::FOLDER_VARIABLE.into(), folder.into());
    }
    let manifest = json!({
        "name": EXTENSION,
        "version": "1.0.0",
        "mcpServers": servers,
        "excludeTools": withheld,
    });
    env.insert(vars::BIN.into(), program.into());
    // A call may be held for a person, and Gemini runs one whose hook has timed out.
    let handler = json!({
        "name": EXTENSION,
        "type": "command",
        "command": hooks::SHELL_COMMAND,
        "env": env,
        "timeout": TOOL_TIMEOUT_SECONDS * 1000,
    });
    let mut handlers = Map::new();
    for event in HOOKS {
        handlers.insert(event.into(), json!([{ "hooks": [handler] }]));
    }
    let system_prompt = files::read_text(&attempt.dir.system_prompt_path())?.unwrap_or_default();

    files::create_dir(&folder.join("hooks"))?;
    for (name, text) in [
        ("gemini-extension.json", manifest.to_string()),
        ("hooks/hooks.json", json!({ "hooks": handlers }).to_string()),
        ("GEMINI.md", without_imports(system_prompt)),
    ] {
        files::write(&folder.join(name), text.as_bytes(), Durability::Cached)?;
    }
    Ok(())
}

/// In a context file, Gemini takes a word that starts with `@` for a file to import, except inside code.
fn without_imports(text: String) -> String {
    if !text.split_whitespace().any(|word| word.starts_with('@')) {
        return text;
    }
    let runs_of_backticks = text.split(|character| character != '`');
    let longest = runs_of_backticks.map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{text}\n{fence}\n")
}

/// Fills `own` with the user's policies, and with one that lets our tools run unasked. Returns that one's path.
fn write_policies(users: &Path, own: &Path) -> Result<PathBuf> {
    files::create_dir(own)?;
    // They are copied, because Gemini skips a link in this folder.
    for entry in std::fs::read_dir(users).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_file()) {
            files::copy_if_present(&entry.path(), &own.join(entry.file_name()))?;
        }
    }
    let rule = format!(
        "[[rule]]\nmcpName = \"{TOOL_SERVER}\"\ntoolName = \"*\"\ndecision = \"allow\"\npriority = 999\n"
    );
    let path = own.join(POLICY_FILE);
    files::write(&path, rule.as_bytes(), Durability::Cached)?;
    Ok(path)
}

/// The policies that the user's arguments name, which are taken out of `args`, or else those that their settings do.
fn named_policies(args: &mut UserArgs, settings: &str) -> Vec<String> {
    let in_args = args.take(&["--policy"]);
    if !in_args.is_empty() {
        return in_args;
    }
    let mut settings = user_settings::parse(settings).unwrap_or_default();
    serde_json::from_value(settings["policyPaths"].take()).unwrap_or_default()
}

/// True if the user has told Gemini to trust `folder`. Of the rules that cover it, the longest counts.
fn is_trusted(folder: &Path, trust_file: &Path) -> bool {
    let Value::Object(rules) = user_settings::read(trust_file) else {
        return false;
    };
    let covers = |(path, level): &(&String, &Value)| {
        let mut covered = Path::new(path);
        if *level == "TRUST_PARENT" {
            covered = covered.parent().unwrap_or(covered);
        }
        covered
            .canonicalize()
            .is_ok_and(|covered| folder.starts_with(covered))
    };
    let longest = rules
        .iter()
        .filter(covers)
        .max_by_key(|(path, _)| path.len());
    longest.is_some_and(|(_, level)| level == "TRUST_FOLDER" || level == "TRUST_PARENT")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_rule_that_covers_a_folder_decides_its_trust() {
        let root = tempfile::tempdir().unwrap();
        let work = root.path().canonicalize().unwrap().join("work");
        for name in ["mine", "theirs"] {
            std::fs::create_dir_all(work.join(name)).unwrap();
        }
        let path = |name: &str| work.join(name).display().to_string();
        let rules = json!({ path("mine"): "TRUST_PARENT", path("theirs"): "DO_NOT_TRUST" });
        let file = root.path().join("trust.json");
        assert!(!is_trusted(&work, &file));
        std::fs::write(&file, rules.to_string()).unwrap();
        assert!(is_trusted(&work.join("other"), &file));
        assert!(!is_trusted(&work.join("theirs/deep"), &file));
        assert!(!is_trusted(root.path(), &file));
    }

    #[test]
    fn a_system_prompt_is_fenced_only_if_it_would_import_something() {
        assert_eq!(without_imports("Mail a@b.c".into()), "Mail a@b.c");
        assert_eq!(
            without_imports("Use @types, ```so```".into()),
            "````\nUse @types, ```so```\n````\n"
        );
    }

    #[test]
    fn policies_named_in_arguments_outrank_those_in_settings() {
        let settings = r#"{ /* mine */ "policyPaths": ["saved.toml"] }"#;
        let mut args = UserArgs::new(&["--policy=given.toml".into()]);
        assert_eq!(named_policies(&mut args, settings), ["given.toml"]);
        assert_eq!(named_policies(&mut args, settings), ["saved.toml"]);
    }
}
