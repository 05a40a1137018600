//! Runs that start by the clock.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::process::{self, Process};
use crate::support::sandbox::{Sandbox, held_command};
use crate::support::{assert_contains, text, wait_for, wait_until};

fn next_action(sandbox: &Sandbox) -> String {
    wait_for("the schedule to be due", || {
        sandbox.json(&["schedule", "run-due"], 0)["due"][0]["action"]
            .as_str()
            .map(str::to_owned)
    })
}

#[test]
fn what_is_due_starts_once_from_the_printed_line() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.json",
        json!({ "command": ["echo", "{{args.word}}"] }).to_string(),
    );
    sandbox.json(
        &[
            "schedule", "add", "later", "job.json", "--every", "1h", "--arg", "word=no",
        ],
        0,
    );
    let added = sandbox.json(
        &[
            "schedule",
            "add",
            "now",
            "job.json",
            "--at",
            "2020-01-01 09:00",
            "--arg",
            "word=yes",
        ],
        0,
    );
    assert!(text(&added["cron"]).starts_with("* * * * * PATH="));

    // As cron would: another folder, and next to no environment.
    let tick = || {
        let mut shell = std::process::Command::new("/bin/sh");
        shell
            .env_clear()
            .env("HOME", &sandbox.home)
            .current_dir("/")
            .args(["-c", text(&added["command"])]);
        process::Running::start(&mut shell)
    };
    for tick in [tick(), tick(), tick()] {
        assert_eq!(tick.finish().exits(0).stdout, "");
    }
    let run = sandbox.json(&["wait", "last"], 0);
    assert_eq!(
        (&run["label"], &run["tasks"][0]["summary"]),
        (&json!("now"), &json!("yes"))
    );
    assert_eq!(
        sandbox.json(&["history"], 0)["runs"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    let listed = sandbox.json(&["schedule", "list"], 0);
    assert_eq!(
        (
            &listed["schedules"][1]["nextDue"],
            &listed["schedules"][1]["lastRunId"]
        ),
        (&json!(null), &run["id"])
    );
}

#[test]
fn a_schedule_never_overlaps_itself_and_picks_up_its_interrupted_run() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.json",
        json!({ "command": held_command("job") }).to_string(),
    );
    sandbox.json(
        &["schedule", "add", "often", "job.json", "--every", "0.1"],
        0,
    );
    assert_eq!(next_action(&sandbox), "started");
    sandbox.wait_until_begun("job");
    assert_eq!(next_action(&sandbox), "skipped");

    process::send(
        sandbox
            .processes()
            .into_iter()
            .find(Process::is_background_supervisor)
            .unwrap()
            .pid,
        Signal::SIGKILL,
    );
    wait_until("the run to be interrupted", || {
        sandbox.status()["status"] == "interrupted"
    });
    assert_eq!(next_action(&sandbox), "resumed");
    sandbox.release("job");
    sandbox.json(&["wait", "last"], 0);
    assert_eq!(sandbox.times_begun("job"), 1);
    assert_eq!(next_action(&sandbox), "started");
}

#[test]
fn pausing_removing_and_mistakes() {
    let sandbox = Sandbox::new();
    sandbox.write("job.json", r#"[{"comand": "true"}]"#);
    let add = ["schedule", "add", "job", "job.json", "--at", "+0s"];
    assert_contains(
        sandbox.cli(&add).exits(2).stderr,
        "did you mean \"command\"",
    );
    sandbox.write("job.json", r#"{"command": "true"}"#);
    sandbox.cli(&add).exits(0);
    assert_contains(sandbox.cli(&add).exits(2).stderr, "already");
    sandbox
        .cli(&["schedule", "add", "x", "job.json", "--at", "teatime"])
        .exits(2);

    sandbox.cli(&["schedule", "pause", "job"]).exits(0);
    assert_eq!(sandbox.json(&["schedule", "run-due"], 0)["due"], json!([]));
    sandbox.cli(&["schedule", "resume", "job"]).exits(0);
    sandbox.write("job.json", "{");
    assert_eq!(
        sandbox.json(&["schedule", "run-due"], 1)["due"][0]["action"],
        "failed"
    );
    sandbox.write("job.json", r#"{"command": "true"}"#);
    assert_eq!(next_action(&sandbox), "started");
    sandbox.cli(&["schedule", "remove", "job"]).exits(0);
    sandbox.cli(&["schedule", "remove", "job"]).exits(2);
}

#[test]
fn a_clock_finds_the_programs_that_the_authors_shell_found() {
    let mut sandbox = Sandbox::new();
    let tool = sandbox.write_script(sandbox.home.join("own/tool"), "echo \"got $1\"");
    let usual_path = format!("{}:/usr/bin:/bin", sandbox.bin.display());
    sandbox.set_env(
        "PATH",
        format!("{}:{usual_path}", tool.parent().unwrap().display()),
    );
    let tasks = sandbox.tasks(json!({ "command": ["tool", "{{args.list}}"] }));
    sandbox.json(
        &[
            "schedule",
            "add",
            "job",
            &tasks,
            "--at",
            "+0s",
            "--arg-json",
            "list=[1]",
        ],
        0,
    );
    sandbox.set_env("PATH", usual_path);
    assert_eq!(next_action(&sandbox), "started");
    assert_eq!(
        sandbox.json(&["wait", "last"], 0)["tasks"][0]["summary"],
        "got [1]"
    );
}

#[test]
fn a_daily_time_is_its_authors_and_a_run_on_request_leaves_it_alone() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("TZ", "Asia/Tokyo");
    let tasks = sandbox.tasks(json!({ "command": held_command("job") }));
    let added =
        sandbox.json(&["schedule", "add", "job", &tasks, "--daily", "03:00"], 0)["schedule"].take();
    assert_contains(text(&added["nextDue"]), "T18:00:00");
    assert_eq!(added["calendar"]["timeZone"], "Asia/Tokyo");

    assert_eq!(
        sandbox.json(&["schedule", "run", "job"], 0)["action"],
        "started"
    );
    assert_eq!(
        sandbox.json(&["schedule", "run", "job"], 1)["action"],
        "skipped"
    );
    sandbox.release("job");
    sandbox.json(&["wait", "last"], 0);
    assert_eq!(
        sandbox.json(&["schedule", "list"], 0)["schedules"][0]["nextDue"],
        added["nextDue"]
    );
    sandbox.refusal(&["schedule", "run", "other"], 2, "usage");
}
