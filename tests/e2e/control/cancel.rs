//! Every way of stopping work, and that nothing outlives it.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::sandbox::{Sandbox, column, held_command, held_task};
use crate::support::{assert_contains, process, text};

#[test]
fn an_interrupt_or_a_termination_cancels_the_run() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let sandbox = Sandbox::new();
        let run = sandbox.start(
            json!([{ "command": "true" }, held_task("live"), held_task("queued")]),
            &[],
        );
        sandbox.wait_until_begun("live");
        let run = run.signal(signal).exits(130).json();
        assert_eq!(run["status"], "cancelled");
        assert_eq!(
            column(&run, "status"),
            json!(["completed", "cancelled", "cancelled"])
        );
        assert_eq!(column(&run, "attempts"), json!([1, 1, 0]));
        sandbox.assert_no_children();
    }
}

#[test]
fn cancelling_tasks_leaves_the_others_to_finish() {
    let sandbox = Sandbox::new();
    let run = sandbox.start(json!(["live", "queued", "kept"].map(held_task)), &[]);
    sandbox.wait_until_begun("live");
    assert_eq!(
        sandbox.json(&["cancel", "last", "2"], 0)["tasks"][1]["status"],
        "cancelled"
    );
    assert_eq!(
        sandbox.json(&["cancel", "last", "live"], 0)["tasks"][0]["status"],
        "cancelled"
    );
    assert!(
        !sandbox
            .children()
            .iter()
            .any(|child| child.command.contains("live.go"))
    );
    sandbox.release("kept");
    let run = run.finish().exits(1).json();
    assert_eq!(
        (&run["status"], sandbox.times_begun("queued")),
        (&json!("partial"), 0)
    );
    assert_eq!(
        sandbox.json(&["cancel", "last", "kept"], 0),
        run,
        "a settled task stays as it is"
    );
}

#[test]
fn cancelling_a_run_is_harmless_when_repeated_or_done_twice_at_once() {
    let sandbox = Sandbox::new();
    let run = sandbox.start(json!(["live", "queued"].map(held_task)), &[]);
    sandbox.wait_until_begun("live");
    let cancels = [(); 2].map(|()| sandbox.spawn(&["cancel", "last", "--json"]));
    let [first, second] = cancels.map(|cancel| cancel.finish().exits(0).json());
    sandbox.assert_no_children();
    assert_eq!(first["status"], "cancelled");
    for same in [
        second,
        run.finish().exits(130).json(),
        sandbox.json(&["cancel", "last"], 0),
    ] {
        assert_eq!(same, first);
    }
    sandbox.json(&["wait", "last"], 130);
}

#[test]
fn cancelling_in_the_middle_of_the_launches_leaves_nothing() {
    let sandbox = Sandbox::new();
    let tasks: Vec<_> = (1..=8)
        .map(|number| held_task(&format!("t{number}")))
        .collect();
    sandbox.detach(json!(tasks), &["--concurrency", "8"]);
    assert_eq!(
        column(&sandbox.json(&["cancel", "last"], 0), "status"),
        json!(vec!["cancelled"; 8])
    );
    sandbox.assert_no_children();
}

#[test]
fn cancel_needs_no_supervisor() {
    let sandbox = Sandbox::new();
    let run = sandbox.start(
        json!(["a", "b", "queued"].map(held_task)),
        &["--concurrency", "2"],
    );
    for name in ["a", "b"] {
        sandbox.wait_until_begun(name);
    }
    run.signal(Signal::SIGKILL);
    let run = sandbox.json(&["cancel", "last", "a"], 0);
    assert_eq!(run["status"], "interrupted");
    assert_eq!(
        column(&run, "status"),
        json!(["cancelled", "running", "queued"])
    );
    assert_eq!(sandbox.json(&["cancel", "last"], 0)["status"], "cancelled");
    assert_eq!(sandbox.times_begun("queued"), 0);
    sandbox.assert_no_children();
}

#[test]
fn descendants_that_ignore_signals_or_leave_the_session_are_ended_too() {
    for wrapper_is_dead in [false, true] {
        let sandbox = Sandbox::new();
        let leaves = r#"node -e 'require("child_process").spawn("sh", ["-c", process.argv[1]], { detached: true, stdio: "ignore" }).unref()'"#;
        let deaf = |name| format!(r#"trap "" TERM HUP INT; {}"#, held_command(name));
        let script = format!("{leaves} '{}'; {}", deaf("daemon"), deaf("parent"));
        let run = sandbox.start(json!({ "command": script }), &[]);
        for name in ["daemon", "parent"] {
            sandbox.wait_until_begun(name);
        }
        if wrapper_is_dead {
            process::send(run.pid(), Signal::SIGKILL);
            for wrapper in sandbox.wrappers() {
                process::send(wrapper.pid, Signal::SIGKILL);
            }
        }
        assert_eq!(sandbox.json(&["cancel", "last"], 0)["status"], "cancelled");
        sandbox.assert_no_children();
    }
}

#[test]
fn what_a_finished_command_left_running_is_ended() {
    let sandbox = Sandbox::new();
    sandbox.run(json!({ "command": "nohup sleep 600 & echo started" }), 0);
    sandbox.assert_no_children();
}

#[test]
fn a_report_sent_in_dying_changes_nothing() {
    let sandbox = Sandbox::new();
    let last_words = "herdr-subagents report --status completed --summary late";
    sandbox.detach(
        json!({ "command": format!("trap '{last_words}; exit' TERM; {}", held_command("a")) }),
        &[],
    );
    sandbox.wait_until_begun("a");
    let task = sandbox.json(&["cancel", "last"], 0)["tasks"][0].take();
    assert_eq!(
        (&task["status"], &task["summary"]),
        (&json!("cancelled"), &json!(null))
    );
}

#[test]
fn fail_fast_cancels_the_rest_and_the_run_has_failed() {
    let sandbox = Sandbox::new();
    let fails = json!({ "command": format!("{}; false", held_command("fails")) });
    let run = sandbox.start(
        json!([fails, held_task("live"), held_task("queued")]),
        &["-j", "2", "--fail-fast"],
    );
    sandbox.wait_until_begun("live");
    sandbox.release("fails");
    let run = run.finish().exits(1).json();
    assert_eq!(run["status"], "failed");
    assert_eq!(
        column(&run, "status"),
        json!(["failed", "cancelled", "cancelled"])
    );
    assert_contains(text(&run["tasks"][1]["error"]), "fail");
    assert_eq!(sandbox.times_begun("queued"), 0);
    sandbox.assert_no_children();
}
