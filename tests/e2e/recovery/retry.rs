//! `retry`: a new, linked run for what did not complete.

use serde_json::json;

use crate::support::model::Step;
use crate::support::sandbox::{Sandbox, column, contents, held_task};
use crate::support::{assert_contains, text};

#[test]
fn retry_carries_results_over_and_leaves_its_parent_as_it_was() {
    let sandbox = Sandbox::new();
    let tasks = json!([
        { "name": "done", "command": "echo once >> log; echo kept" },
        { "name": "a", "command": "test -e mended" },
        { "name": "b", "command": "test -e mended" },
    ]);
    let parent = sandbox.run(tasks, 1);
    let records = contents(text(&parent["recordDirectory"]));
    assert_contains(
        sandbox.refusal(&["retry", "last", "done"], 2, "usage"),
        "completed",
    );
    sandbox.write("mended", "");
    let first = sandbox.json(&["retry", "last", "b"], 1);
    assert_eq!(
        (&first["parentRunId"], column(&first, "status")),
        (&parent["id"], json!(["completed", "failed", "completed"]))
    );
    let second = sandbox.json(&["retry", "last"], 0);
    assert_eq!(
        column(&second, "carriedFrom"),
        json!([parent["id"], null, first["id"]])
    );
    assert_eq!(contents(text(&parent["recordDirectory"])), records);

    sandbox.json(&["cleanup", text(&parent["id"]), text(&first["id"])], 0);
    assert_eq!(
        [sandbox.result("done"), sandbox.read("log")],
        ["kept\n", "once\n"]
    );
    assert_contains(
        sandbox.refusal(&["retry", "last"], 2, "usage"),
        "every task",
    );
}

#[test]
fn a_live_run_cannot_be_retried_and_a_cancelled_one_can() {
    let sandbox = Sandbox::new();
    sandbox.detach(json!(["a", "b"].map(held_task)), &[]);
    sandbox.wait_until_begun("a");
    assert_contains(
        sandbox.refusal(&["retry", "last"], 1, "wrong_state"),
        "is running",
    );
    sandbox.json(&["cancel", "last"], 0);
    for name in ["a", "b"] {
        sandbox.release(name);
    }
    assert_eq!(
        column(&sandbox.json(&["retry", "last"], 0), "summary"),
        json!(["a done", "b done"])
    );
}

#[test]
fn retry_continues_the_session_unless_fresh_and_takes_a_new_model() {
    let sandbox = Sandbox::new();
    let steps = [
        Step::bash("echo EARLIER-WORK"),
        Step::error(402, "no credit"),
        Step::report("ok", "ok"),
        Step::report("ok", "ok"),
    ];
    sandbox.model.script("MARK", steps);
    let parent = sandbox.run(json!({ "prompt": "MARK" }), 1);
    let retried = sandbox.json(
        &["retry", text(&parent["id"]), "--model", "scripted/backup"],
        0,
    );
    let request = sandbox.wait_for_request("MARK", 3);
    assert!(
        request.model == "backup"
            && request.mentions("EARLIER-WORK")
            && request.mentions("no credit")
    );
    assert_eq!(
        retried["usage"]["inputTokens"], 100,
        "the parent's tokens are not counted again"
    );

    sandbox.json(&["retry", text(&parent["id"]), "--fresh"], 0);
    let request = sandbox.wait_for_request("MARK", 4);
    assert!(
        request.model == "main"
            && request.user_messages.len() == 1
            && !request.mentions("EARLIER-WORK")
    );
}
