//! Places that cannot be written to.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::process::{Finished, Running};
use crate::support::sandbox::{Sandbox, binary, column, held_task, paths_below};
use crate::support::{assert_contains, text, wait_until};

const NOBODY: u32 = 65534;

/// No file can grow past 64 KiB or less, which is how a full disk can be had without privileges.
fn with_little_room(sandbox: &Sandbox, args: &[&str]) -> Finished {
    let limited = r#"trap '' XFSZ; ulimit -f 64; exec herdr-subagents "$@""#;
    Running::start(
        sandbox
            .program("/bin/sh")
            .args(["-c", limited, "sh"])
            .args(args),
    )
    .finish()
}

/// A working run on whose record no request can be left, as on a full disk.
fn run_that_takes_no_requests(sandbox: &Sandbox) -> Running {
    let run = sandbox.start(held_task("live"), &[]);
    sandbox.wait_until_begun("live");
    let requests = format!("{}/requests", text(&sandbox.status()["recordDirectory"]));
    fs::remove_dir(&requests).unwrap();
    sandbox.write(requests, "");
    run
}

#[test]
fn a_cancel_that_cannot_be_recorded_still_stops_the_children() {
    let sandbox = Sandbox::new();
    let _run = run_that_takes_no_requests(&sandbox);
    assert_contains(sandbox.refusal(&["cancel", "last"], 3, "io"), "requests");
    sandbox.assert_no_children();
}

#[test]
fn an_interrupt_that_cannot_be_recorded_still_stops_the_children() {
    let sandbox = Sandbox::new();
    run_that_takes_no_requests(&sandbox).signal(Signal::SIGINT);
    sandbox.assert_no_children();
}

#[test]
fn a_read_only_project_is_refused_with_a_way_out() {
    let sandbox = Sandbox::new();
    let file = sandbox.tasks(json!({ "command": "true" }));
    // Permissions do not bind root, so root runs a copy as someone else.
    fs::copy(binary(), sandbox.bin.join("copy")).unwrap();
    let mut run = sandbox.program("copy");
    if nix::unistd::geteuid().is_root() {
        fs::set_permissions(sandbox.root(), Permissions::from_mode(0o755)).unwrap();
        run.uid(NOBODY);
    }
    fs::set_permissions(&sandbox.project, Permissions::from_mode(0o555)).unwrap();
    // A program cannot start while a process that another test has just forked still holds it open for writing.
    wait_until("the copy to be closed", || {
        sandbox.program("copy").arg("--version").output().is_ok()
    });
    let refused = Running::start(run.args(["run", &file])).finish();
    fs::set_permissions(&sandbox.project, Permissions::from_mode(0o755)).unwrap();
    let said = refused.exits(3).stderr;
    for words in ["cannot create", "project/.pi", "--project DIR"] {
        assert_contains(&said, words);
    }
}

#[test]
fn a_run_that_does_not_fit_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let file = sandbox.tasks(json!([{ "command": "true" }, { "prompt": "x".repeat(100_000) }]));
    assert_contains(
        with_little_room(&sandbox, &["run", &file]).exits(3).stderr,
        "free some disk space",
    );
    let runs = sandbox.project.join(".pi/herdr-subagents/runs");
    assert_eq!(paths_below(&runs), [runs.join(".gitignore")]);
}

#[test]
fn a_result_that_does_not_fit_fails_its_task_with_the_cause_and_can_be_retried() {
    let sandbox = Sandbox::new();
    let file = sandbox.tasks(json!([{ "command": "seq 30000" }, { "command": "echo small" }]));
    let run = with_little_room(&sandbox, &["run", &file, "--json"])
        .exits(1)
        .json();
    assert_eq!(column(&run, "status"), json!(["failed", "completed"]));
    assert_contains(text(&run["tasks"][0]["error"]), "cannot write");
    sandbox.json(&["retry", "last"], 0);
    assert_eq!(sandbox.result("1").lines().count(), 30_000);
}

#[test]
fn a_supervisor_that_cannot_write_stops_with_the_cause_and_the_run_can_be_resumed() {
    let sandbox = Sandbox::new();
    sandbox.write("big", "x".repeat(25_000));
    let quotes =
        json!({ "command": ["true", "{{tasks.a.result}}{{tasks.a.result}}{{tasks.a.result}}"] });
    let file = sandbox.tasks(json!([{ "name": "a", "command": "cat big; echo >> log" }, quotes]));
    let said = with_little_room(&sandbox, &["run", &file]).exits(3).stderr;
    assert_contains(said, "free some disk space");
    assert_eq!(sandbox.status()["status"], "interrupted");
    assert_eq!(
        column(&sandbox.json(&["resume", "last"], 0), "attempts"),
        json!([1, 1])
    );
    assert_eq!(sandbox.read("log"), "\n");
}

#[test]
fn a_result_that_is_cut_short_on_its_way_to_a_file_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.run(json!({ "command": "seq 30000" }), 0);
    assert_contains(
        with_little_room(&sandbox, &["result", "last", "1"])
            .exits(3)
            .stderr,
        "cannot write the output",
    );
}
