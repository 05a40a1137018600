//! The manual and the help say what the product does.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::model::Step;
use crate::support::process::Running;
use crate::support::sandbox::{Sandbox, column, repository};

fn pages() -> Vec<PathBuf> {
    let docs = std::fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain([repository().join("README.md")]).collect()
}

fn read(page: &Path) -> String {
    std::fs::read_to_string(page).unwrap()
}

/// Writes each named block to its file and runs each `sh` block, in the page's order.
fn follow(page: &str) {
    let sandbox = Sandbox::new();
    let data = json!({ "verdict": "approved", "files": ["README.md"] });
    let report = json!({ "status": "completed", "summary": "Done.", "result": "All is well.", "data": data });
    sandbox.model.script("Working as a subagent", vec![Step::call("subagent_report", report); 10]);
    let mut examples = 0;
    for block in read(&repository().join("docs").join(page)).split("```").skip(1).step_by(2) {
        let (heading, body) = block.split_once('\n').unwrap();
        if let Some((_, file)) = heading.split_once(' ') {
            sandbox.write(file, body);
        } else if heading == "sh" {
            Running::start(sandbox.program("/bin/sh").args(["-ec", body])).finish().exits(0);
            examples += 1;
        }
    }
    assert!(examples > 0);
}

macro_rules! pages_with_examples {
    ($($test:ident: $page:literal),+ $(,)?) => {
        $(#[test] fn $test() { follow($page) })+
    };
}

pages_with_examples! {
    the_examples_of_tasks_run: "tasks.md",
    the_examples_of_children_run: "children.md",
    the_examples_of_recovery_run: "recovery.md",
    the_examples_of_pipelines_run: "pipelines.md",
    the_examples_of_scripts_run: "scripts.md",
    the_examples_of_settings_run: "settings.md",
    the_examples_of_runners_run: "runners.md",
}

#[test]
fn the_quickstart_needs_no_agent_and_no_multiplexer() {
    let mut sandbox = Sandbox::new();
    sandbox.enter(Vec::new());
    for program in ["pi", "tmux", "git"] {
        std::fs::remove_file(sandbox.bin.join(program)).unwrap();
    }
    for program in ["uname", "sleep"] {
        std::os::unix::fs::symlink(which::which(program).unwrap(), sandbox.bin.join(program)).unwrap();
    }
    sandbox.set_env("PATH", sandbox.bin.to_str().unwrap().to_owned());
    let run = sandbox.json(&["run", repository().join("examples/quickstart.json").to_str().unwrap()], 0);
    assert_eq!(column(&run, "paneId"), json!([null, null, null]));
    assert_eq!(run["tasks"][1]["summary"], "step 3 of 3");
}

/// Every command's path of words, with its help.
fn helps(sandbox: &Sandbox, words: Vec<String>) -> Vec<(String, String)> {
    let args: Vec<&str> = words.iter().map(String::as_str).chain(["--help"]).collect();
    let help = sandbox.cli(&args).exits(0).stdout;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<String> =
        listed.filter_map(|line| Some(line.strip_prefix("  ")?.split(' ').next()?.to_owned())).collect();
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
        assert!(help.contains("Example"), "`{command} --help` has no example");
        let word = command.rsplit(' ').next().unwrap();
        assert!(
            manual.contains(&format!("`{word}")) || manual.contains(&command),
            "`{command}` is not in the manual"
        );
    }
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let schema = sandbox.cli(&["schema"]).exits(0).json();
    let fields = find_task_fields(&schema).unwrap();
    for name in [keys(fields), keys(&sandbox.json(&["config"], 0)["settings"])].concat() {
        assert!(name == "$schema" || manual.contains(&format!("`{name}`")), "`{name}` is not in the manual");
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
            let path = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(path.exists(), "{}: {target}", page.display());
            let is_anchor = |line: &str| {
                line.starts_with('#')
                    && line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-") == anchor
            };
            assert!(anchor.is_empty() || read(&path).lines().any(is_anchor), "{}: {target}", page.display());
        }
    }
}
