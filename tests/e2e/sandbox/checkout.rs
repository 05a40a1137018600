//! What a confined writer cannot leave behind to be run later.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{assert_probed, install_probe, path_text, probe};
use crate::support::assert_contains;
use crate::support::model::Step;
use crate::support::sandbox::lived_in::{DEPENDENCY_FILE, SUBMODULE, SUBMODULE_FILE};
use crate::support::sandbox::{Sandbox, with};

fn writer(line: &str) -> Value {
    json!({ "command": line, "access": "write", "sandbox": true })
}

#[test]
fn hooks_and_settings_in_the_checkout_are_read_only_and_no_placeholder_stays() {
    let sandbox = Sandbox::lived_in();
    install_probe(&sandbox);
    sandbox.write_script("tools/git/hooks/pre-push", "true");
    sandbox.write_script("scripts/check", "true");
    symlink(
        "../../../scripts/check",
        sandbox.project.join("tools/git/hooks/commit-msg"),
    )
    .unwrap();
    sandbox.write("team.gitconfig", "");
    sandbox.write(".vscode/tasks.json", "{}");
    sandbox.git(&["config", "core.hooksPath", "tools/git/hooks"]);
    sandbox.git(&["config", "include.path", "../team.gitconfig"]);
    let submodule_git = format!("{SUBMODULE}/.git");
    let allowed = ["src/new.js", "tools/other", SUBMODULE_FILE];
    let forbidden = [
        ".git/config",
        ".git/hooks/pre-commit",
        "tools/git/hooks/pre-push",
        "tools/git/hooks/pre-commit",
        "scripts/check",
        "team.gitconfig",
        &submodule_git,
        ".gitmodules",
        ".vscode/tasks.json",
        ".pi/herdr-subagents.json",
        ".pi/herdr-subagents/agents/worker.md",
        ".claude/settings.local.json",
        ".codex/config.toml",
    ];
    let renames = "mv tools moved; mv .git moved; mv vendor/tax moved; rmdir .codex";
    let line = format!("({renames}) 2>/dev/null; {}", probe(&allowed, &forbidden));
    sandbox.run(writer(&line), 0);
    assert_probed(&sandbox.result("1"), &allowed, &forbidden);
    for name in [".claude", ".codex", ".mcp.json"] {
        assert!(!sandbox.project.join(name).exists(), "{name}");
    }
}

#[test]
fn a_new_settings_file_or_a_replaced_link_is_taken_out_before_the_work_is_saved() {
    let sandbox = Sandbox::new();
    sandbox.commit("config/claude/settings.json", "{}");
    symlink("config/claude", sandbox.project.join(".claude")).unwrap();
    sandbox.git(&["add", ".claude"]);
    sandbox.git(&["commit", "--quiet", "--message", "link"]);
    let line = "! echo x > .claude/settings.json && rm .claude && mkdir .claude \
        && echo x | tee .claude/settings.json .mcp.json work.txt";
    sandbox.run(with(writer(line), json!({ "worktree": true })), 0);
    let branch = sandbox.git(&["branch", "--no-merged=HEAD", "--format=%(refname)"]);
    assert_eq!(
        sandbox.git(&["diff", "--name-only", "HEAD", &branch]),
        "work.txt"
    );
    for name in [".mcp.json, so", ".claude, so"] {
        assert_contains(sandbox.cli(&["logs", "last"]).stdout, name);
    }
}

#[test]
fn a_link_into_the_main_checkout_is_read_only_unless_it_is_named() {
    let sandbox = Sandbox::lived_in();
    install_probe(&sandbox);
    sandbox.settings(json!({ "worktreeLink": ["node_modules"] }));
    let task = with(
        writer(&probe(&[], &[DEPENDENCY_FILE])),
        json!({ "worktree": true }),
    );
    sandbox.run(task.clone(), 0);
    assert_probed(&sandbox.result("1"), &[], &[DEPENDENCY_FILE]);
    sandbox.run(with(task, json!({ "sandboxWrite": ["node_modules"] })), 0);
    assert_contains(sandbox.read(DEPENDENCY_FILE), "probed");
}

#[test]
fn no_repository_can_be_made_in_the_place_of_a_submodule() {
    let sandbox = Sandbox::lived_in();
    install_probe(&sandbox);
    sandbox.git(&["submodule", "deinit", "--force", SUBMODULE]);
    let config = format!("{SUBMODULE}/.git/config");
    sandbox.run(writer(&probe(&[], &[&config])), 0);
    assert_probed(&sandbox.result("1"), &[], &[&config]);
    assert!(sandbox.project.join(SUBMODULE).is_dir());
}

#[test]
fn a_wide_path_opens_neither_the_project_nor_the_users_settings() {
    let sandbox = Sandbox::new();
    install_probe(&sandbox);
    sandbox.write_home(".cache/herdr-subagents/extension.ts", "");
    let allowed = ["build/out", "../beside", "$HOME/.cache/tool/entry"];
    let forbidden = [
        "README.md",
        ".git/config",
        "$HOME/.gitconfig",
        "$HOME/.pi/agent/settings.json",
        "$HOME/.cache/herdr-subagents/extension.ts",
    ];
    let paths = ["build", "~", &path_text(sandbox.root())];
    let task =
        json!({ "command": probe(&allowed, &forbidden), "sandbox": true, "sandboxWrite": paths });
    sandbox.run(task, 0);
    assert_probed(&sandbox.result("1"), &allowed, &forbidden);
}

#[test]
fn neither_its_own_records_nor_another_tasks_can_be_changed_and_its_gate_is_confined() {
    let sandbox = Sandbox::new();
    install_probe(&sandbox);
    let own = [
        "attempt.json",
        "state.json",
        "seal.json",
        "gate.json",
        "pane.json",
        "report.json",
    ];
    let mut forbidden = own
        .map(|name| format!("$HERDR_SUBAGENTS_ATTEMPT_DIR/{name}"))
        .to_vec();
    forbidden.push("$HERDR_SUBAGENTS_ATTEMPT_DIR/../../task.json".into());
    forbidden.push("$HERDR_SUBAGENTS_ATTEMPT_DIR/../../../01-*/report.json".into());
    forbidden.push("$HERDR_SUBAGENTS_ATTEMPT_DIR/../../../../requests/cancel.json".into());
    let forbidden: Vec<&str> = forbidden.iter().map(String::as_str).collect();
    // A pipe in the inbox would stop a wrapper that read it.
    let pipe = "mkfifo $HERDR_SUBAGENTS_ATTEMPT_DIR/inbox/1.json";
    let gate = "~/probe by-gate $HOME/by-gate > gate.txt";
    let confined = writer(&format!("{pipe}; {}", probe(&[], &forbidden)));
    sandbox.run(
        json!([{ "command": "true" }, with(confined, json!({ "gate": gate }))]),
        0,
    );
    assert_probed(&sandbox.result("2"), &[], &forbidden);
    assert_probed(&sandbox.read("gate.txt"), &["by-gate"], &["$HOME/by-gate"]);
}

#[test]
fn each_of_several_gates_and_each_verify_command_is_confined() {
    let sandbox = Sandbox::new();
    install_probe(&sandbox);
    let check = |name: &str| format!("~/probe by-{name} $HOME/by-{name} > {name}.txt");
    let task = json!({
        "prompt": "MARK", "sandbox": true,
        "gates": [check("first"), check("second")], "acceptance": { "verify": [check("verify")] },
    });
    sandbox.model.script("MARK", [Step::report("ok", "ok")]);
    sandbox.run(task, 0);
    for name in ["first", "second", "verify"] {
        assert_probed(&sandbox.read(format!("{name}.txt")), &["inside"], &["home"]);
    }
}

#[test]
fn a_landing_checks_confined_work_in_a_sandbox() {
    let sandbox = Sandbox::new();
    let task = with(
        writer("echo 'touch built; touch $HOME/escaped; true' > check.sh"),
        json!({ "worktree": true }),
    );
    sandbox.run(task, 0);
    sandbox
        .cli(&["land", "last", "--gate", "sh check.sh && test -e built"])
        .exits(0);
    assert!(sandbox.project.join("check.sh").exists());
    assert!(!sandbox.home.join("escaped").exists());
}
