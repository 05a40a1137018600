//! What the supervisor and the wrappers use while real Pis wait for their model.

use std::thread::sleep;
use std::time::Duration;

use super::gauge::Gauge;
use super::table::Row;
use super::{Setup, pi_tasks, report, seconds, warm_up};
use crate::support::model::Latch;
use crate::venue::{Mux, Venue};

/// Lets the last child's start die down.
const SETTLING: Duration = Duration::from_secs(2);

pub fn measure(setup: &Setup) -> Vec<Row> {
    setup
        .muxes
        .iter()
        .flat_map(|mux| measure_in(setup, *mux))
        .collect()
}

fn measure_in(setup: &Setup, mux: Mux) -> [Row; 2] {
    let (venue, count, latch) = (Venue::open(mux), setup.size(16, 2), Latch::new());
    let sandbox = &venue.sandbox;
    warm_up(sandbox);
    let (tasks, marker) = pi_tasks(sandbox, count, count, report().held(&latch));
    let run = sandbox.spawn(&["run", &tasks]);
    sandbox.wait_for_request(&marker, count);
    sleep(SETTLING);

    let wrapper_pids: Vec<_> = sandbox
        .wrappers()
        .iter()
        .map(|wrapper| wrapper.pid)
        .collect();
    assert_eq!(wrapper_pids.len(), count);
    let mut ours = Gauge::on(wrapper_pids.iter().copied().chain([run.pid()]));
    let mut pis = Gauge::on(sandbox.children().iter().map(|child| child.pid));
    let (ours_before, pis_before) = (ours.busy_seconds(), pis.busy_seconds());
    // One long window and no repeats, since the kernel counts processor time in steps of 10 ms.
    let window = seconds(|| sleep(Duration::from_secs(setup.size(30, 1) as u64)));
    let share = |gauge: &mut Gauge, before: f64| 100.0 * (gauge.busy_seconds() - before) / window;
    let rows = [
        Row::amount(
            &format!("{count} waiting children: supervisor and wrappers"),
            mux,
            (share(&mut ours, ours_before), 1.0, "% of a core"),
            ("the Pis", share(&mut pis, pis_before)),
        ),
        Row::amount(
            "Their largest wrapper",
            mux,
            (Gauge::on(wrapper_pids).megabytes(), 10.0, " MB"),
            ("the largest Pi", pis.megabytes()),
        ),
    ];
    latch.release();
    run.finish().exits(0);
    rows
}
