//! How machines are defined and found, and what is said of one that will not do.

use serde_json::json;

use super::on_box;
use crate::support::assert_contains;
use crate::support::host::USER;
use crate::support::sandbox::{Sandbox, column};

#[test]
fn a_project_cannot_define_a_machine() {
    let sandbox = Sandbox::new();
    sandbox.settings(json!({ "machines": { "box": { "connect": ["touch", "reached"] } } }));
    let tasks = sandbox.tasks(on_box(json!({ "command": "true" })));
    assert_contains(
        sandbox.refusal(&["run", &tasks], 2, "invalid_input"),
        "unknown machine",
    );
    assert_contains(
        sandbox.cli(&["config"]).exits(0).stderr,
        "in a project's settings",
    );
    assert!(!sandbox.project.join("reached").exists());
}

#[test]
fn a_machine_comes_from_a_prefix_from_herdr_or_from_a_persona() {
    let sandbox = Sandbox::new();
    let host = sandbox.add_host("box", json!({}));
    sandbox.define_machine("pod", json!({ "connect": host.prefix }));
    let saved = json!([{ "id": "1", "label": "saved", "target": "box", "enabled": true }]);
    sandbox.install_script(
        "herdr",
        &format!("[ \"$*\" = 'machine list --json' ] && echo '{saved}'"),
    );
    sandbox.settings(
        json!({ "runners": { "who": { "command": ["id", "-un"], "mode": "one-shot" } } }),
    );
    sandbox.write(
        ".pi/herdr-subagents/agents/far.md",
        "---\nmachine: box\nrunner: who\n---\nBe far.",
    );
    let tasks = json!([
        { "command": "id -un", "machine": "pod" },
        { "command": "id -un", "machine": "saved" },
        { "prompt": "Who?", "agent": "far" },
    ]);
    let run = sandbox.run(tasks, 0);
    assert_eq!(column(&run, "machine"), json!(["pod", "saved", "box"]));
    assert_eq!(column(&run, "summary"), json!([USER, USER, USER]));
}

#[test]
fn an_unknown_host_key_is_never_accepted() {
    let sandbox = Sandbox::new();
    let host = sandbox.add_host("box", json!({}));
    let known_hosts = sandbox.write_home(".ssh/known_box", "");
    let tasks = sandbox.tasks(on_box(json!({ "command": "true" })));
    let said = sandbox.refusal(&["run", &tasks], 3, "machine_unreachable");
    assert_contains(said, "Host key verification failed");
    assert_eq!(sandbox.read(known_hosts), "");
    assert!(host.kept("programs").is_empty());
}

#[test]
fn a_machine_that_lacks_something_is_refused_before_the_run_and_doctor_tells() {
    let sandbox = Sandbox::new();
    for slow_to_check in ["claude", "codex"] {
        std::fs::remove_file(sandbox.bin.join(slow_to_check)).unwrap();
    }
    let host = sandbox.add_host("box", json!({}));
    let tasks = sandbox.tasks(on_box(json!({ "prompt": "Hello.", "runner": "codex" })));
    let said = sandbox.refusal(&["run", &tasks], 3, "program_missing");
    assert_contains(said, "on the machine \"box\": the agent program `codex`");

    let other = sandbox.add_host("other", json!({}));
    let uname = sandbox.write_script(other.home.join("odd/uname"), "echo Plan9 mips");
    let path = uname
        .parent()
        .unwrap()
        .display()
        .to_string()
        .replace("/hosts/", "/");
    let prefix = [
        other.prefix.clone(),
        vec!["env".into(), format!("PATH={path}:/usr/bin:/bin")],
    ];
    sandbox.define_machine("other", json!({ "connect": prefix.concat() }));
    let report = sandbox.cli(&["doctor"]).exits(1).stdout;
    for part in [
        "box: it answers",
        "box: git: git version",
        "box: pi: ",
        "it is Plan9 mips",
        "cargo install",
    ] {
        assert_contains(&report, part);
    }
    host.network.cut();
    assert!(
        !sandbox
            .cli(&["doctor", "--local"])
            .exits(0)
            .stdout
            .contains("machine")
    );
}
