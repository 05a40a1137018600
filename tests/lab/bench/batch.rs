//! One-step Pi tasks, a few at a time, against the same number of bare Pis.

use serde_json::json;

use super::table::{Row, Samples};
use super::{Setup, bare, complete, in_slots, pi_tasks, recipe, report, seconds, warm_up};
use crate::venue::{Server, Venue};

const AT_A_TIME: usize = 3;
/// A shared machine changes its pace by more than the differences looked for, so each run of ours is
/// compared with the bare ones next to it, many times.
const ROUNDS: usize = 15;
/// The recipe is slow and mostly waits, so it runs only once in this many rounds.
const ROUNDS_PER_RECIPE: usize = 5;

struct Contender {
    venue: Venue,
    reporter: String,
    answering: Samples,
    reporting: Samples,
    prestarted: Samples,
    plain: Samples,
    recipe: Samples,
}

pub fn measure(setup: &Setup) -> Vec<Row> {
    let count = setup.size(12, 4);
    let mut contenders: Vec<_> = setup
        .muxes
        .iter()
        .map(|mux| Contender::new(Venue::open(*mux)))
        .collect();
    for round in setup.repeats(ROUNDS) {
        contenders
            .iter_mut()
            .for_each(|contender| contender.take_turn(count, round));
    }

    let work = format!("{count} one-step tasks, {AT_A_TIME} at a time");
    let mut rows = Vec::new();
    for Contender {
        venue,
        answering,
        reporting,
        prestarted,
        plain,
        recipe,
        ..
    } in &contenders
    {
        let (mux, baseline) = (venue.mux, ("bare Pis that report", reporting));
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
        if !recipe.0.is_empty() {
            rows.push(Row::speed_up(
                &work,
                mux,
                prestarted,
                ("`agent start` and `agent prompt`", recipe),
                3.5,
            ));
        }
    }
    rows
}

impl Contender {
    fn new(venue: Venue) -> Self {
        warm_up(&venue.sandbox);
        let reporter = bare::install_reporter(&venue.sandbox);
        bare::reporting(&venue.sandbox, &reporter);
        let [answering, reporting, prestarted, plain, recipe] = Default::default();
        Self {
            venue,
            reporter,
            answering,
            reporting,
            prestarted,
            plain,
            recipe,
        }
    }

    fn take_turn(&mut self, count: usize, round: usize) {
        let sandbox = &self.venue.sandbox;
        let time_all = |one: &(dyn Fn() + Sync)| seconds(|| in_slots(count, AT_A_TIME, |_| one()));
        let ours = |prestart: bool| {
            sandbox.settings(json!({ "prestart": prestart }));
            let (tasks, _) = pi_tasks(sandbox, count, AT_A_TIME, report());
            seconds(|| complete(&mut sandbox.command(&["run", &tasks])))
        };
        self.answering
            .0
            .push(time_all(&|| _ = bare::answering(sandbox)));
        self.prestarted.0.push(ours(true));
        self.reporting
            .0
            .push(time_all(&|| bare::reporting(sandbox, &self.reporter)));
        self.plain.0.push(ours(false));
        if let (Server::Herdr(herdr), 0) = (&self.venue.server, round % ROUNDS_PER_RECIPE) {
            self.recipe
                .0
                .push(time_all(&|| recipe::one_step(sandbox, herdr)));
        }
    }
}
