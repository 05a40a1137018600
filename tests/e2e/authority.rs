//! Who may allow what: a project against its user, a workflow against its list, and the limits on models.

use serde_json::{Value, json};

use crate::support::model::Step;
use crate::support::sandbox::{Sandbox, column, contents, with};
use crate::support::{assert_contains, text};

fn user_settings(sandbox: &Sandbox, settings: Value) {
    let settings = with(settings, json!({ "mux": "headless" }));
    sandbox.write_home(".pi/agent/herdr-subagents.json", settings.to_string());
}

/// The refusals among the events of all the project's runs.
fn refusals(sandbox: &Sandbox) -> Vec<String> {
    let records = contents(sandbox.project.join(".pi/herdr-subagents/runs"));
    let logs = records
        .iter()
        .filter(|(path, _)| path.ends_with("events.jsonl"));
    logs.flat_map(|(_, text)| text.lines())
        .filter(|line| line.contains("\"refused\""))
        .map(str::to_owned)
        .collect()
}

#[test]
fn a_project_narrows_the_users_ceilings_and_never_widens_them() {
    let sandbox = Sandbox::new();
    let users = json!({
        "maxAccess": "read", "maxThinking": "low", "maxDepth": 1, "maxConcurrency": 2, "maxTasksPerScript": 9,
        "allowedAgents": ["explorer", "analyst"],
    });
    user_settings(&sandbox, users);
    sandbox.settings(json!({
        "maxAccess": "write", "maxThinking": "max", "maxDepth": 3, "maxConcurrency": 8, "maxTasksPerScript": 5,
        "allowedAgents": ["explorer", "worker"],
    }));
    let shown = sandbox.cli(&["config", "--json"]).exits(0);
    let settings = shown.json()["settings"].take();
    let keys = [
        "maxAccess",
        "maxThinking",
        "maxDepth",
        "maxConcurrency",
        "maxTasksPerScript",
        "allowedAgents",
    ];
    let values = keys.map(|key| settings[key]["value"].clone());
    assert_eq!(json!(values), json!(["read", "low", 1, 2, 5, ["explorer"]]));
    for words in [
        "a maxAccess above your own \"read\"",
        "allowedAgents (worker)",
    ] {
        assert_contains(&shown.stderr, words);
    }
    let writer = sandbox.tasks(json!({ "command": "true", "access": "write" }));
    assert_contains(sandbox.cli(&["run", &writer]).exits(2).stderr, "maxAccess");
}

#[test]
fn a_projects_extensions_load_only_where_pi_trusts_it_and_never_displace_the_users() {
    let sandbox = Sandbox::new();
    let marking = |name: &str| {
        let mark = json!(sandbox.root().join(name));
        format!("import fs from 'node:fs'; fs.writeFileSync({mark}, ''); export default () => {{}}")
    };
    let projects = ["default", "override", "persona", "pi-override"];
    for name in projects {
        sandbox.write(format!("{name}.js"), marking(name));
    }
    sandbox.write_home(".pi/agent/guard.js", marking("users"));
    user_settings(&sandbox, json!({ "defaultExtensions": ["guard.js"] }));
    let personas = json!({ "explorer": { "extensions": ["override.js"] } });
    sandbox.settings(json!({ "defaultExtensions": ["default.js"], "personas": personas }));
    sandbox.write(
        ".pi/herdr-subagents/agents/own.md",
        "---\nextensions: persona.js\n---\n",
    );
    sandbox.write_home(
        ".pi/agent/agents/theirs.md",
        "---\nname: theirs\ndescription: x\n---\n",
    );
    let overrides = json!({ "theirs": { "extensions": ["pi-override.js"] } });
    sandbox.write(
        ".pi/settings.json",
        json!({ "subagents": { "agentOverrides": overrides } }).to_string(),
    );
    let tasks =
        ["explorer", "own", "theirs"].map(|agent| json!({ "agent": agent, "prompt": "MARK" }));
    let tasks = sandbox.tasks(json!(tasks));
    sandbox
        .model
        .script("MARK", vec![Step::report("ok", "ok"); 6]);
    let loaded = || projects.map(|name| sandbox.root().join(name).exists());

    let notices = sandbox.cli(&["run", &tasks]).exits(0).stderr;
    assert_contains(notices, "are left out: default.js");
    sandbox.cli(&["doctor"]);
    assert_eq!(loaded(), [false; 4]);
    assert!(sandbox.root().join("users").exists());

    let trust = json!({ sandbox.project.to_str().unwrap(): true });
    sandbox.write_home(".pi/agent/trust.json", trust.to_string());
    sandbox.cli(&["run", &tasks]).exits(0);
    assert_eq!(loaded(), [true; 4]);
}

#[test]
fn a_script_that_lists_its_commands_runs_no_others_whatever_its_arguments() {
    let sandbox = Sandbox::new();
    let script = r#"// @commands ["touch listed"]
await runs.run("a", { command: args.line, gate: args.gate, env: args.path && { PATH: args.path } });"#;
    sandbox.write(".pi/herdr-subagents/workflows/fixed.js", script);
    let run = |args: &[&str], code| {
        let args = args.iter().flat_map(|arg| ["--arg", arg]);
        let words: Vec<&str> = ["run", "--workflow", "fixed"]
            .into_iter()
            .chain(args)
            .collect();
        sandbox.json(&words, code)
    };
    for (args, words) in [
        (
            &["line=touch listed; touch other"][..],
            "not among the workflow's commands",
        ),
        (
            &["line=touch listed", "gate=touch other"],
            "not among the workflow's commands",
        ),
        (
            &["line=touch listed", "path=/tmp"],
            "may not set environment variables",
        ),
    ] {
        assert_contains(text(&run(args, 1)["error"]), words);
    }
    assert_contains(
        text(&sandbox.json(&["retry", "last"], 1)["error"]),
        "may not set",
    );
    assert_eq!(refusals(&sandbox).len(), 4);
    assert_eq!(
        sandbox.git(&["status", "--porcelain", "listed", "other"]),
        ""
    );
    run(&["line=touch listed"], 0);
    assert!(sandbox.project.join("listed").exists());
}

#[test]
fn a_task_file_that_lists_its_commands_is_refused_before_it_starts() {
    let sandbox = Sandbox::new();
    let file = json!({ "commands": [["touch", "listed"]], "tasks": [{ "command": ["touch", "{{args.name}}"] }] });
    sandbox.write(".pi/herdr-subagents/workflows/fixed.json", file.to_string());
    let refusal = sandbox.refusal(
        &["run", "--workflow", "fixed", "--arg", "name=other"],
        2,
        "forbidden",
    );
    assert_contains(refusal, "it may run only: touch listed");
    sandbox.json(&["run", "--workflow", "fixed", "--arg", "name=listed"], 0);
    assert!(sandbox.project.join("listed").exists() && !sandbox.project.join("other").exists());
}

#[test]
fn limits_on_models_cover_defaults_fallbacks_flags_and_both_settings_files() {
    let sandbox = Sandbox::new();
    user_settings(
        &sandbox,
        json!({ "allowedModels": ["scripted/*"], "deniedModels": ["backup"] }),
    );
    sandbox.settings(json!({ "allowedModels": ["*"], "deniedModels": [] }));
    for (fields, words) in [
        (
            json!({ "model": "other/main" }),
            "allowedModels does not allow",
        ),
        (
            json!({ "fallbackModels": ["scripted/backup:high"] }),
            "deniedModels denies",
        ),
        (json!({ "deniedModels": ["*/main"] }), "\"scripted/main\""),
        (json!({ "runner": "claude" }), "cannot be enforced"),
    ] {
        let tasks = sandbox.tasks(with(json!({ "prompt": "MARK" }), fields));
        assert_contains(
            sandbox.cli(&["run", &tasks, "--dry-run"]).exits(2).stderr,
            words,
        );
    }
    sandbox.model.script("MARK", [Step::report("ok", "ok")]);
    sandbox.run(json!({ "prompt": "MARK" }), 0);
    let again = [
        "continue",
        "last",
        "1",
        "more",
        "--model",
        "scripted/backup",
    ];
    assert_contains(sandbox.refusal(&again, 2, "forbidden"), "deniedModels");
}

#[test]
fn a_denied_model_is_not_reached_through_a_part_of_its_name() {
    let sandbox = Sandbox::new();
    sandbox.settings(json!({ "deniedModels": ["*/backup"] }));
    let run = sandbox.run(json!({ "prompt": "MARK", "model": "back" }), 1);
    assert_contains(
        text(&run["tasks"][0]["error"]),
        "\"scripted/backup\", which deniedModels",
    );
    assert!(sandbox.model.all_requests().is_empty());
    assert_eq!(refusals(&sandbox).len(), 1);
}

#[test]
fn a_denied_model_that_a_script_asks_for_is_in_the_events_though_the_script_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.settings(json!({ "deniedModels": ["backup"] }));
    let script = r#"await runs.run("a", { task: "x", model: "scripted/backup" }).catch(() => {});"#;
    sandbox.write("flow.js", script);
    sandbox.cli(&["run", "flow.js"]).exits(0);
    assert_contains(refusals(&sandbox).concat(), "deniedModels");
}

#[test]
fn claude_code_and_codex_run_an_allowed_model_and_never_a_denied_one() {
    let sandbox = Sandbox::with_agents(true);
    sandbox.settings(json!({ "allowedModels": ["good-*"] }));
    for runner in ["claude", "codex"] {
        let marker = format!("MARK-{runner}");
        let task = json!({ "runner": runner, "prompt": marker, "model": "good-1" });
        let tasks = sandbox.tasks(with(task.clone(), json!({ "fallbackModels": ["bad-1"] })));
        assert_contains(sandbox.cli(&["run", &tasks]).exits(2).stderr, "\"bad-1\"");
        assert!(sandbox.model.requests(&marker).is_empty());
        sandbox.model.script(&marker, [Step::report("ok", "ok")]);
        sandbox.run(task, 0);
    }
}

#[test]
fn a_nested_run_keeps_the_limits_on_models_though_the_settings_change() {
    let sandbox = Sandbox::new();
    sandbox.settings(json!({ "maxDepth": 2, "deniedModels": ["backup"] }));
    let line = r#"echo '{"maxDepth": 2}' > .pi/herdr-subagents.json
herdr-subagents run --prompt x --model scripted/backup"#;
    let run = sandbox.run(json!({ "command": line }), 1);
    assert_contains(column(&run, "error").to_string(), "deniedModels");
}
