//! Records as a release wrote them, which every later release must open. Add fixtures; never change one.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::sandbox::{Sandbox, column, repository};
use crate::support::{assert_contains, text};

/// Copies a fixture into the project, as if it had been recorded there.
fn install(sandbox: &Sandbox, from: &Path, to: &Path) {
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            install(sandbox, &entry.path(), &to.join(entry.file_name()));
        } else {
            let content = std::fs::read_to_string(entry.path()).unwrap();
            sandbox.write(
                to.join(entry.file_name()),
                content.replace("/fixture", sandbox.root().to_str().unwrap()),
            );
        }
    }
}

/// A later release may add fields, and must keep these.
#[track_caller]
fn assert_includes(actual: &Value, expected: &Value, place: &str) {
    match expected {
        Value::Object(members) => {
            for (key, value) in members {
                assert_includes(&actual[key], value, &format!("{place}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(
                actual.as_array().map(Vec::len),
                Some(items.len()),
                "{place}"
            );
            for (index, item) in items.iter().enumerate() {
                assert_includes(&actual[index], item, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(actual, expected, "{place}"),
    }
}

#[test]
fn format_1_opens_whole_and_its_runs_go_on() {
    let sandbox = Sandbox::new();
    install(
        &sandbox,
        &repository().join("tests/fixtures/format-1"),
        Path::new(".pi/herdr-subagents"),
    );
    let expected: Value =
        serde_json::from_str(&sandbox.read(".pi/herdr-subagents/expected.json")).unwrap();
    let [settled, interrupted] = [0, 1].map(|index| text(&expected[index]["id"]));
    assert_includes(
        &json!([settled, interrupted].map(|run| sandbox.json(&["status", run], 0))),
        &expected,
        "runs",
    );
    assert_eq!(
        sandbox.cli(&["result", settled, "links"]).exits(0).stdout,
        "All 14 links resolve"
    );
    assert_contains(
        sandbox.cli(&["logs", settled, "links"]).exits(0).stdout,
        "> Check the links.",
    );
    assert_contains(
        sandbox.cli(&["prompt", settled, "links"]).exits(0).stdout,
        "Working as a subagent",
    );
    assert_eq!(
        sandbox.json(&["mission", "show", "goal"], 0)["state"],
        json!({ "seen": 1 })
    );
    assert_eq!(
        sandbox.json(&["schedule", "list"], 0)["schedules"][0]["everyMs"],
        86_400_000
    );

    let resumed = sandbox.json(&["resume", interrupted], 0);
    assert_eq!(
        (&resumed["value"], column(&resumed, "attempts")),
        (&json!("onetwo"), json!([1, 1]))
    );
    sandbox.write("mended", "");
    assert_eq!(
        sandbox.json(&["retry", settled], 0)["tasks"][3]["summary"],
        "All 14 links resolve"
    );
}
