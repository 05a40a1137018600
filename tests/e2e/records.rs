//! Records on disk: their layout, and those that are damaged, newer, or left by the Pi extension.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::model::Step;
use crate::support::sandbox::{Sandbox, column, contents, held_task, paths_below, with};
use crate::support::{assert_contains, text, wait_until};

const RUNS: &str = ".pi/herdr-subagents/runs";

fn folder(run: &Value) -> &Path {
    Path::new(text(&run["recordDirectory"]))
}

fn records_named(run: &Value, name: &str) -> Vec<PathBuf> {
    paths_below(folder(run))
        .into_iter()
        .filter(|path| path.ends_with(name))
        .collect()
}

fn parse(sandbox: &Sandbox, path: impl AsRef<Path>) -> Value {
    serde_json::from_str(&sandbox.read(path)).unwrap()
}

#[test]
fn records_have_the_promised_layout_and_are_private_and_hidden_from_git() {
    let sandbox = Sandbox::new();
    sandbox
        .model
        .script("MARK", [Step::report("fine", "the result")]);
    let run = sandbox.run(json!({ "prompt": "MARK" }), 0);
    let stamp = text(&run["startedAt"])
        .parse::<chrono::DateTime<chrono::Utc>>()
        .unwrap()
        .format("%Y%m%dT%H%M%S%3fZ");
    assert_eq!(
        folder(&run),
        sandbox
            .project
            .join(format!("{RUNS}/{stamp}-{}", &text(&run["id"])[..8]))
    );
    assert_eq!(
        parse(&sandbox, folder(&run).join("run.json"))["formatVersion"],
        1
    );
    let events = sandbox.read(folder(&run).join("events.jsonl"));
    let is_event =
        |line| serde_json::from_str::<Value>(line).is_ok_and(|event| event["at"].is_string());
    assert!(
        events.lines().count() >= 3 && events.lines().all(is_event),
        "{events}"
    );

    let id = parse(&sandbox, &records_named(&run, "task.json")[0])["id"].take();
    let task = folder(&run).join(format!("tasks/01-{}", &text(&id)[..8]));
    for name in [
        "task.md",
        "system-prompt.md",
        "session.jsonl",
        "result.md",
        "report.json",
        "screen.txt",
    ] {
        assert!(
            !sandbox.read(task.join("attempts/1").join(name)).is_empty(),
            "{name}"
        );
    }
    let report = parse(&sandbox, task.join("report.json"));
    assert_eq!(report, parse(&sandbox, task.join("attempts/1/report.json")));
    let fields: Vec<_> = report.as_object().unwrap().keys().collect();
    assert_eq!(
        fields,
        ["attemptId", "status", "summary", "documents", "reportedAt"]
    );

    let runs = sandbox.project.join(RUNS);
    for path in paths_below(&runs).into_iter().chain([runs]) {
        let mode = path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(
            mode,
            if path.is_dir() { 0o700 } else { 0o600 },
            "{path:?} has {mode:o}"
        );
    }
    assert_eq!(sandbox.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_damaged_run_is_named_and_hides_no_other() {
    let sandbox = Sandbox::new();
    let [good, bad] = [(); 2].map(|()| sandbox.run(json!({ "command": "true" }), 0));
    let record = folder(&bad).join("run.json");
    for damage in ["", "{\"formatVersion\": 1, \"id", "[]", "{}", "\0\0\0"] {
        sandbox.write(&record, damage);
        let history = sandbox.cli(&["history", "--json"]).exits(0);
        assert_contains(&history.stderr, &format!("{} is damaged", record.display()));
        assert_eq!(history.json()["runs"][0]["id"], good["id"]);
        assert_contains(
            sandbox.refusal(&["status", text(&bad["id"])], 1, "damaged_record"),
            "run.json",
        );
    }
    sandbox.refusal(&["cleanup", "last"], 1, "damaged_record");
    sandbox.json(&["cleanup", "last", "--force"], 0);
    assert_eq!(sandbox.status(), good);
}

#[test]
fn a_damaged_task_is_named_and_hides_no_other() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(
        json!(["a", "b", "c"].map(|name| json!({ "name": name, "command": ["echo", name] }))),
        0,
    );
    let record = sandbox.write(&records_named(&run, "task.json")[1], "{");
    sandbox.write(folder(&run).join("events.jsonl"), "{\"torn");
    assert_eq!(column(&sandbox.status(), "name"), json!(["a", "c"]));
    assert_eq!(sandbox.result("3"), "c\n");
    for args in [&["status"][..], &["result", "last"]] {
        assert_contains(
            sandbox.cli(args).exits(0).stderr,
            &format!("{} is damaged", record.display()),
        );
    }
}

#[test]
fn damaged_records_do_not_keep_cancel_from_stopping_the_children() {
    for name in ["task.json", "run.json"] {
        let sandbox = Sandbox::new();
        let supervisor = sandbox.start(held_task("live"), &[]);
        sandbox.wait_until_begun("live");
        supervisor.signal(Signal::SIGKILL);
        sandbox.write(&records_named(&sandbox.status(), name)[0], "{");
        assert_contains(
            sandbox.refusal(&["cancel", "last"], 1, "damaged_record"),
            name,
        );
        sandbox.assert_no_children();
        wait_until("the wrapper to leave", || sandbox.processes().is_empty());
        sandbox.json(&["cleanup", "last", "--force"], 0);
    }
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(json!({ "command": "false" }), 1);
    let record = folder(&run).join("run.json");
    sandbox.write(
        &record,
        with(parse(&sandbox, &record), json!({ "formatVersion": 2 })).to_string(),
    );
    let before = contents(folder(&run));
    for command in [
        "status", "result", "wait", "cancel", "resume", "retry", "merge", "cleanup",
    ] {
        assert_contains(
            sandbox.refusal(&[command, "last"], 1, "newer_format"),
            "upgrade",
        );
    }
    sandbox.refusal(&["cleanup", "last", "--force"], 1, "newer_format");
    sandbox.json(&["cleanup", "--older-than", "0", "--force"], 0);
    assert_contains(sandbox.cli(&["history"]).exits(0).stderr, "formatVersion 2");
    assert_eq!(contents(folder(&run)), before);
}

/// A run as the Pi extension leaves it, with a task for each of `statuses`.
fn legacy_run(sandbox: &Sandbox, status: &str, statuses: &[&str]) -> PathBuf {
    let folder = sandbox
        .project
        .join(RUNS)
        .join("20250101T000000000Z-abcd1234");
    let id = "abcd1234-0000-4000-8000-000000000000";
    let task_ids = statuses.iter().map(|status| format!("id-{status}"));
    let run = json!({
        "id": id, "label": "old", "status": status, "taskIds": task_ids.collect::<Vec<_>>(),
        "startedAt": "2025-01-01T00:00:00.000Z", "completedAt": (status != "running").then_some("2025-01-01T00:01:00.000Z"),
    });
    sandbox.write(folder.join("run.json"), run.to_string());
    for (status, order) in statuses.iter().zip(1..) {
        let task = json!({ "id": format!("id-{status}"), "runId": id, "order": order, "name": format!("t{order}"), "agent": "worker", "status": status, "prompt": "p" });
        sandbox.write(
            folder.join(format!("tasks/0{order}-0000000{order}/task.json")),
            task.to_string(),
        );
    }
    folder
}

#[test]
fn the_pi_extensions_runs_are_read_and_never_changed() {
    let sandbox = Sandbox::new();
    let folder = legacy_run(&sandbox, "partial", &["completed", "failed"]);
    let files = [
        (
            "01-00000001/report.json",
            r#"{"status": "completed", "summary": "fine", "documents": []}"#,
        ),
        ("01-00000001/result.md", "plain"),
        (
            "02-00000002/report.json",
            r#"{"attemptId": "b", "status": "failed", "summary": "no", "documents": [], "error": "locked"}"#,
        ),
        ("02-00000002/attempt-results/a.md", "earlier"),
        ("02-00000002/attempt-results/b.md", "latest"),
    ];
    for (path, content) in &files {
        sandbox.write(folder.join("tasks").join(path), content);
    }
    let before = contents(&folder);
    let listed = sandbox.json(&["history"], 0)["runs"][0].take();
    assert_eq!(
        json!([listed["label"], listed["status"], listed["taskCount"]]),
        json!(["old", "partial", 2])
    );
    let run = sandbox.json(&["status", "abcd"], 0);
    assert_eq!(
        (column(&run, "summary"), column(&run, "error")),
        (json!(["fine", "no"]), json!([null, "locked"]))
    );
    assert_eq!(
        [sandbox.result("t1"), sandbox.result("2")],
        ["plain", "latest"]
    );
    for command in ["cancel", "resume", "retry", "wait"] {
        assert_contains(
            sandbox.refusal(&[command, "last"], 2, "unsupported"),
            "Pi extension",
        );
    }
    sandbox.json(&["cleanup", "--older-than", "0", "--force"], 0);
    assert_eq!(contents(&folder), before);
    sandbox.json(&["cleanup", "abcd"], 0);
    assert!(!folder.exists());
}

#[test]
fn a_live_run_of_the_pi_extension_shows_its_states_and_is_deleted_only_by_force() {
    let sandbox = Sandbox::new();
    legacy_run(&sandbox, "running", &["starting", "blocked", "queued"]);
    assert_eq!(
        column(&sandbox.status(), "status"),
        json!(["running", "blocked", "queued"])
    );
    assert_contains(
        sandbox.refusal(&["cleanup", "last"], 1, "wrong_state"),
        "--force",
    );
    sandbox.json(&["cleanup", "last", "--force"], 0);
}
