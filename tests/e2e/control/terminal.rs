//! What a person sees on a terminal, and what must never reach one.

use serde_json::json;

use crate::support::sandbox::{Sandbox, held_command, held_task};
use crate::support::tmux::Tmux;
use crate::support::{assert_contains, wait_until};

const NOISY: &str = "a\x1b]0;title\x07b\x1b[2Jc\u{9b}d\u{202e}e\x7f";

#[test]
fn the_live_view_has_a_line_for_each_active_task_and_a_total_and_ctrl_c_clears_it() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((70, 24));
    let busy = format!(
        "herdr-subagents progress '{}'; {}",
        "長い進捗 ".repeat(20),
        held_command("busy")
    );
    let file = sandbox.tasks(
        json!([held_task("quick"), { "name": "busy", "command": busy }, held_task("later")]),
    );
    tmux.type_line(
        Tmux::CALLER,
        &format!("clear; herdr-subagents run {file} -j 2; echo exit $?"),
    );
    tmux.wait_for_text(Tmux::CALLER, "1 queued, 2 running");
    sandbox.release("quick");
    wait_until("the live lines under the finished task", || {
        let screen = tmux.call(&["capture-pane", "-p", "-t", Tmux::CALLER]);
        matches!(screen.lines().map(str::trim_end).collect::<Vec<_>>()[..], [_id, done, busy, later, total]
            if done == "✓ quick  completed: quick done"
                && busy.contains("busy   command") && busy.contains("長い進捗") && busy.ends_with('…')
                && later.contains("later  command")
                && total.starts_with("2 running, 1 completed"))
    });

    tmux.keys(Tmux::CALLER, &["C-c"]);
    let screen = tmux.wait_for_text(Tmux::CALLER, "exit 130");
    assert_contains(&screen, "1 completed, 2 cancelled");
    assert!(!screen.contains("running"), "{screen}");
    sandbox.assert_no_children();
}

#[test]
fn the_live_view_survives_changes_of_width_and_ctrl_c_ends_only_a_wait() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((120, 24));
    let busy = format!(
        "herdr-subagents progress '{}'; {}",
        "wide ".repeat(40),
        held_command("busy")
    );
    sandbox.detach(
        json!([held_task("first"), { "name": "busy", "command": busy }]),
        &[],
    );
    tmux.type_line(Tmux::CALLER, "clear; echo top; herdr-subagents wait last");
    tmux.wait_for_text(Tmux::CALLER, "1 queued");
    sandbox.release("first");
    let everything = || tmux.call(&["capture-pane", "-p", "-S", "-", "-t", Tmux::CALLER]);
    for width in [120, 50, 120] {
        tmux.call(&[
            "resize-window",
            "-t",
            Tmux::CALLER,
            "-x",
            &width.to_string(),
        ]);
        wait_until("a frame of the new width", || {
            everything().lines().any(|line| {
                line.contains("busy") && line.ends_with('…') && line.chars().count() == width - 1
            })
        });
    }
    tmux.keys(Tmux::CALLER, &["C-c"]);
    tmux.wait_for_text(Tmux::CALLER, "stopped waiting");
    assert_contains(
        everything(),
        "top\n✓ first  completed: first done\nstopped waiting",
    );
    assert!(!everything().contains("wide"), "{}", everything());
    assert_eq!(sandbox.status()["status"], "running");
}

#[test]
fn no_command_passes_on_control_sequences() {
    let sandbox = Sandbox::new();
    let script = r#"printf %s "$NOISY"; touch "$NOISY"; herdr-subagents progress "$NOISY"
        herdr-subagents ask "$NOISY" --option "$NOISY"
        herdr-subagents report --status failed --summary "$NOISY" --error "$NOISY" --document "$NOISY=$NOISY""#;
    let task = json!({ "name": NOISY, "phase": NOISY, "command": script, "env": { "NOISY": NOISY }, "access": "write" });
    let file = sandbox.tasks(json!({ "label": NOISY, "tasks": [task] }));
    sandbox.settings(json!({ "defaultModel": NOISY, NOISY: 1 }));
    sandbox.write(
        ".pi/herdr-subagents/agents/a.md",
        "---\ndescription: \"a\\e[2Jbc\\x9bd\"\n---\n",
    );
    let commands: [&[&str]; 11] = [
        &["run", &file, "--dry-run"],
        &["run", &file, "--wait", "1h"],
        &["respond", "last", "1", NOISY],
        &["wait", "last"],
        &["history"],
        &["logs", "last", "1"],
        &["config"],
        &["agents"],
        &["status", NOISY],
        &["status", "--json"],
        &["logs", "last", "1", "-f", "--json"],
    ];
    for args in commands {
        let finished = sandbox.cli(args);
        let printed = finished.stdout + &finished.stderr;
        let drives = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
        assert!(
            !printed.contains(drives) && (printed.contains("abc") || printed.contains("u009b")),
            "{args:?} printed {printed:?}"
        );
    }
    assert_eq!(
        sandbox.status()["tasks"][0]["summary"],
        NOISY,
        "JSON escapes them, and loses nothing"
    );
}

#[test]
fn a_result_is_made_harmless_for_a_terminal() {
    let mut sandbox = Sandbox::new();
    let report = [
        "herdr-subagents",
        "report",
        "--status",
        "completed",
        "--summary",
        "s",
        "--result",
        NOISY,
    ];
    sandbox.run(json!({ "command": report }), 0);
    let tmux = sandbox.enter_tmux((80, 24));
    tmux.type_line(Tmux::CALLER, "herdr-subagents result last 1");
    tmux.wait_for_text(Tmux::CALLER, "abcde");
    assert_ne!(
        tmux.call(&["display-message", "-p", "-t", Tmux::CALLER, "#{pane_title}"]),
        "title"
    );
}
