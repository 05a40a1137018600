//! Shows that each check can fail: puts its fault into a correct run, and requires that it is found.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use super::checks::{self, Fault, Findings};
use super::landing_checks::PASSED_TREES;
use super::ledger;
use super::pause::PauseRecord;
use super::plan::{Plan, PlannedLanding, Task};
use super::seeded_run::SeededRun;
use crate::environment::{Mux, Server};
use crate::support::process::Running;
use crate::support::{text, wait_until};

/// Returns how many faults were injected, and panics if one is missed.
pub fn test_the_checks() -> usize {
    let task = |name: &str, writes| Task {
        name: name.into(),
        reports: true,
        writes,
        ..Task::default()
    };
    let in_worktree = Task {
        worktree: true,
        ..task("d", true)
    };
    let mut run = SeededRun::new(Plan {
        mux: Mux::Tmux,
        shell_launch: false,
        in_background: false,
        concurrency: 1,
        isolates_writers: false,
        tasks: vec![
            task("a", true),
            task("b", false),
            task("c", false),
            in_worktree,
        ],
        kills: Vec::new(),
        landing: None,
        pause: None,
    });
    run.execute();
    assert_eq!(
        checks::examine(&run),
        [],
        "a run in which nothing was killed has faults"
    );
    inject_into_files(&run)
        + inject_into_branch(&run)
        + inject_orphans(&run)
        + inject_into_landing()
        + inject_into_changes(&mut run)
}

/// Claims a pause and an addition that the run never had.
fn inject_into_changes(run: &mut SeededRun) -> usize {
    run.pause = Some(PauseRecord {
        attempts: BTreeMap::new(),
        last_line: ledger::length(run.sandbox()),
    });
    run.plan.tasks.push(Task {
        name: "added".into(),
        ..Task::default()
    });
    let faults = [Fault::StartedInPause, Fault::WrongTasks];
    for fault in faults {
        assert_found(fault, &checks::examine_records(run));
    }
    faults.len()
}

fn inject_into_landing() -> usize {
    let mut run = SeededRun::new(Plan {
        mux: Mux::Headless,
        shell_launch: false,
        in_background: false,
        concurrency: 1,
        isolates_writers: false,
        tasks: vec![Task {
            name: "a".into(),
            writes: true,
            worktree: true,
            ..Task::default()
        }],
        kills: Vec::new(),
        landing: Some(PlannedLanding {
            with_run: false,
            target: "main",
            bad_task: None,
            kills: Vec::new(),
        }),
        pause: None,
    });
    run.execute();
    assert_eq!(
        checks::examine(&run),
        [],
        "a landing in which nothing was killed has faults"
    );
    let sandbox = run.sandbox();
    let status = run.status();
    let landed = sandbox.git(&["rev-parse", "main"]);
    let scratch = sandbox.root().join("check-1");
    let cases: [(Fault, &[&str]); 6] = [
        (Fault::NotLanded, &["reset", "--hard", "main~1"]),
        (
            Fault::LandedTwice,
            &["commit", "--allow-empty", "--reuse-message=HEAD"],
        ),
        (Fault::CheckoutChanged, &["rm", "README.md"]),
        (Fault::CheckoutChanged, &["rm", "*.edit"]),
        (
            Fault::MergeUnderWay,
            &[
                "merge",
                "--no-ff",
                "--no-commit",
                "--strategy=ours",
                text(&status["tasks"][0]["branch"]),
            ],
        ),
        (
            Fault::ScratchLeft,
            &["worktree", "add", "--detach", scratch.to_str().unwrap()],
        ),
    ];
    for (fault, command) in cases {
        sandbox.git(command);
        assert_found(fault, &checks::examine_records(&run));
        sandbox.git(&["reset", "--hard", &landed]);
    }
    fs::write(sandbox.root().join(PASSED_TREES), "").unwrap();
    assert_found(Fault::UncheckedTarget, &checks::examine_records(&run));
    cases.len() + 1
}

fn inject_into_files(run: &SeededRun) -> usize {
    let sandbox = run.sandbox();
    let status = sandbox.status();
    let run_record = Path::new(text(&status["recordDirectory"])).join("run.json");
    let unfinished = sandbox
        .read(&run_record)
        .replace("\"completedAt\"", "\"ignored\"");
    let result = Path::new(text(&status["tasks"][0]["resultPath"]));
    let report = result.with_file_name("report.json");
    let state = result.with_file_name("state.json");
    let readme = sandbox.project.join("README.md");
    let ledger = ledger::path(sandbox);
    let with_second_attempt = ledger::read(sandbox) + "a 2 1 begin /\n";
    let cases: [(Fault, &Path, &str); 9] = [
        (
            Fault::RanTwiceAtOnce,
            &ledger,
            "a 1 1 begin /\na 1 2 begin /\na 1 1 tick /\n",
        ),
        (
            Fault::WritersOverlapped,
            &ledger,
            "a 1 1 begin /\nb 1 2 begin /\na 1 1 tick /\n",
        ),
        (
            Fault::OutOfTurn,
            &ledger,
            "b 1 1 begin /\nc 1 2 begin /\nb 1 1 tick /\n",
        ),
        (Fault::RanAgain, &ledger, &with_second_attempt),
        (Fault::LostReport, result, "something else"),
        (Fault::LostReport, &report, "{}"),
        (Fault::UnreadableRecord, &state, "{\"cut"),
        (Fault::Unfinished, &run_record, &unfinished),
        (Fault::CheckoutChanged, &readme, "something else"),
    ];
    for (fault, path, content) in cases {
        let original = fs::read(path).unwrap();
        fs::write(path, content).unwrap();
        assert_found(fault, &checks::examine_records(run));
        fs::write(path, original).unwrap();
    }
    cases.len()
}

fn inject_into_branch(run: &SeededRun) -> usize {
    let sandbox = run.sandbox();
    let status = sandbox.status();
    let branch = text(&status["tasks"][3]["branch"]);
    let original = sandbox.git(&["rev-parse", branch]);
    // The first has no edit, and the second also lacks the settings.
    let cases = [(Fault::LostEdit, "main"), (Fault::ForeignChange, "main~1")];
    for (fault, commit) in cases {
        sandbox.git(&["branch", "--force", branch, commit]);
        assert_found(fault, &checks::examine_records(run));
    }
    sandbox.git(&["branch", "--force", branch, &original]);
    cases.len()
}

fn inject_orphans(run: &SeededRun) -> usize {
    let sandbox = run.sandbox();
    let mut sleeper = sandbox.program("/bin/sleep");
    sleeper
        .arg("600")
        .env("HERDR_SUBAGENTS_ATTEMPT_DIR", sandbox.root());
    let _orphan = Running::start(&mut sleeper);
    wait_until("the orphan to start", || !sandbox.children().is_empty());
    let Server::Tmux(tmux) = &run.environment.server else {
        unreachable!("the plan says tmux")
    };
    tmux.call(&["new-window", "-d", "-c", sandbox.project.to_str().unwrap()]);
    let faults = [Fault::OrphanProcess, Fault::OrphanPane];
    for fault in faults {
        assert_found(fault, &checks::survivors(run, Duration::ZERO));
    }
    faults.len()
}

fn assert_found(fault: Fault, findings: &Findings) {
    assert!(
        findings.iter().any(|(found, _)| *found == fault),
        "an injected {fault:?} was missed: {findings:?}"
    );
}
