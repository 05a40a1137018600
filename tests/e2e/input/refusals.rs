//! Bad input gets a located error, and creates nothing.

use serde_json::{Value, json};

use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, text};

#[track_caller]
fn refuse(sandbox: &Sandbox, name: &str, content: impl AsRef<[u8]>) -> Value {
    sandbox.write(name, content);
    let error = sandbox.json(&["run", name], 2)["error"].take();
    assert!(
        error["code"] == "invalid_input" && error["hint"].is_string(),
        "{error}"
    );
    assert!(!sandbox.project.join(".pi").exists());
    error
}

#[test]
fn each_fault_of_a_task_is_named_at_its_line() {
    let sandbox = Sandbox::new();
    let faults = [
        (r#""promt": "x""#, r#"unknown field "promt""#),
        (
            r#""prompt": "x", "prompt": "y""#,
            r#"duplicate key "prompt""#,
        ),
        (
            r#""prompt": "x", "task": "y""#,
            r#"repeats the field "prompt""#,
        ),
        (
            r#""prompt": "x", "name": "first""#,
            "already used on line 1",
        ),
        (
            r#""prompt": "x", "command": "y""#,
            "both prompt and command",
        ),
        (r#""name": "idle""#, "nothing to do"),
        (r#""prompt": " ""#, "empty prompt"),
        (r#""prompt": ["x"]"#, "must be text, not a list"),
        (r#""promptFile": "absent.md""#, "absent.md: cannot be read"),
        (r#""command": []"#, r#""command" is empty"#),
        (
            r#""command": "x", "model": "m""#,
            r#""model" does not apply"#,
        ),
        (r#""prompt": "x", "cwd": "README.md""#, "not a folder"),
        (
            r#""prompt": "x", "thinking": "hard""#,
            "one of off, minimal",
        ),
        (r#""prompt": "x", "timeout": "soon""#, "a duration such as"),
        (r#""prompt": "x", "retries": -1"#, "a whole number"),
        (
            r#""prompt": "x", "env": {"A=B": "c"}"#,
            "impossible environment variable",
        ),
        (r#""prompt": "x" "name": "y""#, "expected `,` or `}`"),
        (r#""prompt": "C:\users""#, "invalid JSON"),
        (r#""prompt": “x”"#, "invalid JSON"),
    ];
    for (fields, words) in faults {
        let error = refuse(
            &sandbox,
            "a.json",
            format!("[{{\"name\": \"first\", \"command\": \"true\"}},\n{{{fields}}}]"),
        );
        let [problem] = &error["problems"].as_array().unwrap()[..] else {
            panic!("{fields}: {error}")
        };
        assert_eq!(
            (&problem["file"], &problem["line"]),
            (&json!("a.json"), &json!(2)),
            "{fields}"
        );
        assert_contains(text(&problem["message"]), words);
    }
}

#[test]
fn every_problem_is_reported_at_once_with_a_hint() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.yaml",
        "concurency: 2\ntasks:\n- name: tests\n  prompt: x\n  agent: reviwer\n- prompt: y\n  needs: [test]\n",
    );
    let refused = sandbox.cli(&["run", "a.yaml"]).exits(2);
    let expected = r#"error: a.yaml:1: unknown field "concurency"
hint: did you mean "concurrency"?
error: a.yaml:5: task "tests" names the unknown agent "reviwer"
hint: did you mean "reviewer"? `herdr-subagents agents` lists them all
error: a.yaml:7: task "y" needs the unknown task "test"
hint: did you mean "tests"? tasks are needed by name
"#;
    assert_eq!(
        (refused.stdout.as_str(), refused.stderr.as_str()),
        ("", expected)
    );
}

#[test]
fn one_tasks_slip_does_not_hide_that_another_has_nothing_to_do() {
    let error = refuse(&Sandbox::new(), "a.yaml", "- promt: x\n- name: idle\n");
    let lines: Vec<_> = error["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(|problem| &problem["line"])
        .collect();
    assert_eq!(lines, [1, 2], "{error}");
}

#[test]
fn what_is_no_task_file_or_is_ambiguous_is_refused() {
    let sandbox = Sandbox::new();
    let files: [(&str, &[u8], &str); 10] = [
        ("a.json", b"", "a.json:1: there are no tasks"),
        ("a.json", b"{\"tasks\": []}", "a.json:1: there are no tasks"),
        ("a.json", b"[\n{\"prompt\": \"cut", "a.json:2: invalid JSON"),
        (
            "a.json",
            b"[\n{\"prompt\": \"caf\xe9\"}]",
            "a.json:2: this is not UTF-8",
        ),
        (
            "a.md",
            b"Please review the API.",
            "a.md:1: \"the file\" must be a task",
        ),
        (
            "a.md",
            b"```\n[]\n```\n```\n[]\n```",
            "a.md:4: a second fenced block",
        ),
        (
            "a.yaml",
            b"name:\xc2\xa0a\nprompt: x",
            "a.yaml:1: invalid YAML: a no-break space",
        ),
        (
            "a.yaml",
            b"- prompt: x\n  prompt: y",
            "a.yaml:2: duplicate key",
        ),
        (
            "a.yaml",
            b"- name: a\n  prompt: Fix issue #12 first",
            "a.yaml:2: YAML would drop \"#12 first\"",
        ),
        (
            "a.yaml",
            b"defaults: {prompt: x}\ntasks: [{prompt: y}]",
            "a.yaml:1: \"prompt\" cannot be a default",
        ),
    ];
    for (name, content, words) in files {
        assert_contains(text(&refuse(&sandbox, name, content)["message"]), words);
    }
    for path in ["absent.json", "."] {
        assert_contains(
            sandbox.refusal(&["run", path], 2, "invalid_input"),
            "cannot be read",
        );
    }
    for args in [
        &["run"][..],
        &["run", "a.json", "--prompt", "x"],
        &["run", "a.json", "-j", "0"],
        &["run", "a.json", "--arg", "x"],
    ] {
        sandbox.refusal(args, 2, "usage");
    }
}

#[test]
fn each_limit_is_named_and_input_just_within_it_is_taken() {
    let sandbox = Sandbox::new();
    let tasks = |count| "{\"command\": \"true\"}\n".repeat(count);
    let prompt = |bytes| json!({ "prompt": "x".repeat(bytes) }).to_string();
    let nested = |depth: usize| {
        format!(
            r#"{{"prompt": "x", "outputSchema": {{"const": {}{}}}}}"#,
            "[".repeat(depth - 2),
            "]".repeat(depth - 2)
        )
    };
    let limits = [
        (tasks(10_000), tasks(10_001), "limit of 10,000 tasks"),
        (prompt(1 << 20), prompt((1 << 20) + 1), "limit of 1 MiB"),
        (nested(64), nested(65), "limit of 64"),
    ];
    for (within, beyond, words) in limits {
        sandbox
            .cli_with_input(&["run", "-", "--dry-run"], within)
            .exits(0);
        assert_contains(text(&refuse(&sandbox, "a.json", beyond)["message"]), words);
    }
}

#[test]
fn endless_and_self_multiplying_input_stops_at_a_limit() {
    let sandbox = Sandbox::new();
    assert_contains(
        sandbox.refusal(&["run", "/dev/zero"], 2, "invalid_input"),
        "limit of 32 MiB",
    );
    let levels = (1..12).map(|level| {
        format!(
            "k{level}: &k{level} [{}]\n",
            format!("*k{}, ", level - 1).repeat(9)
        )
    });
    let files = [
        (
            "a.json",
            r#"{"promptFile": "/dev/zero"}"#.into(),
            "limit of 1 MiB",
        ),
        ("a.json", "[".repeat(1_000_000), "limit of 64"),
        ("a.yaml", "- ".repeat(100_000), "limit of 64"),
        (
            "a.yaml",
            format!("k0: &k0 x\n{}", levels.collect::<String>()),
            "limit of",
        ),
    ];
    for (name, content, words) in files {
        assert_contains(text(&refuse(&sandbox, name, content)["message"]), words);
    }
}
