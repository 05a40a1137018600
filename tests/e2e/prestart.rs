//! The next task's Pi boots while the slots are busy.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, column, held_command};
use crate::support::{text, wait_for, wait_until};

/// Waits until the newest run's task at `index` has booted its agent, and returns that agent's pid.
fn wait_until_booted(sandbox: &Sandbox, index: usize) -> Value {
    let tasks = std::path::Path::new(text(&sandbox.status()["recordDirectory"])).join("tasks");
    let mut folders: Vec<_> = std::fs::read_dir(tasks).unwrap().map(|entry| entry.unwrap().path()).collect();
    folders.sort();
    wait_for("the standby to boot", || {
        let state = std::fs::read(folders[index].join("attempts/1/state.json")).ok()?;
        let state: Value = serde_json::from_slice(&state).unwrap();
        state["model"].is_string().then(|| state["process"]["pid"].clone())
    })
}

#[test]
fn the_next_agent_boots_while_the_slot_is_busy_and_waits_for_its_turn() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((200, 50));
    let (first, second) = (Latch::new(), Latch::new());
    sandbox.model.script("FIRST", [Step::report("ok", "ok").held(&first)]);
    sandbox.model.script("SECOND", [Step::report("ok", "ok").held(&second)]);
    let tasks = ["FIRST", "SECOND", "THIRD"].map(|marker| json!({ "prompt": marker, "agent": "explorer" }));
    let run = sandbox.start(json!({ "label": "run", "tasks": tasks }), &[]);
    sandbox.wait_for_request("FIRST", 1);
    let panes = || tmux.child_panes("#{window_name}|#{@herdr_subagents_name}");
    wait_until("the standby", || panes() == ["run|01 · first", "run · up next|up next · 02 · second"]);
    let standby = tmux.child_panes("#{pane_id}").pop().unwrap();
    let status = sandbox.status();
    assert_eq!(
        (column(&status, "status"), column(&status, "attempts")),
        (json!(["running", "queued", "queued"]), json!([1, 0, 0]))
    );
    assert_eq!((sandbox.model.all_requests().len(), &status["tasks"][1]["startedAt"]), (1, &json!(null)));

    first.release();
    sandbox.wait_for_request("SECOND", 1);
    assert_eq!(sandbox.wait_for_field(1, "paneId"), standby);
    wait_until("the promotion", || panes().contains(&"run|02 · second".into()) && panes().len() == 2);

    // A crash leaves the working child, and no standby.
    run.signal(Signal::SIGKILL);
    wait_until("the standby to leave", || panes() == ["run|02 · second"]);
    let cancelled = sandbox.json(&["cancel", "last"], 0);
    assert_eq!(column(&cancelled, "attempts"), json!([1, 1, 0]));
    sandbox.assert_no_children();
}

#[test]
fn nothing_is_prestarted_behind_a_writer_or_when_turned_off() {
    for (first_agent, settings) in [("worker", json!({})), ("explorer", json!({ "prestart": false }))] {
        let sandbox = Sandbox::new();
        sandbox.settings(settings);
        sandbox.model.script("FIRST", [Step::say("never").held(&Latch::new())]);
        let _run = sandbox.start(
            json!([{ "prompt": "FIRST", "agent": first_agent }, { "prompt": "SECOND", "agent": "explorer" }]),
            &[],
        );
        sandbox.wait_for_request("FIRST", 1);
        assert_eq!(sandbox.wrappers().len(), 1, "{first_agent}");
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
        let tasks =
            json!([{ "command": held_command("first") }, { "prompt": "SECOND", "agent": "explorer" }]);
        let run = sandbox.start(tasks, &[]);
        sandbox.wait_until_begun("first");
        let writer = early_writer.unwrap_or_else(|| {
            wait_until_booted(&sandbox, 1);
            start_writer()
        });
        sandbox.release("writer");
        writer.finish().exits(0);
        sandbox.release("first");
        assert_eq!(column(&run.finish().exits(0).json(), "attempts"), json!([1, 1]));
        let requests = sandbox.model.requests("SECOND");
        assert!(requests.len() == 1 && requests[0].mentions("NEW-RULE"), "{writer_comes_first}");
    }
}

#[test]
fn a_writer_is_prestarted_in_its_own_worktree_which_goes_if_its_turn_never_comes() {
    for crashes in [false, true] {
        let sandbox = Sandbox::new();
        let write = Step::call("bash", json!({ "command": "echo $PPID > pid" }));
        sandbox.model.script("SECOND", [write, Step::report("ok", "ok")]);
        let tasks = json!([
            { "command": held_command("first") },
            { "name": "second", "prompt": "SECOND", "worktree": true },
            { "command": held_command("third") },
            { "name": "fourth", "prompt": "FOURTH", "worktree": true },
        ]);
        let run = sandbox.start(tasks, &[]);
        let standby = wait_until_booted(&sandbox, 1);
        let queued = sandbox.status()["tasks"][1].take();
        assert_eq!((&queued["status"], &queued["branch"]), (&json!("queued"), &Value::Null));

        sandbox.release("first");
        let branch = sandbox.wait_for_status(1, "completed")["branch"].take();
        assert_eq!(sandbox.git(&["show", &format!("{}:pid", text(&branch))]), standby.to_string());

        wait_until_booted(&sandbox, 3);
        if crashes {
            run.signal(Signal::SIGKILL);
        }
        let cancelled = sandbox.json(&["cancel", "last"], 0);
        assert_eq!(column(&cancelled, "branch"), json!([null, branch, null, null]));
        assert_eq!(sandbox.git(&["branch", "--format=%(refname:short)"]), format!("{}\nmain", text(&branch)));
        assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 1);
        sandbox.assert_no_children();
    }
}
