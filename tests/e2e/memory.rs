//! What a persona remembers from one task to the next.

use serde_json::json;

use crate::support::assert_contains;
use crate::support::model::Step;
use crate::support::sandbox::Sandbox;

fn add_persona(sandbox: &Sandbox, scope: &str, path: &str) {
    let persona = format!("---\nmemory:\n  scope: {scope}\n  path: {path}\n---\nKeep notes.");
    sandbox.write(".pi/herdr-subagents/agents/keeper.md", persona);
}

fn report_with_note(note: &str) -> Step {
    let report = json!({ "status": "completed", "summary": "ok", "result": "ok", "notes": [note] });
    Step::call("subagent_report", report)
}

#[cfg(target_os = "linux")]
#[test]
fn notes_reach_the_main_checkout_from_a_worktree_a_sandbox_and_a_machine_at_once() {
    use crate::support::sandbox::with;

    const FILE: &str = ".pi/agent-memory/team/keeper/MEMORY.md";
    let sandbox = Sandbox::new();
    let _host = sandbox.add_host("box", json!({}));
    add_persona(&sandbox, "project", "team/keeper");
    sandbox.write(FILE, "KNOWN-ALREADY");
    let places = [
        ("IN-WORKTREE", json!({ "worktree": true })),
        ("IN-SANDBOX", json!({ "worktree": true, "sandbox": true })),
        ("ON-MACHINE", json!({ "machine": "box" })),
    ];
    let mut tasks = Vec::new();
    for (marker, fields) in &places {
        sandbox
            .model
            .script(marker, [report_with_note(&marker.to_lowercase())]);
        tasks.push(with(
            json!({ "agent": "keeper", "prompt": marker }),
            fields.clone(),
        ));
    }
    sandbox.run(json!({ "concurrency": 3, "tasks": tasks }), 0);
    let memory = sandbox.read(FILE);
    assert_eq!(memory.lines().count(), 4, "{memory}");
    for (marker, _) in places {
        assert_contains(sandbox.wait_for_request(marker, 1).system, "KNOWN-ALREADY");
        assert_contains(&memory, &marker.to_lowercase());
    }
}

#[test]
fn a_reader_is_shown_the_first_200_lines_and_adds_nothing() {
    let sandbox = Sandbox::new();
    add_persona(&sandbox, "user", "keeper");
    let lines: String = (1..=201)
        .map(|number| format!("NOTE-{number}.\r\n"))
        .collect();
    let file = sandbox.write_home(".pi/agent/agent-memory/keeper/MEMORY.md", &lines);
    sandbox
        .model
        .script("LOOK", [report_with_note("mine"), Step::report("ok", "ok")]);
    sandbox.run(
        json!({ "agent": "keeper", "prompt": "LOOK", "access": "read" }),
        0,
    );
    let request = sandbox.wait_for_request("LOOK", 2);
    assert!(request.system.contains("NOTE-200.") && !request.system.contains("NOTE-201."));
    assert_contains(&request.tool_results[0], "only for a writer");
    assert_eq!(sandbox.read(file), lines);
}

#[test]
fn a_path_that_escapes_is_refused() {
    let sandbox = Sandbox::new();
    let run = ["run", "--agent", "keeper", "--prompt", "x"];
    add_persona(&sandbox, "project", "../../elsewhere");
    assert_contains(sandbox.cli(&run).exits(2).stderr, "must stay inside");
    add_persona(&sandbox, "project", "keeper");
    std::os::unix::fs::symlink(&sandbox.home, sandbox.project.join(".pi/agent-memory")).unwrap();
    assert_contains(sandbox.cli(&run).exits(2).stderr, "is a symbolic link");
}
