//! What `forEach` costs: writing items against a new worktree for each, and ten times the items against a few.

use serde_json::json;

use super::table::{Row, Samples};
use super::worktrees::{FILES_PER_FOLDER, project, run_writers, work, writers};
use super::{Setup, complete, seconds};
use crate::environment::Mux;
use crate::support::sandbox::Sandbox;

const WRITERS_AT_A_TIME: usize = 3;
const READERS_AT_A_TIME: usize = 8;

pub fn measure_writing(setup: &Setup) -> Vec<Row> {
    let count = setup.size(30, 6);
    let ignored = setup.size(30_000, 200);
    let sandbox = project(setup.size(2_500, 40), ignored);
    let work = work(ignored / FILES_PER_FOLDER);
    let items: Vec<usize> = (0..count).collect();
    let task = json!({ "name": "change", "forEach": items, "command": work, "access": "write" });
    let time = |tasks: &str| run_writers(&sandbox, tasks, count, WRITERS_AT_A_TIME);

    let mut shared = Samples::default();
    let mut fresh = Samples::default();
    for _ in setup.repeats(3) {
        let tasks = writers(&sandbox, count, WRITERS_AT_A_TIME, &work);
        fresh.0.push(time(&tasks));
        let tasks = sandbox.tasks(json!({ "concurrency": WRITERS_AT_A_TIME, "tasks": [task] }));
        shared.0.push(time(&tasks));
    }
    vec![Row::paired(
        &format!(
            "{count} writing items, {WRITERS_AT_A_TIME} at a time, with {ignored} files in `node_modules`"
        ),
        Mux::Headless,
        &shared,
        ("as many tasks, each with a new worktree and copy", &fresh),
        0.3,
    )]
}

pub fn measure_many(setup: &Setup) -> Vec<Row> {
    let sandbox = Sandbox::new();
    let count = setup.size(500, 8);
    let mut few = Samples::default();
    let mut many = Samples::default();
    for _ in setup.repeats(3) {
        few.0.push(run_reported_items(&sandbox, count));
        many.0.push(run_reported_items(&sandbox, 10 * count));
    }
    vec![Row::ratio(
        &format!("{} items, {READERS_AT_A_TIME} at a time", 10 * count),
        Some(Mux::Headless),
        &many,
        (&format!("{count} items"), &few),
        Some(12.0),
    )]
}

/// Returns the seconds of a run in which one task lists `count` items, and another needs them all.
fn run_reported_items(sandbox: &Sandbox, count: usize) -> f64 {
    let items: Vec<usize> = (0..count).collect();
    let list = json!({ "items": items }).to_string();
    let tasks = json!([
        { "name": "plan", "command": ["echo", list], "outputSchema": { "type": "object" } },
        { "name": "each", "forEach": "{{tasks.plan.data.items}}", "command": ["echo", "{{item}}"] },
        { "name": "all", "command": ["echo", "{{tasks.each.summary}}"] },
    ]);
    let tasks = sandbox.tasks(json!({ "concurrency": READERS_AT_A_TIME, "tasks": tasks }));
    let taken = seconds(|| complete(&mut sandbox.command(&["run", &tasks])));
    let expected = format!("{count} of {count} items completed");
    assert_eq!(sandbox.result("all").trim(), expected);
    taken
}
