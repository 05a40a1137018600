//! Runs in the background, and runs whose supervisor dies.

mod bounds;
mod disk;
mod retry;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, column, held_command, held_task, with};
use crate::support::{assert_contains, process, text, wait_until};

#[test]
fn a_detached_run_is_on_record_at_once_and_wait_exits_as_run_would() {
    let sandbox = Sandbox::new();
    let run = sandbox.detach(json!([held_task("a"), { "command": "false" }]), &[]);
    assert_eq!(
        (&run["status"], &run["completedAt"]),
        (&json!("running"), &json!(null))
    );
    let early = sandbox.json(&["wait", text(&run["id"]), "--timeout", "0.1"], 4);
    assert_eq!(
        (&early["status"], &early["waitReason"]),
        (&json!("running"), &json!("timeout"))
    );
    let waiter = sandbox.spawn(&["wait", "last", "--json"]);
    sandbox.release("a");
    let ended = waiter.finish().exits(1).json();
    assert_eq!(
        (&ended["status"], &ended["waitReason"]),
        (&json!("partial"), &json!(null))
    );
    assert_eq!(sandbox.json(&["wait", "last"], 1), ended);
    wait_until("the supervisor to leave", || sandbox.processes().is_empty());
}

#[test]
fn a_bounded_wait_that_ends_or_is_interrupted_leaves_the_run_going() {
    let sandbox = Sandbox::new();
    let file = sandbox.tasks(held_task("a"));
    assert_eq!(
        sandbox.json(&["run", &file, "--wait", "0.1"], 4)["waitReason"],
        "timeout"
    );
    sandbox
        .start(held_task("a"), &["--wait", "1h"])
        .signal(Signal::SIGINT);
    wait_until("both to work", || sandbox.times_begun("a") == 2);
    assert_eq!(sandbox.status()["status"], "running");
    sandbox.release("a");
    sandbox.json(&["wait", "last"], 0);
    assert_eq!(
        sandbox.json(&["run", &file, "--wait", "1h"], 0)["status"],
        "completed"
    );
}

#[test]
fn resume_settles_the_finished_adopts_the_live_repeats_the_vanished_and_starts_the_rest() {
    for signal in [Signal::SIGKILL, Signal::SIGHUP] {
        let mut sandbox = Sandbox::new();
        let names = ["finished", "live", "vanished"];
        let queued = json!({ "name": "queued", "command": "echo $RESUMER" });
        let run = sandbox.start(
            json!([
                held_task(names[0]),
                held_task(names[1]),
                held_task(names[2]),
                queued
            ]),
            &["-j", "3"],
        );
        for name in &names {
            sandbox.wait_until_begun(name);
        }
        run.signal(signal);
        sandbox.release("finished");
        assert_eq!(
            sandbox.wait_for_status(0, "completed")["summary"],
            "finished done"
        );
        let vanishing = sandbox
            .children()
            .into_iter()
            .filter(|child| child.command.contains("vanished.go"));
        for child in vanishing {
            process::send(child.pid, Signal::SIGKILL);
        }
        assert_contains(text(&sandbox.wait_for_field(2, "waitingFor")), "resume");
        assert_eq!(
            sandbox.json(&["wait", "last"], 4)["waitReason"],
            "interrupted"
        );
        assert_eq!(
            sandbox.json(&["history"], 0)["runs"][0]["status"],
            "interrupted"
        );

        sandbox.set_env("RESUMER", "its environment");
        let resumed = sandbox.spawn(&["resume", "last", "--json"]);
        sandbox.wait_for_status(3, "completed");
        for name in ["live", "vanished"] {
            sandbox.release(name);
        }
        assert_eq!(
            column(&resumed.finish().exits(0).json(), "attempts"),
            json!([1, 1, 2, 1])
        );
        assert_eq!(names.map(|name| sandbox.times_begun(name)), [1, 1, 2]);
        assert_eq!(sandbox.result("queued"), "its environment\n");
        assert_contains(
            sandbox.cli(&["resume", "last"]).exits(0).stderr,
            "has already ended",
        );
    }
}

#[test]
fn two_resumes_at_once_yield_one_supervisor() {
    let sandbox = Sandbox::new();
    let run = sandbox.start(json!(["a", "b"].map(held_task)), &[]);
    sandbox.wait_until_begun("a");
    run.signal(Signal::SIGKILL);
    let resumes = [(); 2].map(|()| sandbox.spawn(&["resume", "last", "--json"]));
    wait_until("one to yield", || {
        resumes
            .iter()
            .any(|resume| resume.stderr().contains("already has a supervisor"))
    });
    for name in ["a", "b"] {
        sandbox.release(name);
    }
    let [first, second] = resumes.map(|resume| resume.finish().exits(0).json());
    assert_eq!(first, second);
    assert_eq!(["a", "b"].map(|name| sandbox.times_begun(name)), [1, 1]);
}

#[test]
fn after_a_crash_and_a_resume_the_model_has_seen_each_task_once() {
    let sandbox = Sandbox::new();
    let markers = ["ORPHANED", "ADOPTED", "QUEUED"];
    let latches = markers.map(|marker| {
        let latch = Latch::new();
        sandbox
            .model
            .script(marker, [Step::report(marker, "ok").held(&latch)]);
        latch
    });
    let run = sandbox.start(
        json!(markers.map(|marker| json!({ "prompt": marker, "agent": "explorer" }))),
        &["-j", "2"],
    );
    for marker in &markers[..2] {
        sandbox.wait_for_request(marker, 1);
    }
    run.signal(Signal::SIGKILL);
    latches[0].release();
    sandbox.wait_for_status(0, "completed");
    sandbox.json(&["resume", "last", "--detach"], 0);
    sandbox.wait_for_request("QUEUED", 1);
    for latch in &latches {
        latch.release();
    }
    let run = sandbox.json(&["wait", "last"], 0);
    assert_eq!(
        (column(&run, "summary"), column(&run, "attempts")),
        (json!(markers), json!([1, 1, 1]))
    );
    assert_eq!(
        (
            sandbox.model.all_requests().len(),
            &run["usage"]["inputTokens"]
        ),
        (3, &json!(300))
    );
}

#[test]
fn after_a_power_cut_an_agent_goes_on_in_its_saved_session() {
    let sandbox = Sandbox::new();
    let steps = [
        Step::bash("echo EARLIER-WORK"),
        Step::say("never").held(&Latch::new()),
        Step::report("ok", "ok"),
    ];
    sandbox.model.script("MARK", steps);
    sandbox.detach(json!({ "prompt": "MARK" }), &[]);
    sandbox.wait_for_request("MARK", 2);
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        for process in sandbox.processes() {
            process::send(process.pid, signal);
        }
    }
    wait_until("the run to be interrupted", || {
        sandbox.processes().is_empty() && sandbox.status()["status"] == "interrupted"
    });
    let task = sandbox.json(&["resume", "last"], 0)["tasks"][0].take();
    assert_eq!(
        (&task["attempts"], &task["usage"]["inputTokens"]),
        (&json!(2), &json!(200))
    );
    let request = sandbox.wait_for_request("MARK", 3);
    assert_contains(&request.tool_results[0], "EARLIER-WORK");
    let [prompt, note] = &request.user_messages[..] else {
        panic!("{:?}", request.user_messages)
    };
    assert!(
        prompt == "MARK" && note.contains("previous attempt") && !note.contains("MARK"),
        "{note}"
    );
}

#[test]
fn a_later_runs_writer_waits_and_says_for_whom_even_with_no_supervisor() {
    let sandbox = Sandbox::new();
    let writer = |name| with(held_task(name), json!({ "access": "write" }));
    let run = sandbox.start(writer("first"), &[]);
    sandbox.wait_until_begun("first");
    let holder = format!(
        "task \"first\" of run {}",
        &run.signal(Signal::SIGKILL).stderr[..8]
    );
    sandbox.run(json!({ "command": "echo a reader does not wait" }), 0);

    sandbox.detach(writer("cancelled"), &[]);
    sandbox.wait_for_field(0, "waitingFor");
    assert_eq!(
        sandbox.json(&["cancel", "last"], 0)["tasks"][0]["attempts"],
        0
    );

    let later = sandbox.start(
        json!({ "command": held_command("second"), "access": "write" }),
        &[],
    );
    wait_until("the reason", || {
        later.stderr().contains(&format!("waiting for {holder}"))
    });
    assert_contains(
        text(&sandbox.wait_for_status(0, "queued")["waitingFor"]),
        &holder,
    );
    assert_eq!(sandbox.times_begun("second"), 0);
    for name in ["first", "second"] {
        sandbox.release(name);
    }
    later.finish().exits(0);
    assert_eq!(sandbox.times_begun("cancelled"), 0);
}
