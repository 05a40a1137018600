//! A child is the user's own agent: their extensions, system prompt, model and personas hold in it.

mod personas;

use serde_json::{Value, json};

use crate::support::model::{Latch, Request, Step};
use crate::support::sandbox::Sandbox;
use crate::support::sandbox::home::HOME_EXTENSION_TOOL;
use crate::support::{assert_contains, text};

/// Runs `task` to its report, and returns what the model was first sent.
#[track_caller]
fn first_request(sandbox: &Sandbox, marker: &str, mut task: Value) -> Request {
    sandbox.model.script(marker, [Step::report("ok", "ok")]);
    task["prompt"] = marker.into();
    sandbox.run(task, 0);
    sandbox.wait_for_request(marker, 1)
}

fn has_tool(request: &Request, name: &str) -> bool {
    request.tools.iter().any(|tool| tool == name)
}

fn extension_with_tool(name: &str) -> String {
    format!(
        r#"export default (pi) => pi.registerTool({{ name: "{name}", label: "x", description: "x",
            parameters: {{ type: "object", properties: {{}} }}, execute: async () => ({{ content: [] }}) }});"#
    )
}

fn trust_project(sandbox: &Sandbox) {
    let decisions = json!({ sandbox.project.to_str().unwrap(): true });
    sandbox.write_home(".pi/agent/trust.json", decisions.to_string());
}

#[test]
fn extensions_that_are_left_out_are_named_until_the_user_decides() {
    let sandbox = Sandbox::new();
    let notices = || {
        let args = ["run", "--prompt", "x", "--dry-run"];
        sandbox.cli(&args).exits(0).stderr
    };
    assert_contains(notices(), "without your extensions: notes.js");
    assert_contains(notices(), "inheritExtensions");
    sandbox.settings(json!({ "inheritExtensions": false }));
    assert_eq!(notices(), "");
    sandbox.settings(json!({ "defaultExtensions": ["~/.pi/agent/extensions/notes.js"] }));
    assert_eq!(notices(), "");
}

#[test]
fn inherited_extensions_load_and_max_depth_keeps_their_delegating_tools_out() {
    let sandbox = Sandbox::new();
    let delegating = extension_with_tool("subagent");
    sandbox.write_home(".pi/agent/extensions/delegate.js", delegating);
    sandbox.settings(json!({ "inheritExtensions": true }));
    let request = first_request(&sandbox, "SHALLOW", json!({}));
    assert!(has_tool(&request, HOME_EXTENSION_TOOL));
    assert!(!has_tool(&request, "subagent"));

    sandbox.settings(json!({ "inheritExtensions": true, "maxDepth": 2 }));
    let request = first_request(&sandbox, "DEEP", json!({}));
    assert!(has_tool(&request, "subagent"));
}

#[test]
fn a_worktree_gets_the_untracked_set_up_of_a_project_only_if_pi_trusts_it() {
    let sandbox = Sandbox::new();
    sandbox.commit(".gitignore", ".pi/\n");
    sandbox.settings(json!({ "inheritExtensions": true }));
    sandbox.write_home(".pi/agent/APPEND_SYSTEM.md", "USER-RULE");
    sandbox.write(".pi/APPEND_SYSTEM.md", "PROJECT-RULE");
    sandbox.write(".pi/extensions/local.js", extension_with_tool("local"));
    let request = first_request(&sandbox, "FIRST", json!({ "worktree": true }));
    assert_contains(&request.system, "USER-RULE");
    assert!(!request.mentions("PROJECT-RULE") && !has_tool(&request, "local"));

    trust_project(&sandbox);
    let request = first_request(&sandbox, "SECOND", json!({ "worktree": true }));
    assert_contains(&request.system, "PROJECT-RULE");
    assert_contains(&request.system, "Working as a subagent");
    assert!(has_tool(&request, "local"));
}

#[test]
fn a_model_from_an_extension_is_refused_until_the_child_loads_it() {
    let sandbox = Sandbox::new();
    let provider = json!({
        "baseUrl": format!("{}/v1", sandbox.model.url()), "apiKey": "k", "api": "openai-completions",
        "models": [{
            "id": "big", "name": "big", "reasoning": false, "input": ["text"], "contextWindow": 100_000,
            "maxTokens": 4000, "cost": { "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0 },
        }],
    });
    let extension = format!("export default (pi) => pi.registerProvider('gateway', {provider});");
    sandbox.write_home(".pi/agent/extensions/gateway.js", extension);
    sandbox.pi_settings(json!({ "defaultProvider": "gateway", "defaultModel": "big" }));
    let refusal = sandbox.cli(&["run", "--prompt", "x"]).exits(2).stderr;
    assert_contains(refusal, "comes from your extension gateway.js");
    let findings = sandbox.cli(&["doctor"]).exits(1).stdout;
    assert_eq!(findings.matches("gateway/big").count(), 1, "{findings}");

    sandbox.settings(json!({ "inheritExtensions": true }));
    assert_eq!(first_request(&sandbox, "MARK", json!({})).model, "big");
}

#[test]
fn a_missing_default_provider_fails_the_task_and_no_other_stands_in() {
    let sandbox = Sandbox::new();
    sandbox.pi_settings(json!({ "defaultProvider": "vanished" }));
    let run = sandbox.run(json!({ "prompt": "x" }), 1);
    assert_contains(text(&run["tasks"][0]["error"]), "vanished");
    assert!(sandbox.model.all_requests().is_empty());
}

#[test]
fn later_tasks_keep_the_model_that_the_run_started_with() {
    let script = "await runs.run('a', { task: 'FIRST' }); await runs.run('b', { task: 'SECOND' });";
    let queue = r#"[{"prompt": "FIRST"}, {"prompt": "SECOND"}]"#;
    for (file, content) in [("flow.js", script), ("tasks.json", queue)] {
        let sandbox = Sandbox::new();
        sandbox.settings(json!({ "prestart": false }));
        let latch = Latch::new();
        let report = Step::report("ok", "ok");
        sandbox.model.script("FIRST", [report.clone().held(&latch)]);
        sandbox.model.script("SECOND", [report]);
        sandbox.write(file, content);
        let run = sandbox.spawn(&["run", file]);
        sandbox.wait_for_request("FIRST", 1);
        sandbox.pi_settings(json!({ "defaultModel": "backup" }));
        latch.release();
        run.finish().exits(0);
        assert_eq!(sandbox.wait_for_request("SECOND", 1).model, "main");
    }
}

#[test]
fn a_program_that_is_too_old_is_refused_and_a_good_one_is_asked_only_once() {
    let sandbox = Sandbox::new();
    sandbox.install_script("pi", "echo 0.70.2");
    let refusal = sandbox.refusal(&["run", "--prompt", "x"], 3, "program_missing");
    assert_contains(refusal, "0.85.1 or newer");

    let counting = r#"[ "$1" = --version ] && echo asked >> "$HOME/asked" && echo 9.0.0"#;
    sandbox.install_script("pi", counting);
    for _ in 0..2 {
        sandbox.run(json!({ "prompt": "x" }), 1);
    }
    assert_eq!(sandbox.read(sandbox.home.join("asked")), "asked\n");
}
