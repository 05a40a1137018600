//! A chain of `needs` that is ten times as long should cost the supervisor about ten times the processor time.

use std::time::Duration;

use serde_json::{Value, json};

use super::Setup;
use super::monitor::ProcessMonitor;
use super::table::{Row, Samples};
use crate::environment::Mux;
use crate::support::sandbox::Sandbox;

/// The kernel counts processor time in steps of this size, so reading it more often would gain nothing.
const SAMPLING: Duration = Duration::from_millis(10);

pub fn measure(setup: &Setup) -> Vec<Row> {
    let short_length = setup.size(300, 10);
    let long_length = 10 * short_length;
    let mut short = Samples::default();
    let mut long = Samples::default();
    for _ in setup.repeats(3) {
        short.0.push(supervisor_seconds(short_length));
        long.0.push(supervisor_seconds(long_length));
    }
    vec![Row::ratio(
        &format!("The supervisor's processor time for a chain of {long_length} command tasks"),
        Some(Mux::Headless),
        &long,
        (&format!("{short_length} tasks"), &short),
        Some(12.0),
    )]
}

/// The processor time of the supervisor itself, without that of the processes that it starts.
fn supervisor_seconds(length: usize) -> f64 {
    let sandbox = Sandbox::new();
    let mut run = sandbox.spawn(&["run", &sandbox.tasks(chain(length))]);
    let mut supervisor = ProcessMonitor::on([run.pid()]);
    let mut seconds: f64 = 0.0;
    while run.is_running() {
        // A process that has just ended reads as zero.
        seconds = seconds.max(supervisor.busy_seconds());
        std::thread::sleep(SAMPLING);
    }
    run.finish().exits(0);
    seconds
}

fn chain(length: usize) -> Value {
    let mut tasks = Vec::new();
    for number in 1..=length {
        let mut task = json!({ "name": format!("task-{number}"), "command": ["true"] });
        if number > 1 {
            task["needs"] = json!([format!("task-{}", number - 1)]);
        }
        tasks.push(task);
    }
    tasks.into()
}
