//! `history` and `status` in a project with a hundred times as many runs.

use std::fs;
use std::path::Path;

use serde_json::json;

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
    rows.into()
}

/// One real run, and older copies of it that each have an id of their own.
fn project_with_runs(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    let run = sandbox.run(json!({ "command": ["true"] }), 0);
    let original = Path::new(text(&run["recordDirectory"]));
    let record = sandbox.read(original.join("run.json"));
    for number in 1..count {
        let id = uuid::Uuid::new_v4().to_string();
        let copy = original.with_file_name(format!("20200101T{number:09}Z-{}", &id[..8]));
        link_tree(&original.join("tasks"), &copy.join("tasks"));
        fs::write(copy.join("run.json"), record.replace(text(&run["id"]), &id)).unwrap();
    }
    let listed = sandbox.json(&["history", "--limit", &count.to_string()], 0);
    assert_eq!(
        listed["runs"].as_array().unwrap().len(),
        count,
        "the copies must pass for runs"
    );
    sandbox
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
