//! `cancel` of children that obey SIGTERM, against closing their panes one by one.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use super::monitor::ProcessMonitor;
use super::table::{Row, Samples};
use super::{Setup, complete, seconds, task_file};
use crate::environment::{Environment, Mux};
use crate::support::process::{self, Running};
use crate::support::wait_until;

pub fn measure(setup: &Setup) -> Vec<Row> {
    setup
        .muxes
        .iter()
        .map(|mux| measure_in(setup, *mux))
        .collect()
}

fn measure_in(setup: &Setup, mux: Mux) -> Row {
    let environment = Environment::open(mux);
    let count = setup.size(16, 4);
    let sandbox = &environment.sandbox;
    let mut cancelling = Samples::default();
    let mut closing = Samples::default();
    let mut survivors = 0;
    for _ in setup.repeats(5) {
        let run = start_sleepers(&environment, count);
        cancelling.0.push(seconds(|| {
            complete(&mut sandbox.command(&["cancel", "last"]))
        }));
        survivors += sandbox.children().len();
        run.finish().exits(130);

        let run = start_sleepers(&environment, count);
        closing.0.push(close_by_hand(&environment));
        run.finish().exits(1);
    }
    let (baseline, limit) = match mux {
        Mux::Headless => ("SIGHUP to all, as there are no panes", None),
        _ => ("closing each pane", Some(1.0)),
    };
    Row::ratio(
        &format!("`cancel` of {count} children"),
        Some(mux),
        &cancelling,
        (baseline, &closing),
        limit,
    )
    .and_nothing_survives(survivors)
}

fn start_sleepers(environment: &Environment, count: usize) -> Running {
    let sandbox = &environment.sandbox;
    wait_until("the last run's panes to go", || {
        environment.panes().is_empty() && sandbox.wrappers().is_empty()
    });
    let run = sandbox.spawn(&[
        "run",
        &task_file(
            sandbox,
            count,
            count,
            &json!({ "command": ["sleep", "600"] }),
        ),
    ]);
    wait_until("every child to run", || sandbox.children().len() == count);
    run
}

/// The seconds until every child is gone. A headless one has no pane, so it gets the signal that closing one sends.
fn close_by_hand(environment: &Environment) -> f64 {
    let panes = environment.panes();
    let wrappers = environment.sandbox.wrappers();
    let mut children =
        ProcessMonitor::on(environment.sandbox.children().iter().map(|child| child.pid));
    seconds(|| {
        if environment.mux == Mux::Headless {
            for wrapper in &wrappers {
                process::send(wrapper.pid, Signal::SIGHUP);
            }
        } else {
            for pane in &panes {
                environment.close_pane(pane);
            }
        }
        while children.any_lives() {
            std::thread::sleep(Duration::from_millis(1));
        }
    })
}
