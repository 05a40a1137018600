//! `steer`, and that it tells the truth about its message.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, held_task};
use crate::support::{assert_contains, text, wait_until};

fn deliveries(task: &Value) -> Vec<&str> {
    task["messages"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|message| text(&message["delivery"]))
        .collect()
}

fn wait_until_queued(sandbox: &Sandbox, count: usize) {
    wait_until("the message to be queued", || {
        deliveries(&sandbox.status()["tasks"][0]) == vec!["queued"; count]
    });
}

#[test]
fn a_steer_comes_after_the_current_step_and_a_follow_up_after_the_current_work() {
    let sandbox = Sandbox::new();
    let latch = Latch::new();
    sandbox.model.script(
        "MARK",
        [
            Step::bash("true").held(&latch),
            Step::say("Done."),
            Step::report("ok", "ok"),
        ],
    );
    let run = sandbox.start(json!({ "prompt": "MARK" }), &[]);
    sandbox.wait_for_request("MARK", 1);
    run.signal(Signal::SIGKILL);
    let queued = sandbox.json(
        &[
            "steer",
            "last",
            "1",
            "afterwards",
            "--mode",
            "follow-up",
            "--wait",
            "0",
        ],
        0,
    );
    assert_eq!(queued["status"], "queued");
    let message = "- /quit !ls @README.md\n- 日本語";
    let steer = sandbox.spawn(&["steer", "last", "1", message, "--wait", "1h", "--json"]);
    wait_until_queued(&sandbox, 2);
    latch.release();
    assert_eq!(steer.finish().exits(0).json()["status"], "delivered");

    assert_eq!(
        deliveries(&sandbox.json(&["resume", "last"], 0)["tasks"][0]),
        ["delivered", "delivered"]
    );
    assert_eq!(
        sandbox.wait_for_request("MARK", 2).user_messages,
        ["MARK", message]
    );
    assert_eq!(
        sandbox.wait_for_request("MARK", 3).user_messages,
        ["MARK", message, "afterwards"]
    );
    assert_contains(
        sandbox.cli(&["logs", "last", "1"]).exits(0).stdout,
        "afterwards",
    );
}

#[test]
fn a_message_that_the_report_overtakes_is_missed() {
    let sandbox = Sandbox::new();
    let latch = Latch::new();
    sandbox
        .model
        .script("MARK", [Step::report("ok", "ok").held(&latch)]);
    let run = sandbox.start(json!({ "prompt": "MARK" }), &[]);
    sandbox.wait_for_request("MARK", 1);
    let steer = sandbox.spawn(&["steer", "last", "1", "too late", "--wait", "1h", "--json"]);
    wait_until_queued(&sandbox, 1);
    latch.release();
    assert_eq!(steer.finish().exits(1).json()["status"], "missed");
    assert_eq!(
        deliveries(&run.finish().exits(0).json()["tasks"][0]),
        ["missed"]
    );
    assert_contains(sandbox.cli(&["status"]).stdout, "message missed: too late");
    assert_contains(
        sandbox
            .cli(&["steer", "last", "1", "later still"])
            .exits(1)
            .stdout,
        "`continue`",
    );
    assert_eq!(sandbox.model.all_requests().len(), 1);
}

#[test]
fn a_half_typed_draft_is_neither_sent_nor_lost() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((120, 40));
    let never = || Step::say("never").held(&Latch::new());
    sandbox
        .model
        .script("MARK", [never(), super::ask("Which?", &[]), never()]);
    sandbox.detach(json!({ "prompt": "MARK" }), &[]);
    sandbox.wait_for_request("MARK", 1);
    let pane = sandbox.wait_for_field(0, "paneId");
    tmux.keys(text(&pane), &["Escape"]);
    sandbox.wait_for_field(0, "attention");
    tmux.keys(text(&pane), &["-l", "my half-typed"]);
    tmux.wait_for_text(text(&pane), "my half-typed");

    assert_eq!(
        sandbox.json(&["steer", "last", "1", "go on", "--wait", "1h"], 0)["status"],
        "delivered"
    );
    tmux.wait_for_text(text(&pane), "submit");
    sandbox.wait_for_status(0, "blocked");
    sandbox.json(&["respond", "last", "1", "that one"], 0);
    let request = sandbox.wait_for_request("MARK", 3);
    assert!(request.user_messages == ["MARK", "go on"] && request.tool_results == ["that one"]);
    tmux.keys(text(&pane), &["-l", " draft"]);
    tmux.wait_for_text(text(&pane), "my half-typed draft");
    assert_eq!(sandbox.status()["tasks"][0]["attention"], json!(null));
}

#[test]
fn what_cannot_take_a_message_says_so() {
    let sandbox = Sandbox::new();
    sandbox.detach(
        json!([held_task("command"), { "name": "queued", "prompt": "x" }]),
        &[],
    );
    sandbox.wait_until_begun("command");
    for args in [
        &["steer", "last", "1", "x"][..],
        &["continue", "last", "1", "x"],
        &["redo", "last", "1", "--guidance", "x"],
    ] {
        sandbox.refusal(args, 2, "unsupported");
        sandbox.refusal(
            &[&args[..2], &["queued"], &args[3..]].concat(),
            1,
            "wrong_state",
        );
    }
    sandbox.json(&["cancel", "last"], 0);
    assert_eq!(
        sandbox.json(&["steer", "last", "queued", "x"], 1)["status"],
        "missed"
    );
}
