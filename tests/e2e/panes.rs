//! Panes in Herdr and tmux. `HERDR_TEST_BIN` runs the Herdr tests against a real one.

mod herdr;
mod logs;
mod shell_launch;
mod surroundings;
mod tmux;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::herdr::Herdr;
use crate::support::sandbox::{Sandbox, column, held_command};
use crate::support::text;

fn held_tasks(count: usize) -> Value {
    let tasks: Vec<_> = (1..=count)
        .map(|n| json!({ "name": format!("t{n}"), "command": held_command(&format!("t{n}")) }))
        .collect();
    json!({ "label": "batch", "concurrency": count, "tasks": tasks })
}

fn wait_until_all_begun(sandbox: &Sandbox, count: usize) {
    for n in 1..=count {
        sandbox.wait_until_begun(&format!("t{n}"));
    }
}

fn child_panes(herdr: &Herdr) -> Vec<Value> {
    herdr
        .panes()
        .into_iter()
        .filter(|pane| pane["pane_id"] != herdr.caller_pane())
        .collect()
}

fn rect_of(herdr: &Herdr, pane: &Value) -> Value {
    let layout = herdr.call(&["pane", "layout", "--pane", text(&pane["pane_id"])]);
    let mut panes = layout["layout"]["panes"].as_array().unwrap().iter();
    panes
        .find(|entry| entry["pane_id"] == pane["pane_id"])
        .unwrap()["rect"]
        .clone()
}

fn size_of(herdr: &Herdr, pane: &Value) -> (u64, u64) {
    let rect = rect_of(herdr, pane);
    (
        rect["width"].as_u64().unwrap(),
        rect["height"].as_u64().unwrap(),
    )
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
fn the_next_pane_takes_the_room_of_a_finished_one_and_no_other_moves() {
    for place in ["tmux", "direct", "shell"] {
        let mut sandbox = Sandbox::new();
        let tmux = (place == "tmux").then(|| sandbox.enter_tmux((200, 50)));
        let herdr = (place != "tmux").then(|| sandbox.enter_herdr());
        sandbox.settings(json!({ "launch": if place == "shell" { "shell" } else { "direct" } }));
        let rooms = || {
            match (&herdr, &tmux) {
            (Some(herdr), _) => {
                let room = |pane: &Value| format!("{} {}", text(&pane["label"]), rect_of(herdr, pane));
                child_panes(herdr).iter().map(room).collect()
            }
            (_, tmux) => tmux.as_ref().unwrap().child_panes(
                "#{@herdr_subagents_name} #{window_id} #{pane_left},#{pane_top} #{pane_width}x#{pane_height}",
            ),
        }
        };
        let run = sandbox.start(held_tasks(6), &["-j", "3"]);
        wait_until_all_begun(&sandbox, 3);
        let mut expected = rooms();
        for (finished, next) in [(2, 4), (1, 5), (3, 6)] {
            sandbox.release(&format!("t{finished}"));
            sandbox.wait_until_begun(&format!("t{next}"));
            let (old, new) = (
                format!("0{finished} · t{finished}"),
                format!("0{next} · t{next}"),
            );
            expected = expected
                .iter()
                .map(|room| room.replace(&old, &new))
                .collect();
            assert_eq!(rooms(), expected, "{place}");
        }
        run.signal(Signal::SIGTERM).exits(130);
    }
}
