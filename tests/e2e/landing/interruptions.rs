//! A landing is a run: it can be cancelled, killed and resumed, and two of them take turns.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{assert_nothing_is_left, counted, gate_runs, of_branches, run_writers, subjects};
use crate::support::sandbox::{Sandbox, held_command};
use crate::support::{text, wait_until};

/// Makes `hook` wait until the test releases its name.
fn hold_hook(sandbox: &Sandbox, hook: &str) {
    sandbox.write_script(&format!(".git/hooks/{hook}"), &held_command(hook));
}

#[test]
fn a_landing_that_is_killed_at_any_step_is_resumed_without_running_its_gate_again() {
    for step in ["gate", "pre-commit", "post-merge"] {
        let sandbox = Sandbox::new();
        run_writers(&sandbox, &["a", "b"]);
        hold_hook(&sandbox, step);
        let gate = counted(&if step == "gate" {
            held_command(step)
        } else {
            "true".into()
        });
        let landing = sandbox.spawn(&["land", "last", "--gate", &gate]);
        sandbox.wait_until_begun(step);
        landing.signal(Signal::SIGKILL);
        assert_eq!(sandbox.status()["status"], "interrupted");
        sandbox.release(step);
        let run = sandbox.json(&["resume", "last"], 0);
        assert_eq!(
            of_branches(&run, "status"),
            json!(["landed", "landed"]),
            "{step}"
        );
        assert_eq!(
            subjects(&sandbox, "main"),
            ["README.md", "Add a", "Add b"],
            "{step}"
        );
        assert_eq!(gate_runs(&sandbox), 1, "{step}");
        assert_nothing_is_left(&sandbox);
    }
}

#[test]
fn a_cancelled_landing_moves_nothing_and_leaves_nothing() {
    for step in ["gate", "pre-commit"] {
        let sandbox = Sandbox::new();
        run_writers(&sandbox, &["a"]);
        hold_hook(&sandbox, step);
        let gate = if step == "gate" {
            held_command(step)
        } else {
            "true".into()
        };
        sandbox.json(&["land", "last", "--gate", &gate, "--detach"], 0);
        sandbox.wait_until_begun(step);
        let run = sandbox.json(&["cancel", "last"], 0);
        assert_eq!(
            (&run["status"], of_branches(&run, "status")),
            (&json!("cancelled"), json!(["skipped"]))
        );
        assert_eq!(subjects(&sandbox, "main"), ["README.md"]);
        assert_nothing_is_left(&sandbox);
        wait_until("every process to end", || sandbox.processes().is_empty());
    }
}

#[test]
fn two_landings_take_turns() {
    let sandbox = Sandbox::new();
    let [first, second] = ["a", "b"].map(|name| run_writers(&sandbox, &[name])["id"].take());
    let first = sandbox.spawn(&[
        "land",
        text(&first),
        "--gate",
        &counted(&held_command("gate")),
    ]);
    sandbox.wait_until_begun("gate");
    let second = sandbox.spawn(&["land", text(&second), "--gate", &counted("test -e a")]);
    wait_until("the second to wait", || {
        second.stderr().contains("waiting for another landing")
    });
    sandbox.release("gate");
    first.finish().exits(0);
    second.finish().exits(0);
    assert_eq!(
        (subjects(&sandbox, "HEAD~2.."), gate_runs(&sandbox)),
        (vec!["Add a".into(), "Add b".into()], 2)
    );
}

#[test]
fn a_run_with_land_that_was_killed_lands_when_it_is_resumed() {
    let sandbox = Sandbox::new();
    let task = json!({ "command": format!("touch a; {}", held_command("a")), "access": "write" });
    let run = sandbox.start(task, &["--land"]);
    sandbox.wait_until_begun("a");
    run.signal(Signal::SIGKILL);
    sandbox.release("a");
    assert_eq!(
        of_branches(&sandbox.json(&["resume", "last"], 0), "status"),
        json!(["landed"])
    );
}
