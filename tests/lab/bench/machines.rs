//! Tasks on other machines. Each is an sshd on loopback, so all of them share this machine's processors.

use serde_json::json;

use super::table::{Row, Samples};
use super::{Setup, complete, seconds, task_file};
use crate::environment::Mux;
use crate::support::sandbox::Sandbox;

const HOSTS: [&str; 4] = ["one", "two", "three", "four"];
const SLOTS: usize = 4;

pub fn measure(setup: &Setup) -> Vec<Row> {
    let mut rows = vec![one_task(setup)];
    rows.extend(many_tasks(setup));
    rows
}

/// Each run opens its own connection.
fn one_task(setup: &Setup) -> Row {
    let sandbox = Sandbox::lived_in();
    let host = sandbox.add_host("box", json!({}));
    let time = |machine: &str| {
        let task = json!({ "command": "echo new > new.txt", "worktree": true, "machine": machine });
        let tasks = sandbox.tasks(task);
        seconds(|| complete(&mut sandbox.command(&["run", &tasks])))
    };
    time("box");
    let mut here = Samples::default();
    let mut there = Samples::default();
    for _ in setup.repeats(9) {
        host.network.cut();
        here.0.push(time("local"));
        host.network.restore();
        there.0.push(time("box"));
    }
    Row::amount(
        "What another machine with a warm cache adds to one task, its SSH login included",
        Mux::Headless,
        (there.median() - here.median(), 0.5, " s"),
        ("the task in a worktree here", here.median()),
    )
}

fn many_tasks(setup: &Setup) -> [Row; 2] {
    let count = setup.size(64, 16);
    let length = setup.size(5, 1);
    let at_once = HOSTS.len() * SLOTS;
    let sandbox = Sandbox::new();
    let hosts = HOSTS.map(|name| sandbox.add_host(name, json!({ "slots": SLOTS })));
    let connections = || {
        hosts
            .iter()
            .map(|it| it.network.connections())
            .sum::<usize>()
    };
    let run = |count, command: String| {
        let task = json!({ "command": command, "machine": HOSTS });
        let tasks = task_file(&sandbox, count, at_once, &task);
        seconds(|| complete(&mut sandbox.command(&["run", &tasks])))
    };
    run(at_once, "true".into());
    let mut times = Samples::default();
    let mut most_connections = 0;
    for _ in setup.repeats(3) {
        for host in &hosts {
            host.network.cut();
            host.network.restore();
        }
        let before = connections();
        times.0.push(run(count, format!("sleep {length}")));
        most_connections = most_connections.max(connections() - before);
    }
    let ideal = Samples(vec![(count / at_once * length) as f64]);
    [
        Row::ratio(
            &format!(
                "{count} commands of {length} s on {} machines of {SLOTS} slots",
                HOSTS.len()
            ),
            Some(Mux::Headless),
            &times,
            ("the ideal", &ideal),
            Some(1.2),
        ),
        Row::count(
            "SSH connections for them",
            Mux::Headless,
            most_connections,
            ("one for each task", count),
            HOSTS.len(),
        ),
    ]
}
