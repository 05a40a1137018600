//! Real Pi, Claude Code and Codex in the sandbox.

use serde_json::json;

use super::{assert_probed, install_probe, path_text, private_folders, probe};
use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, column};
use crate::support::{assert_contains, text, wait_until};

const RUNNERS: [&str; 3] = ["pi", "claude", "codex"];

/// Claude Code may run the probe unasked, so that only the sandbox is in its way. Codex expects to write in /tmp, as
/// it does by default.
fn with_probing_agents() -> Sandbox {
    let sandbox = Sandbox::with_agents(true);
    install_probe(&sandbox);
    let settings = r#"{"permissions": {"allow": ["Bash"]}}"#;
    sandbox.write_home(".claude/settings.json", settings);
    let config = sandbox.read(sandbox.home.join(".codex/config.toml"));
    let config = config.replace("exclude_slash_tmp = true\n", "");
    sandbox.write_home(".codex/config.toml", config);
    sandbox
}

fn last_tool_result(sandbox: &Sandbox, marker: &str, request: usize) -> String {
    let mut request = sandbox.wait_for_request(marker, request);
    request.tool_results.pop().unwrap()
}

#[test]
fn a_writer_writes_only_in_its_worktree_its_temporary_folder_and_the_added_paths() {
    for runner in RUNNERS {
        let sandbox = with_probing_agents();
        let cache = path_text(sandbox.home.join("cache"));
        let cached = format!("{cache}/entry");
        let in_main_checkout = path_text(sandbox.project.join("README.md"));
        let hook = path_text(sandbox.project.join(".git/hooks/pre-commit"));
        let allowed = ["new.txt", "$TMPDIR/note", &cached];
        let forbidden = [
            &in_main_checkout,
            &hook,
            ".git",
            ".claude/settings.json",
            ".codex/config.toml",
            ".pi/extensions/x.ts",
            "$HOME/.bashrc",
            "$HOME/.gitconfig",
            "$HOME/.pi/agent/settings.json",
            "$HOME/.pi/agent/extensions/x.ts",
            "$HOME/.claude/settings.json",
            "$HOME/.codex/config.toml",
        ];
        let steps = [
            Step::bash(probe(&allowed, &forbidden)),
            Step::report("done", "the result"),
        ];
        sandbox.model.script("MARK", steps);
        let task = json!({
            "runner": runner, "prompt": "MARK", "worktree": true, "sandbox": true, "sandboxWrite": [cache],
        });
        let run = sandbox.run(task, 0);
        assert_probed(&last_tool_result(&sandbox, "MARK", 2), &allowed, &forbidden);
        assert!(sandbox.wait_for_request("MARK", 1).mentions("sandbox"));
        assert_eq!(sandbox.result("1"), "the result");
        assert_eq!(run["tasks"][0]["usage"]["inputTokens"], 200, "{runner}");
        let branch = sandbox.git(&["branch", "--no-merged=HEAD", "--format=%(refname)"]);
        let changed = sandbox.git(&["diff", "--name-only", "HEAD", &branch]);
        assert_eq!(changed, "new.txt", "{runner}");
        assert_eq!(private_folders(&sandbox), [""; 0]);
        sandbox.assert_no_children();
    }
}

#[test]
fn a_reader_writes_nothing_in_the_project_even_through_its_shell() {
    let sandbox = with_probing_agents();
    let forbidden = ["README.md", "new.txt", ".git/config", "../outside.txt"];
    let tasks = RUNNERS.map(|runner| {
        let marker = format!("MARK-{runner}");
        let steps = [Step::bash(probe(&[], &forbidden)), Step::report("ok", "ok")];
        sandbox.model.script(&marker, steps);
        json!({ "runner": runner, "agent": "explorer", "prompt": marker })
    });
    sandbox.json(&["run", &sandbox.tasks(json!(tasks)), "--sandbox"], 0);
    for runner in RUNNERS {
        let output = last_tool_result(&sandbox, &format!("MARK-{runner}"), 2);
        assert_probed(&output, &[], &forbidden);
    }
    assert_eq!(sandbox.git(&["status", "--porcelain"]), "");
}

#[test]
fn what_an_agent_adds_to_its_own_settings_never_reaches_the_users() {
    let sandbox = with_probing_agents();
    let before = sandbox.read(sandbox.home.join(".claude.json"));
    let new_files = [
        ("pi", ".pi/agent/APPEND_SYSTEM.md"),
        ("claude", ".claude/agents/x.md"),
    ];
    for (runner, path) in new_files {
        let marker = format!("MARK-{runner}");
        let line = format!("~/probe $HOME/{path}; echo '{{}}' > $HOME/.claude.json");
        sandbox
            .model
            .script(&marker, [Step::bash(line), Step::report("ok", "ok")]);
        sandbox.run(
            json!({ "runner": runner, "prompt": marker, "sandbox": true }),
            0,
        );
        assert_contains(last_tool_result(&sandbox, &marker, 2), path);
        assert!(!sandbox.home.join(path).exists());
    }
    assert_eq!(sandbox.read(sandbox.home.join(".claude.json")), before);
}

#[test]
fn a_login_can_be_written_only_while_it_has_a_token_to_refresh() {
    let sandbox = with_probing_agents();
    let key = json!({ "other": { "type": "api_key", "key": "k" } });
    let oauth =
        json!({ "other": { "type": "oauth", "access": "a", "refresh": "r", "expires": 0 } });
    for (marker, login, can_write) in [("KEY", key, false), ("OAUTH", oauth, true)] {
        let path = sandbox.write_home(".pi/agent/auth.json", login.to_string());
        let line = "echo >> $HOME/.pi/agent/auth.json";
        sandbox
            .model
            .script(marker, [Step::bash(line), Step::report("ok", "ok")]);
        sandbox.run(json!({ "prompt": marker, "sandbox": true }), 0);
        assert_eq!(sandbox.read(path).ends_with('\n'), can_write, "{marker}");
    }
}

#[test]
fn questions_steering_and_continuing_work_and_a_continued_task_stays_confined() {
    for runner in RUNNERS {
        let mut sandbox = with_probing_agents();
        let _tmux = sandbox.enter_tmux((120, 40));
        let ask = Step::call("subagent_ask", json!({ "question": "Which?" }));
        sandbox
            .model
            .script("FIRST", [ask, Step::report("ok", "ok")]);
        let run = sandbox.start(
            json!({ "runner": runner, "prompt": "FIRST" }),
            &["--sandbox"],
        );
        let waited = sandbox.json(&["wait", "last"], 4);
        assert_eq!(waited["tasks"][0]["question"]["text"], "Which?", "{runner}");
        sandbox.json(&["steer", "last", "1", "mind the gap", "--wait", "0.1"], 0);
        sandbox
            .cli(&["respond", "last", "1", "the blue one"])
            .exits(0);
        run.finish().exits(0);
        let second = sandbox.wait_for_request("FIRST", 2);
        assert!(second.mentions("the blue one") && second.mentions("mind the gap"));

        let forbidden = ["$HOME/.bashrc"];
        let steps = [Step::bash(probe(&[], &forbidden)), Step::report("ok", "ok")];
        sandbox.model.script("SECOND", steps);
        let continued = sandbox.json(&["continue", "last", "1", "SECOND"], 0);
        assert_eq!(
            continued["tasks"][0]["usage"]["inputTokens"], 200,
            "{runner}"
        );
        assert!(
            sandbox
                .wait_for_request("SECOND", 1)
                .mentions("the blue one")
        );
        assert_probed(&last_tool_result(&sandbox, "SECOND", 2), &[], &forbidden);
    }
}

#[test]
fn an_idle_agent_is_woken_for_a_message() {
    for runner in ["claude", "codex"] {
        let mut sandbox = with_probing_agents();
        let tmux = sandbox.enter_tmux((120, 40));
        sandbox.settings(json!({ "abortGraceSeconds": 600 }));
        // Claude Code takes back a prompt that is interrupted before its first step.
        let steps = [
            Step::bash("true"),
            Step::say("never").held(&Latch::new()),
            Step::report("ok", "ok"),
        ];
        sandbox.model.script("MARK", steps);
        let run = sandbox.start(
            json!({ "runner": runner, "prompt": "MARK" }),
            &["--sandbox"],
        );
        sandbox.wait_for_request("MARK", 2);
        tmux.keys(text(&sandbox.wait_for_field(0, "paneId")), &["Escape"]);
        sandbox.wait_for_field(0, "attention");
        sandbox.json(&["steer", "last", "1", "go on", "--wait", "0.1"], 0);
        run.finish().exits(0);
        assert!(
            sandbox.wait_for_request("MARK", 3).mentions("go on"),
            "{runner}"
        );
    }
}

#[test]
fn cancel_ends_a_confined_agent_and_all_that_it_started() {
    let sandbox = with_probing_agents();
    let line = "env -i setsid sleep 1000 >/dev/null 2>&1 & touch begun; sleep 1000";
    sandbox.model.script("MARK", [Step::bash(line)]);
    let run = sandbox.start(json!({ "prompt": "MARK", "sandbox": true }), &[]);
    sandbox.wait_for_file("begun");
    sandbox.cli(&["cancel", "last"]).exits(0);
    let cancelled = run.finish().exits(130).json();
    assert_eq!(column(&cancelled, "status"), json!(["cancelled"]));
    sandbox.assert_no_children();
    wait_until("the sandbox's folder to go", || {
        private_folders(&sandbox).is_empty()
    });
}

#[test]
fn a_custom_runner_is_confined_and_reports_through_the_commands() {
    let sandbox = Sandbox::new();
    install_probe(&sandbox);
    let report = r#""$HERDR_SUBAGENTS_BIN" report --status completed --result-file "$TMPDIR/out""#;
    let body = format!(
        r#"~/probe made.txt "$HOME/x" > "$TMPDIR/out"
{report} --summary '' && exit 1
{report} --summary first"#
    );
    sandbox.install_script("own", &body);
    sandbox.settings(json!({ "runners": { "own": { "command": ["own", "{promptFile}"] } } }));
    let run = sandbox.run(
        json!({ "runner": "own", "prompt": "x", "sandbox": true }),
        0,
    );
    assert_eq!(run["tasks"][0]["summary"], "first");
    assert_probed(&sandbox.result("1"), &["made.txt"], &["$HOME/x"]);
}
