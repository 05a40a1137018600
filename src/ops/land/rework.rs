//! Sends a branch that does not fit back to the agent that wrote it.
//!
//! The agent works in a new worktree, two private commits above the target: the first has the
//! branches before its own, and the second its own change, with conflict markers if there are any.
//! What it leaves there replaces its branch's change. All of that can be read from its task.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::candidate::{Candidates, account_of};
use super::driver::LandingRun;
use crate::model::error::{Error, Result};
use crate::model::landing::LandingStatus;
use crate::model::paths::path_list;
use crate::model::run::Parent;
use crate::model::spec::{Access, TaskSpec, Work};
use crate::model::task::{Outcome, TaskRecord};
use crate::model::text::{clip, one_line, quoted};
use crate::ops::Context;
use crate::ops::start::{self, Overrides, Source, StartRequest};
use crate::runner::{self, Feature};
use crate::store::files;
use crate::supervisor::inherit::NewTask;
use crate::workspace::Workspace;

const TRIES: usize = 2;
/// How much an agent is told of each other task, and of how many.
const LONGEST_ACCOUNT: usize = 2000;
const MOST_ACCOUNTS: usize = 16;

/// What is wrong with a branch.
pub enum Misfit {
    Conflict(Vec<PathBuf>),
    Gate { command: String, output: String },
    Hook(String),
}

/// A branch that does not fit, and the trees in which that shows.
pub struct ReworkRequest {
    pub candidate: usize,
    pub misfit: Misfit,
    /// The candidates that it clashes with.
    pub others: Vec<usize>,
    /// The target with the branches before it.
    pub below: String,
    /// The same, with its own change.
    pub tree: String,
}

impl Misfit {
    fn status(&self) -> LandingStatus {
        match self {
            Self::Conflict(_) => LandingStatus::Conflict,
            Self::Gate { .. } | Self::Hook(_) => LandingStatus::GateFailed,
        }
    }

    fn reason(&self) -> String {
        let last_words = |output: &str| one_line(&crate::model::text::last_lines(output, 3), 300);
        match self {
            Self::Conflict(files) => format!("it conflicts in {}", path_list(files)),
            Self::Gate { command, output } => format!(
                "with it `{}` fails: {}",
                one_line(command, 80),
                last_words(output)
            ),
            Self::Hook(output) => format!("a hook refuses its commit: {}", last_words(output)),
        }
    }

    fn instructions(&self) -> String {
        match self {
            Self::Conflict(files) => format!(
                "It conflicts in: {}\n\nResolve each conflict so that both sides' purposes are met, and leave no conflict markers. \
                 Your side is the second one. A file without markers, such as a binary or deleted one, needs your decision too.",
                files.iter().map(|file| file.display()).join(", ")
            ),
            Self::Gate { command, output } => format!(
                "With your change this check fails:\n\n```sh\n{command}\n```\n\n{output}\n\n\
                 Make it pass, without weakening the check or undoing the other work."
            ),
            Self::Hook(output) => format!(
                "A Git hook refused your commit:\n\n{}\n\nMend what it objects to. If that is the message, give a better `commitMessage` in your report.",
                crate::model::text::tail(output, 16 * 1024)
            ),
        }
    }
}

impl LandingRun {
    /// Gives the branch one more try, or leaves it out if it has had them all.
    pub(super) fn rework(
        &mut self,
        candidates: &mut Candidates,
        request: ReworkRequest,
    ) -> Result<()> {
        let index = request.candidate;
        let earlier = self.reworks_of(candidates, index);
        let mut reason = request.misfit.reason();
        if self.spec.resolves && earlier.len() < TRIES {
            let task = self.rework_task(candidates, &request, &earlier);
            match task.and_then(|task| self.run_task(task)) {
                Ok(_) => return self.adopt_reworks(candidates, index),
                Err(error) if self.is_stopped() || error.code == crate::model::error::Code::Io => {
                    return Err(error);
                }
                Err(error) => reason += &format!("; no agent can take it up: {error}"),
            }
        } else if let Some(last) = earlier.last() {
            reason += "; its agent tried twice";
            if let Some(error) = last.outcome().and_then(Outcome::error) {
                reason += &format!(" ({})", one_line(error, 200));
            }
        }
        candidates.leave_out(index, request.misfit.status(), reason)
    }

    /// The tasks of this landing that have reworked a candidate, oldest first.
    pub(super) fn reworks_of(&self, candidates: &Candidates, index: usize) -> Vec<TaskRecord> {
        let tries =
            (1..=TRIES).filter_map(|number| self.link.find(&task_name(candidates, index, number)));
        tries.cloned().collect()
    }

    /// Makes the latest good rework of a candidate its change.
    pub(super) fn adopt_reworks(&self, candidates: &mut Candidates, index: usize) -> Result<()> {
        for task in self.reworks_of(candidates, index) {
            let Some(worktree) = task
                .pinned_worktree()
                .filter(|_| task.is_completed() && task.unsaved().is_none())
            else {
                continue;
            };
            let below = self.git.tree_of(&format!("{}^", worktree.base))?;
            let reworked = self
                .git
                .tree_of(&Workspace::of(&worktree).position()?.branch)?;
            let candidate = &mut candidates.all[index];
            let is_to_land = matches!(
                candidate.status,
                LandingStatus::Landed | LandingStatus::Resolved
            );
            if is_to_land
                && !self
                    .git
                    .adds_conflict_markers(&reworked, &[&below, &candidate.change.tip])?
            {
                candidate.change.rework = Some((below, reworked));
                candidate.status = LandingStatus::Resolved;
            }
        }
        Ok(())
    }

    fn rework_task(
        &self,
        candidates: &Candidates,
        request: &ReworkRequest,
        earlier: &[TaskRecord],
    ) -> Result<NewTask> {
        let candidate = &candidates.all[request.candidate];
        let writers = candidate.writers();
        // A second try goes on from the first.
        let mut predecessors = earlier
            .iter()
            .rev()
            .map(|task| (&self.link.dir, task))
            .chain(writers.iter().rev().map(|task| (&candidates.source, *task)));
        let author = predecessors.find_map(|(run, task)| {
            let attempt = run.task(task).attempt(task.attempts);
            let spec = attempt.spec().ok()?.task_to_repeat();
            let continues = runner::of(&spec.agent()?.runner).supports(Feature::Continuing);
            let conversation = files::existing(attempt.session_path()).filter(|_| continues);
            (spec.access == Access::Write).then_some((spec, conversation))
        });
        let (mut spec, conversation) = match author {
            Some(author) => author,
            None => (self.worker()?, None),
        };
        // It will run what the other branches hold, too.
        spec.guards.sandbox = super::gates::sandbox_of(candidates).or(spec.guards.sandbox);

        let mut prompt = self.prompt(candidates, request, conversation.is_some());
        if !earlier.is_empty() {
            prompt +=
                "\n\nThis is the second and last try: the first did not get the branch to land.";
        }
        if let Some(agent) = spec.agent_mut() {
            agent.prompt = prompt;
            self.link.run.options.ceilings.bound_thinking(agent);
        }
        let name = task_name(candidates, request.candidate, earlier.len() + 1);
        let below = self
            .git
            .private_commit(&request.below, &[&candidates.head])?;
        let worktree =
            self.new_worktree(&name, &self.git.private_commit(&request.tree, &[&below])?)?;
        let folder = spec
            .cwd
            .strip_prefix(&spec.checkout)
            .unwrap_or(Path::new(""));
        let mut spec = TaskSpec {
            cwd: worktree.path.join(folder).components().collect(),
            checkout: worktree.path.clone(),
            worktree: Some(worktree),
            name,
            label: None,
            phase: None,
            member: None,
            templated: false,
            retries: 0,
            needs: Vec::new(),
            output_schema: None,
            output: None,
            default_output: None,
            // The landing checks the result itself, together with the branches that follow.
            gate: None,
            ..spec
        };
        spec.drop_expectations();
        spec.guards.gates.clear();
        spec.guards.watchdog = None;
        self.link.run.options.ceilings.check(&spec)?;
        Ok(NewTask {
            conversation,
            ..TaskRecord::new(&self.link.run.id, 0, spec).into()
        })
    }

    /// A `worker` as today's settings make it, for a branch that a command wrote.
    fn worker(&self) -> Result<TaskSpec> {
        let context = Context::new(self.link.dir.project(), self.git.folder().to_owned());
        let request = StartRequest {
            source: Source::prompt("Rework a branch.", Some("worker"), false),
            overrides: Overrides::default(),
            args: Default::default(),
            parent: Parent::default(),
        };
        let mut tasks = start::plan(&context, request)?.tasks;
        tasks.pop().ok_or_else(|| Error::invalid(Vec::new()))
    }

    fn prompt(
        &self,
        candidates: &Candidates,
        request: &ReworkRequest,
        is_own_conversation: bool,
    ) -> String {
        let target = &self.spec.target;
        let branch = &candidates.all[request.candidate].branch.worktree.branch;
        let mut paragraphs = vec![format!(
            "Your work on the branch `{branch}` is being landed on `{target}`, and does not fit there. You are now in a new \
             folder, which has `{target}`, the work that lands before yours, and your change on top; `git diff HEAD^` shows \
             that change. Edit the files here, and nowhere else."
        )];
        if !is_own_conversation {
            paragraphs.push(format!(
                "The work that is now yours:\n{}",
                describe(candidates, request.candidate)
            ));
        }
        paragraphs.push(request.misfit.instructions());
        if request.others.is_empty() {
            paragraphs.push(format!(
                "It clashes with `{target}` itself; `git log` shows what has been committed there."
            ));
        } else {
            let others = request
                .others
                .iter()
                .rev()
                .take(MOST_ACCOUNTS)
                .map(|other| describe(candidates, *other))
                .join("\n");
            paragraphs.push(format!("The other work, and what it was for:\n{others}"));
        }
        paragraphs.push(
            "Report when you are done. If it cannot be done, report `failed` and say why.".into(),
        );
        paragraphs.join("\n\n")
    }
}

fn task_name(candidates: &Candidates, index: usize, number: usize) -> String {
    let branch = &candidates.all[index].branch.worktree.branch;
    format!(
        "resolve-{}-{number}",
        branch.rsplit('/').next().unwrap_or(branch)
    )
}

/// What a candidate's tasks were asked and what they reported.
fn describe(candidates: &Candidates, index: usize) -> String {
    let line = |task: &TaskRecord| {
        let account = account_of(&candidates.source, task);
        let asked = match &task.spec.work {
            Work::Command(command) => format!("ran `{command}`"),
            Work::Agent(_) => format!("was asked: {}", account.prompt.unwrap_or_default()),
        };
        let reported = account.summary.unwrap_or_default();
        format!(
            "- The task {} {}\n  It reported: {}",
            quoted(&task.spec.name),
            clip(&asked, LONGEST_ACCOUNT),
            clip(&reported, LONGEST_ACCOUNT)
        )
    };
    candidates.all[index]
        .writers()
        .into_iter()
        .map(line)
        .join("\n")
}
