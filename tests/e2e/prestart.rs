//! The next task's Pi boots while the slots are busy.

use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, column, held_command, with};
use crate::support::{text, wait_for, wait_until};

/// The folder of the first attempt of the newest run's task at `index`.
fn attempt_folder(sandbox: &Sandbox, index: usize) -> PathBuf {
    let tasks = Path::new(text(&sandbox.status()["recordDirectory"])).join("tasks");
    let mut folders: Vec<_> = std::fs::read_dir(tasks)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    folders.sort();
    folders[index].join("attempts/1")
}

/// Waits until that attempt's wrapper has set `field`, and returns its state.
fn wait_for_state(sandbox: &Sandbox, index: usize, field: &str) -> Value {
    let path = attempt_folder(sandbox, index).join("state.json");
    wait_for(field, || {
        let state: Value = serde_json::from_slice(&std::fs::read(&path).ok()?).unwrap();
        (!state[field].is_null() && state[field] != false).then_some(state)
    })
}

/// Returns the agent's pid.
fn wait_until_booted(sandbox: &Sandbox, index: usize) -> Value {
    wait_for_state(sandbox, index, "model")["process"]["pid"].take()
}

#[test]
fn the_next_agent_boots_while_the_slot_is_busy_and_waits_for_its_turn() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((200, 50));
    let first = Latch::new();
    let second = Latch::new();
    sandbox
        .model
        .script("FIRST", [Step::report("ok", "ok").held(&first)]);
    sandbox
        .model
        .script("SECOND", [Step::report("ok", "ok").held(&second)]);
    let tasks =
        ["FIRST", "SECOND", "THIRD"].map(|marker| json!({ "prompt": marker, "agent": "explorer" }));
    let run = sandbox.start(json!({ "label": "run", "tasks": tasks }), &[]);
    sandbox.wait_for_request("FIRST", 1);
    let panes = || tmux.child_panes("#{window_name}|#{@herdr_subagents_name}");
    wait_until("the standby", || {
        panes() == ["run|01 · first", "run · up next|up next · 02 · second"]
    });
    let standby = tmux.child_panes("#{pane_id}").pop().unwrap();
    let status = sandbox.status();
    assert_eq!(
        (column(&status, "status"), column(&status, "attempts")),
        (json!(["running", "queued", "queued"]), json!([1, 0, 0]))
    );
    assert_eq!(
        (
            sandbox.model.all_requests().len(),
            &status["tasks"][1]["startedAt"]
        ),
        (1, &json!(null))
    );

    first.release();
    sandbox.wait_for_request("SECOND", 1);
    assert_eq!(sandbox.wait_for_field(1, "paneId"), standby);
    wait_until("the promotion", || {
        panes().contains(&"run|02 · second".into()) && panes().len() == 2
    });

    // A crash leaves the working child, and no standby.
    run.signal(Signal::SIGKILL);
    wait_until("the standby to leave", || panes() == ["run|02 · second"]);
    let cancelled = sandbox.json(&["cancel", "last"], 0);
    assert_eq!(column(&cancelled, "attempts"), json!([1, 1, 0]));
    sandbox.assert_no_children();
}

#[test]
fn nothing_is_prestarted_that_could_still_change_or_when_turned_off() {
    let reader = json!({ "agent": "explorer" });
    let in_worktree = json!({ "worktree": true });
    for (first_access, second, settings, is_prestarted) in [
        ("read", &reader, json!({}), true),
        ("read", &reader, json!({ "prestart": false }), false),
        ("write", &reader, json!({}), false),
        ("read", &json!({ "agent": "worker" }), json!({}), false),
        ("write", &in_worktree, json!({}), true),
        (
            "read",
            &in_worktree,
            json!({ "worktreeSetup": "true" }),
            false,
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.settings(settings.clone());
        let first = json!({ "command": held_command("first"), "access": first_access });
        let tasks = json!([first, with(json!({ "prompt": "SECOND" }), second.clone()), { "command": "true" }]);
        let _run = sandbox.start(tasks, &[]);
        wait_for_state(&sandbox, 0, "underWay");
        // Once the supervisor has done this, it has acted on all that came before.
        sandbox.cli(&["cancel", "last", "3"]).exits(0);
        assert_eq!(
            attempt_folder(&sandbox, 1).exists(),
            is_prestarted,
            "{first_access} {second} {settings}"
        );
    }
}

#[test]
fn a_standby_sees_what_another_runs_writer_did_before_its_turn() {
    for writer_comes_first in [true, false] {
        let sandbox = Sandbox::new();
        sandbox.model.script("SECOND", [Step::report("ok", "ok")]);
        let rewrite = format!("{}; echo NEW-RULE > AGENTS.md", held_command("writer"));
        let start_writer = || {
            let writer = sandbox.start(json!({ "command": rewrite, "access": "write" }), &[]);
            sandbox.wait_until_begun("writer");
            writer
        };
        let early_writer = writer_comes_first.then(start_writer);
        let tasks = json!([{ "command": held_command("first") }, { "prompt": "SECOND", "agent": "explorer" }]);
        let run = sandbox.start(tasks, &[]);
        sandbox.wait_until_begun("first");
        let standby = wait_for_state(
            &sandbox,
            1,
            if writer_comes_first {
                "wrapper"
            } else {
                "model"
            },
        );
        assert_eq!(standby["process"].is_null(), writer_comes_first);
        let writer = early_writer.unwrap_or_else(start_writer);
        sandbox.release("writer");
        writer.finish().exits(0);
        sandbox.release("first");
        assert_eq!(
            column(&run.finish().exits(0).json(), "attempts"),
            json!([1, 1])
        );
        let requests = sandbox.model.requests("SECOND");
        assert!(
            requests.len() == 1 && requests[0].mentions("NEW-RULE"),
            "{writer_comes_first}"
        );
    }
}

#[test]
fn a_writer_is_prestarted_in_its_own_worktree_which_goes_if_its_turn_never_comes() {
    for crashes in [false, true] {
        let sandbox = Sandbox::new();
        let write = Step::bash("echo $PPID > pid");
        sandbox
            .model
            .script("SECOND", [write, Step::report("ok", "ok")]);
        let tasks = json!([
            { "command": held_command("first") },
            { "name": "second", "prompt": "SECOND", "worktree": true },
            { "command": held_command("third") },
            { "name": "fourth", "prompt": "FOURTH", "worktree": true },
        ]);
        let run = sandbox.start(tasks, &[]);
        let standby = wait_until_booted(&sandbox, 1);
        let queued = sandbox.status()["tasks"][1].take();
        assert_eq!(
            (&queued["status"], &queued["branch"]),
            (&json!("queued"), &Value::Null)
        );

        sandbox.release("first");
        let branch = sandbox.wait_for_status(1, "completed")["branch"].take();
        assert_eq!(
            sandbox.git(&["show", &format!("{}:pid", text(&branch))]),
            standby.to_string()
        );

        wait_until_booted(&sandbox, 3);
        if crashes {
            run.signal(Signal::SIGKILL);
        }
        let cancelled = sandbox.json(&["cancel", "last"], 0);
        assert_eq!(
            column(&cancelled, "branch"),
            json!([null, branch, null, null])
        );
        assert_eq!(
            sandbox.git(&["branch", "--format=%(refname:short)"]),
            format!("{}\nmain", text(&branch))
        );
        assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 1);
        sandbox.assert_no_children();
    }
}
