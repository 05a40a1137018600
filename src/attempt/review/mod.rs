//! A second agent that judges an attempt's work: a reviewer after it, or a watchdog beside it.
//!
//! Each review is an attempt in its own right, in a folder inside that of the attempt which it judges. It has a
//! headless wrapper of its own, so every runner, guard and clean-up works for it as for a task. That wrapper is
//! started by the task's wrapper, which is why a review needs neither a supervisor nor a slot.

mod findings;
mod process;
pub mod prompt;
pub mod watchdog;

use std::path::PathBuf;

pub use self::findings::ReviewFindings;
use super::session::SessionFollower;
use super::system_prompt::system_prompt;
use crate::model::attempt::{AttemptSpec, AttemptState, Ending};
use crate::model::error::Result;
use crate::model::guards::acceptance::Reviewer;
use crate::model::id::Id;
use crate::model::spec::{AgentSpec, TaskSpec, Work};
use crate::model::task::{ErrorKind, Failure};
use crate::model::time::now;
use crate::model::usage::Usage;
use crate::process::cancel::CancelToken;
use crate::process::environment::Environment;
use crate::runner;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

/// Ends each refusal that an attempt passes on from its reviews.
const TO_REVIEWER: &str = ", for its reviewer";

/// What it takes to start a reviewer's wrapper.
#[derive(Clone)]
pub struct ReviewLauncher {
    pub program: PathBuf,
    /// The caller's environment, marked as the judged attempt's. It has no variable of that attempt's pane.
    pub environment: Environment,
}

/// One review that is yet to be run.
pub struct ReviewJob {
    pub launcher: ReviewLauncher,
    /// The attempt that is judged.
    pub dir: AttemptDir,
    pub spec: AttemptSpec,
    pub reviewer: Reviewer,
    /// Called whenever the reviewer has used more tokens.
    pub on_spending: Box<dyn Fn() + Send>,
}

impl ReviewJob {
    /// Runs the reviewer on `diff`, and blocks until none of its processes is left. `prompt` is given the file that
    /// holds the diff. A reviewer that fails is tried with each of its fallback models, or else once more.
    pub fn run(
        &self,
        diff: Option<&str>,
        prompt: impl Fn(&std::path::Path) -> String,
        cancel: &CancelToken,
    ) -> Result<Result<ReviewFindings, Failure>> {
        let mut next_agents = self.stand_ins().into_iter();
        let mut agent = self.reviewer.agent.clone();
        loop {
            cancel.check()?;
            let review = self.dir.next_review();
            agent.prompt = prompt(&review.diff_path());
            let spec = self.spec_for(agent);
            write_folder(&review, &spec, diff)?;
            let failure =
                match process::run(&self.launcher, &review, &spec, cancel, &self.on_spending)? {
                    Ending::Completed => return ReviewFindings::read(&review, &spec).map(Ok),
                    Ending::Failed(failure) | Ending::CutOff(failure) => failure,
                    Ending::Stopped { cause } => {
                        return Ok(Err(Failure::new(ErrorKind::Timeout, cause.reason())));
                    }
                };
            let would_recur = matches!(
                failure.error_kind,
                ErrorKind::Budget | ErrorKind::Timeout | ErrorKind::Reported
            );
            agent = match next_agents.next() {
                Some(next) if !would_recur => next,
                _ => return Ok(Err(failure)),
            };
        }
    }

    /// The agents that are tried after the reviewer has failed, in order.
    fn stand_ins(&self) -> Vec<AgentSpec> {
        let agent = &self.reviewer.agent;
        if agent.fallback_models.is_empty() {
            return vec![agent.clone()];
        }
        let with_model = |model: &String| {
            let mut fallback = agent.clone();
            fallback.use_model(model);
            fallback
        };
        agent.fallback_models.iter().map(with_model).collect()
    }

    /// The attempt that reviews: a reader in the same folder, under the same ceilings and limits, for which nobody waits.
    fn spec_for(&self, mut agent: AgentSpec) -> AttemptSpec {
        let judged = &self.spec;
        judged.ceilings.bound_thinking(&mut agent);
        runner::refuse_instead_of_asking(&mut agent.runner);
        let task = TaskSpec {
            work: Work::Agent(Box::new(agent)),
            output_schema: Some(findings::schema()),
            ..judged.task.for_reviewer(&self.reviewer)
        };
        let spent = self.dir.state().usage;
        let cost = spent.and_then(|usage| usage.cost).unwrap_or(0.0);
        AttemptSpec {
            spent_before: Usage::total([judged.spent_before, spent]),
            run_cost_left: judged.run_cost_left.map(|left| left - cost),
            // The judged attempt counts this one's cost as its own.
            run_max_cost: None,
            id: Id::random(),
            prepared_at: now(),
            task,
            task_without_port: None,
            note: String::new(),
            previous: None,
            briefed: false,
            session_offset: 0,
            keep_pane: false,
            unattended: true,
            ..judged.clone()
        }
    }
}

fn write_folder(review: &AttemptDir, spec: &AttemptSpec, diff: Option<&str>) -> Result<()> {
    review.create()?;
    let write =
        |path: PathBuf, text: &str| files::write(&path, text.as_bytes(), Durability::Cached);
    if let Some(diff) = diff {
        write(review.diff_path(), diff)?;
    }
    if let Some(agent) = spec.task.agent() {
        write(
            review.system_prompt_path(),
            &system_prompt(&spec.task, agent),
        )?;
    }
    write(review.prompt_path(), &spec.message())?;
    files::write_json(&review.spec_path(), spec, Durability::Synced)
}

/// Notes in `state` what the attempt's reviews have used and were refused, the live and the cut-off ones too. For an
/// attempt that `has_session`, their usage joins its own when the session is next read.
pub fn take_account(dir: &AttemptDir, has_session: bool, state: &mut AttemptState) {
    let reviews: Vec<AttemptState> = dir.reviews().iter().map(state_of).collect();
    state.review_usage = Usage::total(reviews.iter().map(|review| review.usage));
    if !has_session {
        state.usage = state.review_usage;
    }
    let known = state
        .refusals
        .iter()
        .filter(|it| it.ends_with(TO_REVIEWER))
        .count();
    let refusals = reviews.iter().flat_map(|review| &review.refusals);
    for refusal in refusals.skip(known) {
        state.refusals.push(format!("{refusal}{TO_REVIEWER}"));
    }
}

fn state_of(review: &AttemptDir) -> AttemptState {
    let mut state = review.state();
    // A wrapper that was killed may not have read the end of its agent's session.
    if !state.closed
        && !review.has_wrapper()
        && let Ok(spec) = review.spec()
        && let Some(mut session) = SessionFollower::of(review, &spec)
    {
        session.catch_up(&mut state);
    }
    state
}
