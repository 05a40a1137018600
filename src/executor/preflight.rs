//! What must hold before a task is accepted for running.

use super::remote::home;
use crate::model::error::{Code, Error, Result};
use crate::model::run::RunRecord;
use crate::model::runners::Feature;
use crate::model::spec::{AgentSpec, TaskSpec};
use crate::model::text::quoted;
use crate::policy::models;
use crate::{runner, sandbox};

/// What becomes of a task none of whose machines answers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum IfOutOfReach {
    Refuse,
    /// It is accepted, since it belongs to a run that is under way and must outlast a lost link.
    Wait,
}

/// Fails unless each of `tasks`, and each of their reviewers, can run on its machines and within the ceilings of `run`, so that
/// this is said before any starts.
pub fn check_runnable<'a>(
    run: &RunRecord,
    tasks: impl Iterator<Item = &'a TaskSpec> + Clone,
    if_out_of_reach: IfOutOfReach,
) -> Result<()> {
    let mut reviews = Vec::new();
    for task in tasks.clone() {
        reviews.extend(task.reviewers().map(|reviewer| task.for_reviewer(reviewer)));
    }
    check_each(run, tasks.clone())?;
    check_each(run, reviews.iter())?;
    match home::check_machines(&tasks.collect::<Vec<_>>()) {
        Err(error)
            if error.code == Code::MachineUnreachable && if_out_of_reach == IfOutOfReach::Wait =>
        {
            Ok(())
        }
        checked => checked,
    }
}

fn check_each<'a>(
    run: &RunRecord,
    tasks: impl Iterator<Item = &'a TaskSpec> + Clone,
) -> Result<()> {
    for task in tasks.clone() {
        if task.guards.sandbox.is_some() {
            sandbox::check_confines(task)?;
            if task.may_run_here() {
                sandbox::check_available(task)?;
            }
        }
        check_cost_can_be_limited(run, task)?;
        let Some(agent) = task.agent() else { continue };
        let limits = run.options.ceilings.models.narrowed_by(&task.guards.models);
        if let Err(refusal) = models::check_agent(&limits, agent) {
            let message = format!("task {} {}", quoted(&task.name), refusal.complaint);
            return Err(Error::new(Code::Forbidden, message).hint(refusal.hint));
        }
    }
    runner::check_installed(tasks.filter(|task| task.may_run_here()))
}

/// Fails if `run` has a `--max-cost` that `task` could pass unseen.
pub fn check_cost_can_be_limited(run: &RunRecord, task: &TaskSpec) -> Result<()> {
    let gives_cost = |agent: &&AgentSpec| runner::of(&agent.runner).supports(Feature::LiveCost);
    let unpriced = task.all_agents().find(|agent| !gives_cost(agent));
    let Some(agent) = unpriced.filter(|_| run.options.max_cost.is_some()) else {
        return Ok(());
    };
    let message = format!(
        "--max-cost cannot be enforced for task {}, since the runner {} gives no cost while it works",
        quoted(&task.name),
        quoted(agent.runner.name())
    );
    Err(Error::new(Code::Unsupported, message)
        .hint("use the runner pi, or bound the tokens with \"maxTokens\" or `--budget-tokens`"))
}
