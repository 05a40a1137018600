//! `status`, `result`, `history` and `cleanup`, with the exit codes and JSON that scripts rely on.

use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::sandbox::{Sandbox, held_task};
use crate::support::{assert_contains, text};

fn labels(page: &Value) -> Vec<&str> {
    page["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| text(&run["label"]))
        .collect()
}

fn run_labelled(sandbox: &Sandbox, label: &str, exit: i32) -> Value {
    sandbox.run(
        json!({ "label": label, "tasks": [{ "command": format!("exit {exit}") }] }),
        exit,
    )
}

#[test]
fn a_run_has_the_promised_shape_and_prints_its_id_first() {
    let sandbox = Sandbox::new();
    let file =
        sandbox.tasks(json!({ "label": "file", "tasks": [{ "name": "a", "command": "echo hi" }] }));
    let finished = sandbox
        .cli(&["run", &file, "--label", "flag", "--json"])
        .exits(0);
    let run = finished.json();
    let lines: Vec<_> = finished.stderr.lines().collect();
    assert_eq!(
        lines,
        [text(&run["id"]), "● a  started", "✓ a  completed: hi"]
    );
    let task = &run["tasks"][0];
    assert_eq!(
        json!([
            run["label"],
            task["order"],
            task["name"],
            task["status"],
            task["attempts"],
            task["documents"]
        ]),
        json!(["flag", 1, "a", "completed", 1, []])
    );
    for time in [
        &run["startedAt"],
        &run["completedAt"],
        &task["startedAt"],
        &task["completedAt"],
    ] {
        assert!(
            chrono::DateTime::parse_from_rfc3339(text(time)).is_ok() && text(time).ends_with('Z')
        );
    }
    for path in [
        &run["recordDirectory"],
        &task["resultPath"],
        &task["reportPath"],
    ]
    .map(text)
    .map(Path::new)
    {
        assert!(path.is_absolute() && path.exists(), "{path:?}");
    }
    assert_eq!(sandbox.status(), run);
    assert_eq!(
        sandbox
            .cli(&["run", &file, "-q"])
            .exits(0)
            .stderr
            .lines()
            .count(),
        1,
        "only the id"
    );
}

#[test]
fn runs_and_tasks_are_found_by_every_name_and_from_anywhere() {
    let sandbox = Sandbox::new();
    sandbox.refusal(&["status"], 2, "unknown_run");
    let run = sandbox.run(
        json!([{ "name": "2", "command": "echo named" }, { "name": "lint", "command": "true" }]),
        0,
    );
    let id = text(&run["id"]);
    let folder = Path::new(text(&run["recordDirectory"]))
        .file_name()
        .unwrap();
    for name in [
        id,
        &id[..3],
        &id[..12],
        &id.to_uppercase(),
        folder.to_str().unwrap(),
        "last",
    ] {
        assert_eq!(sandbox.json(&["status", name], 0)["id"], id, "{name}");
    }
    assert_eq!(sandbox.result("2"), "named\n", "a name beats a number");
    assert_contains(
        sandbox.refusal(&["result", "last", "lnt"], 2, "unknown_task"),
        r#"did you mean "lint"?"#,
    );
    for name in ["", "zz", "../runs", &format!("{id}0")] {
        sandbox.refusal(&["status", name], 2, "unknown_run");
    }
    sandbox.refusal(&["status", "--nonsense"], 2, "usage");

    let below = sandbox.write("deep/er/file", "");
    let elsewhere = ["status", "--project", sandbox.project.to_str().unwrap()];
    for (args, folder) in [
        (&["status"][..], below.parent().unwrap()),
        (&elsewhere, &sandbox.home),
    ] {
        assert!(
            sandbox
                .command(args)
                .current_dir(folder)
                .output()
                .unwrap()
                .status
                .success()
        );
    }
}

#[test]
fn results_come_byte_for_byte_or_all_under_headings() {
    let sandbox = Sandbox::new();
    let bytes = b"\x1b[31mcaf\xe9\r\n\0no end";
    sandbox.write("bytes", bytes);
    let report = "herdr-subagents report --status completed --summary s --result-file bytes";
    sandbox.detach(
        json!([held_task("first"), { "name": "raw", "command": report }]),
        &[],
    );
    assert_contains(
        sandbox.refusal(&["result", "last", "raw"], 1, "no_result"),
        "is queued",
    );
    sandbox.cli(&["result", "last"]).exits(1);
    sandbox.release("first");
    sandbox.json(&["wait", "last"], 0);
    assert_eq!(
        sandbox
            .command(&["result", "last", "raw"])
            .output()
            .unwrap()
            .stdout,
        bytes
    );
    let all = sandbox.cli(&["result", "last"]).exits(0).stdout;
    assert!(
        all.starts_with("## first (completed)\n\nfirst done\n\n## raw (completed)\n\n"),
        "{all}"
    );
    assert_eq!(
        sandbox.json(&["result", "last", "first"], 0)["result"],
        "first done\n"
    );
    assert_eq!(
        sandbox.json(&["result", "last"], 0)["tasks"][0]["result"],
        "first done\n"
    );
}

#[test]
fn a_reader_that_leaves_early_is_no_fault() {
    let sandbox = Sandbox::new();
    sandbox.run(json!({ "command": "seq 100000" }), 0);
    let pipeline = "{ herdr-subagents result last 1; echo $? >&2; } | head -n 1";
    let output = sandbox
        .program("/bin/sh")
        .args(["-c", pipeline])
        .output()
        .unwrap();
    assert_eq!(
        (&output.stdout[..], &output.stderr[..]),
        (&b"1\n"[..], &b"0\n"[..])
    );
}

#[test]
fn history_pages_newest_first_and_filters() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.json(&["history"], 0),
        json!({ "runs": [], "hasMore": false })
    );
    assert!(
        !sandbox.project.join(".pi").exists(),
        "looking creates nothing"
    );
    let runs =
        [("a", 1), ("b", 0), ("c", 1)].map(|(label, exit)| run_labelled(&sandbox, label, exit));
    let page = sandbox.json(&["history", "--limit", "2"], 0);
    assert_eq!(
        (labels(&page), &page["hasMore"]),
        (vec!["c", "b"], &json!(true))
    );
    for field in [
        "id",
        "label",
        "status",
        "startedAt",
        "completedAt",
        "taskCount",
    ] {
        assert!(
            page["runs"][0][field] == runs[2][field] && !runs[2][field].is_null(),
            "{field}"
        );
    }

    run_labelled(&sandbox, "newer", 0);
    let rest = sandbox.json(
        &[
            "history",
            "--limit",
            "2",
            "--cursor",
            text(&page["nextCursor"]),
        ],
        0,
    );
    assert_eq!(
        (labels(&rest), &rest["hasMore"]),
        (vec!["a"], &json!(false))
    );
    let failed = sandbox.json(&["history", "--status", "failed", "--limit", "2"], 0);
    assert_eq!(
        (labels(&failed), &failed["hasMore"]),
        (vec!["c", "a"], &json!(false))
    );
    for flags in [["--limit", "0"], ["--cursor", "x"], ["--status", "done"]] {
        sandbox.refusal(&["history", flags[0], flags[1]], 2, "usage");
    }
}

#[test]
fn cleanup_deletes_only_settled_runs() {
    let sandbox = Sandbox::new();
    let [named, _old] = ["named", "old"].map(|label| run_labelled(&sandbox, label, 0));
    let live = sandbox.start(json!(held_task("live")), &["--label", "live"]);
    sandbox.wait_until_begun("live");
    let refusal = sandbox.refusal(
        &["cleanup", text(&named["id"]), "last", "--force"],
        1,
        "wrong_state",
    );
    assert_contains(refusal, "is running");
    assert_eq!(
        sandbox.json(&["cleanup", "--older-than", "1h"], 0)["removed"],
        json!([])
    );
    assert_eq!(
        labels(&sandbox.json(&["history"], 0)),
        ["live", "old", "named"]
    );

    sandbox.json(&["cleanup", text(&named["id"])], 0);
    assert!(!Path::new(text(&named["recordDirectory"])).exists());
    live.signal(Signal::SIGKILL);
    assert_contains(
        sandbox.refusal(&["cleanup", "last"], 1, "wrong_state"),
        "is interrupted",
    );
    sandbox.json(&["cleanup", "--older-than", "0"], 0);
    assert_eq!(labels(&sandbox.json(&["history"], 0)), ["live"]);
}

#[test]
fn a_missing_agent_is_the_environments_fault_and_nothing_starts() {
    let mut sandbox = Sandbox::new();
    std::fs::remove_file(sandbox.bin.join("pi")).unwrap();
    sandbox.set_env("PATH", sandbox.bin.display().to_string());
    assert_contains(
        sandbox.refusal(&["run", "--prompt", "x"], 3, "program_missing"),
        "pi",
    );
    assert!(!sandbox.project.join(".pi").exists());
}
