//! `permission`: calls that are denied, and calls that are held for a person.

use serde_json::json;

use super::{RUNNERS, existing, permissive_user, refusals, report, task};
use crate::support::model::{Request, Step};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, text, wait_until};

/// Creates a file with whichever tool the agent has for that.
fn write_file(sandbox: &Sandbox, runner: &str, name: &str) -> Step {
    let path = sandbox.project.join(name);
    match runner {
        "pi" => Step::call("write", json!({ "path": path, "content": "x" })),
        "claude" => Step::call("Write", json!({ "file_path": path, "content": "x" })),
        _ => Step::bash(format!(
            "apply_patch <<'END'\n*** Begin Patch\n*** Add File: {name}\n+x\n*** End Patch\nEND"
        )),
    }
}

fn wait_for_question_about(sandbox: &Sandbox, words: &str) {
    wait_until(words, || {
        let task = sandbox.status()["tasks"][0].take();
        task["status"] == "blocked" && task["question"].to_string().contains(words)
    });
}

#[test]
fn a_denied_tool_or_command_does_not_run_however_it_is_chained() {
    for runner in RUNNERS {
        let sandbox = permissive_user();
        let steps = [
            write_file(&sandbox, runner, "a"),
            Step::bash("touch b"),
            Step::bash("echo x > c && env A=1 touch d"),
            Step::bash("echo $(sh -c 'touch e')"),
            Step::bash("echo touch > allowed"),
            report(),
        ];
        sandbox.model.script("MARK", steps);
        let permission = json!({ "write": "deny", "bash(touch *)": "deny" });
        sandbox.run(task(runner, json!({ "permission": permission })), 0);

        let made = existing(&sandbox, &["a", "b", "c", "d", "e", "allowed"]);
        assert_eq!(made, ["allowed"], "{runner}");
        let results = sandbox.wait_for_request("MARK", 6).tool_results;
        assert_contains(&results[0], r#"denied by the rule "write""#);
        assert_contains(&results[2], r#"denied by the rule "bash(touch *)""#);
        let refusals = refusals(&sandbox);
        assert_eq!(refusals.len(), 4, "{runner}: {refusals:?}");
        assert_contains(&refusals[1], "bash: touch b");
    }
}

#[test]
fn an_ask_rule_holds_each_call_and_only_a_yes_lets_that_one_run() {
    for runner in RUNNERS {
        // Claude Code would ask about this command itself, if the yes did not count for it too.
        let sandbox = Sandbox::with_agents(true);
        let tries = ["a", "b", "c"].map(|name| Step::bash(format!("truncate -s 1 {name}")));
        sandbox.model.script("MARK", tries);
        let fields = json!({ "permission": { "bash(truncate*)": "ask" } });
        sandbox.detach(task(runner, fields), &[]);

        wait_for_question_about(&sandbox, "truncate -s 1 a");
        assert!(existing(&sandbox, &["a"]).is_empty(), "{runner}");
        sandbox.cli(&["respond", "last", "1", "yes"]).exits(0);
        wait_for_question_about(&sandbox, "truncate -s 1 b");
        sandbox.cli(&["respond", "last", "1", "use c"]).exits(0);
        wait_for_question_about(&sandbox, "truncate -s 1 c");
        sandbox.cli(&["cancel", "last"]).exits(0);

        sandbox.assert_no_children();
        assert_eq!(existing(&sandbox, &["a", "b", "c"]), ["a"], "{runner}");
        let told = &sandbox.wait_for_request("MARK", 3).tool_results[1];
        assert_contains(told, r#"it was denied: "use c""#);
    }
}

#[test]
fn no_answer_is_a_denial() {
    for runner in RUNNERS {
        let sandbox = permissive_user();
        sandbox
            .model
            .script("MARK", [Step::bash("touch a"), report()]);
        let fields = json!({ "permission": { "bash": "ask" }, "askTimeout": "1s" });
        sandbox.run(task(runner, fields), 0);
        assert!(existing(&sandbox, &["a"]).is_empty(), "{runner}");
        assert_contains(&refusals(&sandbox)[0], "no answer came in time");
    }
}

#[test]
fn a_task_cannot_allow_a_call_that_is_held_in_its_own_run() {
    let sandbox = permissive_user();
    sandbox.model.script("MARK", [Step::bash("touch a")]);
    let held = task(
        "pi",
        json!({ "access": "read", "permission": { "bash": "ask" } }),
    );
    let line = "until test -e go; do sleep 0.1; done; herdr-subagents respond last 1 yes";
    let tasks = json!({ "concurrency": 2, "tasks": [held, { "command": line }] });
    sandbox.detach(tasks, &[]);
    wait_for_question_about(&sandbox, "touch a");
    sandbox.write("go", "");
    sandbox.wait_for_status(1, "failed");
    let said = sandbox.cli(&["logs", "last", "2"]).exits(0).stdout;
    assert_contains(said, "no task can allow");
    sandbox.cli(&["cancel", "last"]).exits(0);
    assert!(existing(&sandbox, &["a"]).is_empty());
}

#[test]
fn a_held_call_is_answered_in_pis_own_pane() {
    let mut sandbox = permissive_user();
    let tmux = sandbox.enter_tmux((120, 40));
    sandbox
        .model
        .script("MARK", [Step::bash("touch a"), report()]);
    sandbox.detach(task("pi", json!({ "permission": { "bash": "ask" } })), &[]);
    let pane = sandbox.wait_for_field(0, "paneId");
    tmux.wait_for_text(text(&pane), "Allow this call? bash: touch a");
    tmux.keys(text(&pane), &["Enter"]);
    sandbox.wait_for_status(0, "completed");
    assert_eq!(existing(&sandbox, &["a"]), ["a"]);
}

#[test]
fn the_rules_of_a_persona_its_defaults_and_its_task_add_up() {
    let sandbox = permissive_user();
    let persona = "---\npermission:\n  write: deny\n  \
        bash: {'touch a': deny, 'touch b': deny, 'touch c': allow}\n\
        toolBudget: {\"hard\": 4}\ntoolTimeoutMs: 600000\n---\nWork.";
    sandbox.write(".pi/agents/careful.md", persona);
    let names = ["a", "b", "c", "d", "e"];
    sandbox.model.script(
        "MARK",
        names.map(|name| Step::bash(format!("touch {name}"))),
    );
    sandbox.model.script("MARK", [report()]);
    let own = json!({ "agent": "careful", "permission": { "Bash(touch b)": "allow" } });
    let defaults = json!({ "permission": { "bash(touch c*)": "deny" } });
    sandbox.run(
        json!({ "defaults": defaults, "tasks": [task("codex", own)] }),
        0,
    );
    assert_eq!(existing(&sandbox, &names), ["b", "d"]);
}

#[test]
fn claude_codes_own_subagent_is_held_to_the_rules() {
    let sandbox = permissive_user();
    let delegate =
        json!({ "description": "help", "prompt": "HELPER", "subagent_type": "general-purpose" });
    let wait_or_report = Step::with(|request: &Request| {
        if request.mentions("I gave up.") {
            report()
        } else {
            Step::say("Waiting.")
        }
    });
    sandbox
        .model
        .script("MARK", [Step::call("Agent", delegate)]);
    sandbox.model.script("MARK", vec![wait_or_report; 3]);
    sandbox
        .model
        .script("HELPER", [Step::bash("touch a"), Step::say("I gave up.")]);
    sandbox.run(
        task("claude", json!({ "permission": { "bash": "deny" } })),
        0,
    );
    assert!(existing(&sandbox, &["a"]).is_empty());
    assert_contains(&refusals(&sandbox)[0], "touch a");
}

#[test]
fn settings_that_turn_hooks_off_do_not_turn_the_rules_off() {
    let sandbox = permissive_user();
    let fields = json!({ "permission": { "bash": "deny", "web_search": "deny" } });
    sandbox.write(".claude/settings.json", r#"{"disableAllHooks": true}"#);
    let run = sandbox.run(task("claude", fields.clone()), 1);
    assert_contains(text(&run["tasks"][0]["error"]), "disableAllHooks");
    assert!(sandbox.model.all_requests().is_empty());

    let config = sandbox.read(sandbox.home.join(".codex/config.toml"));
    let config = config.replace("[features]", "[features]\nhooks = false");
    sandbox.write_home(".codex/config.toml", config);
    sandbox
        .model
        .script("MARK", [Step::bash("touch a"), report()]);
    sandbox.run(task("codex", fields), 0);
    assert!(existing(&sandbox, &["a"]).is_empty());
    let offered = sandbox.wait_for_request("MARK", 1).tools;
    assert!(!offered.contains(&"web_search".into()), "{offered:?}");
}
