//! The manual and the help say what the product does.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::model::Step;
use crate::support::process::Running;
use crate::support::sandbox::{Sandbox, column, repository};

fn pages() -> Vec<PathBuf> {
    let docs = std::fs::read_dir(repository().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    docs.chain([repository().join("README.md")]).collect()
}

fn read(page: &Path) -> String {
    std::fs::read_to_string(page).unwrap()
}

/// The fenced blocks of a page, each as its heading and its body.
fn blocks(page: &str) -> Vec<(String, String)> {
    let text = read(&repository().join(page));
    let blocks = text
        .split("```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap());
    blocks
        .map(|(heading, body)| (heading.to_owned(), body.to_owned()))
        .collect()
}

#[track_caller]
fn run_shell(sandbox: &Sandbox, lines: &str) {
    Running::start(sandbox.program("/bin/sh").args(["-ec", lines]))
        .finish()
        .exits(0);
}

/// Adds each named block to its file and runs each `sh` block, in the page's order.
fn follow(page: &str) -> Sandbox {
    let sandbox = Sandbox::with_agents(true);
    let data = json!({ "verdict": "approved", "files": ["README.md"] });
    let report = json!({ "status": "completed", "summary": "Done.", "result": "All is well.", "data": data });
    // These pages land what their agents wrote, so there must be something.
    let writes = ["getting-started.md", "recipes.md"].contains(&page);
    let step = Step::with(move |request| {
        let is_writer = request.system.contains("You work in a Git worktree");
        if writes && is_writer && request.tool_results.is_empty() {
            return Step::bash(r#"touch "made-by-$HERDR_SUBAGENTS_TASK""#);
        }
        Step::call("subagent_report", report.clone())
    });
    sandbox
        .model
        .script("Working as a subagent", vec![step; 20]);
    let mut examples = 0;
    for (heading, body) in blocks(&format!("docs/{page}")) {
        if let Some((_, file)) = heading.split_once(' ') {
            let path = sandbox
                .project
                .join(file.replace('~', sandbox.home.to_str().unwrap()));
            sandbox.write(
                &path,
                std::fs::read_to_string(&path).unwrap_or_default() + &body,
            );
        } else if heading == "sh" {
            run_shell(&sandbox, &body);
            examples += 1;
        }
    }
    assert!(examples > 0);
    sandbox
}

macro_rules! pages_with_examples {
    ($($test:ident: $page:literal),+ $(,)?) => {
        $(#[test] fn $test() { follow($page); })+
    };
}

pages_with_examples! {
    the_examples_of_getting_started_run: "getting-started.md",
    the_examples_of_recipes_run: "recipes.md",
    the_examples_of_missions_run: "missions.md",
    the_examples_of_memory_run: "memory.md",
    the_examples_of_tasks_run: "tasks.md",
    the_examples_of_children_run: "children.md",
    the_examples_of_recovery_run: "recovery.md",
    the_examples_of_pipelines_run: "pipelines.md",
    the_examples_of_acceptance_run: "acceptance.md",
    the_examples_of_worktrees_run: "worktrees.md",
    the_examples_of_fan_out_run: "fan-out.md",
    the_examples_of_landing_run: "landing.md",
    the_examples_of_reviewing_run: "reviewing.md",
    the_examples_of_scripts_run: "scripts.md",
    the_examples_of_settings_run: "settings.md",
    the_examples_of_runners_run: "runners.md",
    the_examples_of_custom_runners_run: "custom-runners.md",
    the_examples_of_program_status_run: "program-status.md",
    the_examples_of_sandbox_run: "sandbox.md",
    the_examples_of_authority_run: "authority.md",
}

#[test]
fn claude_code_and_codex_start_runs_once_set_up_as_the_manual_says() {
    let sandbox = follow("parents.md");
    // Neither would offer a server's tools in its first request, where the scripted model looks for them.
    let claude = "ENABLE_TOOL_SEARCH=false claude -p PARENT-claude --allowedTools mcp__subagents";
    let codex = r#"codex exec -c 'mcp_servers.subagents.omit_tools_from=["deferred","code_mode"]' \
        -c 'mcp_servers.subagents.default_tools_approval_mode="approve"' \
        -c mcp_servers.subagents.required=true PARENT-codex"#;
    for (parent, line) in [("claude", claude), ("codex", codex)] {
        let start = json!({ "label": parent, "tasks": [{ "command": "echo from-$((40 + 2))" }], "wait": "45s" });
        let marker = format!("PARENT-{parent}");
        sandbox.model.script(
            &marker,
            [Step::call("start", start), Step::say("It is done.")],
        );
        run_shell(&sandbox, line);
        assert_eq!(sandbox.status()["label"], parent);
        assert!(
            sandbox.wait_for_request(&marker, 2).mentions("from-42"),
            "{parent}"
        );
    }
}

#[test]
fn the_readmes_task_file_runs_as_it_shows() {
    let sandbox = Sandbox::new();
    let blocks = blocks("README.md");
    sandbox.write(
        "tasks.json",
        &blocks
            .iter()
            .find(|(heading, _)| heading == "json")
            .unwrap()
            .1,
    );
    sandbox.commit("test.sh", "test -s README.md\n");
    for (marker, file) in [
        ("no discount", "discount"),
        ("20% tax", "tax"),
        ("the prices", "docs"),
    ] {
        let steps = [
            Step::bash(format!("touch {file}")),
            Step::report("Done.", "All is well."),
        ];
        sandbox.model.script(marker, steps);
    }
    run_shell(
        &sandbox,
        blocks
            .iter()
            .find_map(|(_, body)| body.lines().next()?.strip_prefix("$ "))
            .unwrap(),
    );
    assert_eq!(
        sandbox.git(&["diff", "--name-only", "HEAD~3"]),
        "discount\ndocs\ntax"
    );
}

#[test]
fn the_quickstart_needs_no_agent_and_no_multiplexer() {
    let mut sandbox = Sandbox::new();
    sandbox.enter(Vec::new());
    for program in ["pi", "tmux", "git"] {
        std::fs::remove_file(sandbox.bin.join(program)).unwrap();
    }
    for program in ["uname", "sleep"] {
        std::os::unix::fs::symlink(which::which(program).unwrap(), sandbox.bin.join(program))
            .unwrap();
    }
    sandbox.set_env("PATH", sandbox.bin.to_str().unwrap().to_owned());
    let run = sandbox.json(
        &[
            "run",
            repository()
                .join("examples/quickstart.json")
                .to_str()
                .unwrap(),
        ],
        0,
    );
    assert_eq!(column(&run, "paneId"), json!([null, null, null]));
    assert_eq!(run["tasks"][1]["summary"], "step 3 of 3");
}

/// Every command's path of words, with its help.
fn helps(sandbox: &Sandbox, words: Vec<String>) -> Vec<(String, String)> {
    let args: Vec<&str> = words.iter().map(String::as_str).chain(["--help"]).collect();
    let help = sandbox.cli(&args).exits(0).stdout;
    // The top level has several lists of commands, and each ends before the options do.
    let listed = help
        .lines()
        .skip_while(|line| !["Commands:", "Start work:"].contains(line))
        .take_while(|line| {
            !line.to_lowercase().ends_with("options:") && !line.starts_with("Example")
        });
    let names: Vec<String> = listed
        .filter_map(|line| Some(line.strip_prefix("  ")?.split(' ').next()?.to_owned()))
        .collect();
    let below = names
        .into_iter()
        .filter(|name| !name.is_empty() && name != "help")
        .flat_map(|name| helps(sandbox, [&words[..], &[name]].concat()));
    below.chain([(words.join(" "), help)]).collect()
}

#[test]
fn every_help_has_an_example_and_the_manual_names_every_command_field_and_setting() {
    let sandbox = Sandbox::new();
    let manual: String = pages().iter().map(|page| read(page)).collect();
    let helps = helps(&sandbox, Vec::new());
    assert!(helps.len() > 30);
    for (command, help) in helps {
        assert!(
            help.contains("Example"),
            "`{command} --help` has no example"
        );
        let word = command.rsplit(' ').next().unwrap();
        assert!(
            manual.contains(&format!("`{word}")) || manual.contains(&command),
            "`{command}` is not in the manual"
        );
    }
    let keys = |object: &Value| {
        object
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<Vec<_>>()
    };
    let schema = sandbox.cli(&["schema"]).exits(0).json();
    let fields = find_task_fields(&schema).unwrap();
    for name in [
        keys(fields),
        keys(&sandbox.json(&["config"], 0)["settings"]),
    ]
    .concat()
    {
        assert!(
            name == "$schema" || manual.contains(&format!("`{name}`")),
            "`{name}` is not in the manual"
        );
    }
}

fn find_task_fields(schema: &Value) -> Option<&Value> {
    match schema {
        Value::Object(members) if members.get("promptFile").is_some() => Some(schema),
        Value::Object(members) => members.values().find_map(find_task_fields),
        Value::Array(items) => items.iter().find_map(find_task_fields),
        _ => None,
    }
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    for page in pages() {
        let text = read(&page);
        let targets = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|target| !target.contains("://"));
        for target in targets {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let path = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            assert!(path.exists(), "{}: {target}", page.display());
            let is_anchor = |line: &str| {
                line.starts_with('#')
                    && line
                        .trim_start_matches(['#', ' '])
                        .to_lowercase()
                        .replace(['\'', '`', ',', ':', '?'], "")
                        .replace(' ', "-")
                        == anchor
            };
            assert!(
                anchor.is_empty() || read(&path).lines().any(is_anchor),
                "{}: {target}",
                page.display()
            );
        }
    }
}
