//! Links that fail, and processes that die, on either side.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{on_box, wait_until_nothing_runs};
use crate::support::host::Host;
use crate::support::sandbox::{Sandbox, column, held_command, held_task};
use crate::support::{assert_contains, process, text, wait_until};

fn with_box() -> (Sandbox, Host) {
    let sandbox = Sandbox::new();
    let host = sandbox.add_host("box", json!({}));
    (sandbox, host)
}

/// Kills every process of the sandbox on one side, as a power cut would.
fn kill_side(sandbox: &Sandbox, is_home: bool) {
    let home = format!("HOME={}", sandbox.home.display());
    let on_side = || {
        let mut processes = sandbox.processes();
        processes.retain(|process| process.environment.contains(&home) == is_home);
        processes
    };
    for process in on_side() {
        process::send(process.pid, Signal::SIGSTOP);
    }
    wait_until("that side to be dead", || {
        let left = on_side();
        for process in &left {
            process::send(process.pid, Signal::SIGKILL);
        }
        left.is_empty()
    });
}

#[test]
fn a_task_finishes_with_no_link_and_no_supervisor_and_is_fetched_once() {
    let (sandbox, host) = with_box();
    let line = format!("{}; echo made > made.txt", held_command("a"));
    sandbox.detach(on_box(json!({ "command": line, "access": "write" })), &[]);
    host.wait_until_begun("a");
    host.network.cut();
    sandbox.wait_for_field(0, "outOfReach");
    assert_contains(
        sandbox.cli(&["status"]).stdout,
        "\"box\", which is out of reach",
    );
    kill_side(&sandbox, true);
    assert_contains(
        text(&sandbox.status()["tasks"][0]["waitingFor"]),
        "its machine",
    );
    host.release("a");
    wait_until_nothing_runs(&sandbox);

    let resumed = sandbox.spawn(&["resume", "last", "--json"]);
    sandbox.wait_for_status(0, "running");
    host.network.restore();
    let task = resumed.finish().exits(0).json()["tasks"][0].take();
    assert_eq!(task["changedFiles"], json!(["made.txt"]));
    assert_eq!((host.times_begun("a"), &task["attempts"]), (1, &json!(1)));
}

#[test]
fn a_link_that_goes_silent_is_noticed_and_a_timeout_holds_without_it() {
    let (sandbox, host) = with_box();
    let run = sandbox.start(
        on_box(json!({ "command": held_command("a"), "timeout": "5s" })),
        &[],
    );
    host.wait_until_begun("a");
    host.network.silence();
    wait_until("the command to be ended there", || {
        sandbox.children().is_empty()
    });
    sandbox.wait_for_field(0, "outOfReach");
    host.network.restore();
    assert_eq!(
        run.finish().exits(1).json()["tasks"][0]["errorKind"],
        "timeout"
    );
}

#[test]
fn queued_tasks_go_to_the_machine_that_answers_and_a_live_one_stays_where_it_is() {
    let sandbox = Sandbox::new();
    let [first, second] =
        ["box", "other"].map(|name| sandbox.add_host(name, json!({ "slots": 1 })));
    let tasks = json!({
        "defaults": { "machine": ["box", "other"], "retries": 2 },
        "tasks": [held_task("a"), held_task("b"), { "command": "true" }, { "command": "true" }],
    });
    let run = sandbox.start(tasks, &["--concurrency", "9"]);
    first.wait_until_begun("a");
    second.wait_until_begun("b");
    first.network.cut();
    sandbox.wait_for_field(0, "outOfReach");
    second.release("b");
    sandbox.wait_for_status(3, "completed");
    first.release("a");
    first.network.restore();
    let run = run.finish().exits(0).json();
    assert_eq!(
        column(&run, "machine"),
        json!(["box", "other", "other", "other"])
    );
    assert_eq!(run["effectiveConcurrency"], 2);
    assert_eq!(first.times_begun("a"), 1);
}

#[test]
fn a_cancel_says_that_it_cannot_reach_the_machine_and_is_carried_out_later() {
    let (sandbox, host) = with_box();
    let run = sandbox.start(on_box(held_task("a")), &[]);
    host.wait_until_begun("a");
    host.network.cut();
    assert_contains(
        sandbox.refusal(&["cancel"], 3, "machine_unreachable"),
        "not stopped yet",
    );
    assert!(!sandbox.children().is_empty());
    host.network.restore();
    assert_eq!(
        run.finish().exits(130).json()["tasks"][0]["status"],
        "cancelled"
    );
    wait_until_nothing_runs(&sandbox);
}

#[test]
fn a_task_can_be_given_up_and_cleanup_ends_it_once_its_machine_is_back() {
    let (sandbox, host) = with_box();
    sandbox.detach(on_box(held_task("a")), &[]);
    host.wait_until_begun("a");
    host.network.cut();
    kill_side(&sandbox, true);
    sandbox.refusal(&["cancel", "last"], 3, "machine_unreachable");
    assert_eq!(
        sandbox.json(&["cancel", "last", "--abandon"], 0)["status"],
        "cancelled"
    );
    assert_contains(
        sandbox.cli(&["logs", "last"]).stdout,
        "may still be running there",
    );
    sandbox.refusal(&["cleanup", "last"], 1, "unmerged_work");
    host.network.restore();
    sandbox.cli(&["cleanup", "last", "--force"]).exits(0);
    wait_until_nothing_runs(&sandbox);
    assert!(host.kept("runs").is_empty() && host.kept("worktrees").is_empty());
}

#[test]
fn a_machine_that_restarts_gives_back_the_work_so_far() {
    let (sandbox, host) = with_box();
    let line = format!("echo once >> log.txt; {}", held_command("a"));
    let run = sandbox.start(
        on_box(json!({ "command": line, "access": "write", "retries": 1 })),
        &[],
    );
    host.wait_until_begun("a");
    kill_side(&sandbox, false);
    host.release("a");
    let task = run.finish().exits(0).json()["tasks"][0].take();
    let log = format!("{}:log.txt", text(&task["branch"]));
    assert_eq!(sandbox.git(&["show", &log]), "once\nonce");
}

#[test]
fn more_tasks_than_sshd_has_sessions_share_one_connection_beside_this_machines_slots() {
    let sandbox = Sandbox::new();
    let host = sandbox.add_host("box", json!({ "slots": 12 }));
    sandbox.settings(json!({ "maxConcurrency": 1 }));
    let names: Vec<_> = (0..13).map(|number| format!("t{number}")).collect();
    let tasks: Vec<_> = names.iter().map(|name| held_task(name)).collect();
    let run = sandbox.start(json!(tasks), &["--machine", "any", "--concurrency", "13"]);
    wait_until("all to be at work", || {
        let has_begun = |name: &String| host.times_begun(name) + sandbox.times_begun(name) == 1;
        names.iter().all(has_begun)
    });
    for name in &names {
        host.release(name);
        sandbox.release(name);
    }
    let machines = column(&run.finish().exits(0).json(), "machine");
    assert_eq!(machines.to_string().matches("local").count(), 1);
    assert_eq!(host.network.connections(), 1);
}
