//! `cancel` of children that obey SIGTERM, against closing their panes one by one.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use super::gauge::Gauge;
use super::table::{Row, Samples};
use super::{Setup, complete, seconds, task_file};
use crate::support::process::{self, Running};
use crate::support::wait_until;
use crate::venue::{Mux, Venue};

pub fn measure(setup: &Setup) -> Vec<Row> {
    setup
        .muxes
        .iter()
        .map(|mux| measure_in(setup, *mux))
        .collect()
}

fn measure_in(setup: &Setup, mux: Mux) -> Row {
    let (venue, count) = (Venue::open(mux), setup.size(16, 4));
    let sandbox = &venue.sandbox;
    let (mut cancelling, mut closing, mut survivors) = (Samples::default(), Samples::default(), 0);
    for _ in setup.repeats(5) {
        let run = start_sleepers(&venue, count);
        cancelling.0.push(seconds(|| {
            complete(&mut sandbox.command(&["cancel", "last"]))
        }));
        survivors += sandbox.children().len();
        run.finish().exits(130);

        let run = start_sleepers(&venue, count);
        closing.0.push(close_by_hand(&venue));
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

fn start_sleepers(venue: &Venue, count: usize) -> Running {
    let sandbox = &venue.sandbox;
    wait_until("the last run's panes to go", || {
        venue.panes().is_empty() && sandbox.wrappers().is_empty()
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
fn close_by_hand(venue: &Venue) -> f64 {
    let (panes, wrappers) = (venue.panes(), venue.sandbox.wrappers());
    let mut children = Gauge::on(venue.sandbox.children().iter().map(|child| child.pid));
    seconds(|| {
        match venue.mux {
            Mux::Headless => wrappers
                .iter()
                .for_each(|wrapper| process::send(wrapper.pid, Signal::SIGHUP)),
            _ => panes.iter().for_each(|pane| venue.close_pane(pane)),
        }
        while children.any_lives() {
            std::thread::sleep(Duration::from_millis(1));
        }
    })
}
