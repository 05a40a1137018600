//! Herdr's tabs, sidebar and faults.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::net::UnixListener;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{child_panes, held_tasks, size_of, wait_until_all_begun};
use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, column, held_command};
use crate::support::{assert_contains, process, text, wait_until};

#[test]
fn herdr_gets_a_labelled_tab_of_even_named_panes_and_overflows_to_another() {
    for launch in ["direct", "shell"] {
        let mut sandbox = Sandbox::new();
        let herdr = sandbox.enter_herdr();
        sandbox.settings(json!({ "launch": launch }));
        // The user has gone to another workspace, where nothing of ours may land.
        let elsewhere =
            herdr.call(&["workspace", "create", "--focus"])["root_pane"]["pane_id"].take();
        let run = sandbox.start(held_tasks(9), &[]);
        wait_until_all_begun(&sandbox, 9);

        let panes: Vec<_> = child_panes(&herdr)
            .into_iter()
            .filter(|pane| pane["pane_id"] != elsewhere)
            .collect();
        let labels: BTreeSet<_> = panes
            .iter()
            .map(|pane| text(&pane["label"]).to_owned())
            .collect();
        assert_eq!(labels, (1..=9).map(|n| format!("0{n} · t{n}")).collect());
        assert!(
            panes
                .iter()
                .all(|pane| pane["workspace_id"] == "w1" && pane["focused"] == false)
        );
        let tabs: BTreeSet<_> = panes.iter().map(|pane| text(&pane["tab_id"])).collect();
        assert_eq!(tabs.len(), 2, "{launch}");
        for tab in tabs {
            assert_eq!(herdr.call(&["tab", "get", tab])["tab"]["label"], "batch");
            let sizes: Vec<_> = panes
                .iter()
                .filter(|pane| pane["tab_id"] == tab)
                .map(|pane| size_of(&herdr, pane))
                .collect();
            let areas = sizes.iter().map(|(width, height)| width * height);
            assert!(
                sizes
                    .iter()
                    .all(|(width, height)| *width >= 43 && *height >= 12),
                "{sizes:?}"
            );
            assert!(
                areas.clone().max().unwrap() * 100 <= areas.min().unwrap() * 115,
                "{sizes:?}"
            );
        }
        // Of the first tab's six, two stay, and they share what the others leave.
        for name in ["t1", "t2", "t3", "t5"] {
            sandbox.release(name);
        }
        wait_until("the rest to even out", || {
            let left: Vec<_> = child_panes(&herdr)
                .into_iter()
                .filter(|pane| {
                    ["04 · t4", "06 · t6"]
                        .map(Value::from)
                        .contains(&pane["label"])
                })
                .collect();
            left.iter()
                .map(|pane| size_of(&herdr, pane))
                .all(|(width, height)| (width * height).abs_diff(94 * 39 / 2) < 100)
        });
        for n in 1..=9 {
            sandbox.release(&format!("t{n}"));
        }
        run.finish().exits(0);
        assert_eq!(child_panes(&herdr).len(), 1);
    }
}

#[test]
fn herdr_shows_a_real_pis_true_state_and_announces_the_end() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    let latch = Latch::new();
    sandbox.model.script(
        "MARK",
        [
            Step::call("subagent_ask", json!({ "question": "Which one?" })).held(&latch),
            Step::report("ok", "ok"),
        ],
    );
    let run = sandbox.start(
        json!({ "name": "api", "prompt": "MARK" }),
        &["--layout", "split", "--label", "review"],
    );
    let shows = |state: &str| {
        wait_until(state, || {
            child_panes(&herdr)
                .iter()
                .any(|pane| pane["agent_status"] == state)
        })
    };
    shows("working");
    assert_eq!(
        child_panes(&herdr)[0]["tab_id"],
        "w1:t1",
        "split puts it beside the caller"
    );
    latch.release();
    shows("blocked");
    sandbox.wait_for_status(0, "blocked");
    sandbox
        .cli(&["respond", "last", "api", "The first."])
        .exits(0);
    let run = run.finish().exits(0).json();
    assert_contains(
        sandbox.read(text(&run["tasks"][0]["screenPath"])),
        "The first.",
    );
    assert_eq!(child_panes(&herdr), [""; 0]);
    if !herdr.is_real() {
        assert_eq!(
            herdr
                .notifications()
                .iter()
                .map(|shown| text(&shown["title"]))
                .collect::<Vec<_>>(),
            ["api needs you", "review completed"]
        );
    }
}

#[test]
fn herdr_works_through_its_binary_alone() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    let variable = |name: &str| {
        herdr
            .caller_env()
            .into_iter()
            .find(|(known, _)| known == name)
            .unwrap()
            .1
    };
    let relay = format!(
        "HERDR_SOCKET_PATH={} exec {} \"$@\"",
        variable("HERDR_SOCKET_PATH"),
        variable("HERDR_BIN_PATH")
    );
    let relay = sandbox.install_script("herdr", &relay);
    sandbox.set_env("HERDR_BIN_PATH", relay.to_str().unwrap());
    sandbox.set_env(
        "HERDR_SOCKET_PATH",
        sandbox.root().join("no-socket").to_str().unwrap(),
    );
    let run = sandbox.run(json!({ "command": "echo $HERDR_PANE_ID" }), 0);
    assert_eq!(run["tasks"][0]["summary"], run["tasks"][0]["paneId"]);
}

#[test]
fn a_finished_pane_stays_while_the_user_looks_at_it() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    let run = sandbox.start(held_tasks(1), &[]);
    sandbox.wait_until_begun("t1");
    let pane = sandbox.json(&["focus", "last", "t1"], 0)["paneId"].take();
    sandbox.release("t1");
    run.finish().exits(0);
    wait_until("the farewell", || {
        herdr.screen(text(&pane)).contains("closes when you leave")
    });
    assert_eq!(child_panes(&herdr)[0]["focused"], true);
    herdr.call(&["tab", "focus", "w1:t1"]);
    wait_until("the pane to close", || child_panes(&herdr).is_empty());
}

#[test]
fn herdr_tells_when_an_agent_without_hooks_needs_someone() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    let run = sandbox.start(
        json!({ "command": format!("echo starting; {}", held_command("t")) }),
        &[],
    );
    let pane = sandbox.wait_for_field(0, "paneId");
    let report = |state| {
        herdr.call(&[
            "pane",
            "report-agent",
            text(&pane),
            "--source",
            "custom:test",
            "--agent",
            "other",
            "--state",
            state,
        ])
    };
    report("blocked");
    assert_eq!(
        sandbox.json(&["wait", "last"], 4)["waitReason"],
        "attention"
    );
    report("working");
    wait_until("the attention to pass", || {
        sandbox.status()["tasks"][0]["attention"].is_null()
    });
    sandbox.release("t");
    run.finish().exits(0);
}

#[test]
fn a_herdr_that_dies_leaves_the_queue_for_resume_and_its_new_panes_are_not_ours() {
    let mut sandbox = Sandbox::new();
    let mut herdr = sandbox.enter_herdr();
    let run = sandbox.start(
        json!([{ "command": held_command("t") }, { "command": "true" }]),
        &[],
    );
    sandbox.wait_until_begun("t");
    herdr.kill();
    assert_eq!(
        run.finish().exits(3).json()["error"]["code"],
        "mux_unavailable"
    );
    let status = sandbox.status();
    assert_eq!(
        (&status["status"], column(&status, "status")),
        (&json!("interrupted"), json!(["failed", "queued"]))
    );
    sandbox.assert_no_children();
    assert_eq!(
        sandbox.json(&["resume", "last"], 3)["error"]["code"],
        "mux_unavailable"
    );

    herdr.restart();
    sandbox.enter(herdr.caller_env());
    let restored = herdr.panes().len();
    sandbox.cli(&["focus", "last", "1"]).exits(1);
    assert_eq!(
        column(&sandbox.json(&["resume", "last"], 1), "status"),
        json!(["failed", "completed"])
    );
    assert_eq!(herdr.panes().len(), restored);
}

#[test]
fn a_multiplexer_that_hangs_is_an_error_and_cannot_block_a_cancel() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    let run = sandbox.start(held_tasks(1), &[]);
    sandbox.wait_until_begun("t1");
    process::send(herdr.pid(), Signal::SIGSTOP);
    let second = sandbox.spawn(&[
        "run",
        &sandbox.tasks(json!({ "command": "true" })),
        "--json",
    ]);
    assert_eq!(sandbox.json(&["cancel", "last"], 0)["status"], "cancelled");
    run.finish().exits(130);
    sandbox.assert_no_children();
    assert_contains(
        text(&second.finish().exits(3).json()["error"]["message"]),
        "no answer",
    );
    process::send(herdr.pid(), Signal::SIGCONT);
}

/// Herdr answers nobody while it waits for the processes of a pane that it is closing.
#[test]
fn a_wrapper_makes_no_call_once_its_pane_is_hung_up() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    sandbox.model.script("KEPT", [Step::report("ok", "ok")]);
    let tasks = sandbox.tasks(json!({ "agent": "explorer", "prompt": "KEPT" }));
    sandbox.json(&["run", &tasks, "--keep-panes"], 0);
    wait_until("the wrapper's last report of its state", || {
        let panes = herdr.panes();
        let is_at_rest = |pane: &Value| matches!(text(&pane["agent_status"]), "idle" | "done");
        panes.iter().any(is_at_rest)
    });

    let moved_socket = herdr.socket().with_extension("moved");
    fs::rename(herdr.socket(), &moved_socket).unwrap();
    let silent_server = UnixListener::bind(herdr.socket()).unwrap();
    silent_server.set_nonblocking(true).unwrap();
    process::send(sandbox.wrappers()[0].pid, Signal::SIGHUP);
    wait_until("the wrapper to exit", || sandbox.wrappers().is_empty());
    fs::rename(&moved_socket, herdr.socket()).unwrap();

    assert!(silent_server.accept().is_err(), "the wrapper called Herdr");
}
