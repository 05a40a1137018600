use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::writer;
use crate::support::model::Step;
use crate::support::sandbox::{Sandbox, with};
use crate::support::tmux::Tmux;
use crate::support::{assert_contains, process, text, wait_until};

fn open_pane(sandbox: &Sandbox, args: &[&str]) -> String {
    let opened = sandbox.json(&[&["open", "last"], args].concat(), 0);
    text(&opened["paneId"]).to_owned()
}

/// Waits until `open` has saved its changes and nothing of it is left.
#[track_caller]
fn wait_until_left(sandbox: &Sandbox) {
    wait_until("`open` to end", || {
        let is_ours = |process: &process::Process| process.command.contains("internal after-open");
        !sandbox.processes().iter().any(is_ours)
    });
    assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 1);
}

fn changed_files(sandbox: &Sandbox, task: &str) -> Value {
    sandbox.json(&["diff", "last", task], 0)["changedFiles"].take()
}

/// Types a message once the agent takes input, and sends it.
fn say(tmux: &Tmux, pane: &str, message: &str) {
    tmux.call(&["send-keys", "-t", pane, "-l", message]);
    tmux.wait_for_text(pane, message);
    // Codex takes an Enter that follows at once for part of a paste.
    std::thread::sleep(std::time::Duration::from_millis(300));
    tmux.keys(pane, &["Enter"]);
}

fn an_agent_goes_on_in_a_copy_of_its_conversation(runner: &str, model: &str) {
    let mut sandbox = Sandbox::with_agents(true);
    let tmux = sandbox.enter_tmux((160, 50));
    let script = |marker, steps: Vec<Step>| sandbox.model.script(marker, steps);
    script(
        "THE-TASK",
        vec![Step::report("Done.", "r").saying("FIRST-ANSWER")],
    );
    script(
        "ONCE",
        vec![
            Step::bash("echo more > more.txt"),
            Step::say("SECOND-ANSWER"),
        ],
    );
    script("TWICE", vec![Step::say("THIRD-ANSWER")]);
    let task = json!({ "name": "a", "agent": "worker", "runner": runner, "model": model, "prompt": "THE-TASK", "worktree": true });
    let run = sandbox.run(json!([task]), 0);
    let session_path = text(&run["tasks"][0]["sessionPath"]);
    let session = sandbox.read(session_path);
    let original = sandbox.wait_for_request("THE-TASK", 1);

    let pane = open_pane(&sandbox, &["a"]);
    tmux.wait_for_text(&pane, "FIRST-ANSWER");
    say(&tmux, &pane, "ONCE");
    tmux.wait_for_text(&pane, "SECOND-ANSWER");
    let request = sandbox.wait_for_request("ONCE", 1);
    assert!(request.mentions("THE-TASK") && request.mentions("Talking with the user"));
    assert_eq!(request.model, original.model);
    assert!(!request.tools.iter().any(|tool| tool.contains("subagent_")));
    // Codex keeps its earlier instructions in the conversation itself.
    assert!(runner == "codex" || !request.system.contains("subagent_report"));
    tmux.call(&["kill-pane", "-t", &pane]);
    wait_until_left(&sandbox);
    assert_eq!(changed_files(&sandbox, "a"), json!(["more.txt"]));

    let pane = open_pane(&sandbox, &["a"]);
    tmux.wait_for_text(&pane, "SECOND-ANSWER");
    say(&tmux, &pane, "TWICE");
    let request = sandbox.wait_for_request("TWICE", 1);
    assert!(request.mentions("THE-TASK") && request.mentions("ONCE"));
    tmux.call(&["kill-pane", "-t", &pane]);
    wait_until_left(&sandbox);
    assert_eq!(sandbox.read(session_path), session);
    assert_eq!(sandbox.status(), run);
}

#[test]
fn pi_is_reopened() {
    an_agent_goes_on_in_a_copy_of_its_conversation("pi", "scripted/backup");
}

#[test]
fn claude_code_is_reopened() {
    an_agent_goes_on_in_a_copy_of_its_conversation("claude", "claude-scripted");
}

#[test]
fn codex_is_reopened() {
    an_agent_goes_on_in_a_copy_of_its_conversation("codex", "backup");
}

#[test]
fn a_shell_is_furnished_by_todays_settings_and_only_its_own_changes_are_saved() {
    let mut sandbox = Sandbox::lived_in();
    let tmux = sandbox.enter_tmux((160, 50));
    let env = json!({ "env": { "URL": "localhost:{{task.port}}" } });
    let run = sandbox.run(json!([with(writer("a", "echo one > a.txt"), env)]), 0);
    sandbox.settings(json!({ "worktreeSetup": "echo made > by-setup" }));

    let pane = open_pane(&sandbox, &["a", "--shell"]);
    let refusal = sandbox.refusal(&["open", "last", "a", "--shell"], 1, "wrong_state");
    assert_contains(refusal, "open already");
    let line =
        "echo $(cat a.txt by-setup) $HERDR_SUBAGENTS_TASK ${URL%:$HERDR_SUBAGENTS_PORT} > b.txt";
    tmux.type_line(&pane, &format!("sleep 600 & {line}; exit"));
    wait_until_left(&sandbox);
    assert_eq!(changed_files(&sandbox, "a"), json!(["a.txt", "b.txt"]));
    let saved = format!("{}:b.txt", text(&run["tasks"][0]["branch"]));
    assert_eq!(sandbox.git(&["show", &saved]), "one made a localhost");
    sandbox.assert_no_children();
}

#[test]
fn changes_are_saved_after_a_kill_even_for_a_task_that_left_no_branch() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((160, 50));
    let idle = |name| json!({ "name": name, "command": "true", "access": "write" });
    let run = sandbox.run(
        json!({ "concurrency": 2, "tasks": [idle("a"), idle("b")] }),
        0,
    );
    assert_eq!(run["tasks"][0].get("branch"), None);
    let write_and_kill = |file: &str, victims: &[&str]| {
        let opened = sandbox.json(&["open", "last", "a", "--shell"], 0);
        tmux.type_line(text(&opened["paneId"]), &format!("echo x > {file}"));
        sandbox.wait_for_file(Path::new(text(&opened["cwd"])).join(file));
        for victim in victims {
            let mut processes = sandbox.processes().into_iter();
            let found = processes.find(|process| process.command.contains(victim));
            process::send(found.unwrap().pid, Signal::SIGKILL);
        }
    };

    write_and_kill("first", &["internal open"]);
    wait_until_left(&sandbox);
    assert_eq!(changed_files(&sandbox, "a"), json!(["first"]));

    // With nobody left to save them, the next `open` does.
    write_and_kill("second", &["internal after-open", "internal open"]);
    let pane = open_pane(&sandbox, &["a", "--shell"]);
    tmux.type_line(&pane, "exit");
    wait_until_left(&sandbox);
    let branch = sandbox.json(&["diff", "last", "a"], 0)["branch"].take();
    let saved = sandbox.git(&["diff", "--name-only", "main", text(&branch)]);
    assert_eq!(saved, "first\nsecond");
}

#[test]
fn closing_a_herdr_pane_saves_its_changes() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    sandbox.run(json!([writer("a", "true")]), 0);
    let opened = sandbox.json(&["open", "last", "a", "--shell"], 0);
    let pane = text(&opened["paneId"]);
    herdr.call(&["pane", "run", pane, "echo x > new"]);
    sandbox.wait_for_file(Path::new(text(&opened["cwd"])).join("new"));
    herdr.call(&["pane", "close", pane]);
    wait_until_left(&sandbox);
    assert_eq!(changed_files(&sandbox, "a"), json!(["new"]));
}

#[test]
fn without_a_multiplexer_it_takes_this_terminal_and_keeps_writers_out() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((160, 50));
    sandbox.settings(json!({ "mux": "headless" }));
    sandbox.run(json!([{ "name": "a", "command": "true" }]), 0);
    let refusal = sandbox.refusal(&["open", "last", "a", "--shell"], 2, "usage");
    assert_contains(refusal, "needs a terminal");

    tmux.type_line(
        Tmux::CALLER,
        "herdr-subagents open last a --shell; echo code=$?",
    );
    tmux.wait_for_text(Tmux::CALLER, "Task \"a\", in");
    let next = sandbox.start(json!([{ "command": "true", "access": "write" }]), &[]);
    let reason = sandbox.wait_for_field(0, "waitingFor");
    assert_contains(text(&reason), "which is open in this checkout");
    tmux.type_line(Tmux::CALLER, "exit 7");
    tmux.wait_for_text(Tmux::CALLER, "code=0");
    next.finish().exits(0);
}

#[test]
fn what_cannot_be_opened_is_refused_with_the_reason() {
    let mut sandbox = Sandbox::new();
    let _tmux = sandbox.enter_tmux((160, 50));
    let runners = json!({ "echo": { "command": ["cat"], "mode": "one-shot" } });
    sandbox.settings(json!({ "runners": runners }));
    let agent = json!({ "name": "b", "agent": "reviewer", "runner": "echo", "prompt": "p" });
    let run = sandbox.run(json!([writer("a", "echo x > x"), agent]), 0);
    let refusal = |args: &[&str], exit, code| {
        sandbox.refusal(&[&["open", "last"], args].concat(), exit, code)
    };
    assert_contains(refusal(&["a"], 2, "unsupported"), "is a command");
    assert_contains(refusal(&["b"], 2, "unsupported"), "cannot reopen");

    sandbox.settings(json!({ "worktreeSetup": "exit 3" }));
    assert_contains(
        refusal(&["a", "--shell"], 1, "wrong_state"),
        "worktreeSetup failed",
    );
    wait_until_left(&sandbox);

    sandbox.git(&["branch", "-D", text(&run["tasks"][0]["branch"])]);
    assert_contains(
        refusal(&["a", "--shell"], 1, "wrong_state"),
        "has been deleted",
    );
}
