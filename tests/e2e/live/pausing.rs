//! `pause`, and `resume` of a live run.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{event_names, kill_supervisor};
use crate::support::sandbox::{Sandbox, column, held_task, with};
use crate::support::{assert_contains, text, wait_for, wait_until};

#[test]
fn a_pause_lets_live_tasks_finish_and_outlasts_a_crash() {
    let sandbox = Sandbox::new();
    sandbox.detach(json!(["a", "b"].map(held_task)), &[]);
    sandbox.wait_until_begun("a");
    for _ in 0..2 {
        let paused = sandbox.json(&["pause", "last"], 0);
        assert_eq!(paused["status"], "running");
        assert_eq!(paused["paused"], true);
    }
    sandbox.release("a");
    sandbox.release("b");
    sandbox.wait_for_status(0, "completed");
    assert_contains(sandbox.cli(&["status"]).stdout, "paused");

    kill_supervisor(&sandbox);
    assert_eq!(sandbox.status()["paused"], true);
    assert_eq!(sandbox.times_begun("b"), 0);
    let run = sandbox.json(&["resume", "last"], 0);
    assert_eq!(column(&run, "attempts"), json!([1, 1]));
    assert_eq!(run["paused"], Value::Null);
}

#[test]
fn a_paused_run_stays_open_for_more_tasks() {
    let sandbox = Sandbox::new();
    let run = sandbox.start(held_task("a"), &[]);
    sandbox.wait_until_begun("a");
    sandbox.json(&["pause"], 0);
    sandbox.release("a");
    sandbox.wait_for_status(0, "completed");
    let file = sandbox.tasks(json!({ "command": "echo more" }));
    let added = sandbox.json(&["add", "last", &file], 0);
    assert_eq!(column(&added, "status"), json!(["completed", "queued"]));

    sandbox.json(&["resume", "last", "--detach"], 0);
    let ended = run.finish().exits(0).json();
    assert_eq!(
        event_names(&sandbox, &ended).join(" "),
        "started paused settled admitted resumed started settled finished"
    );
}

#[test]
fn ctrl_c_cancels_a_paused_run_that_has_nothing_left() {
    let sandbox = Sandbox::new();
    let run = sandbox.start(held_task("a"), &[]);
    sandbox.wait_until_begun("a");
    sandbox.json(&["pause"], 0);
    sandbox.release("a");
    sandbox.wait_for_status(0, "completed");
    run.signal(Signal::SIGINT).exits(130);
    assert_contains(
        sandbox.refusal(&["pause", "last"], 1, "wrong_state"),
        "ended",
    );
}

#[test]
fn a_task_that_waits_for_another_runs_checkout_does_not_start_during_a_pause() {
    let sandbox = Sandbox::new();
    let writer = |name| with(held_task(name), json!({ "access": "write" }));
    let holder = sandbox.detach(writer("a"), &[]);
    sandbox.wait_until_begun("a");
    sandbox.detach(writer("b"), &[]);
    sandbox.wait_for_field(0, "waitingFor");
    sandbox.json(&["pause", "last"], 0);
    sandbox.release("a");
    sandbox.release("b");
    sandbox.json(&["wait", text(&holder["id"])], 0);
    wait_until("the wrappers to go", || sandbox.wrappers().is_empty());
    assert_eq!(sandbox.times_begun("b"), 0);
    assert_eq!(
        sandbox.json(&["resume", "last"], 0)["tasks"][0]["attempts"],
        1
    );
}

#[test]
fn a_schedule_takes_a_paused_run_up_and_leaves_it_paused() {
    let sandbox = Sandbox::new();
    let file = sandbox.tasks(json!(["a", "b"].map(held_task)));
    sandbox.json(&["schedule", "add", "job", &file, "--every", "0.1"], 0);
    let next_action = || {
        wait_for("the schedule to be due", || {
            let due = sandbox.json(&["schedule", "run-due"], 0);
            due["due"][0]["action"].as_str().map(str::to_owned)
        })
    };
    assert_eq!(next_action(), "started");
    sandbox.wait_until_begun("a");
    sandbox.json(&["pause", "job"], 0);
    assert_eq!(next_action(), "skipped");
    kill_supervisor(&sandbox);
    assert_eq!(next_action(), "resumed");
    sandbox.release("a");
    wait_until("the supervisor to settle the task", || {
        sandbox.status()["tasks"][0]["completedAt"].is_string()
    });
    let run = sandbox.status();
    assert_eq!(run["paused"], true);
    assert_eq!(column(&run, "status"), json!(["completed", "queued"]));
}

#[test]
fn resume_changes_the_concurrency_of_a_live_run_for_good() {
    let sandbox = Sandbox::new();
    sandbox.detach(json!(["a", "b", "c", "d"].map(held_task)), &[]);
    let raised = sandbox.json(&["resume", "last", "-j", "3", "--detach"], 0);
    assert_eq!(raised["requestedConcurrency"], 3);
    assert_eq!(raised["effectiveConcurrency"], 3);
    for name in ["a", "b", "c"] {
        sandbox.wait_until_begun(name);
    }

    sandbox.json(&["resume", "last", "-j", "1", "--detach"], 0);
    kill_supervisor(&sandbox);
    sandbox.json(&["resume", "last", "--detach"], 0);
    for name in ["a", "b", "d"] {
        sandbox.release(name);
    }
    sandbox.wait_for_status(0, "completed");
    sandbox.wait_for_status(1, "completed");
    sandbox.release("c");
    let run = sandbox.json(&["wait", "last"], 0);
    let time_of = |task: usize, field: &str| {
        chrono::DateTime::parse_from_rfc3339(text(&run["tasks"][task][field])).unwrap()
    };
    assert!(time_of(3, "startedAt") >= time_of(2, "completedAt"));
}

#[test]
fn a_flag_that_cannot_take_effect_is_refused_or_named() {
    let sandbox = Sandbox::new();
    sandbox.detach(held_task("a"), &[]);
    sandbox.json(&["pause"], 0);
    let fixed: [&[&str]; 5] = [
        &["--fail-fast"],
        &["--deadline", "1h"],
        &["--label", "other"],
        &["--max-cost", "1"],
        &["--unattended"],
    ];
    for flag in fixed {
        let refusal = sandbox.refusal(&[&["resume", "last"], flag].concat(), 2, "usage");
        assert_contains(refusal, flag[0]);
    }
    assert_eq!(sandbox.status()["paused"], true);
    sandbox.release("a");
    // The run has this one already.
    sandbox.json(&["resume", "last", "--mux", "headless"], 0);
    let ended = sandbox.cli(&["resume", "last", "-j", "2"]).exits(0);
    assert_contains(ended.stderr, "nothing comes of --concurrency");
}

#[test]
fn writers_that_take_turns_say_so_and_count_as_one() {
    let sandbox = Sandbox::new();
    let script = "await runs.all(['a', 'b', 'c'].map((key) => ({ key, command: 'true', access: 'write' })));";
    sandbox.write("flow.js", script);
    let run = sandbox
        .cli(&["run", "flow.js", "-j", "3", "--json"])
        .exits(0);
    assert_eq!(
        run.stderr.matches("take turns").count(),
        1,
        "{}",
        run.stderr
    );
    assert_eq!(run.json()["effectiveConcurrency"], 1);

    let writer = |name| with(held_task(name), json!({ "access": "write" }));
    sandbox.detach(json!(["a", "b"].map(writer)), &[]);
    let raised = sandbox.cli(&["resume", "last", "-j", "2", "--detach", "--json"]);
    assert_contains(&raised.stderr, "take turns");
    assert_eq!(raised.exits(0).json()["effectiveConcurrency"], 1);
}
