//! One-step Pi tasks, a few at a time, against the same number of bare Pis.

use serde_json::json;

use super::table::{Row, Samples};
use super::{Setup, bare, complete, in_slots, pi_tasks, recipe, report, seconds, warm_up};
use crate::support::sandbox::Sandbox;
use crate::venue::{Server, Venue};

const AT_A_TIME: usize = 3;
/// The differences looked for are smaller than a shared machine's changes of pace.
const REPEATS: usize = 11;

struct Contender {
    venue: Venue,
    prestarted: Samples,
    plain: Samples,
    recipe: Samples,
}

pub fn measure(setup: &Setup) -> Vec<Row> {
    let count = setup.size(12, 4);
    let (bare_sandbox, mut answering, mut reporting) =
        (Sandbox::new(), Samples::default(), Samples::default());
    let reporter = bare::install_reporter(&bare_sandbox);
    bare::reporting(&bare_sandbox, &reporter);
    let mut contenders: Vec<_> = setup.muxes.iter().map(|mux| Contender::new(Venue::open(*mux))).collect();
    for round in setup.repeats(REPEATS) {
        answering.0.push(seconds(|| in_slots(count, AT_A_TIME, |_| _ = bare::answering(&bare_sandbox))));
        reporting
            .0
            .push(seconds(|| in_slots(count, AT_A_TIME, |_| bare::reporting(&bare_sandbox, &reporter))));
        contenders.iter_mut().for_each(|contender| contender.take_turn(count, round));
    }

    let work = format!("{count} one-step tasks, {AT_A_TIME} at a time");
    let mut rows = Vec::new();
    for Contender { venue, prestarted, plain, recipe } in &contenders {
        let (mux, baseline) = (Some(venue.mux), ("bare Pis that report", &reporting));
        rows.push(Row::ratio(&work, mux, prestarted, baseline, Some(1.15)));
        rows.push(Row::ratio(&work, mux, prestarted, ("bare Pis that only answer", &answering), Some(1.15)));
        rows.push(Row::ratio("The same, `\"prestart\": false`", mux, plain, baseline, Some(1.3)));
        if !recipe.0.is_empty() {
            rows.push(Row::speed_up(
                &work,
                venue.mux,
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
        Self { venue, prestarted: Samples::default(), plain: Samples::default(), recipe: Samples::default() }
    }

    fn take_turn(&mut self, count: usize, round: usize) {
        let sandbox = &self.venue.sandbox;
        for (prestart, samples) in [(true, &mut self.prestarted), (false, &mut self.plain)] {
            sandbox.settings(json!({ "prestart": prestart }));
            let (tasks, _) = pi_tasks(sandbox, count, AT_A_TIME, report());
            samples.0.push(seconds(|| complete(&mut sandbox.command(&["run", &tasks]))));
        }
        // The recipe is slow, and mostly waits, so fewer repeats do.
        if let (Server::Herdr(herdr), 0) = (&self.venue.server, round % 5) {
            self.recipe.0.push(seconds(|| in_slots(count, AT_A_TIME, |_| recipe::one_step(sandbox, herdr))));
        }
    }
}
