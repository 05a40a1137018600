//! Personas that were written for other programs.

use serde_json::json;

use super::{first_request, has_tool};
use crate::support::model::Step;
use crate::support::sandbox::Sandbox;
use crate::support::sandbox::home::{HOME_EXTENSION_TOOL, HOME_INSTRUCTION};
use crate::support::{assert_contains, text};

fn write_persona(sandbox: &Sandbox, path: &str, head: &str) {
    sandbox.write(path, format!("---\n{head}\n---\nPERSONA-BODY\n"));
}

#[test]
fn further_folders_are_read_and_only_a_package_displaces_a_built_in() {
    let sandbox = Sandbox::new();
    for path in [
        ".pi/agents/team/nested.md",
        ".pi/agents/old/worker.md",
        ".pi/agents/README.md",
        ".claude/agents/reviewer.md",
        "api/.pi/agents/explorer.md",
    ] {
        write_persona(&sandbox, path, "description: Theirs");
    }
    sandbox.write(".claude/agents/notes.md", "No frontmatter.");
    sandbox.write_home(".claude/agents/mine.md", "---\nmodel: opus\n---\nHi.");
    let mut command = sandbox.command(&["agents", "--json"]);
    let output = command.current_dir(sandbox.project.join("api")).output();
    let listed: serde_json::Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    let agents = listed["agents"].as_array().unwrap().iter();
    let theirs: Vec<&str> = agents
        .filter(|persona| persona["source"] != "built-in")
        .map(|persona| text(&persona["name"]))
        .collect();
    assert_eq!(theirs, ["claude:reviewer", "explorer", "mine", "nested"]);
}

#[test]
fn a_persona_of_pi_subagents_gets_the_prompt_and_tools_that_it_asks_for() {
    let sandbox = Sandbox::new();
    sandbox.write("AGENTS.md", "PROJECT-CONTEXT");
    sandbox.write_home(".pi/agent/APPEND_SYSTEM.md", "USER-RULE");
    let head = "aliases: advisor\ntools: Read, Glob, codemode, contact_supervisor, watchdog_diff\n\
                systemPromptMode: replace\ninheritGlobalContext: false\ndefaultReads: plan.md\n\
                defaultContext: fork\nmodel: inherit\nasync: true\ncolor: red";
    write_persona(&sandbox, ".pi/agents/oracle.md", head);
    let request = first_request(&sandbox, "MARK", json!({ "agent": "advisor" }));
    let mut tools = request.tools.clone();
    tools.retain(|tool| !tool.starts_with("subagent_"));
    tools.sort();
    assert_eq!(tools, ["codemode", "find", "read"]);
    assert!(request.system.starts_with("PERSONA-BODY"));
    for part in ["PROJECT-CONTEXT", "USER-RULE", "plan.md", "is read-only"] {
        assert_contains(&request.system, part);
    }
    assert!(!request.mentions(HOME_INSTRUCTION));

    let task = json!({ "agent": "oracle", "prompt": "x" });
    let file = sandbox.tasks(json!([task, task]));
    let notices = sandbox.cli(&["run", &file, "--dry-run"]).exits(0).stderr;
    assert_eq!(notices.matches("ignored: async, color").count(), 1);
    assert_eq!(notices.matches("watchdog_diff").count(), 1);
}

#[test]
fn a_listed_tool_that_the_child_lacks_is_refused_or_named() {
    let sandbox = Sandbox::new();
    let head = format!("tools: read, web_search, {HOME_EXTENSION_TOOL}");
    write_persona(&sandbox, ".pi/agents/web.md", &head);
    let args = ["run", "--agent", "web", "--prompt", "MARK"];
    assert_contains(sandbox.cli(&args).exits(2).stderr, "web_search");

    sandbox.settings(json!({ "personas": { "web": { "inheritExtensions": true } } }));
    sandbox.model.script("MARK", [Step::report("ok", "ok")]);
    let said = sandbox.cli(&args).exits(0).stderr;
    assert_contains(said, "no loaded extension provides: web_search\n");
    let request = sandbox.wait_for_request("MARK", 1);
    assert!(has_tool(&request, HOME_EXTENSION_TOOL));
}

#[test]
fn a_persona_of_claude_code_runs_there_with_its_tools_and_skills() {
    let sandbox = Sandbox::with_agents(true);
    sandbox.write(".claude/skills/style/SKILL.md", "SKILL-TEXT");
    let head = "description: Use when: asked\ntools: Read, grep, WebFetch\nskills: style";
    write_persona(&sandbox, ".claude/agents/auditor.md", head);
    let request = first_request(&sandbox, "MARK", json!({ "agent": "auditor" }));
    let mut tools = request.tools.clone();
    tools.retain(|tool| !tool.contains("subagent_") && !tool.contains("Placeholder"));
    tools.sort();
    assert_eq!(tools, ["Grep", "Read", "WebFetch"]);
    assert!(request.mentions("PERSONA-BODY") && request.mentions("SKILL-TEXT"));
}

#[test]
fn an_external_command_gets_the_prompt_and_isolation_gives_it_a_worktree() {
    let sandbox = Sandbox::new();
    let head = "runner: {type: external-cli, command: sh, args: [-c, 'cat > got; echo done']}\n\
                isolation: worktree";
    write_persona(&sandbox, ".pi/agents/tool.md", head);
    let run = sandbox.run(json!({ "agent": "tool", "prompt": "THE-TASK" }), 0);
    let branch = text(&run["tasks"][0]["branch"]);
    let got = sandbox.git(&["show", &format!("{branch}:got")]);
    assert!(got.starts_with("PERSONA-BODY") && got.contains("THE-TASK"));
    assert!(!sandbox.project.join("got").exists());
}
