//! A pause in mid-run, during which tasks are added, and what must hold of both.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::checks::{Fault, Findings};
use super::ledger;
use super::plan::{Plan, Task};
use super::random::Random;
use super::seeded_run::SeededRun;
use crate::support::text;

#[derive(Debug)]
pub struct PlannedPause {
    /// How many of the plan's kills come before it.
    pub after_kills: usize,
    /// These become the plan's once they have been added.
    pub added: Vec<Task>,
    /// The time from starting `add` until the supervisor is killed, if it is.
    pub kill_after: Option<Duration>,
}

/// What a pause promised, and for how long.
pub struct PauseRecord {
    /// How many attempts each task had when `pause` returned.
    pub attempts: BTreeMap<String, u64>,
    /// The ledger's length just before the `resume`.
    pub last_line: usize,
}

impl PlannedPause {
    pub fn random(random: &mut Random, plan: &Plan) -> Self {
        let mut added = Vec::new();
        for index in 0..random.in_range(1..=3) {
            let mut task = Task::random(random, index, false);
            task.name = format!("added{}", index + 1);
            task.worktree = plan.has_worktrees() && random.percent(40);
            task.writes = task.worktree || random.percent(30);
            added.push(task);
        }
        let delay = Duration::from_millis(random.in_range(0..=120) as u64);
        Self {
            after_kills: random.in_range(0..=1),
            added,
            kill_after: random.percent(60).then_some(delay),
        }
    }
}

/// How many attempts each task of `run` has had.
pub fn attempts_by_name(run: &Value) -> BTreeMap<String, u64> {
    let tasks = run["tasks"].as_array().unwrap().iter();
    tasks
        .map(|task| {
            let attempts = task["attempts"].as_u64().unwrap();
            (text(&task["name"]).to_owned(), attempts)
        })
        .collect()
}

/// No attempt may begin during the pause that had not had its go by then.
pub fn examine(run: &SeededRun) -> Findings {
    let Some(pause) = &run.pause else {
        return Findings::new();
    };
    let mut findings = Findings::new();
    for execution in ledger::executions(run.sandbox()) {
        let allowed = pause.attempts.get(&execution.task).copied().unwrap_or(0);
        if execution.first_line <= pause.last_line && execution.attempt > allowed {
            findings.push((Fault::StartedInPause, execution.to_string()));
        }
    }
    findings
}
