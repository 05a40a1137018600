//! Reports that must answer acceptance criteria.

use serde_json::json;

use super::{attests, report_with};
use crate::support::sandbox::{Sandbox, column};
use crate::support::{assert_contains, text};

#[test]
fn every_runner_is_told_the_criteria_and_must_answer_them() {
    let sandbox = Sandbox::with_agents(true);
    let runners = ["pi", "claude", "codex"];
    let tasks = runners.map(|runner| {
        sandbox.model.script(&format!("MARK-{runner}"), [report_with(json!({})), attests()]);
        json!({ "runner": runner, "prompt": format!("MARK-{runner}"), "acceptance": { "criteria": ["It greets {{args.who}}"] } })
    });
    let run = sandbox.json(
        &["run", &sandbox.tasks(json!(tasks)), "--arg", "who=Ada"],
        0,
    );
    for (task, runner) in run["tasks"].as_array().unwrap().iter().zip(runners) {
        assert_eq!(task["acceptance"], "attested");
        let answer = json!({ "id": "1", "text": "It greets Ada", "met": true, "evidence": "See made.txt:1" });
        assert_eq!(task["criteria"], json!([answer]));
        let request = sandbox.wait_for_request(&format!("MARK-{runner}"), 2);
        assert_contains(&request.system, "[1] It greets Ada");
        assert_contains(
            request.tool_results.join("\n"),
            "no evidence for: [1] It greets Ada",
        );
    }
    assert_contains(sandbox.cli(&["status"]).stdout, "attested");
}

#[test]
fn a_command_answers_through_the_report_command() {
    let sandbox = Sandbox::new();
    let reports = |flags: &str| {
        let command =
            format!(r#""$HERDR_SUBAGENTS_BIN" report --status completed --summary Done {flags}"#);
        json!({ "command": command, "acceptance": ["It builds", "It is fast"] })
    };
    let tasks = json!([
        reports("--evidence '1=make is green' --evidence 2=3ms"),
        reports("--evidence '1=make is green' --unmet '2=it takes a minute'"),
        { "command": "true", "acceptance": ["It builds"] },
    ]);
    let run = sandbox.run(tasks, 1);
    assert_eq!(
        column(&run, "acceptance"),
        json!(["attested", "rejected", "rejected"])
    );
    assert_eq!(
        column(&run, "errorKind"),
        json!([null, "rejected", "invalid_report"])
    );
    assert_contains(
        text(&run["tasks"][1]["error"]),
        "It is fast: it takes a minute",
    );
}

#[test]
fn a_persona_may_ask_in_the_words_of_pi_subagents_and_a_task_may_turn_that_off() {
    let sandbox = Sandbox::new();
    let acceptance = json!({
        "level": "verified",
        "criteria": [{ "id": "scope", "must": "Only the bug is patched" }],
        "evidence": ["commands-run"],
        "verify": [{ "id": "focused", "command": "test -e README.md", "timeoutMs": 120_000 }],
    });
    sandbox.write(
        ".pi/agents/patcher.md",
        format!(
            "---\nname: patcher\ndescription: Patches\nacceptance: {acceptance}\n---\nPatch.\n"
        ),
    );
    sandbox
        .model
        .script("MARK", [attests(), report_with(json!({}))]);
    let tasks = json!([
        { "agent": "patcher", "prompt": "MARK" },
        { "agent": "patcher", "prompt": "MARK again", "acceptance": { "level": "none", "reason": "a lookup" } },
    ]);
    let run = sandbox.run(tasks, 0);
    assert_eq!(column(&run, "acceptance"), json!(["verified", null]));
    assert_eq!(run["tasks"][0]["criteria"][0]["id"], "scope");
    assert_contains(sandbox.wait_for_request("MARK", 1).system, "commands run");
}

#[test]
fn a_command_takes_only_verify_from_the_defaults() {
    let sandbox = Sandbox::new();
    let acceptance =
        json!({ "criteria": ["It builds"], "verify": ["test -e made"], "review": true });
    let tasks = json!([{ "command": "true" }, { "command": "touch made" }]);
    let file =
        json!({ "concurrency": 1, "defaults": { "acceptance": acceptance }, "tasks": tasks });
    let run = sandbox.run(file, 1);
    assert_eq!(column(&run, "errorKind"), json!(["gate_failed", null]));
    assert_eq!(column(&run, "acceptance"), json!(["rejected", "verified"]));
}
