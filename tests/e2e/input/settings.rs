//! Settings and personas: which one wins, and how they are shown.

use serde_json::{Value, json};

use super::{as_saved, plan};
use crate::support::assert_contains;
use crate::support::sandbox::{Sandbox, column};

const USER_SETTINGS: &str = ".pi/agent/herdr-subagents.json";
const PROJECT_SETTINGS: &str = ".pi/herdr-subagents.json";

fn persona(sandbox: &Sandbox, name: &str) -> Value {
    let roster = sandbox.json(&["agents"], 0);
    roster["agents"]
        .as_array()
        .unwrap()
        .iter()
        .find(|agent| agent["name"] == name)
        .cloned()
        .unwrap_or_default()
}

#[test]
fn each_source_of_model_and_thinking_beats_those_below_it() {
    let sandbox = Sandbox::new();
    let chosen = |task: Value, flags: &[&str]| {
        let planned = sandbox.json(
            &[&["run", &sandbox.tasks(task), "--dry-run"], flags].concat(),
            0,
        );
        json!([
            planned["tasks"][0]["model"],
            planned["tasks"][0]["thinking"]
        ])
    };
    let plain = || json!({ "prompt": "x" });
    assert_eq!(chosen(plain(), &[]), json!([null, null]));
    sandbox.write_home(
        USER_SETTINGS,
        r#"{"defaultModel": "llama:8b", "defaultThinking": "off"}"#,
    );
    assert_eq!(chosen(plain(), &[]), json!(["llama:8b", "off"]));
    sandbox.write(
        ".pi/herdr-subagents/agents/worker.md",
        "---\nmodel: file\nthinking: minimal\n---\nWork.",
    );
    assert_eq!(chosen(plain(), &[]), json!(["file", "minimal"]));
    sandbox.write_home(
        USER_SETTINGS,
        r#"{"personas": {"worker": {"model": "user", "thinking": "low"}}}"#,
    );
    assert_eq!(chosen(plain(), &[]), json!(["user", "low"]));
    sandbox.settings(json!({ "personas": { "worker": { "model": "project" } } }));
    assert_eq!(chosen(plain(), &[]), json!(["project", "low"]));
    assert_eq!(persona(&sandbox, "worker")["model"], "project");
    assert_eq!(
        chosen(plain(), &["--model", "flag:high"]),
        json!(["flag", "high"])
    );
    assert_eq!(
        chosen(
            json!({ "prompt": "x", "model": "task:max" }),
            &["--model", "flag:high"]
        ),
        json!(["task", "max"])
    );
    let with_default = json!({ "defaults": { "model": "default" }, "tasks": [plain()] });
    assert_eq!(
        chosen(with_default, &["--model", "flag"]),
        json!(["flag", "low"])
    );
}

#[test]
fn a_flag_beats_the_file_and_the_file_beats_settings() {
    let sandbox = Sandbox::new();
    sandbox.settings(json!({ "defaultConcurrency": 2 }));
    for (in_file, flags, expected) in [
        (None, &[][..], 2),
        (Some(3), &[], 3),
        (Some(3), &["-j", "4"], 4),
    ] {
        let file = sandbox.tasks(
            json!({ "concurrency": in_file, "tasks": vec![json!({ "command": "true" }); 5] }),
        );
        assert_eq!(
            sandbox.json(&[&["run", &file, "--dry-run"], flags].concat(), 0)["effectiveConcurrency"],
            expected
        );
    }
}

#[test]
fn config_shows_each_setting_with_its_source() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("PI_CODING_AGENT_DIR", "~/moved");
    let user = sandbox.write_home(
        "moved/herdr-subagents.json",
        r#"{"maxConcurrency": 4, "maxDepth": 3, "defaultExtensions": ["npm:a"]}"#,
    );
    let loose = "// Ours.\n{\"max_depth\": \"2\", // two\n\"DefaultExtensions\": [\"npm:b\",], \"maxConcurrency\": null,\n\"maxDept\": 1}";
    for bytes in as_saved(loose) {
        let project = sandbox.write(PROJECT_SETTINGS, bytes);
        let shown = sandbox.cli(&["config", "--json"]).exits(0);
        assert_contains(
            &shown.stderr,
            "herdr-subagents.json:4: unknown field \"maxDept\"",
        );
        let settings = shown.json()["settings"].take();
        assert_eq!(
            settings["maxConcurrency"],
            json!({ "value": 4, "source": user })
        );
        assert_eq!(
            settings["maxDepth"],
            json!({ "value": 2, "source": project })
        );
        assert_eq!(settings["defaultExtensions"]["value"], json!(["npm:b"]));
        assert_eq!(
            settings["stalledWarningSeconds"],
            json!({ "value": 300, "source": "default" })
        );
    }
    assert_contains(
        sandbox
            .cli(&["run", "--prompt", "x", "--dry-run"])
            .exits(0)
            .stderr,
        "maxDept",
    );
}

#[test]
fn broken_settings_stop_new_runs_but_not_looking_or_cancelling() {
    let sandbox = Sandbox::new();
    sandbox.run(json!({ "command": "true" }), 0);
    sandbox.write(PROJECT_SETTINGS, "{\n\"maxConcurrency\": \"many\"}");
    for args in [&["run", "--prompt", "x"][..], &["config"]] {
        assert_contains(
            sandbox.refusal(args, 2, "invalid_input"),
            "herdr-subagents.json:2: \"maxConcurrency\" must be",
        );
    }
    for args in [&["status"][..], &["history"], &["cancel", "last"]] {
        sandbox.json(args, 0);
    }
}

#[test]
fn the_first_persona_found_wins() {
    let sandbox = Sandbox::new();
    let access = ["worker", "explorer", "reviewer", "analyst"]
        .map(|name| persona(&sandbox, name)["access"].take());
    assert_eq!(access, ["write", "read", "read", "read"]);
    assert_eq!(persona(&sandbox, "reviewer")["source"], "built-in");
    let user = sandbox.write_home(
        ".pi/agent/herdr-subagents/agents/reviewer.md",
        "Only a body.",
    );
    let found = persona(&sandbox, "reviewer");
    assert_eq!(
        (&found["source"], &found["access"]),
        (&json!(user), &json!("write"))
    );
    let project = sandbox.write(
        ".pi/herdr-subagents/agents/other.md",
        "---\nname: reviewer\n---\n",
    );
    assert_eq!(persona(&sandbox, "reviewer")["source"], json!(project));
    assert_contains(
        sandbox.cli(&["agents"]).exits(0).stdout,
        project.to_str().unwrap(),
    );
}

#[test]
fn a_persona_reads_the_same_however_it_was_saved() {
    let sandbox = Sandbox::new();
    let file = "---\nDescription: Use when: tests fail\nACCESS: Read # only\nexclude_tools: a, b\ntools:\n  - read\nmodel: ~\n---\nBody";
    for bytes in as_saved(file) {
        sandbox.write(".pi/herdr-subagents/agents/fixer.md", bytes);
        let found = persona(&sandbox, "fixer");
        assert_eq!(
            json!([
                found["description"],
                found["access"],
                found["excludeTools"],
                found["tools"],
                found["model"]
            ]),
            json!(["Use when: tests fail", "read", ["a", "b"], ["read"], null])
        );
    }
}

#[test]
fn a_broken_persona_stops_only_the_tasks_that_use_it() {
    let sandbox = Sandbox::new();
    sandbox.write(
        ".pi/herdr-subagents/agents/reviewer.md",
        "---\naccess: none\n---\n",
    );
    let refusal = sandbox.refusal(
        &["run", "--prompt", "x", "--agent", "reviewer"],
        2,
        "invalid_input",
    );
    assert_contains(refusal, "reviewer.md:2: \"access\" must be");
    assert_contains(sandbox.cli(&["agents"]).exits(0).stderr, "reviewer.md:2");
    assert_eq!(
        column(&plan(&sandbox, "a.yaml", "prompt: x"), "agent"),
        json!(["worker"])
    );
}
