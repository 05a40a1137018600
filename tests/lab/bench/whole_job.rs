//! From `run --land` to the moved branch: three agents and their gates in the lived-in repository.

use std::time::Duration;

use serde_json::json;

use super::table::{Row, Samples};
use super::{Setup, complete, report, seconds, warm_up};
use crate::environment::Environment;
use crate::support::model::Step;
use crate::support::sandbox::Sandbox;

const AGENTS: usize = 3;

pub fn measure(setup: &Setup) -> Vec<Row> {
    let work = setup.size(20, 2);
    let gate = setup.size(5, 1);
    // The agents work side by side, and so do their gates. The landing runs the gate once more.
    let needed = Samples(vec![(work + 2 * gate) as f64]);
    let mut rows = Vec::new();
    for &mux in &setup.muxes {
        let environment = Environment::around(Sandbox::lived_in(), mux);
        warm_up(&environment.sandbox);
        let job = |round| run_and_land(&environment.sandbox, round, work, gate);
        rows.push(Row::ratio(
            &format!("{AGENTS} Pis of {work} s with a gate of {gate} s, run and landed"),
            Some(mux),
            &Samples(setup.repeats(3).map(job).collect()),
            ("what the agents and gates need", &needed),
            Some(1.15),
        ));
    }
    rows
}

fn run_and_land(sandbox: &Sandbox, round: usize, work: usize, gate: usize) -> f64 {
    let names: Vec<_> = (0..AGENTS)
        .map(|agent| format!("feature-{round}-{agent}"))
        .collect();
    let mut tasks = Vec::new();
    for name in &names {
        let edit = Step::bash(format!("echo done > {name}.txt"));
        sandbox.model.script(
            name,
            [edit.after(Duration::from_secs(work as u64)), report()],
        );
        tasks.push(json!({ "name": name, "prompt": name, "gate": format!("sleep {gate}") }));
    }
    let tasks = sandbox.tasks(json!({ "concurrency": AGENTS, "tasks": tasks }));
    let taken = seconds(|| complete(&mut sandbox.command(&["run", &tasks, "--land"])));
    for name in names {
        assert_eq!(sandbox.git(&["show", &format!("main:{name}.txt")]), "done");
    }
    taken
}
