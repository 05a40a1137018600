//! Panes in Herdr and tmux. `HERDR_TEST_BIN` runs the Herdr tests against a real one.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::herdr::Herdr;
use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, column, held_command};
use crate::support::tmux::Tmux;
use crate::support::{assert_contains, process, text, wait_for, wait_until};

fn held_tasks(count: usize) -> Value {
    let tasks: Vec<_> = (1..=count)
        .map(|n| json!({ "name": format!("t{n}"), "command": held_command(&format!("t{n}")) }))
        .collect();
    json!({ "label": "batch", "concurrency": count, "tasks": tasks })
}

fn wait_until_all_begun(sandbox: &Sandbox, count: usize) {
    (1..=count).for_each(|n| sandbox.wait_until_begun(&format!("t{n}")));
}

fn child_panes(herdr: &Herdr) -> Vec<Value> {
    herdr.panes().into_iter().filter(|pane| pane["pane_id"] != herdr.caller_pane()).collect()
}

fn rect_of(herdr: &Herdr, pane: &Value) -> Value {
    let layout = herdr.call(&["pane", "layout", "--pane", text(&pane["pane_id"])]);
    let mut panes = layout["layout"]["panes"].as_array().unwrap().iter();
    panes.find(|entry| entry["pane_id"] == pane["pane_id"]).unwrap()["rect"].clone()
}

fn size_of(herdr: &Herdr, pane: &Value) -> (u64, u64) {
    let rect = rect_of(herdr, pane);
    (rect["width"].as_u64().unwrap(), rect["height"].as_u64().unwrap())
}

#[test]
fn herdr_gets_a_labelled_tab_of_even_named_panes_and_overflows_to_another() {
    for launch in ["direct", "shell"] {
        let mut sandbox = Sandbox::new();
        let herdr = sandbox.enter_herdr();
        sandbox.settings(json!({ "launch": launch }));
        // The user has gone to another workspace, where nothing of ours may land.
        let elsewhere = herdr.call(&["workspace", "create", "--focus"])["root_pane"]["pane_id"].take();
        let run = sandbox.start(held_tasks(9), &[]);
        wait_until_all_begun(&sandbox, 9);

        let panes: Vec<_> =
            child_panes(&herdr).into_iter().filter(|pane| pane["pane_id"] != elsewhere).collect();
        let labels: BTreeSet<_> = panes.iter().map(|pane| text(&pane["label"]).to_owned()).collect();
        assert_eq!(labels, (1..=9).map(|n| format!("0{n} · t{n}")).collect());
        assert!(panes.iter().all(|pane| pane["workspace_id"] == "w1" && pane["focused"] == false));
        let tabs: BTreeSet<_> = panes.iter().map(|pane| text(&pane["tab_id"])).collect();
        assert_eq!(tabs.len(), 2, "{launch}");
        for tab in tabs {
            assert_eq!(herdr.call(&["tab", "get", tab])["tab"]["label"], "batch");
            let sizes: Vec<_> =
                panes.iter().filter(|pane| pane["tab_id"] == tab).map(|pane| size_of(&herdr, pane)).collect();
            let areas = sizes.iter().map(|(width, height)| width * height);
            assert!(sizes.iter().all(|(width, height)| *width >= 43 && *height >= 12), "{sizes:?}");
            assert!(areas.clone().max().unwrap() * 100 <= areas.min().unwrap() * 115, "{sizes:?}");
        }
        // Of the first tab's six, two stay, and they share what the others leave.
        [1, 2, 3, 5].into_iter().for_each(|n| sandbox.release(&format!("t{n}")));
        wait_until("the rest to even out", || {
            let left: Vec<_> = child_panes(&herdr)
                .into_iter()
                .filter(|pane| ["04 · t4", "06 · t6"].map(Value::from).contains(&pane["label"]))
                .collect();
            left.iter()
                .map(|pane| size_of(&herdr, pane))
                .all(|(width, height)| (width * height).abs_diff(94 * 39 / 2) < 100)
        });
        (1..=9).for_each(|n| sandbox.release(&format!("t{n}")));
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
    let run = sandbox
        .start(json!({ "name": "api", "prompt": "MARK" }), &["--layout", "split", "--label", "review"]);
    let shows = |state: &str| {
        wait_until(state, || child_panes(&herdr).iter().any(|pane| pane["agent_status"] == state))
    };
    shows("working");
    assert_eq!(child_panes(&herdr)[0]["tab_id"], "w1:t1", "split puts it beside the caller");
    latch.release();
    shows("blocked");
    sandbox.wait_for_status(0, "blocked");
    sandbox.cli(&["respond", "last", "api", "The first."]).exits(0);
    let run = run.finish().exits(0).json();
    assert_contains(sandbox.read(text(&run["tasks"][0]["screenPath"])), "The first.");
    assert_eq!(child_panes(&herdr), [""; 0]);
    if !herdr.is_real() {
        assert_eq!(
            herdr.notifications().iter().map(|shown| text(&shown["title"])).collect::<Vec<_>>(),
            ["api needs you", "review completed"]
        );
    }
}

#[test]
fn herdr_works_through_its_binary_alone() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    let variable = |name: &str| herdr.caller_env().into_iter().find(|(known, _)| known == name).unwrap().1;
    let relay = format!(
        "HERDR_SOCKET_PATH={} exec {} \"$@\"",
        variable("HERDR_SOCKET_PATH"),
        variable("HERDR_BIN_PATH")
    );
    let relay = sandbox.install_script("herdr", &relay);
    sandbox.set_env("HERDR_BIN_PATH", relay.to_str().unwrap());
    sandbox.set_env("HERDR_SOCKET_PATH", sandbox.root().join("no-socket").to_str().unwrap());
    let run = sandbox.run(json!({ "command": "echo $HERDR_PANE_ID" }), 0);
    assert_eq!(run["tasks"][0]["summary"], run["tasks"][0]["paneId"]);
}

#[test]
fn a_launch_line_that_a_slow_shell_swallows_is_sent_again_and_no_copy_reaches_the_child() {
    let mut sandbox = Sandbox::new();
    // It eats the first line, and then lets two more pile up.
    let shell = sandbox.install_script("slow-shell", "read -r lost; sleep 4; exec /bin/sh");
    sandbox.set_env("SHELL", shell.to_str().unwrap());
    let herdr = sandbox.enter_herdr();
    sandbox.settings(json!({ "launch": "shell" }));
    let run = sandbox.start(
        json!({ "command": r#"echo began >> "$SANDBOX/t.began"; read -r line; echo "read $line""# }),
        &[],
    );
    sandbox.wait_until_begun("t");
    herdr.call(&["pane", "run", text(&sandbox.wait_for_field(0, "paneId")), "typed"]);
    assert_eq!(run.finish().exits(0).json()["tasks"][0]["summary"], "read typed");
    assert_eq!(sandbox.times_begun("t"), 1);
}

#[test]
fn a_shell_that_never_starts_the_task_fails_with_its_text_or_is_cancelled_mid_launch() {
    let mut sandbox = Sandbox::new();
    let shell =
        sandbox.install_script("stuck-shell", "echo 'Update your plugins? [Y/n]'; exec cat > /dev/null");
    sandbox.set_env("SHELL", shell.to_str().unwrap());
    let herdr = sandbox.enter_herdr();
    sandbox.settings(json!({ "launch": "shell", "launchTimeoutSeconds": 2 }));
    let task = sandbox.run(json!({ "command": "true" }), 1)["tasks"][0].take();
    assert_eq!(task["errorKind"], "launch_failed");
    assert_contains(text(&task["error"]), "Update your plugins?");
    assert_eq!(child_panes(&herdr), [""; 0]);

    sandbox.settings(json!({ "launch": "shell" }));
    let run = sandbox.start(json!({ "command": "true" }), &[]);
    wait_until("the pane", || child_panes(&herdr).len() == 1);
    assert_eq!(column(&sandbox.json(&["cancel", "last"], 0), "attempts"), json!([0]));
    run.finish().exits(130);
    assert_eq!(child_panes(&herdr), [""; 0]);
}

#[test]
fn a_shell_pane_is_found_again_when_its_supervisor_died_before_herdr_answered() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    let (_, real) = herdr.caller_env().into_iter().find(|(name, _)| name == "HERDR_BIN_PATH").unwrap();
    let relay = format!(
        r#"if [ "$2" = create ]; then {{ {}; }} > /dev/null; fi; exec {real} "$@""#,
        held_command("create")
    );
    let relay = sandbox.install_script("herdr", &relay);
    sandbox.set_env("HERDR_BIN_PATH", relay.to_str().unwrap());
    sandbox.settings(json!({ "launch": "shell" }));
    let run = sandbox.start(json!({ "command": "true" }), &[]);
    sandbox.wait_until_begun("create");
    run.signal(Signal::SIGKILL);
    sandbox.release("create");
    sandbox.json(&["resume", "last"], 0);
    assert_eq!(sandbox.times_begun("create"), 2);
    assert_eq!(child_panes(&herdr), [""; 0]);
}

#[test]
fn a_pane_closed_by_hand_fails_that_task_alone() {
    for in_herdr in [true, false] {
        let mut sandbox = Sandbox::new();
        let close: Box<dyn Fn(&str)> = if in_herdr {
            let herdr = sandbox.enter_herdr();
            Box::new(move |pane| drop(herdr.call(&["pane", "close", pane])))
        } else {
            let tmux = sandbox.enter_tmux((200, 50));
            Box::new(move |pane| drop(tmux.call(&["kill-pane", "-t", pane])))
        };
        let stubborn = format!("setsid sleep 600 & {}", held_command("t"));
        let run = sandbox.start(json!([{ "command": stubborn }, { "command": "true" }]), &[]);
        sandbox.wait_until_begun("t");
        close(text(&sandbox.wait_for_field(0, "paneId")));
        assert_eq!(
            column(&run.finish().exits(1).json(), "errorKind"),
            json!(["pane_closed", null]),
            "in Herdr: {in_herdr}"
        );
        sandbox.assert_no_children();
    }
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
    wait_until("the farewell", || herdr.screen(text(&pane)).contains("closes when you leave"));
    assert_eq!(child_panes(&herdr)[0]["focused"], true);
    herdr.call(&["tab", "focus", "w1:t1"]);
    wait_until("the pane to close", || child_panes(&herdr).is_empty());
}

#[test]
fn kept_panes_stay_until_enter_or_cleanup() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((200, 50));
    sandbox.model.script("MARK", [Step::report("all is well", "ok")]);
    let tasks = sandbox.tasks(json!([{ "prompt": "MARK" }, { "command": "echo kept output" }]));
    let panes = column(&sandbox.json(&["run", &tasks, "--keep-panes"], 0), "paneId");
    assert_contains(tmux.wait_for_text(text(&panes[0]), "Enter closes this pane"), "Report accepted");
    assert_contains(tmux.wait_for_text(text(&panes[1]), "Enter closes this pane"), "kept output");
    sandbox.assert_no_children();
    tmux.keys(text(&panes[0]), &["Enter"]);
    wait_until("one pane to close", || tmux.child_panes("#{pane_id}") == [text(&panes[1])]);
    sandbox.cli(&["cleanup", "last"]).exits(0);
    wait_until("the other to close", || tmux.child_panes("#{pane_id}").is_empty());
}

#[test]
fn herdr_tells_when_an_agent_without_hooks_needs_someone() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    let run = sandbox.start(json!({ "command": format!("echo starting; {}", held_command("t")) }), &[]);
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
    assert_eq!(sandbox.json(&["wait", "last"], 4)["waitReason"], "attention");
    report("working");
    wait_until("the attention to pass", || sandbox.status()["tasks"][0]["attention"].is_null());
    sandbox.release("t");
    run.finish().exits(0);
}

#[test]
fn a_herdr_that_dies_leaves_the_queue_for_resume_and_its_new_panes_are_not_ours() {
    let mut sandbox = Sandbox::new();
    let mut herdr = sandbox.enter_herdr();
    let run = sandbox.start(json!([{ "command": held_command("t") }, { "command": "true" }]), &[]);
    sandbox.wait_until_begun("t");
    herdr.kill();
    assert_eq!(run.finish().exits(3).json()["error"]["code"], "mux_unavailable");
    let status = sandbox.status();
    assert_eq!(
        (&status["status"], column(&status, "status")),
        (&json!("interrupted"), json!(["failed", "queued"]))
    );
    sandbox.assert_no_children();
    assert_eq!(sandbox.json(&["resume", "last"], 3)["error"]["code"], "mux_unavailable");

    herdr.restart();
    sandbox.enter(herdr.caller_env());
    let restored = herdr.panes().len();
    sandbox.cli(&["focus", "last", "1"]).exits(1);
    assert_eq!(column(&sandbox.json(&["resume", "last"], 1), "status"), json!(["failed", "completed"]));
    assert_eq!(herdr.panes().len(), restored);
}

#[test]
fn a_multiplexer_that_hangs_is_an_error_and_cannot_block_a_cancel() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    let run = sandbox.start(held_tasks(1), &[]);
    sandbox.wait_until_begun("t1");
    process::send(herdr.pid(), Signal::SIGSTOP);
    let second = sandbox.spawn(&["run", &sandbox.tasks(json!({ "command": "true" })), "--json"]);
    assert_eq!(sandbox.json(&["cancel", "last"], 0)["status"], "cancelled");
    run.finish().exits(130);
    sandbox.assert_no_children();
    assert_contains(text(&second.finish().exits(3).json()["error"]["message"]), "no answer");
    process::send(herdr.pid(), Signal::SIGCONT);
}

#[test]
fn tmux_panes_are_never_too_small_and_titles_stay_text() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((100, 30));
    let label = "-x #(touch pwned) #{pid};";
    let run = sandbox.start(held_tasks(7), &[&format!("--label={label}")]);
    wait_until_all_begun(&sandbox, 7);
    let panes =
        tmux.child_panes("#{window_id} #{e|>=:#{pane_width},40} #{e|>=:#{pane_height},10} #{window_name}");
    assert!(panes.iter().all(|pane| pane.ends_with(&format!(" 1 1 {label}"))), "{panes:?}");
    assert_eq!(panes.iter().collect::<BTreeSet<_>>().len(), 2, "{panes:?}");
    run.signal(Signal::SIGTERM).exits(130);
    assert!(!sandbox.project.join("pwned").exists());
}

#[test]
fn outside_tmux_a_detached_session_is_made_and_named() {
    let mut sandbox = Sandbox::new();
    sandbox.enter(Vec::new());
    let tmux =
        Tmux::at(sandbox.root().join(format!("tmp/tmux-{}/default", nix::unistd::getuid())), &sandbox.env);
    let run = sandbox
        .start(json!([{ "command": held_command("t") }, { "command": "true" }, { "command": "true" }]), &[]);
    sandbox.wait_until_begun("t");
    let session = wait_for("the attach command", || {
        Some(run.stderr().split_once("tmux attach -t ")?.1.lines().next()?.to_owned())
    });
    assert_eq!(tmux.call(&["list-sessions", "-F", "#{session_name}"]), session);
    sandbox.release("t");
    run.finish().exits(0);
}

#[test]
fn focus_goes_to_a_child_and_its_shortcut_comes_back() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((200, 50));
    sandbox.model.script("MARK", [Step::say("never").held(&Latch::new())]);
    let _run = sandbox.start(json!({ "prompt": "MARK" }), &[]);
    sandbox.wait_for_request("MARK", 1);
    let focused = || tmux.call(&["display-message", "-p", "-t", "main", "#{pane_id}"]);
    for back in [&["M-p"][..], &["/parent", "Enter"]] {
        let pane = sandbox.json(&["focus", "last", "1"], 0)["paneId"].take();
        assert_eq!(focused(), text(&pane));
        tmux.keys(text(&pane), back);
        wait_until("the focus to come back", || focused() == Tmux::CALLER);
    }
}

#[test]
fn the_next_pane_takes_the_room_of_a_finished_one_and_no_other_moves() {
    for place in ["tmux", "direct", "shell"] {
        let mut sandbox = Sandbox::new();
        let tmux = (place == "tmux").then(|| sandbox.enter_tmux((200, 50)));
        let herdr = (place != "tmux").then(|| sandbox.enter_herdr());
        sandbox.settings(json!({ "launch": if place == "shell" { "shell" } else { "direct" } }));
        let rooms = || match (&herdr, &tmux) {
            (Some(herdr), _) => {
                let room = |pane: &Value| format!("{} {}", text(&pane["label"]), rect_of(herdr, pane));
                child_panes(herdr).iter().map(room).collect()
            }
            (_, tmux) => tmux.as_ref().unwrap().child_panes(
                "#{@herdr_subagents_name} #{window_id} #{pane_left},#{pane_top} #{pane_width}x#{pane_height}",
            ),
        };
        let run = sandbox.start(held_tasks(6), &["-j", "3"]);
        wait_until_all_begun(&sandbox, 3);
        let mut expected = rooms();
        for (finished, next) in [(2, 4), (1, 5), (3, 6)] {
            sandbox.release(&format!("t{finished}"));
            sandbox.wait_until_begun(&format!("t{next}"));
            let (old, new) = (format!("0{finished} · t{finished}"), format!("0{next} · t{next}"));
            expected = expected.iter().map(|room| room.replace(&old, &new)).collect();
            assert_eq!(rooms(), expected, "{place}");
        }
        run.signal(Signal::SIGTERM).exits(130);
    }
}
