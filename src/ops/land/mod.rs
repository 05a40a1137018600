//! `land`: from a run's branches to one checked branch of the user's.
//!
//! A landing is a linked run. Its gates and the agents that rework a branch are its tasks, and
//! [`driver`] decides which of them come next.

mod candidate;
mod driver;
mod gates;
mod preview;
mod rework;

use std::path::{Path, PathBuf};

use itertools::Itertools;

pub(super) use self::driver::start as start_driver;
pub use self::preview::preview;
use super::launch::{self, RunHandle};
use super::start::Overrides;
use super::{Context, branches, linked, summary};
use crate::config::settings::Settings;
use crate::git::{self, Git};
use crate::landing::{pull_request, target};
use crate::model::error::{Code, Error, Result};
use crate::model::landing::{LandingSpec, LandingView};
use crate::model::run::{RunRecord, RunStatus};
use crate::model::spec::{CommandLine, Gate};
use crate::process::lock::Lock;
use crate::store::{RunDir, Tracker};

/// What the user asks of `land`. The default lands every fit branch on the current one.
#[derive(Debug, Clone, Default)]
pub struct LandRequest {
    pub tasks: Vec<String>,
    pub into: Option<String>,
    /// A shell line.
    pub gate: Option<String>,
    pub no_resolve: bool,
    pub pull_request: bool,
    pub overrides: Overrides,
}

/// A landing that is checked and does not exist yet.
struct LandingPlan {
    source: RunDir,
    record: RunRecord,
    repository: PathBuf,
    spec: LandingSpec,
}

/// Creates the landing of `run`, for the caller to supervise or detach.
pub fn start(context: &Context, run: &str, request: &LandRequest) -> Result<RunHandle> {
    let plan = plan(context, run, request)?;
    let mut new = linked::successor(context, &plan.record, &request.overrides)?;
    if request.overrides.label.is_none() {
        new.run.label = format!("land {}", plan.record.label);
    }
    new.run.requested_concurrency = 1;
    new.run.slots = Some(1);
    new.run.effective_concurrency = 1;
    new.run.options.budget = request.overrides.budget;
    new.run.landing = Some(plan.spec);
    launch::create(context, new)
}

fn plan(context: &Context, run: &str, request: &LandRequest) -> Result<LandingPlan> {
    if request.pull_request && request.into.is_none() {
        let error = Error::new(
            Code::Usage,
            "`--pr` needs a branch to open the pull request from",
        );
        return Err(error.hint("name it with `--into BRANCH`"));
    }
    if request
        .gate
        .as_ref()
        .is_some_and(|line| line.trim().is_empty())
    {
        return Err(Error::new(Code::Usage, "the gate is empty").hint("give `--gate` a command"));
    }
    let source = branches::source_run(context, run)?;
    let record = source.load()?;
    let view = Tracker::open(&source)?.view;
    let tasks = source.load_tasks(&record)?;
    let repository = &repository_of(&source, &request.tasks)?;
    let git = Git::at(repository);
    let target = target::choose(&git, request.into.as_deref())?;
    let gate = match &request.gate {
        Some(line) => Some(Gate::of(CommandLine::Shell(line.clone()))),
        None => Settings::load(context.project.root())?.land_gate,
    };
    let spec = LandingSpec {
        tasks: request.tasks.clone(),
        start: git.text(&["rev-parse", "--verify", "HEAD"])?,
        gate,
        resolves: !request.no_resolve,
        pull_request: request
            .pull_request
            .then(|| pull_request::plan(&git, &target))
            .transpose()?,
        target,
    };
    let has_a_branch = tasks.iter().any(|task| task.branch().is_some());
    if !has_a_branch && branches::select(&tasks, &view, &spec.tasks, &spec.start)?.is_empty() {
        let message = format!(
            "run {} has no branches, since its tasks changed nothing",
            record.id.short()
        );
        return Err(Error::new(Code::WrongState, message).hint("`result` shows what they reported"));
    }
    Ok(LandingPlan {
        repository: repository.clone(),
        source,
        record,
        spec,
    })
}

/// The checkout that the branches of the named tasks came from, or else those of all.
fn repository_of(source: &RunDir, names: &[String]) -> Result<PathBuf> {
    let tasks = source.load_tasks(&source.load()?)?;
    let named = branches::branch_names(&tasks, &Tracker::open(source)?.view, names)?;
    let worktrees = tasks.iter().filter_map(|task| task.spec.worktree.as_ref());
    let repositories = worktrees
        .filter(|worktree| named.contains(&worktree.branch))
        .map(|worktree| &worktree.repository);
    repositories.unique().exactly_one().cloned().map_err(|_| {
        Error::new(
            Code::Usage,
            "these branches are in more than one repository",
        )
        .hint("name the tasks of one repository at a time")
    })
}

/// The title and the body of a landing's pull request.
fn pull_request_text(source: &RunDir, landing: &LandingView) -> Result<(String, String)> {
    let overview = summary::summarize(source)?;
    let mut body = summary::markdown(&overview);
    let left_out = landing
        .branches
        .iter()
        .filter(|branch| !branch.status.is_on_target());
    // A branch's name has only letters, digits, dashes, underscores and slashes.
    let left_out = left_out
        .map(|branch| format!("- `{}`: {}\n", branch.branch, branch.status))
        .join("");
    if !left_out.is_empty() {
        body = format!(
            "These branches did not land, and are not in this pull request:\n\n{left_out}\n{body}"
        );
    }
    Ok((source.load()?.label, body))
}

/// The branch on which `run --land` will land, when it is typed in `cwd`.
pub(super) fn target_for_new_run(cwd: &Path) -> Result<String> {
    let checkout = git::top_level(cwd).ok_or_else(|| {
        Error::new(
            Code::Usage,
            format!(
                "`--land` needs a Git repository, and {} is in none",
                cwd.display()
            ),
        )
        .hint("run `git init` and make a first commit")
    })?;
    target::choose(&Git::at(checkout), None)
}

/// The landing that follows a run with `--land`.
pub enum FollowUp {
    /// The run has no `--land`, has not settled, or was cancelled.
    None,
    Created(Box<RunHandle>),
    Exists(RunDir),
}

/// Creates the landing that is due after `source`, unless it exists. Whoever finds the run settled
/// may call this, so a crash between the run and its landing loses nothing.
pub fn follow_up(source: &RunDir) -> Result<FollowUp> {
    let record = source.load()?;
    let is_due = record.status.is_settled() && record.status != RunStatus::Cancelled;
    let Some(target) = record.options.land_on.clone().filter(|_| is_due) else {
        return Ok(FollowUp::None);
    };
    let _lock = Lock::take(&source.path().join("landing.lock"))?;
    if let Some(id) = source.follow_up_landing() {
        // A landing that has been cleaned up is not due again.
        return Ok(source
            .project()
            .find_run(id.as_str())
            .map_or(FollowUp::None, FollowUp::Exists));
    }
    let context = Context::new(source.project(), record.options.cwd);
    let mut request = LandRequest {
        into: Some(target),
        ..LandRequest::default()
    };
    request.overrides.unattended = record.options.unattended;
    // The agents that rework branches share the run's limit. With nothing left, only the gates run.
    if let Some(limit) = record.options.max_cost {
        let usage = Tracker::open(source)?.view.usage;
        let left = limit - usage.map_or(0.0, |usage| usage.cost.unwrap_or(limit));
        request.no_resolve = left <= 0.0;
        request.overrides.max_cost = Some(left).filter(|left| *left > 0.0);
    }
    let handle = start(&context, source.name(), &request)?;
    source.save_follow_up_landing(&handle.run.id)?;
    Ok(FollowUp::Created(Box::new(handle)))
}
