use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::asking_task;
use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, held_task};
use crate::support::{assert_contains, text, wait_until};

#[test]
fn a_runs_events_are_streamed_from_the_first_until_it_ends() {
    let sandbox = Sandbox::new();
    let run = sandbox.detach(
        json!([asking_task("api", "Keep v1?")]),
        &["--label", "ports"],
    );
    let stream = sandbox.spawn(&["logs", "last", "-f", "--json"]);
    wait_until("the question", || stream.stdout().contains("Keep v1?"));
    sandbox.json(&["respond", "last", "api", "yes"], 0);

    let lines = stream.finish().exits(0).stdout;
    let parse = |line| serde_json::from_str::<Value>(line).unwrap();
    let events: Vec<_> = lines.lines().map(parse).collect();
    let kinds: Vec<_> = events.iter().map(|event| text(&event["event"])).collect();
    assert_eq!(
        kinds,
        ["started", "asked", "answered", "settled", "finished"]
    );
    assert_eq!(events[1]["task"], json!({ "order": 1, "name": "api" }));
    assert_eq!(
        events[4]["run"],
        json!({ "id": run["id"], "label": "ports", "project": sandbox.project })
    );
    assert_eq!(sandbox.json(&["logs", "last"], 0)["events"], json!(events));
    let shown = sandbox.cli(&["logs", "last"]).exits(0).stdout;
    assert_contains(&shown, "api: was answered: yes");
    assert_contains(&shown, "the run ended: completed");
}

#[test]
fn the_stream_of_an_interrupted_run_ends_and_says_so() {
    let sandbox = Sandbox::new();
    let run = sandbox.start(json!([held_task("work")]), &[]);
    sandbox.wait_until_begun("work");
    let stream = sandbox.spawn(&["logs", "last", "-f"]);
    run.signal(Signal::SIGKILL);
    assert_contains(stream.finish().exits(4).stderr, "resume");
}

#[test]
fn a_wait_returns_on_a_stall_only_if_asked_to() {
    let sandbox = Sandbox::new();
    sandbox.settings(json!({ "stalledWarningSeconds": 0.5 }));
    let latch = Latch::new();
    let steps = [Step::report("ok", "ok").held(&latch)];
    sandbox.model.script("SLOW", steps);
    sandbox.detach(json!({ "prompt": "SLOW" }), &[]);
    sandbox.wait_for_request("SLOW", 1);
    let stalled = sandbox.json(&["wait", "last", "--on-stall"], 4);
    assert_eq!(stalled["waitReason"], "stall");
    assert_eq!(stalled["tasks"][0]["stalled"], true);
    let plain = sandbox.json(&["wait", "last", "--timeout", "0.2"], 4);
    assert_eq!(plain["waitReason"], "timeout");
    latch.release();
    assert!(sandbox.json(&["wait", "last"], 0)["tasks"][0]["stalled"].is_null());
}
