//! From the moment the model sends one task's report to the next task's first request, against a cold Pi start.

use std::time::Duration;

use super::table::{Row, Samples};
use super::{Setup, bare, complete, pi_tasks, report, warm_up};
use crate::environment::{Environment, Mux};

const THINKING: Duration = Duration::from_secs(3);

pub fn measure(setup: &Setup) -> Vec<Row> {
    setup
        .muxes
        .iter()
        .map(|mux| measure_in(setup, *mux))
        .collect()
}

fn measure_in(setup: &Setup, mux: Mux) -> Row {
    let environment = Environment::open(mux);
    let sandbox = &environment.sandbox;
    warm_up(sandbox);
    let mut gaps = Samples::default();
    let mut cold_starts = Samples::default();
    for _ in setup.repeats(2) {
        cold_starts
            .0
            .extend((0..setup.size(3, 1)).map(|_| bare::answering(sandbox)));
        let (tasks, marker) = pi_tasks(sandbox, setup.size(4, 2), 1, report().after(THINKING));
        complete(&mut sandbox.command(&["run", &tasks]));
        let requests = sandbox.model.requests(&marker);
        gaps.0.extend(
            requests
                .windows(2)
                .map(|pair| (pair[1].at - pair[0].at - THINKING).as_secs_f64()),
        );
    }
    Row::ratio(
        "Hand-off to the next task",
        Some(mux),
        &gaps,
        ("cold Pi start", &cold_starts),
        Some(0.25),
    )
}
