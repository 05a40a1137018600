//! Real Claude Code and Codex children, and programs defined in the settings.

use serde_json::{Value, json};

use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, column};
use crate::support::{assert_contains, text};

const HOOKED: [&str; 2] = ["claude", "codex"];

#[test]
fn one_run_mixes_pi_claude_code_and_codex() {
    let mut sandbox = Sandbox::with_agents(true);
    let _tmux = sandbox.enter_tmux((200, 50));
    let claude_settings = sandbox.read(sandbox.home.join(".claude/settings.json"));
    let runners = [
        ("pi", "scripted/backup"),
        ("claude", "claude-scripted"),
        ("codex", "backup"),
    ];
    let prompt = |runner: &str| {
        format!(
            "/!MARK-{runner} $(touch pwned) '\"\n{}end",
            "long ".repeat(20_000)
        )
    };
    for (runner, _) in runners {
        let steps = [
            Step::call("subagent_progress", json!({ "text": "halfway" })),
            Step::report(format!("{runner} is done"), "result"),
        ];
        sandbox.model.script(&format!("MARK-{runner}"), steps);
    }
    let tasks = runners.map(|(runner, model)| json!({ "name": runner, "runner": runner, "agent": "reviewer", "model": model, "thinking": "high", "prompt": prompt(runner) }));
    let run = sandbox.run(json!({ "concurrency": 3, "tasks": tasks }), 0);
    assert_eq!(
        column(&run, "summary"),
        json!(["pi is done", "claude is done", "codex is done"])
    );
    assert_eq!(
        column(&run, "progress"),
        json!(["halfway", "halfway", "halfway"])
    );

    let [claude, codex] =
        HOOKED.map(|runner| sandbox.wait_for_request(&format!("MARK-{runner}"), 1));
    assert!(claude.mentions(&prompt("claude")) && codex.mentions(&prompt("codex")));
    assert!(
        [&claude, &codex]
            .iter()
            .all(|request| request.mentions("You find what is wrong"))
    );
    assert_eq!(
        (
            claude.model.as_str(),
            &claude.body["output_config"]["effort"]
        ),
        ("claude-scripted", &json!("high"))
    );
    assert_eq!(
        (codex.model.as_str(), &codex.body["reasoning"]["effort"]),
        ("backup", &json!("high"))
    );
    assert!(
        claude.tools.contains(&"Read".into())
            && !claude
                .tools
                .iter()
                .any(|tool| tool == "Edit" || tool == "Write")
    );
    assert!(
        codex.mentions("read-only`"),
        "{}",
        codex.system.chars().take(3000).collect::<String>()
    );
    for (task, runner) in run["tasks"].as_array().unwrap()[1..].iter().zip(HOOKED) {
        assert_eq!(
            (
                &task["usage"]["inputTokens"],
                &task["usage"]["outputTokens"]
            ),
            (&json!(200), &json!(40)),
            "{runner}"
        );
        assert_contains(
            sandbox.cli(&["logs", "last", runner]).exits(0).stdout,
            "subagent_progress halfway",
        );
    }
    assert_eq!(run["tasks"][2]["usage"]["cost"], Value::Null);
    assert_eq!(
        sandbox.read(sandbox.home.join(".claude/settings.json")),
        claude_settings
    );
    assert!(
        !sandbox
            .read(sandbox.home.join(".codex/config.toml"))
            .contains("hooks")
    );
    assert_eq!(sandbox.git(&["status", "--porcelain"]), "");
    sandbox.assert_no_children();
}

#[test]
fn they_ask_are_steered_and_go_on_in_their_conversation() {
    for runner in HOOKED {
        let sandbox = Sandbox::with_agents(true);
        sandbox.model.script(
            "FIRST",
            [
                Step::call("subagent_ask", json!({ "question": "Which?" })),
                Step::report("ok", "ok"),
            ],
        );
        let run = sandbox.start(json!({ "runner": runner, "prompt": "FIRST" }), &[]);
        assert_eq!(
            sandbox.json(&["wait", "last"], 4)["tasks"][0]["question"]["text"],
            "Which?"
        );
        assert_eq!(
            sandbox.json(&["steer", "last", "1", "mind the gap", "--wait", "0.1"], 0)["status"],
            "queued"
        );
        sandbox
            .cli(&["respond", "last", "1", "the blue one"])
            .exits(0);
        assert_eq!(
            run.finish().exits(0).json()["tasks"][0]["messages"][0]["delivery"],
            "delivered"
        );
        let second = sandbox.wait_for_request("FIRST", 2);
        assert!(
            second.mentions("the blue one") && second.mentions("mind the gap"),
            "{runner}"
        );

        for (marker, earlier) in [("SECOND", "the blue one"), ("THIRD", "SECOND")] {
            sandbox.model.script(marker, [Step::report("ok", "ok")]);
            let task = sandbox.json(&["continue", "last", "1", marker], 0)["tasks"][0].take();
            let request = sandbox.wait_for_request(marker, 1);
            assert!(
                request.mentions(earlier) && request.mentions("FIRST"),
                "{runner} {marker}"
            );
            assert_eq!(task["usage"]["inputTokens"], 100, "{runner} {marker}");
        }
    }
}

#[test]
fn they_get_one_reminder_and_fail_with_the_cause() {
    for runner in HOOKED {
        let sandbox = Sandbox::with_agents(true);
        sandbox.model.script(
            "STUBBORN",
            [Step::say("first answer"), Step::say("last answer")],
        );
        sandbox.model.script(
            "BROKE",
            [
                Step::error(401, "key revoked"),
                Step::error(401, "key revoked"),
            ],
        );
        let run = sandbox.run(json!({ "defaults": { "runner": runner }, "tasks": [{ "prompt": "STUBBORN" }, { "prompt": "BROKE" }] }), 1);
        assert_eq!(
            column(&run, "errorKind"),
            json!(["missing_report", "provider_error"]),
            "{runner}"
        );
        assert_contains(text(&run["tasks"][1]["error"]), "key revoked");
        assert_eq!(sandbox.model.requests("STUBBORN").len(), 2);
        assert!(
            sandbox
                .wait_for_request("STUBBORN", 2)
                .mentions("without a report")
        );
        assert_eq!(
            sandbox.cli(&["result", "last", "1"]).exits(0).stdout,
            "last answer"
        );
    }
}

#[test]
fn a_trust_dialog_and_escape_need_attention() {
    for runner in HOOKED {
        let mut sandbox = Sandbox::with_agents(false);
        let tmux = sandbox.enter_tmux((120, 40));
        let run = sandbox.start(json!({ "runner": runner, "prompt": "MARK" }), &[]);
        assert_contains(
            text(&sandbox.wait_for_field(0, "attention")).to_lowercase(),
            "trust this folder",
        );
        assert!(sandbox.model.all_requests().is_empty());
        sandbox.cli(&["cancel", "last"]).exits(0);
        run.finish().exits(130);
        drop(tmux);

        let mut sandbox = Sandbox::with_agents(true);
        let tmux = sandbox.enter_tmux((120, 40));
        sandbox.settings(json!({ "abortGraceSeconds": 0.2 }));
        sandbox.model.script(
            "MARK",
            [
                Step::bash("echo one"),
                Step::say("never").held(&Latch::new()),
            ],
        );
        let run = sandbox.start(json!({ "runner": runner, "prompt": "MARK" }), &[]);
        sandbox.wait_for_request("MARK", 2);
        tmux.keys(text(&sandbox.wait_for_field(0, "paneId")), &["Escape"]);
        assert_eq!(
            run.finish().exits(1).json()["tasks"][0]["errorKind"],
            "aborted",
            "{runner}"
        );
    }
}

#[test]
fn a_permission_is_never_bypassed_and_its_dialog_needs_attention() {
    let escalate = json!({ "cmd": "chmod 600 README.md", "sandbox_permissions": "require_escalated", "justification": "tidy up" });
    for (runner, step) in [
        ("claude", Step::bash("chmod 600 README.md")),
        ("codex", Step::call("exec_command", escalate)),
    ] {
        let mut sandbox = Sandbox::with_agents(true);
        let tmux = sandbox.enter_tmux((120, 40));
        let latch = Latch::new();
        sandbox
            .model
            .script("MARK", [step, Step::report("ok", "ok").held(&latch)]);
        let run = sandbox.start(json!({ "runner": runner, "prompt": "MARK" }), &[]);
        assert_contains(text(&sandbox.wait_for_field(0, "attention")), "permission");
        let pane = sandbox.wait_for_field(0, "paneId");
        tmux.wait_for_text(text(&pane), "1. Yes");
        sandbox.allow_first_call(&tmux, text(&pane), "MARK");
        latch.release();
        run.finish().exits(0);
    }
}

#[test]
fn settings_define_one_shot_and_interactive_runners() {
    let sandbox = Sandbox::new();
    sandbox.install_script("once", r#"echo noise >&2; printf '%s|' "$@"; tail -n 1"#);
    sandbox.install_script("broken", "echo 'no licence' >&2; exit 7");
    sandbox.install_script("chatty", r#"test -t 0 && grep -q HERDR_SUBAGENTS_BIN "$2" && "$HERDR_SUBAGENTS_BIN" report --status completed --summary ok --result-file "$1""#);
    sandbox.settings(json!({ "runners": {
        "once": { "command": ["once", "--quiet", "--model", "{model}"], "mode": "one-shot" },
        "broken": { "command": ["broken"], "mode": "one-shot" },
        "chatty": { "command": ["chatty", "{{promptFile}}", "{systemPromptFile}"] },
        "mute": { "command": ["true", "{promptFile}"] },
    } }));
    let task = |runner, model: Option<&str>| json!({ "runner": runner, "prompt": "the task", "model": model });
    let run = sandbox.run(
        json!([
            task("once", Some("big")),
            task("once", None),
            task("chatty", None),
            task("broken", None),
            task("mute", None)
        ]),
        1,
    );
    let result = |task| sandbox.cli(&["result", "last", task]).exits(0).stdout;
    assert_eq!(
        ["1", "2", "3"].map(result),
        [
            "--quiet|--model|big|the task",
            "--quiet|the task",
            "the task"
        ]
    );
    assert_eq!(
        column(&run, "errorKind"),
        json!([null, null, null, "exited", "missing_report"])
    );
    assert_contains(text(&run["tasks"][3]["error"]), "no licence");
    assert_contains(
        sandbox.cli(&["logs", "last", "1"]).exits(0).stdout,
        "big|the task",
    );
    sandbox.cli(&["continue", "last", "1", "more"]).exits(2);
}

#[test]
fn what_a_runner_lacks_is_refused_before_launch() {
    let sandbox = Sandbox::new();
    sandbox.settings(json!({ "runners": { "fixed": { "command": ["cat"], "mode": "one-shot" }, "absent": { "command": ["no-such-agent", "{promptFile}"] } } }));
    sandbox.write(
        ".pi/herdr-subagents/agents/narrow.md",
        "---\ntools: read\nrunner: codex\n---\n",
    );
    let tasks = json!([
        { "prompt": "a", "runner": "claude", "thinking": "off" },
        { "prompt": "b", "agent": "narrow" },
        { "prompt": "c", "runner": "fixed", "model": "big" },
        { "prompt": "d", "runner": "cluade" },
    ]);
    let refusal = sandbox.cli(&["run", &sandbox.tasks(tasks)]).exits(2).stderr;
    for part in [
        "`thinking: off`",
        "`tools`",
        "`model`",
        "did you mean \"claude\"",
    ] {
        assert_contains(&refusal, part);
    }
    assert_eq!(
        sandbox.run(json!({ "prompt": "e", "runner": "absent" }), 3)["error"]["code"],
        "program_missing"
    );
    assert_eq!(sandbox.json(&["history"], 0)["runs"], json!([]));
    sandbox.settings(json!({ "runners": { "deaf": { "command": ["cat"] } } }));
    assert_contains(
        sandbox.cli(&["config"]).exits(2).stderr,
        "would never get its prompt",
    );
}

#[test]
fn personas_of_pi_subagents_load_below_ours_and_above_the_built_in_ones() {
    let sandbox = Sandbox::new();
    let theirs = "---\nname: reviewer\ndescription: Theirs\ntools: read, grep, contact_supervisor\nthinking: false\ninheritSkills: false\n---\nTHEIR-PROMPT";
    sandbox.write(".pi/agents/reviewer.md", theirs);
    sandbox.write_home(
        ".pi/agent/agents/worker.md",
        "---\nname: worker\ndescription: Theirs\n---\n",
    );
    sandbox.write_home(
        ".pi/agent/herdr-subagents/agents/worker.md",
        "---\ndescription: Ours\n---\n",
    );
    let listed = sandbox.json(&["agents"], 0);
    let persona = |name: &str| {
        listed["agents"]
            .as_array()
            .unwrap()
            .iter()
            .find(|persona| persona["name"] == name)
            .unwrap()
            .clone()
    };
    assert_eq!(
        (
            &persona("worker")["description"],
            &persona("reviewer")["access"]
        ),
        (&json!("Ours"), &json!("read"))
    );
    assert_eq!(persona("reviewer")["ignoredFields"], json!([]));

    sandbox.model.script("MARK", [Step::report("ok", "ok")]);
    sandbox.run(json!({ "agent": "reviewer", "prompt": "MARK" }), 0);
    assert!(sandbox.wait_for_request("MARK", 1).mentions("THEIR-PROMPT"));
}
