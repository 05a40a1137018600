//! The README's picture: the demo's window, as a tmux client shows it while the three agents work.

use std::path::PathBuf;

use super::scenario::{self, ARGUMENTS, TASKS};
use super::svg;
use crate::support::model::Latch;
use crate::support::sandbox::Sandbox;
use crate::support::tmux::Tmux;
use crate::support::wait_for;

const COLUMNS: u16 = 150;
const ROWS: u16 = 46;

/// Draw the demo's panes as an SVG file
#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
}

pub fn draw(args: &Args) {
    let mut sandbox = Sandbox::new();
    let reports = Latch::default();
    scenario::install(&sandbox, |report| report.held(&reports));
    // Lines wrap when the pane is split, and push those at its top out of view.
    sandbox.enter(vec![("PS1".into(), "\n\n$ ".into())]);
    let window = Tmux::at(sandbox.root().join("window"), &sandbox.env);
    // A capture holds one pane without its borders. So a second tmux shows the whole window in its only pane.
    let viewer = Tmux::at(sandbox.root().join("viewer"), &sandbox.env);
    let client = format!(
        "cd {} && TMUX= tmux -u -f /dev/null -S {} new-session sh ';' set -g status off",
        sandbox.project.display(),
        window.socket().display()
    );
    let [columns, rows] = [COLUMNS, ROWS].map(|size| size.to_string());
    viewer.call(&["new-session", "-d", "-x", &columns, "-y", &rows, &client]);
    viewer.wait_for_text("%0", "$");
    viewer.type_line("%0", &format!("herdr-subagents {ARGUMENTS}"));
    for task in &TASKS {
        sandbox.wait_for_request(task.prompt, 3);
    }
    viewer.wait_for_text("%0", "ok 120");
    let screen = viewer.call(&["capture-pane", "-p", "-e", "-N", "-t", "%0"]);
    std::fs::write(&args.file, svg::of_screen(&screen, COLUMNS, ROWS)).unwrap();
    reports.release();
    wait_for("the landing", || {
        sandbox.git(&["ls-files"]).contains("tax.sh").then_some(())
    });
    sandbox.json(&["wait", "last"], 0);
}
