//! What goes into a script, and the forms in which results come out of it.

use serde_json::json;

use super::run_script;
use crate::support::model::Step;
use crate::support::sandbox::{Sandbox, column, held_command};
use crate::support::{assert_contains, text};

#[test]
fn a_result_joins_as_its_output_and_names_its_files() {
    let sandbox = Sandbox::new();
    let source = r#"
        const one = await runs.run("a", { command: "printf bug", output: "out/a.md" });
        const [lane] = await runs.lanes([{ key: "l", stages: [{ key: "s", command: "printf late" }] }]);
        return ["Found: " + one, `${lane.stages[0]}`, [one, one].join(), one.artifactPaths];"#;
    let value = run_script(&sandbox, source, 0)["value"].take();
    assert_eq!(
        [&value[0], &value[1], &value[2]],
        ["Found: bug", "late", "bug,bug"]
    );
    assert!(text(&value[3][0]).ends_with("/out/a.md"));
    assert_eq!(sandbox.read(text(&value[3][1])), "bug");
}

#[test]
fn an_async_task_gives_a_receipt_and_the_run_still_waits_for_it() {
    let sandbox = Sandbox::new();
    let source = format!(
        r#"const receipt = await runs.run("slow", {{ command: {}, async: true }});
           await runs.run("next", {{ command: {} }});
           return [receipt.ok, receipt.state, receipt.output];"#,
        json!(held_command("slow")),
        json!(held_command("next")),
    );
    sandbox.write("flow.js", source);
    let run = sandbox.spawn(&["run", "flow.js", "--json"]);
    sandbox.wait_until_begun("next");
    sandbox.release("next");
    sandbox.wait_for_status(1, "completed");
    sandbox.release("slow");
    let run = run.finish().exits(0).json();
    assert_eq!(run["value"], json!([false, "running", ""]));
    assert_eq!(column(&run, "status"), json!(["completed", "completed"]));
}

#[test]
fn a_file_only_result_is_a_pointer_that_its_gate_can_follow_and_a_failure_stays_inline() {
    let sandbox = Sandbox::new();
    let source = r#"
        const fileOnly = { outputMode: "file-only", gate: "grep -q two notes.md" };
        const saved = await runs.run("saved", { command: "printf 'one\\ntwo'", output: "notes.md", ...fileOnly });
        const [failed] = await runs.all([{ key: "failed", command: "printf why; exit 1", output: "no.md", ...fileOnly }]);
        return [saved.output, failed.output];"#;
    let run = run_script(&sandbox, source, 1);
    let file = sandbox.project.join("notes.md");
    let pointer = format!("Output saved to {} (7 bytes, 2 lines).", file.display());
    assert_eq!(run["value"], json!([pointer, "why"]));
    assert_eq!(sandbox.result("saved"), pointer);
    assert_eq!(sandbox.read(file), "one\ntwo");

    let first = json!({ "name": "a", "command": "printf long", "outputMode": "file-only" });
    let run = sandbox.run(
        json!([first, { "command": ["echo", "{{tasks.a.result}}"] }]),
        0,
    );
    assert_contains(sandbox.result("2"), text(&run["tasks"][0]["resultPath"]));
}

#[test]
fn a_task_overrides_its_personas_skills_reads_and_output() {
    let sandbox = Sandbox::new();
    for name in ["first", "second"] {
        let skill = format!("---\nname: {name}\ndescription: SKILL-{name}\n---\nBody.");
        sandbox.write(format!(".pi/skills/{name}/SKILL.md"), skill);
    }
    let persona =
        "---\naccess: read\nskills: first\nreads: USUAL.md\noutput: notes/scan.md\n---\nScan.";
    sandbox.write(".pi/herdr-subagents/agents/scanner.md", persona);
    for marker in ["PLAIN", "OTHER", "BARE"] {
        sandbox.model.script(marker, [Step::report("ok", marker)]);
    }
    let source = r#"const results = await runs.all([
        { key: "plain", agent: "scanner", task: "PLAIN" },
        { key: "other", agent: "scanner", task: "OTHER", skill: "second", reads: ["OWN.md"] },
        { key: "bare", agent: "scanner", task: "BARE", skill: false, reads: false, output: false },
    ]);
    return results.map((result) => result.outputReference);"#;
    let run = run_script(&sandbox, source, 0);
    let told = |marker| {
        let system = sandbox.wait_for_request(marker, 1).system;
        ["SKILL-first", "SKILL-second", "USUAL.md", "OWN.md"].map(|part| system.contains(part))
    };
    assert_eq!(told("PLAIN"), [true, false, true, false]);
    assert_eq!(told("OTHER"), [false, true, false, true]);
    assert_eq!(told("BARE"), [false; 4]);
    let id = &text(&run["id"])[..8];
    assert_eq!(sandbox.read(format!("notes/scan.{id}.1-plain.md")), "PLAIN");
    assert_eq!(sandbox.read(text(&run["value"][1])), "OTHER");
    assert_eq!(
        std::fs::read_dir(sandbox.project.join("notes"))
            .unwrap()
            .count(),
        2
    );
}

#[test]
fn the_output_flag_gets_a_value_an_error_or_the_results() {
    let sandbox = Sandbox::new();
    for (source, code, written) in [
        ("return 'as it is';", 0, "as it is"),
        ("return { n: 1 };", 0, "{\n  \"n\": 1\n}\n"),
        ("throw new Error('no luck');", 1, "no luck"),
    ] {
        sandbox.write("flow.js", source);
        sandbox.json(
            &["run", "flow.js", "--output", "out/value", "--wait", "60"],
            code,
        );
        assert_contains(sandbox.read("out/value"), written);
    }
    let tasks = sandbox.tasks(
        json!([{ "name": "a", "command": "echo one" }, { "name": "b", "command": "exit 3" }]),
    );
    sandbox.json(&["run", &tasks, "--output", "out/value"], 1);
    assert_contains(
        sandbox.read("out/value"),
        "## a (completed)\n\none\n\n## b (failed)\n\nerror: exited",
    );
    sandbox.refusal(&["run", &tasks, "--output", "out"], 2, "usage");

    let tasks = sandbox.tasks(json!([{ "command": "mkdir taken" }]));
    let run = sandbox.json(&["run", &tasks, "--output", "taken"], 1);
    assert_contains(text(&run["error"]), "cannot write its output");
}

#[test]
fn arguments_may_be_any_json() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "flow.js",
        "return [args.n + 1, args.text, Object.isFrozen(args.deep.list), args.deep];",
    );
    let flags = [
        "--arg-json",
        "n=1",
        "--arg",
        "text=1",
        "--arg-json",
        r#"deep={"list":[null]}"#,
    ];
    let run = sandbox.json(&[&["run", "flow.js"], &flags[..]].concat(), 0);
    assert_eq!(run["value"], json!([2, "1", true, { "list": [null] }]));
    assert_contains(
        sandbox.refusal(&["run", "flow.js", "--arg-json", "n=one"], 2, "usage"),
        "not JSON",
    );

    let tasks = sandbox.tasks(
        json!({ "forEach": "{{args.all}}", "command": ["echo", "{{item}} of {{args.all}}"] }),
    );
    let run = sandbox.json(&["run", &tasks, "--arg-json", "all=[1,2]"], 0);
    assert_eq!(column(&run, "summary"), json!(["1 of [1,2]", "2 of [1,2]"]));
}

#[test]
fn a_dry_run_names_each_bad_agent_and_key_with_its_line() {
    let sandbox = Sandbox::new();
    let source = "await runs.run('a', { agent: 'scout', task: 'x' });\n\
                  await runs.run('b', { agent: 'reviwer', task: 'x' });\n\
                  await runs.run('a', { task: 'y' });";
    sandbox.write("flow.js", source);
    let stderr = sandbox
        .cli(&["run", "flow.js", "--dry-run"])
        .exits(2)
        .stderr;
    assert_contains(&stderr, "flow.js:2: unknown agent \"reviwer\"");
    assert_contains(&stderr, "flow.js:3: the key \"a\"");
    assert!(!stderr.contains("scout"));
    for workflow in ["review", "review-loop"] {
        sandbox.json(&["run", "--workflow", workflow, "--dry-run"], 0);
    }
}
