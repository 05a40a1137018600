//! One-step Pi tasks, a few at a time, against the same number of bare Pis.

use serde_json::json;

use super::table::{Row, Samples};
use super::{Setup, bare, complete, herdr_commands, in_slots, pi_tasks, report, seconds, warm_up};
use crate::environment::{Environment, Server};

const AT_A_TIME: usize = 3;
/// A shared machine changes its pace by more than the differences looked for, so each run of ours is
/// compared with the bare ones next to it, many times.
const ROUNDS: usize = 15;
/// Herdr's own commands are slow and mostly wait, so they run only once in this many rounds.
const ROUNDS_PER_HERDR_BASELINE: usize = 5;

/// The times taken in one multiplexer.
struct Timings {
    environment: Environment,
    reporter: String,
    answering: Samples,
    reporting: Samples,
    prestarted: Samples,
    plain: Samples,
    herdr_commands: Samples,
}

pub fn measure(setup: &Setup) -> Vec<Row> {
    let count = setup.size(12, 4);
    let mut all_timings: Vec<_> = setup
        .muxes
        .iter()
        .map(|mux| Timings::new(Environment::open(*mux)))
        .collect();
    for round in setup.repeats(ROUNDS) {
        for timings in &mut all_timings {
            timings.measure_round(count, round);
        }
    }

    let work = format!("{count} one-step tasks, {AT_A_TIME} at a time");
    let mut rows = Vec::new();
    for Timings {
        environment,
        answering,
        reporting,
        prestarted,
        plain,
        herdr_commands,
        ..
    } in &all_timings
    {
        let mux = environment.mux;
        let baseline = ("bare Pis that report", reporting);
        rows.push(Row::paired(&work, mux, prestarted, baseline, 1.15));
        rows.push(Row::paired(
            &work,
            mux,
            prestarted,
            ("bare Pis that only answer", answering),
            1.15,
        ));
        rows.push(Row::paired(
            "The same, `\"prestart\": false`",
            mux,
            plain,
            baseline,
            1.3,
        ));
        if !herdr_commands.0.is_empty() {
            rows.push(Row::speed_up(
                &work,
                mux,
                prestarted,
                ("`agent start` and `agent prompt`", herdr_commands),
                3.5,
            ));
        }
    }
    rows
}

impl Timings {
    fn new(environment: Environment) -> Self {
        warm_up(&environment.sandbox);
        let reporter = bare::install_reporter(&environment.sandbox);
        bare::reporting(&environment.sandbox, &reporter);
        Self {
            environment,
            reporter,
            answering: Samples::default(),
            reporting: Samples::default(),
            prestarted: Samples::default(),
            plain: Samples::default(),
            herdr_commands: Samples::default(),
        }
    }

    fn measure_round(&mut self, count: usize, round: usize) {
        let sandbox = &self.environment.sandbox;
        let time_all = |one: &(dyn Fn() + Sync)| seconds(|| in_slots(count, AT_A_TIME, |_| one()));
        let ours = |prestart: bool| {
            sandbox.settings(json!({ "prestart": prestart }));
            let (tasks, _) = pi_tasks(sandbox, count, AT_A_TIME, report());
            seconds(|| complete(&mut sandbox.command(&["run", &tasks])))
        };
        self.answering.0.push(time_all(&|| {
            bare::answering(sandbox);
        }));
        self.prestarted.0.push(ours(true));
        self.reporting
            .0
            .push(time_all(&|| bare::reporting(sandbox, &self.reporter)));
        self.plain.0.push(ours(false));
        if let Server::Herdr(herdr) = &self.environment.server
            && round.is_multiple_of(ROUNDS_PER_HERDR_BASELINE)
        {
            self.herdr_commands
                .0
                .push(time_all(&|| herdr_commands::one_step(sandbox, herdr)));
        }
    }
}
