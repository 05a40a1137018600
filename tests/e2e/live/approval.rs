//! Tasks with `"approve": true`.

use serde_json::{Value, json};

use super::kill_supervisor;
use crate::support::model::Step;
use crate::support::sandbox::{Sandbox, column, held_task};
use crate::support::{assert_contains, text, wait_for};

/// Waits until the task at `index` asks something else than `earlier`, and returns that question.
fn next_question(sandbox: &Sandbox, index: usize, earlier: &Value) -> Value {
    wait_for("another question", || {
        let question = sandbox.status()["tasks"][index]["question"].take();
        (!question.is_null() && question != *earlier).then_some(question)
    })
}

#[test]
fn a_task_waits_without_a_slot_until_its_resolved_prompt_is_approved() {
    let sandbox = Sandbox::new();
    sandbox.model.script("MARK", [Step::report("ok", "ok")]);
    let tasks = json!([
        { "name": "plan", "command": "echo drop the table" },
        { "name": "act", "prompt": "MARK: {{tasks.plan.summary}}", "approve": true },
        { "name": "other", "command": "true" },
    ]);
    sandbox.detach(tasks, &[]);
    sandbox.wait_for_status(2, "completed");
    let waiting = sandbox.json(&["wait", "last"], 4);
    assert_eq!(waiting["waitReason"], "question");
    let task = &waiting["tasks"][1];
    assert_eq!(task["status"], "blocked");
    assert_eq!(task["needsApproval"], true);
    assert_contains(text(&task["question"]["text"]), "MARK: drop the table");
    assert_contains(
        sandbox.cli(&["prompt", "last", "act"]).stdout,
        "MARK: drop the table",
    );
    sandbox.refusal(&["respond", "last", "act", "yes, but gently"], 2, "usage");
    sandbox.refusal(&["steer", "last", "act", "go"], 1, "wrong_state");

    kill_supervisor(&sandbox);
    assert_eq!(sandbox.status()["tasks"][1]["question"], task["question"]);
    sandbox.json(&["respond", "last", "act", "yes"], 0);
    assert_eq!(sandbox.model.all_requests().len(), 0);
    sandbox.json(&["resume", "last"], 0);
}

#[test]
fn a_no_skips_the_task_and_a_retry_asks_again() {
    let sandbox = Sandbox::new();
    let tasks = json!([
        { "name": "deploy", "command": "touch deployed", "approve": true },
        { "name": "tell", "command": "true", "needs": ["deploy"] },
    ]);
    let run = sandbox.start(tasks, &[]);
    sandbox.wait_for_status(0, "blocked");
    sandbox.json(&["respond", "last", "deploy", "no, not on a Friday"], 0);
    let ended = run.finish().exits(1);
    assert_contains(&ended.stderr, "touch deployed");
    let ended = ended.json();
    assert_eq!(column(&ended, "status"), json!(["skipped", "skipped"]));
    assert_eq!(ended["tasks"][0]["errorKind"], "not_approved");
    assert_contains(text(&ended["tasks"][0]["error"]), "Friday");

    let again = sandbox.json(&["retry", "last", "--wait", "1h"], 4);
    assert_eq!(again["tasks"][0]["needsApproval"], true);
    sandbox.json(&["cancel", "last"], 0);
    assert!(!sandbox.project.join("deployed").exists());
}

#[test]
fn a_yes_is_good_for_one_attempt() {
    let sandbox = Sandbox::new();
    let command = "echo ran >> log; false";
    sandbox.detach(
        json!({ "command": command, "retries": 3, "approve": true }),
        &[],
    );
    let first = next_question(&sandbox, 0, &Value::Null);
    sandbox.json(&["respond", "last", "1", "y"], 0);
    next_question(&sandbox, 0, &first);
    sandbox.json(&["respond", "last", "1", "no"], 0);
    sandbox.json(&["wait", "last"], 1);
    assert_eq!(sandbox.read("log"), "ran\n");
}

#[test]
fn a_launch_that_changed_after_its_yes_is_asked_about_again() {
    let sandbox = Sandbox::new();
    let tasks = json!([
        { "name": "plan", "command": "echo harmless" },
        held_task("slow"),
        { "name": "act", "command": ["echo", "{{tasks.plan.result}}"], "approve": true },
    ]);
    sandbox.detach(tasks, &[]);
    let first = next_question(&sandbox, 2, &Value::Null);
    sandbox.json(&["respond", "last", "act", "yes"], 0);
    sandbox.write(text(&sandbox.status()["tasks"][0]["resultPath"]), "harmful");
    sandbox.release("slow");
    assert_contains(text(&next_question(&sandbox, 2, &first)["text"]), "harmful");
    assert_eq!(sandbox.status()["tasks"][2]["attempts"], 0);
}

#[test]
fn a_task_of_the_run_cannot_approve_another() {
    let sandbox = Sandbox::new();
    let tasks = json!([
        { "name": "deploy", "command": "true", "approve": true },
        { "name": "eager", "command": "\"$HERDR_SUBAGENTS_BIN\" respond last deploy yes" },
    ]);
    sandbox.detach(tasks, &[]);
    let eager = sandbox.wait_for_status(1, "failed");
    assert_contains(text(&eager["error"]), "respond");
    assert_eq!(sandbox.status()["tasks"][0]["status"], "blocked");
}

#[test]
fn with_nobody_there_an_approval_fails_its_task_with_its_text() {
    let sandbox = Sandbox::new();
    let file = sandbox.tasks(json!({ "command": "touch deployed", "approve": true, "retries": 2 }));
    let run = sandbox.json(&["run", &file, "--unattended"], 1);
    let task = &run["tasks"][0];
    assert_eq!(task["status"], "failed");
    assert_eq!(task["errorKind"], "unattended");
    assert_contains(text(&task["error"]), "touch deployed");
    assert!(!sandbox.project.join("deployed").exists());
}
