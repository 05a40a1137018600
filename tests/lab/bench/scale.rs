//! Ten times the command tasks should take about ten times as long, in a supervisor that stays small.

use std::time::{Duration, Instant};

use serde_json::json;

use super::monitor::ProcessMonitor;
use super::table::{Row, Samples};
use super::{Setup, task_file};
use crate::environment::{Environment, Mux};
use crate::support::sandbox::Sandbox;

const AT_A_TIME: usize = 8;
const SAMPLING: Duration = Duration::from_millis(10);
/// Where panes open slowly, fewer repeats keep the benchmark short.
const REPEAT_UNTIL: Duration = Duration::from_secs(45);

#[derive(Default)]
struct Size {
    times: Samples,
    peak_megabytes: f64,
}

pub fn measure(setup: &Setup) -> Vec<Row> {
    setup
        .muxes
        .iter()
        .flat_map(|mux| measure_in(setup, *mux))
        .collect()
}

fn measure_in(setup: &Setup, mux: Mux) -> [Row; 2] {
    let environment = Environment::open(mux);
    let count = setup.size(100, 8);
    let mut few = Size::default();
    let mut many = Size::default();
    let started = Instant::now();
    for _ in setup
        .repeats(3)
        .take_while(|_| started.elapsed() < REPEAT_UNTIL)
    {
        few.run(&environment.sandbox, count);
        many.run(&environment.sandbox, 10 * count);
    }
    let work = format!("{} command tasks, {AT_A_TIME} at a time", 10 * count);
    let baseline = format!("{count} tasks");
    [
        Row::ratio(
            &work,
            Some(mux),
            &many.times,
            (&baseline, &few.times),
            Some(12.0),
        ),
        Row::amount(
            "Their supervisor's peak memory",
            mux,
            (many.peak_megabytes, 40.0, " MB"),
            (&baseline, few.peak_megabytes),
        ),
    ]
}

impl Size {
    fn run(&mut self, sandbox: &Sandbox, count: usize) {
        let tasks = task_file(sandbox, count, AT_A_TIME, &json!({ "command": ["true"] }));
        let started = Instant::now();
        let mut run = sandbox.spawn(&["run", &tasks]);
        let mut supervisor = ProcessMonitor::on([run.pid()]);
        while run.is_running() {
            std::thread::sleep(SAMPLING);
            self.peak_megabytes = self.peak_megabytes.max(supervisor.megabytes());
        }
        self.times.0.push(started.elapsed().as_secs_f64());
        run.finish().exits(0);
    }
}
