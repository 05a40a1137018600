//! What the supervisor and the wrappers use while real Pis wait for their model.

use std::thread::sleep;
use std::time::Duration;

use super::monitor::ProcessMonitor;
use super::table::Row;
use super::{Setup, pi_tasks, report, seconds, warm_up};
use crate::environment::{Environment, Mux};
use crate::support::model::Latch;

/// Time for the last child to finish starting.
const SETTLING: Duration = Duration::from_secs(2);

pub fn measure(setup: &Setup) -> Vec<Row> {
    setup
        .muxes
        .iter()
        .flat_map(|mux| measure_in(setup, *mux))
        .collect()
}

fn measure_in(setup: &Setup, mux: Mux) -> [Row; 2] {
    let environment = Environment::open(mux);
    let count = setup.size(16, 2);
    let latch = Latch::new();
    let sandbox = &environment.sandbox;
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
    let mut ours = ProcessMonitor::on(wrapper_pids.iter().copied().chain([run.pid()]));
    let mut pis = ProcessMonitor::on(sandbox.children().iter().map(|child| child.pid));
    let ours_before = ours.busy_seconds();
    let pis_before = pis.busy_seconds();
    // One long window and no repeats, since the kernel counts processor time in steps of 10 ms.
    let window = seconds(|| sleep(Duration::from_secs(setup.size(30, 1) as u64)));
    let share = |monitor: &mut ProcessMonitor, before: f64| {
        100.0 * (monitor.busy_seconds() - before) / window
    };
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
            (ProcessMonitor::on(wrapper_pids).megabytes(), 10.0, " MB"),
            ("the largest Pi", pis.megabytes()),
        ),
    ];
    latch.release();
    run.finish().exits(0);
    rows
}
