//! The bounds on a report, and the ending of processes whose environment does not give them away.

use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::model::Step;
use crate::support::process::{marked_with, send};
use crate::support::sandbox::{Sandbox, held_command};
use crate::support::{assert_contains, text, wait_for, wait_until};

/// A task that calls the report tool with these further arguments, and prints the reply.
fn report_with(sandbox: &Sandbox, further_arguments: &str) -> Value {
    let arguments =
        format!(r#"{{"status":"completed","summary":"s","result":"r",{further_arguments}}}"#);
    sandbox.write("arguments.json", arguments);
    json!({ "command": "herdr-subagents internal tool report < arguments.json" })
}

fn zeros(count: usize) -> String {
    format!("[{}0]", "0,".repeat(count - 1))
}

#[test]
fn large_data_within_the_limits_comes_back_whole() {
    let sandbox = Sandbox::new();
    let task = report_with(&sandbox, &format!(r#""data":{}"#, zeros(50_000)));
    let run = sandbox.run(task, 0);
    assert_eq!(run["tasks"][0]["data"], json!(vec![0; 50_000]));
}

#[test]
fn data_over_the_limit_is_refused_with_the_limit_named() {
    let sandbox = Sandbox::new();
    let task = report_with(&sandbox, &format!(r#""data":"{}""#, zeros(2_000_000)));
    let run = sandbox.run(task, 1);
    assert_contains(
        text(&run["tasks"][0]["error"]),
        r#""data" is over the limit of 2000000 values"#,
    );
}

/// Finds processes that have nothing of the attempt in their environment, by a mark of the test's own.
struct Survivors {
    mark: String,
}

impl Survivors {
    fn of(sandbox: &Sandbox) -> Self {
        Self {
            mark: format!("SURVIVOR_OF={}", sandbox.root().display()),
        }
    }

    /// Shell text that runs `program` with the mark as its whole environment.
    fn command(&self, program: &str) -> String {
        format!("env -i '{}' {program}", self.mark)
    }

    /// Shell text that leaves one running in the background, and waits until it has its new environment.
    fn leave_one(&self, launcher: &str) -> String {
        let script = "/bin/sh -c 'trap \"\" HUP; echo $$ > survivor.pid; exec /bin/sleep 600'";
        let survivor = self.command(script);
        format!(
            "{launcher} {survivor} > /dev/null 2>&1 & until [ -s survivor.pid ]; do sleep 0.01; done"
        )
    }

    fn pids(&self) -> Vec<u32> {
        marked_with(&self.mark)
            .iter()
            .map(|process| process.pid)
            .collect()
    }
}

impl Drop for Survivors {
    fn drop(&mut self) {
        for pid in self.pids() {
            send(pid, Signal::SIGKILL);
        }
    }
}

/// Starts a task whose process leaves its session and environment, and waits until the wrapper has seen it.
fn start_with_a_daemon(sandbox: &Sandbox, survivors: &Survivors) {
    let command = format!("{}; {}", survivors.leave_one("setsid"), held_command("a"));
    sandbox.detach(json!({ "command": command }), &[]);
    sandbox.wait_until_begun("a");
    let pid = wait_for("the daemon", || survivors.pids().pop());
    wait_until("the wrapper to record the daemon's session", || {
        let records = crate::support::sandbox::paths_below(sandbox.root());
        let record = records.iter().find(|path| path.ends_with("processes.json"));
        let content = record.and_then(|path| std::fs::read_to_string(path).ok());
        content.is_some_and(|content| content.contains(&format!("\"{pid}\"")))
    });
}

#[test]
fn an_orphan_with_its_own_group_and_no_environment_is_ended() {
    let sandbox = Sandbox::new();
    let survivors = Survivors::of(&sandbox);
    let launcher = "perl -e 'setpgrp; exec @ARGV'";
    sandbox.run(json!({ "command": survivors.leave_one(launcher) }), 0);
    assert!(survivors.pids().is_empty());
}

#[test]
fn a_daemon_with_no_environment_is_ended_and_a_stranger_is_not() {
    let sandbox = Sandbox::new();
    let survivors = Survivors::of(&sandbox);
    start_with_a_daemon(&sandbox, &survivors);
    let mut stranger = Command::new("/bin/sleep")
        .arg("60")
        .env_clear()
        .spawn()
        .unwrap();
    sandbox.release("a");
    sandbox.json(&["wait", "last"], 0);
    let stranger_has_exited = stranger.try_wait().unwrap().is_some();
    stranger.kill().unwrap();
    stranger.wait().unwrap();
    assert!(!stranger_has_exited);
    assert!(survivors.pids().is_empty());
}

#[test]
fn a_daemon_with_no_environment_is_ended_though_the_wrapper_was_killed() {
    let sandbox = Sandbox::new();
    let survivors = Survivors::of(&sandbox);
    start_with_a_daemon(&sandbox, &survivors);
    send(sandbox.wrappers()[0].pid, Signal::SIGKILL);
    sandbox.json(&["wait", "last"], 1);
    assert!(survivors.pids().is_empty());
}

#[test]
fn what_a_brief_shell_call_of_pi_leaves_with_no_environment_is_ended() {
    let sandbox = Sandbox::new();
    let survivors = Survivors::of(&sandbox);
    let steps = [
        Step::bash(survivors.leave_one("")),
        Step::report("done", "ok"),
    ];
    sandbox.model.script("LEAVE", steps);
    sandbox.run(json!({ "prompt": "LEAVE" }), 0);
    assert!(!sandbox.read("survivor.pid").is_empty());
    wait_until("the survivor to be ended", || survivors.pids().is_empty());
}
