//! When a sandbox is refused, what it keeps out of reach, and what a crash leaves of it.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{path_text, private_folders};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, process};

#[test]
#[cfg(target_os = "linux")]
fn without_a_working_sandbox_nothing_runs_and_doctor_says_why() {
    let mut sandbox = Sandbox::new();
    let tasks =
        sandbox.tasks(json!([{ "command": "echo > ran" }, { "command": "true", "sandbox": true }]));
    let doctors_words = |sandbox: &Sandbox| {
        let checks = sandbox.cli(&["doctor", "--json"]).json()["checks"].take();
        let mut checks = checks.as_array().unwrap().iter();
        checks
            .find(|check| check["subject"] == "sandbox")
            .unwrap()
            .to_string()
    };
    for agent in ["pi", "claude", "codex"] {
        std::fs::remove_file(sandbox.bin.join(agent)).unwrap();
    }
    assert_contains(doctors_words(&sandbox), r#""status":"ok""#);

    let broken = sandbox.install_script(
        "bwrap",
        "echo 'No permissions to create new namespace' >&2; exit 1",
    );
    assert_contains(
        sandbox.refusal(&["run", &tasks], 3, "program_missing"),
        "No permissions",
    );
    assert_contains(doctors_words(&sandbox), "user namespaces");

    // One that the task could have written does not count.
    std::fs::rename(broken, sandbox.project.join("bwrap")).unwrap();
    sandbox.set_env(
        "PATH",
        format!("{}:{}", sandbox.project.display(), sandbox.bin.display()),
    );
    assert_contains(
        sandbox.refusal(&["run", &tasks], 3, "program_missing"),
        "not on the PATH",
    );
    assert_eq!(sandbox.json(&["history"], 0)["runs"], json!([]));
}

#[test]
fn what_could_not_be_confined_is_refused() {
    let sandbox = Sandbox::new();
    for (task, words) in [
        (
            json!({ "command": "true", "sandboxWrite": ["x"] }),
            "but no sandbox",
        ),
        (
            json!({ "command": "true", "sandbox": true, "sandboxWrite": ["x/*"] }),
            "name a file",
        ),
        (
            json!({ "prompt": "x", "sandbox": true, "cwd": "~" }),
            "holds all your settings",
        ),
    ] {
        assert_contains(
            sandbox.cli(&["run", &sandbox.tasks(task)]).exits(2).stderr,
            words,
        );
    }
    let missing = sandbox.run(
        json!({ "command": ["no-such-program"], "sandbox": true }),
        1,
    );
    assert_eq!(missing["tasks"][0]["errorKind"], "launch_failed");
    let tasks = sandbox.tasks(json!({ "command": "true" }));
    assert_eq!(
        sandbox.json(&["run", &tasks, "--sandbox", "--dry-run"], 0)["tasks"][0]["sandbox"],
        true
    );
}

#[test]
fn a_confined_task_starts_no_run() {
    let sandbox = Sandbox::new();
    sandbox.settings(json!({ "maxDepth": 2 }));
    let line = r#"echo '{"command": "true"}' | herdr-subagents run -"#;
    let run = sandbox.run(json!({ "command": line, "sandbox": true }), 1);
    assert_contains(
        run["tasks"][0]["error"].to_string(),
        "in a sandbox cannot start a run",
    );
}

#[test]
fn its_multiplexer_is_out_of_reach() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((120, 40));
    let line = format!("tmux -S {} list-panes", path_text(tmux.socket()));
    let statuses = |sandbox: &Sandbox, line: &str, flags: &[&str]| {
        let tasks =
            sandbox.tasks(json!([{ "command": line }, { "command": line, "sandbox": true }]));
        let run = sandbox.json(&[&["run", &tasks], flags].concat(), 1);
        assert_eq!(run["tasks"][0]["status"], "completed", "{run}");
        assert_eq!(run["tasks"][1]["errorKind"], "exited");
    };
    statuses(&sandbox, &line, &[]);
    statuses(&sandbox, &line, &["--mux", "headless"]);

    let mut sandbox = Sandbox::new();
    let _herdr = sandbox.enter_herdr();
    statuses(&sandbox, r#""$HERDR_BIN_PATH" tab list"#, &[]);
}

#[test]
fn a_killed_wrapper_leaves_nothing_of_its_sandbox() {
    let sandbox = Sandbox::new();
    let line = "echo x > .mcp.json; touch begun; sleep 1000";
    let run = sandbox.start(
        json!({ "command": line, "access": "write", "sandbox": true }),
        &[],
    );
    sandbox.wait_for_file("begun");
    assert_eq!(private_folders(&sandbox).len(), 1);
    process::send(sandbox.wrappers()[0].pid, Signal::SIGKILL);
    run.finish().exits(1);
    sandbox.assert_no_children();
    assert_eq!(private_folders(&sandbox), [""; 0]);
    assert_eq!(sandbox.git(&["status", "--porcelain"]), "?? begun");
    assert!(!sandbox.project.join(".claude").exists());
}
