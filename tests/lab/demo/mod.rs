//! Three real Pi children in the viewer's own multiplexer, or else in a private tmux.
//!
//! They run in a sandbox with a HOME of its own, so the viewer's Pi settings and keys are never read.

pub mod picture;
mod scenario;
mod svg;

use std::io::IsTerminal;

use self::scenario::ARGUMENTS;
use crate::support::sandbox::Sandbox;
use crate::support::tmux::Tmux;

/// How the product finds the pane that it was started in.
const PANE_VARIABLES: [&str; 8] = [
    "HERDR_ENV",
    "HERDR_BIN_PATH",
    "HERDR_SOCKET_PATH",
    "HERDR_WORKSPACE_ID",
    "HERDR_TAB_ID",
    "HERDR_PANE_ID",
    "TMUX",
    "TMUX_PANE",
];

pub fn run() -> bool {
    let mut sandbox = Sandbox::new();
    scenario::install(&sandbox, |report| report);
    sandbox.install_script("show", include_str!("show.sh"));
    let pane = inherited(&PANE_VARIABLES);
    let is_in_pane = pane
        .iter()
        .any(|(name, _)| name == "HERDR_ENV" || name == "TMUX");
    sandbox.enter(pane);
    for (name, value) in inherited(&["TERM", "TERMINFO"]) {
        sandbox.set_env(&name, value);
    }

    if is_in_pane {
        show_here(&sandbox);
    } else if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        show_in_private_tmux(&sandbox);
    } else {
        println!("With no terminal, the panes open in a private tmux that nobody sees.");
        let _tmux = sandbox.enter_tmux((200, 50));
        show_here(&sandbox);
    }
    let completed = sandbox.cli(&["status", "--json"]).json()["status"] == "completed";
    let ending = if completed {
        "is over"
    } else {
        "did not run to its end"
    };
    println!("\nThe scripted demo {ending}. Its project and settings were temporary.");
    completed
}

fn inherited(names: &[&str]) -> Vec<(String, String)> {
    let value = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    names
        .iter()
        .filter_map(|name| Some((name.to_string(), value(name)?)))
        .collect()
}

fn show_here(sandbox: &Sandbox) {
    sandbox
        .program("show")
        .args(ARGUMENTS.split(' '))
        .status()
        .unwrap();
}

fn show_in_private_tmux(sandbox: &Sandbox) {
    let tmux = Tmux::at(sandbox.root().join("tmux"), &sandbox.env);
    let line = format!(r"show {ARGUMENTS}; printf '\nEnter ends the demo. '; read -r _");
    let mut client = sandbox.program("tmux");
    client
        .args(["-u", "-f", "/dev/null", "-S"])
        .arg(tmux.socket());
    client
        .args(["new-session", "-s", "demo", &line])
        .status()
        .unwrap();
}
