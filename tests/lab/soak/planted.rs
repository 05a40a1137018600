//! Shows that each check can fail: plants its fault in a sound run, and demands that it is found.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::checks::{self, Fault, Findings};
use super::ledger;
use super::plan::{Plan, Task};
use super::trial::Trial;
use crate::support::process::Running;
use crate::support::{text, wait_until};
use crate::venue::{Mux, Server};

/// Returns how many faults were planted, and panics if one is missed.
pub fn prove_checks() -> usize {
    let task = |name: &str, writes| Task {
        name: name.into(),
        reports: true,
        writes,
        ..Task::default()
    };
    let mut trial = Trial::new(Plan {
        mux: Mux::Tmux,
        shell_launch: false,
        in_background: false,
        concurrency: 1,
        tasks: vec![task("a", true), task("b", false), task("c", false)],
        strikes: Vec::new(),
    });
    trial.play();
    assert_eq!(
        checks::examine(&trial),
        [],
        "a run in which nothing was killed has faults"
    );

    let sandbox = &trial.venue.sandbox;
    let run = sandbox.status();
    let (records, result) = (
        Path::new(text(&run["recordDirectory"])),
        Path::new(text(&run["tasks"][0]["resultPath"])),
    );
    let (ledger, true_ledger) = (ledger::path(sandbox), ledger::read(sandbox));
    let unsettled = sandbox
        .read(records.join("run.json"))
        .replace("\"completedAt\"", "\"ignored\"");
    let forgeries = [
        (
            Fault::RanTwiceAtOnce,
            ledger.clone(),
            "a 1 1 begin\na 1 2 begin\na 1 1 tick\n".into(),
        ),
        (
            Fault::WritersOverlapped,
            ledger.clone(),
            "a 1 1 begin\nb 1 2 begin\na 1 1 tick\n".into(),
        ),
        (
            Fault::OutOfTurn,
            ledger.clone(),
            "b 1 1 begin\nc 1 2 begin\nb 1 1 tick\n".into(),
        ),
        (Fault::RanAgain, ledger, true_ledger + "a 2 1 begin\n"),
        (
            Fault::LostReport,
            result.to_owned(),
            "something else".into(),
        ),
        (
            Fault::LostReport,
            result.with_file_name("report.json"),
            "{}".into(),
        ),
        (
            Fault::UnreadableRecord,
            result.with_file_name("state.json"),
            "{\"torn".into(),
        ),
        (Fault::Unfinished, records.join("run.json"), unsettled),
    ];
    for (fault, path, forgery) in &forgeries {
        let original = fs::read(path).unwrap();
        fs::write(path, forgery).unwrap();
        demand(*fault, &checks::examine_records(&trial));
        fs::write(path, original).unwrap();
    }

    let mut sleeper = sandbox.program("/bin/sleep");
    let _orphan = Running::start(
        sleeper
            .arg("600")
            .env("HERDR_SUBAGENTS_ATTEMPT_DIR", records),
    );
    wait_until("the planted process", || !sandbox.children().is_empty());
    let Server::Tmux(tmux) = &trial.venue.server else {
        unreachable!("the plan says tmux")
    };
    tmux.call(&["new-window", "-d"]);
    let orphans = [Fault::OrphanProcess, Fault::OrphanPane];
    orphans
        .iter()
        .for_each(|fault| demand(*fault, &checks::survivors(&trial, Duration::ZERO)));
    forgeries.len() + orphans.len()
}

fn demand(fault: Fault, findings: &Findings) {
    assert!(
        findings.iter().any(|(found, _)| *found == fault),
        "a planted {fault:?} was missed: {findings:?}"
    );
}
