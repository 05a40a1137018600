//! `--unattended`: nothing waits for a person.

use serde_json::{Value, json};

use super::{RUNNERS, existing, permissive_user, refusals, report, task};
use crate::support::model::Step;
use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, text, wait_until};

fn run_unattended(sandbox: &Sandbox, tasks: Value, code: i32) -> Value {
    sandbox.json(&["run", &sandbox.tasks(tasks), "--unattended"], code)["tasks"][0].take()
}

#[test]
fn a_question_is_answered_and_an_ask_rule_denies() {
    for runner in RUNNERS {
        let sandbox = permissive_user();
        let ask = Step::call("subagent_ask", json!({ "question": "Which?" }));
        sandbox
            .model
            .script("MARK", [ask, Step::bash("touch a"), report()]);
        run_unattended(
            &sandbox,
            task(runner, json!({ "permission": { "bash": "ask" } })),
            0,
        );
        let results = sandbox.wait_for_request("MARK", 3).tool_results;
        assert_contains(&results[0], "state your assumption");
        assert!(existing(&sandbox, &["a"]).is_empty(), "{runner}");
        assert_contains(&refusals(&sandbox)[0], "unattended");
    }
}

#[test]
fn a_dialog_fails_the_task_with_its_text() {
    let mut sandbox = Sandbox::with_agents(true);
    let _tmux = sandbox.enter_tmux((120, 40));
    sandbox
        .model
        .script("MARK", [Step::bash("truncate -s 1 a")]);
    let failed = run_unattended(&sandbox, task("claude", json!({})), 1);
    assert_eq!(failed["errorKind"], "unattended");
    assert_contains(
        text(&failed["error"]),
        "permission to use Bash: truncate -s 1 a",
    );

    let sandbox = Sandbox::with_agents(false);
    let failed = run_unattended(&sandbox, task("codex", json!({})), 1);
    assert_eq!(failed["errorKind"], "unattended");
    assert_contains(text(&failed["error"]), "Trust this folder");
}

#[test]
fn a_run_that_a_task_starts_is_unattended_too() {
    let sandbox = Sandbox::new();
    let settings = json!({ "mux": "headless", "maxDepth": 2 });
    sandbox.write_home(".pi/agent/herdr-subagents.json", settings.to_string());
    let inner = json!({ "command": ["herdr-subagents", "ask", "Which?"] });
    let inner = sandbox.write_home("inner.json", inner.to_string());
    let outer = json!({ "command": ["herdr-subagents", "run", inner, "--json"] });
    let outer = run_unattended(&sandbox, outer, 0);
    assert_contains(
        sandbox.read(text(&outer["resultPath"])),
        "state your assumption",
    );
}

#[test]
fn a_run_that_waits_with_no_terminal_mentions_the_flag() {
    let sandbox = Sandbox::new();
    let run = sandbox.start(
        json!({ "command": ["herdr-subagents", "ask", "Which?"] }),
        &[],
    );
    wait_until("the hint", || run.stderr().contains("--unattended"));
    sandbox.cli(&["respond", "last", "1", "A"]).exits(0);
    run.finish().exits(0);
}
