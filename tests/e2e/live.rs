//! Changing a run while it is live.

mod adding;
mod approval;
mod limits;
mod pausing;
mod retrying;
mod spending;

use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::process::{self, Process};
use crate::support::sandbox::{Sandbox, held_task};
use crate::support::{assert_contains, text, wait_until};

/// Kills the sandbox's only background supervisor, and waits until the newest run shows that.
fn kill_supervisor(sandbox: &Sandbox) {
    let mut supervisors = sandbox.processes();
    supervisors.retain(Process::is_background_supervisor);
    assert_eq!(supervisors.len(), 1);
    process::send(supervisors[0].pid, Signal::SIGKILL);
    wait_until("the run to be interrupted", || {
        sandbox.status()["status"] == "interrupted"
    });
}

/// The names of the run's events so far, oldest first.
fn event_names(sandbox: &Sandbox, run: &Value) -> Vec<String> {
    let events = sandbox.read(Path::new(text(&run["recordDirectory"])).join("events.jsonl"));
    let name_of = |line| text(&serde_json::from_str::<Value>(line).unwrap()["event"]).to_owned();
    events.lines().map(name_of).collect()
}

#[test]
fn a_label_means_its_live_run_or_else_its_newest() {
    let sandbox = Sandbox::new();
    let labelled = ["--label", "nightly"];
    let live = sandbox.detach(held_task("a"), &labelled);
    let quick = sandbox.tasks(json!({ "command": "true" }));
    let newest = sandbox.json(&["run", &quick, "--label", "nightly"], 0);
    assert_eq!(sandbox.json(&["status", "nightly"], 0)["id"], live["id"]);

    let second = sandbox.detach(held_task("b"), &labelled);
    let refusal = sandbox.refusal(&["cancel", "nightly"], 2, "ambiguous_run");
    assert_contains(refusal, &text(&live["id"])[..8]);
    sandbox.json(&["cancel", text(&second["id"])], 0);
    sandbox.json(&["cleanup", text(&second["id"])], 0);
    assert_eq!(sandbox.json(&["cancel", "nightly"], 0)["id"], live["id"]);
    assert_eq!(sandbox.json(&["status", "nightly"], 0)["id"], newest["id"]);
}

#[test]
fn a_label_that_happens_to_begin_another_runs_id_is_still_a_label() {
    let sandbox = Sandbox::new();
    let other = sandbox.run(json!({ "command": "true" }), 0);
    let label = &text(&other["id"])[..2];
    let file = sandbox.tasks(json!({ "command": "true" }));
    let labelled = sandbox.json(&["run", &file, "--label", label], 0);
    assert_eq!(sandbox.json(&["status", label], 0)["id"], labelled["id"]);
}

#[test]
fn the_run_may_be_left_out_only_while_just_one_is_live() {
    let sandbox = Sandbox::new();
    assert_contains(sandbox.refusal(&["pause"], 2, "unknown_run"), "is live");
    let first = sandbox.detach(held_task("a"), &[]);
    let second = sandbox.detach(held_task("b"), &[]);
    for verb in ["pause", "cancel"] {
        assert_contains(sandbox.refusal(&[verb], 2, "ambiguous_run"), "2 runs");
    }
    sandbox.json(&["cancel", text(&second["id"])], 0);
    assert_eq!(sandbox.json(&["pause"], 0)["id"], first["id"]);
    let cancelled = sandbox.json(&["cancel"], 0);
    assert_eq!(cancelled["id"], first["id"]);
    assert_eq!(cancelled["status"], "cancelled");
    assert_eq!(cancelled["paused"], Value::Null);
}
