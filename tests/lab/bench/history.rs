//! `history` and `status` in a project with a hundred times as many runs, and `history --all` over a hundred projects.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::table::{Row, Samples};
use super::{Setup, complete, seconds};
use crate::support::sandbox::Sandbox;
use crate::support::text;

pub fn measure(setup: &Setup) -> Vec<Row> {
    let count = setup.size(100, 10);
    let projects = [count, 100 * count].map(project_with_runs);
    let rows = ["history", "status"].map(|command| {
        let mut times = [Samples::default(), Samples::default()];
        for _ in setup.repeats(31) {
            for (project, times) in projects.iter().zip(&mut times) {
                times
                    .0
                    .push(seconds(|| complete(&mut project.command(&[command]))));
            }
        }
        let work = format!("`{command}` with {} runs on disk", 100 * count);
        Row::ratio(
            &work,
            None,
            &times[1],
            (&format!("{count} runs"), &times[0]),
            Some(5.0),
        )
    });
    let mut rows = Vec::from(rows);
    rows.push(all_projects(setup, &projects[0], count));
    rows
}

/// `sandbox` has one project of `count` runs, and gets as many projects.
fn all_projects(setup: &Setup, sandbox: &Sandbox, count: usize) -> Row {
    let run = sandbox.status();
    for number in 1..count {
        let project = sandbox.root().join(format!("project-{number}"));
        let runs = project.join(".pi/herdr-subagents/runs");
        for older in 0..count {
            copy_run(sandbox, &run, &runs, older * count + number);
        }
        // Any command puts a project that has runs on the list.
        sandbox.json(&["history", "--project", project.to_str().unwrap()], 0);
    }
    let every_run = (count * count).to_string();
    let listed = sandbox.json(&["history", "--all", "--limit", &every_run], 0);
    assert_eq!(listed["runs"].as_array().unwrap().len(), count * count);

    let mut one = Samples::default();
    let mut all = Samples::default();
    let time = |args: &[&str]| seconds(|| complete(&mut sandbox.command(args)));
    for _ in setup.repeats(31) {
        one.0.push(time(&["history"]));
        all.0.push(time(&["history", "--all"]));
    }
    let work = format!("`history --all` with {count} projects of {count} runs");
    Row::ratio(&work, None, &all, ("`history` in one", &one), Some(10.0))
}

/// One real run, and older copies of it that each have an id of their own.
fn project_with_runs(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    let run = sandbox.run(json!({ "command": ["true"] }), 0);
    let runs = Path::new(text(&run["recordDirectory"])).parent().unwrap();
    for number in 1..count {
        copy_run(&sandbox, &run, runs, number);
    }
    let listed = sandbox.json(&["history", "--limit", &count.to_string()], 0);
    assert_eq!(
        listed["runs"].as_array().unwrap().len(),
        count,
        "the copies must pass for runs"
    );
    sandbox
}

/// Puts a copy of `run` in the folder `runs`, with an id of its own. A higher `number` makes it a newer run.
fn copy_run(sandbox: &Sandbox, run: &Value, runs: &Path, number: usize) {
    let original = Path::new(text(&run["recordDirectory"]));
    let id = uuid::Uuid::new_v4().to_string();
    let copy = runs.join(format!("20200101T{number:09}Z-{}", &id[..8]));
    link_tree(&original.join("tasks"), &copy.join("tasks"));
    link_tree(&original.join("usage.json"), &copy.join("usage.json"));
    let record = sandbox.read(original.join("run.json"));
    fs::write(copy.join("run.json"), record.replace(text(&run["id"]), &id)).unwrap();
}

fn link_tree(from: &Path, to: &Path) {
    if from.is_file() {
        return fs::hard_link(from, to).unwrap();
    }
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap() {
        let entry = entry.unwrap();
        link_tree(&entry.path(), &to.join(entry.file_name()));
    }
}
