//! What the sandbox adds to a launch: the time from `run` until a command has begun, or Pi has sent its first request.

use std::time::{Instant, SystemTime};

use serde_json::json;

use super::table::{Row, Samples};
use super::{Setup, complete, report, warm_up};
use crate::environment::Mux;
use crate::support::sandbox::Sandbox;

const MOST_ADDED_MILLISECONDS: f64 = 50.0;

pub fn measure(setup: &Setup) -> Vec<Row> {
    let sandbox = Sandbox::lived_in();
    warm_up(&sandbox);
    vec![
        compare(setup, "a writing command", |is_confined| {
            until_command_begins(&sandbox, is_confined)
        }),
        compare(setup, "a Pi writer", |is_confined| {
            until_first_request(&sandbox, is_confined)
        }),
    ]
}

/// `launch` takes whether to confine the task, and gives the seconds that its launch took.
fn compare(setup: &Setup, work: &str, launch: impl Fn(bool) -> f64) -> Row {
    let mut bare = Samples::default();
    let mut added = Samples::default();
    for _ in setup.repeats(21) {
        let bare_seconds = launch(false);
        added.0.push(launch(true) - bare_seconds);
        bare.0.push(bare_seconds);
    }
    Row::amount(
        &format!("What the sandbox adds to the launch of {work}"),
        Mux::Headless,
        (added.median() * 1000.0, MOST_ADDED_MILLISECONDS, " ms"),
        ("the launch without it", bare.median() * 1000.0),
    )
}

fn until_command_begins(sandbox: &Sandbox, is_confined: bool) -> f64 {
    let task = json!({ "command": ["touch", "begun"], "access": "write", "sandbox": is_confined });
    let tasks = sandbox.tasks(task);
    let started = SystemTime::now();
    complete(&mut sandbox.command(&["run", &tasks]));
    let mark = sandbox.project.join("begun").metadata().unwrap();
    let elapsed = mark.modified().unwrap().duration_since(started);
    elapsed.unwrap_or_default().as_secs_f64()
}

fn until_first_request(sandbox: &Sandbox, is_confined: bool) -> f64 {
    let marker = format!("BENCH-{}", uuid::Uuid::new_v4());
    sandbox.model.script(&marker, [report()]);
    let tasks = sandbox.tasks(json!({ "prompt": marker, "sandbox": is_confined }));
    let started = Instant::now();
    complete(&mut sandbox.command(&["run", &tasks]));
    (sandbox.model.requests(&marker)[0].at - started).as_secs_f64()
}
