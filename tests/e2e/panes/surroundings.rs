//! A multiplexer that is upgraded, restarted, configured by its user or closed to us.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;

use serde_json::{Value, json};

use super::{child_panes, held_tasks, wait_until_all_begun};
use crate::support::process::Running;
use crate::support::sandbox::{Sandbox, binary, column, held_command};
use crate::support::tmux::Tmux;
use crate::support::{assert_contains, text, wait_until};

#[test]
fn panes_stay_ours_through_herdrs_live_upgrade() {
    for launch in ["direct", "shell"] {
        let mut sandbox = Sandbox::new();
        let mut herdr = sandbox.enter_herdr();
        sandbox.settings(json!({ "launch": launch }));
        let mut tasks = held_tasks(3);
        tasks["concurrency"] = json!(2);
        let run = sandbox.start(tasks, &["--keep-panes"]);
        wait_until_all_begun(&sandbox, 2);
        let terminal = child_panes(&herdr)[0]["terminal_id"].clone();
        herdr.hand_off();
        assert_ne!(child_panes(&herdr)[0]["terminal_id"], terminal);

        let pane = sandbox.json(&["focus", "last", "t2"], 0)["paneId"].take();
        let focused = herdr.call(&["pane", "get", text(&pane)]);
        assert_eq!(focused["pane"]["focused"], true);
        herdr.call(&["tab", "focus", "w1:t1"]);

        sandbox.release("t1");
        sandbox.wait_until_begun("t3");
        assert_eq!(herdr.tabs().len(), 2, "the new pane joins the earlier ones");
        sandbox.release("t2");
        sandbox.release("t3");
        run.finish().exits(0);
        sandbox.cli(&["cleanup", "last"]).exits(0);
        wait_until("the panes to close", || child_panes(&herdr).is_empty());
    }
}

#[test]
fn a_launch_waits_out_the_moment_in_which_no_herdr_listens() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    // This `herdr` finds no socket on its first call, and puts the socket back as a new server would.
    let socket = herdr.socket();
    let hidden = socket.with_extension("hidden");
    let (_, real) = herdr
        .caller_env()
        .into_iter()
        .find(|(name, _)| name == "HERDR_BIN_PATH")
        .unwrap();
    let script =
        format!("{real} \"$@\"; code=$?; /bin/mv {hidden:?} {socket:?} 2>/dev/null; exit $code");
    let relay = sandbox.install_script("herdr", &script);
    sandbox.set_env("HERDR_BIN_PATH", relay.to_str().unwrap());
    let tasks = json!([{ "command": held_command("t") }, { "command": "true" }]);
    let run = sandbox.start(tasks, &["--keep-panes"]);
    sandbox.wait_until_begun("t");
    fs::rename(&socket, &hidden).unwrap();
    sandbox.release("t");
    let run = run.finish().exits(0).json();
    assert_eq!(column(&run, "status"), json!(["completed", "completed"]));
    assert!(!hidden.exists());
}

#[test]
fn the_shell_that_a_restarted_herdr_puts_in_our_panes_place_is_left_alone() {
    let mut sandbox = Sandbox::new();
    let mut herdr = sandbox.enter_herdr();
    let tasks = sandbox.tasks(json!({ "command": "true" }));
    let run = sandbox.json(&["run", &tasks, "--keep-panes"], 0);
    herdr.restart();
    assert_eq!(child_panes(&herdr)[0]["pane_id"], run["tasks"][0]["paneId"]);
    sandbox.cli(&["focus", "last", "1"]).exits(1);
    sandbox.cli(&["cleanup", "last"]).exits(0);
    assert_eq!(child_panes(&herdr).len(), 1);
}

/// The server that a run starts for itself outside tmux, which reads `settings`.
fn default_tmux(sandbox: &mut Sandbox, settings: &str) -> Tmux {
    sandbox.enter(Vec::new());
    sandbox.write_home(".tmux.conf", settings);
    let socket = format!("tmp/tmux-{}/default", nix::unistd::getuid());
    Tmux::at(sandbox.root().join(socket), &sandbox.env)
}

#[test]
fn a_run_is_the_same_whatever_the_users_tmux_settings() {
    for settings in [
        "set -g destroy-unattached on",
        "set -s exit-unattached on",
        "set -s exit-empty off\nset -g remain-on-exit on",
        "set -g base-index 1\nset -g pane-base-index 1\nset -g renumber-windows on",
        "set -g default-command 'exit 1'\nset -g default-shell /bin/false",
        "set -g allow-rename on\nset -g automatic-rename on\nset -g synchronize-panes on",
        "set-hook -g after-new-session 'display -p hello'\n\
         set-hook -g after-split-window 'display -p hello'\n\
         set-hook -g after-list-panes 'display -p hello'",
        "set -g destroy-unattached on\n\
         set-hook -g after-new-session 'select-window -t missing'\n\
         set-hook -g after-split-window 'select-window -t missing'",
    ] {
        let mut sandbox = Sandbox::new();
        let tmux = default_tmux(&mut sandbox, settings);
        let mut tasks = held_tasks(2);
        let rename_window = r"printf '\033kother\033\\' >/dev/tty";
        tasks["tasks"][1]["command"] = json!(format!("{rename_window}; {}", held_command("t2")));
        let run = sandbox.start(tasks, &[]);
        wait_until_all_begun(&sandbox, 2);
        let format = "pane #{window_name} #{window_panes} #{synchronize-panes}";
        let list = || {
            let listing = tmux.try_call(&["list-panes", "-a", "-F", format]);
            let listing = listing.unwrap_or_default();
            let panes = listing.lines().filter(|line| line.starts_with("pane "));
            panes.map(str::to_owned).collect::<Vec<_>>()
        };
        assert_eq!(list(), ["pane batch 2 0"; 2], "{settings}");
        sandbox.release("t1");
        sandbox.release("t2");
        run.finish().exits(0);
        wait_until(settings, || list().is_empty());
    }
}

/// Runs a task as a user who may not open `socket`, and returns the error.
fn error_without_access(sandbox: &Sandbox, socket: &Path) -> Value {
    const NOBODY: u32 = 65534;
    let tasks = sandbox.tasks(json!({ "command": "true" }));
    // The build's folder may be closed to another user.
    let program = sandbox.root().join("herdr-subagents");
    fs::copy(binary(), &program).unwrap();
    let mut command = sandbox.program(&program);
    command.args(["run", &tasks, "--json"]);
    if nix::unistd::getuid().is_root() {
        let mut open_up = sandbox.program("/bin/chmod");
        open_up.args(["-R", "a+rwX"]).arg(sandbox.root());
        assert!(open_up.status().unwrap().success());
        command.uid(NOBODY).gid(NOBODY);
    }
    fs::set_permissions(socket, Permissions::from_mode(0o000)).unwrap();
    let finished = Running::start(&mut command).finish();
    fs::set_permissions(socket, Permissions::from_mode(0o600)).unwrap();
    finished.exits(3).json()["error"].take()
}

#[test]
fn a_herdr_socket_that_may_not_be_opened_is_called_denied() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    let error = error_without_access(&sandbox, &herdr.socket());
    assert_contains(
        text(&error["message"]),
        "access to Herdr's socket is denied",
    );
    assert_contains(text(&error["message"]), herdr.socket().to_str().unwrap());
    assert_contains(text(&error["hint"]), "sandbox");
}

#[test]
fn a_tmux_socket_that_may_not_be_opened_is_called_denied() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((200, 50));
    let error = error_without_access(&sandbox, tmux.socket());
    assert_contains(text(&error["message"]), "access to tmux's socket is denied");
}
