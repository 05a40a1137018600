//! Windows and sessions in tmux.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{held_tasks, wait_until_all_begun};
use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, column, held_command};
use crate::support::tmux::Tmux;
use crate::support::{assert_contains, text, wait_for, wait_until};

#[test]
fn kept_panes_stay_until_enter_or_cleanup() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((200, 50));
    sandbox
        .model
        .script("MARK", [Step::report("all is well", "ok")]);
    let tasks = sandbox.tasks(json!([{ "prompt": "MARK" }, { "command": "echo kept output" }]));
    let panes = column(&sandbox.json(&["run", &tasks, "--keep-panes"], 0), "paneId");
    assert_contains(
        tmux.wait_for_text(text(&panes[0]), "Enter closes this pane"),
        "Report accepted",
    );
    assert_contains(
        tmux.wait_for_text(text(&panes[1]), "Enter closes this pane"),
        "kept output",
    );
    sandbox.assert_no_children();
    tmux.keys(text(&panes[0]), &["Enter"]);
    wait_until("one pane to close", || {
        tmux.child_panes("#{pane_id}") == [text(&panes[1])]
    });
    sandbox.cli(&["cleanup", "last"]).exits(0);
    wait_until("the other to close", || {
        tmux.child_panes("#{pane_id}").is_empty()
    });
}

#[test]
fn tmux_panes_are_never_too_small_and_titles_stay_text() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((100, 30));
    let label = "-x #(touch pwned) #{pid};";
    let run = sandbox.start(held_tasks(7), &[&format!("--label={label}")]);
    wait_until_all_begun(&sandbox, 7);
    let panes = tmux.child_panes(
        "#{window_id} #{e|>=:#{pane_width},40} #{e|>=:#{pane_height},10} #{window_name}",
    );
    assert!(
        panes
            .iter()
            .all(|pane| pane.ends_with(&format!(" 1 1 {label}"))),
        "{panes:?}"
    );
    assert_eq!(panes.iter().collect::<BTreeSet<_>>().len(), 2, "{panes:?}");
    run.signal(Signal::SIGTERM).exits(130);
    assert!(!sandbox.project.join("pwned").exists());
}

#[test]
fn outside_tmux_a_detached_session_is_made_and_named() {
    let mut sandbox = Sandbox::new();
    sandbox.enter(Vec::new());
    let tmux = Tmux::at(
        sandbox
            .root()
            .join(format!("tmp/tmux-{}/default", nix::unistd::getuid())),
        &sandbox.env,
    );
    let run = sandbox.start(
        json!([{ "command": held_command("t") }, { "command": "true" }, { "command": "true" }]),
        &[],
    );
    sandbox.wait_until_begun("t");
    let session = wait_for("the attach command", || {
        Some(
            run.stderr()
                .split_once("tmux attach -t ")?
                .1
                .lines()
                .next()?
                .to_owned(),
        )
    });
    assert_eq!(
        tmux.call(&["list-sessions", "-F", "#{session_name}"]),
        session
    );
    sandbox.release("t");
    run.finish().exits(0);
}

#[test]
fn focus_goes_to_a_child_and_its_shortcut_comes_back() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((200, 50));
    sandbox
        .model
        .script("MARK", [Step::say("never").held(&Latch::new())]);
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
