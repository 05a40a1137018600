//! Task files in every form in which people write them.

mod refusals;
mod settings;

use serde_json::{Value, json};

use crate::support::sandbox::{Sandbox, column};
use crate::support::{assert_contains, text};

const PLAIN: &str = r#"{
  "label": "révue",
  "concurrency": 2,
  "tasks": [
    { "name": "api", "agent": "reviewer", "prompt": "Review // 日本語", "thinking": "high" },
    { "name": "lint", "command": ["sleep", "0"], "needs": ["api"] }
  ]
}"#;

const YAML: &str = "\
# A review.
label: révue
concurrency: 2
tasks:
  - name: api
    agent: reviewer
    prompt: |-
      Review // 日本語
    thinking: high
  - {name: lint, command: [sleep, 0], needs: api}
";

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

/// The encodings and line ends in which editors save one text.
fn as_saved(text: &str) -> [Vec<u8>; 5] {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.into(),
        text.replace('\n', "\r").into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        marked.into(),
    ]
}

#[track_caller]
fn plan(sandbox: &Sandbox, name: &str, content: impl AsRef<[u8]>) -> Value {
    sandbox.write(name, content);
    sandbox.json(&["run", name, "--dry-run"], 0)
}

#[test]
fn every_spelling_of_a_file_gives_the_same_plan() {
    let sandbox = Sandbox::new();
    let expected = plan(&sandbox, "plain.json", PLAIN);
    assert_eq!(
        (&expected["label"], &expected["tasks"][0]["prompt"]),
        (&json!("révue"), &json!("Review // 日本語"))
    );
    let loose = r#"// A review.
    { "$schema": "x", Label: 'révue', "CONCURRENCY": "2", "budget": null, /* two tasks */
      "Tasks": [
        { "key": "api", "Agent": "reviewer", "task": "Review // 日本語", "thinking": "High", "prompt_file": null, },
        { "ID": "lint", "command": ["sleep", 0], "depends_on": "api", "model": null },
      ],
    }"#;
    let fenced = format!("Here is the file:\n\n```json\n{PLAIN}\n```\nShall I run it?\n");
    let indented = format!(
        "1. Save this:\n   ```json\n   {}\n   ```\n",
        PLAIN.replace('\n', "\n   ")
    );
    assert_eq!(plan(&sandbox, "a.json", indented), expected);
    for (name, content) in [
        ("a.json", loose),
        ("a.json", &fenced),
        ("a.yml", YAML),
        ("a.yaml", PLAIN),
    ] {
        for bytes in as_saved(content) {
            assert_eq!(plan(&sandbox, name, &bytes), expected, "{content}");
            assert_eq!(
                sandbox
                    .cli_with_input(&["run", "-", "--dry-run", "--json"], bytes)
                    .exits(0)
                    .json(),
                expected
            );
        }
    }
    assert!(
        !sandbox.project.join(".pi").exists(),
        "a dry run creates nothing"
    );
}

#[test]
fn bare_tasks_lists_and_json_lines_are_task_files_too() {
    let sandbox = Sandbox::new();
    let forms = [
        ("a.json", r#"{"prompt": "One"}"#, json!(["one"])),
        (
            "a.json",
            r#"[{"prompt": "One"}, {"command": "two"}]"#,
            json!(["one", "two"]),
        ),
        (
            "a.jsonl",
            "{\"prompt\": \"One\"}\n\n{\"command\": \"two\"}\n",
            json!(["one", "two"]),
        ),
        (
            "a.yaml",
            "prompt: One\n---\ncommand: two\n---\n",
            json!(["one", "two"]),
        ),
        (
            "a.yaml",
            "- &a {prompt: One}\n- &b {prompt: B, label: Two}\n- <<: [*a, *b]\n",
            json!(["one", "two", "two-2"]),
        ),
        (
            "a.yaml",
            "prompt: |\n  Fence\n  ```sh\n  ls\n  ```\n",
            json!(["fence-sh-ls"]),
        ),
    ];
    for (name, content, names) in forms {
        assert_eq!(
            column(&plan(&sandbox, name, content), "name"),
            names,
            "{content}"
        );
    }
    let piped = sandbox.cli_with_input(
        &[
            "run",
            "--prompt",
            "-",
            "--agent",
            "analyst",
            "--dry-run",
            "--json",
        ],
        "{{args.x}}\n",
    );
    let task = piped.exits(0).json()["tasks"][0].take();
    assert_eq!(
        (&task["prompt"], &task["agent"]),
        (&json!("{{args.x}}\n"), &json!("analyst"))
    );
}

#[test]
fn made_names_are_unique_and_never_take_a_given_one() {
    let sandbox = Sandbox::new();
    let tasks = json!([
        { "prompt": "Fix it" }, { "prompt": "Fix it!" }, { "name": "fix-it", "prompt": "x" },
        { "prompt": "42" }, { "prompt": "???" }, { "prompt": "Проверь код" }, { "prompt": "कोड जाँचें" },
    ]);
    assert_eq!(
        column(&plan(&sandbox, "a.json", tasks.to_string()), "name"),
        json!([
            "fix-it-2",
            "fix-it-3",
            "fix-it",
            "task",
            "task-2",
            "проверь-код",
            "कोड-जाँचें"
        ])
    );
}

#[test]
fn names_and_paths_may_hold_anything_and_be_long() {
    let mut sandbox = Sandbox::new();
    let moved = sandbox.root().join("my \"pro'ject\" $HOME 日本");
    std::fs::rename(&sandbox.project, &moved).unwrap();
    sandbox.project = moved;
    sandbox.write("sub dir/it's/keep", "");
    let names = [
        "../../up",
        "a \"b\" 'c' $(d)",
        "🙂",
        "-rf",
        &"長".repeat(2000),
    ];
    let tasks = names.map(|name| json!({ "name": name, "command": "pwd", "cwd": "sub dir/it's" }));
    assert_eq!(column(&sandbox.run(json!(tasks), 0), "name"), json!(names));
    for name in names {
        let result = sandbox.cli(&["result", "last", "--", name]).exits(0).stdout;
        assert_eq!(
            result,
            format!("{}/sub dir/it's\n", sandbox.project.display())
        );
    }
}

#[test]
fn a_prompt_file_is_relative_to_the_task_file_and_cwd_to_the_caller() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "plans/briefs/a.md",
        utf16("\u{feff}Look 🙂", u16::to_le_bytes),
    );
    sandbox.write("src/keep", "");
    let task = plan(
        &sandbox,
        "plans/a.json",
        r#"{"promptFile": "briefs/a.md", "cwd": "src"}"#,
    )["tasks"][0]
        .take();
    assert_eq!(
        (&task["prompt"], &task["cwd"]),
        (&json!("Look 🙂"), &json!(sandbox.project.join("src")))
    );
}

#[test]
fn defaults_reach_the_tasks_that_they_apply_to() {
    let sandbox = Sandbox::new();
    let defaults = json!({ "agent": "explorer", "model": "m", "needs": ["first"], "env": { "A": "default", "B": 2 } });
    let tasks = json!([{ "name": "first", "command": "true" }, { "prompt": "x" }, { "prompt": "y", "agent": "worker", "needs": [] }]);
    let planned = plan(
        &sandbox,
        "a.json",
        json!({ "defaults": defaults, "tasks": tasks }).to_string(),
    );
    assert_eq!(
        column(&planned, "agent"),
        json!([null, "explorer", "worker"])
    );
    assert_eq!(column(&planned, "access"), json!(["read", "read", "write"]));
    assert_eq!(column(&planned, "needs"), json!([[], ["first"], []]));
    let table = sandbox.cli(&["run", "a.json", "--dry-run"]).exits(0).stdout;
    assert_contains(
        table,
        &format!(
            "x      explorer  pi m  read   {}  ← first",
            text(&planned["tasks"][1]["cwd"])
        ),
    );

    let task = json!({ "name": "first", "command": "echo $A $B", "env": { "A": "own" } });
    sandbox.run(json!({ "defaults": defaults, "tasks": [task] }), 0);
    assert_eq!(sandbox.result("1"), "own 2\n");
}
