//! The branches that a landing works on, and how far each has come.

use std::path::PathBuf;

use crate::git::Git;
use crate::landing::stack::{BranchChange, Stack, Stacked};
use crate::model::commit_message::{self, ChangeAccount};
use crate::model::error::Result;
use crate::model::landing::{BranchLanding, LandingStatus, LandingView};
use crate::model::paths::path_list;
use crate::model::task::TaskRecord;
use crate::ops::branches::{self, RunBranch};
use crate::store::{RunDir, Tracker};

/// One branch of the source run. Its status is `Landed` or `Resolved` for as long as it is still to land.
pub struct Candidate {
    pub branch: RunBranch,
    pub change: BranchChange,
    pub status: LandingStatus,
    pub reason: Option<String>,
}

/// The candidates that are to land, each with the tree of the target, itself and those before it.
pub struct Layers {
    pub bottom: Stack,
    pub layers: Vec<(usize, Stack)>,
}

/// A candidate that does not go on top of those before it.
pub struct Clash {
    pub candidate: usize,
    /// With conflict markers.
    pub tree: String,
    pub files: Vec<PathBuf>,
}

/// A source run's branches, as they stand towards one commit of the target.
pub struct Candidates {
    pub git: Git,
    pub source: RunDir,
    pub head: String,
    pub all: Vec<Candidate>,
}

impl Layers {
    /// The stack with the first `count` layers.
    pub fn first(&self, count: usize) -> &Stack {
        count
            .checked_sub(1)
            .map_or(&self.bottom, |last| &self.layers[last].1)
    }

    pub fn top(&self) -> &Stack {
        self.first(self.layers.len())
    }
}

impl Candidates {
    pub fn load(git: Git, source: &RunDir, names: &[String], head: String) -> Result<Self> {
        let tasks = source.load_tasks(&source.load()?)?;
        let view = Tracker::open(source)?.view;
        let mut all = Vec::new();
        for branch in branches::select(&tasks, &view, names, &head)? {
            let workspace = branch.workspace();
            let mut status = LandingStatus::Landed;
            let reason = branch
                .objection
                .as_ref()
                .map(|objection| objection.reason().to_owned());
            if reason.is_some() {
                status = LandingStatus::Skipped;
            } else if workspace.tip()?.is_none() || workspace.is_merged_into(&head)? {
                status = LandingStatus::UpToDate;
            }
            let (tip, applied) = workspace.work_for(&head)?;
            all.push(Candidate {
                branch,
                change: BranchChange {
                    tip,
                    applied,
                    rework: None,
                },
                status,
                reason,
            });
        }
        Ok(Self {
            git,
            source: source.clone(),
            head,
            all,
        })
    }

    /// Stacks the candidates that are still to land, up to the first that conflicts.
    pub fn stack(&self) -> Result<(Layers, Option<Clash>)> {
        let mut layers = Layers {
            bottom: Stack::on(&self.git, &self.head)?,
            layers: Vec::new(),
        };
        for (index, candidate) in self.all.iter().enumerate() {
            if !matches!(
                candidate.status,
                LandingStatus::Landed | LandingStatus::Resolved
            ) {
                continue;
            }
            match layers.top().add(&self.git, &candidate.change)? {
                Stacked::Added(stack) => layers.layers.push((index, stack)),
                Stacked::NothingNew => {}
                Stacked::Conflict { tree, files } => {
                    return Ok((
                        layers,
                        Some(Clash {
                            candidate: index,
                            tree,
                            files,
                        }),
                    ));
                }
            }
        }
        Ok((layers, None))
    }

    /// Leaves a clashing candidate out if the cure lies with the user, and says whether it did.
    pub fn leave_out_if_uncommitted(&mut self, clash: &Clash) -> Result<bool> {
        if !self.all[clash.candidate]
            .branch
            .workspace()
            .position()?
            .awaits_commit()
        {
            return Ok(false);
        }
        let uncommitted = self.git.uncommitted()?;
        let mut files = clash.files.clone();
        files.retain(|file| uncommitted.iter().any(|own| file.starts_with(own)));
        if files.is_empty() {
            return Ok(false);
        }
        let reason = format!(
            "its changes build on your uncommitted {}; commit that first",
            path_list(&files)
        );
        self.leave_out(clash.candidate, LandingStatus::Skipped, reason)?;
        Ok(true)
    }

    /// Leaves a candidate out, and with it those that were built on it.
    pub fn leave_out(&mut self, index: usize, status: LandingStatus, reason: String) -> Result<()> {
        self.all[index].status = status;
        self.all[index].reason = Some(reason);
        let left_out = self.all[index].branch.worktree.clone();
        for other in &mut self.all {
            let is_to_land = matches!(
                other.status,
                LandingStatus::Landed | LandingStatus::Resolved
            );
            if is_to_land && branches::builds_on(&other.branch.worktree, &left_out)? {
                other.status = LandingStatus::Skipped;
                other.reason = Some(format!(
                    "it builds on {}, which did not land",
                    left_out.branch
                ));
            }
        }
        Ok(())
    }

    /// The candidates among `layers` that change any of `files`.
    pub fn that_change(&self, layers: &Layers, files: &[PathBuf]) -> Result<Vec<usize>> {
        let mut found = Vec::new();
        for (position, (index, stack)) in layers.layers.iter().enumerate() {
            let changed = self
                .git
                .changed_between(&layers.first(position).tree, &stack.tree)?;
            if changed.iter().any(|file| files.contains(file)) {
                found.push(*index);
            }
        }
        Ok(found)
    }

    /// How things will stand once `layers` are on the target, at `commit`.
    pub fn view(&self, target: &str, commit: &str, layers: Option<&Layers>) -> LandingView {
        let entry = |(index, candidate): (usize, &Candidate)| {
            let adds_nothing =
                layers.is_some_and(|layers| layers.layers.iter().all(|(layer, _)| *layer != index));
            let status = match candidate.status {
                LandingStatus::Landed if adds_nothing => LandingStatus::UpToDate,
                status => status,
            };
            BranchLanding {
                branch: candidate.branch.worktree.branch.clone(),
                tasks: candidate.branch.task_names(),
                status,
                reason: candidate.reason.clone(),
            }
        };
        LandingView {
            target: target.to_owned(),
            commit: commit.to_owned(),
            branches: self.all.iter().enumerate().map(entry).collect(),
            checked: false,
            result_branch: None,
            pull_request: None,
        }
    }

    /// The message of a candidate's commit. `reworked` is one that its agent gave since.
    pub fn commit_message(&self, index: usize, reworked: Option<String>) -> String {
        let candidate = &self.all[index];
        let writers = candidate.writers().into_iter();
        let mut accounts: Vec<ChangeAccount> =
            writers.map(|task| account_of(&self.source, task)).collect();
        if let (Some(first), Some(message)) = (accounts.first_mut(), reworked) {
            first.message = Some(message);
        }
        let names = candidate.branch.task_names().join(", ");
        let names = crate::model::text::one_line(&names, 200);
        format!(
            "{}\nFrom the task {names} of run {}.\n",
            commit_message::compose(&accounts),
            self.source.short_id()
        )
    }
}

impl Candidate {
    /// The tasks that made its changes, in the order in which they worked. There is at least one.
    pub fn writers(&self) -> Vec<&TaskRecord> {
        let owner = &self.branch.worktree.owner;
        let is_writer = |task: &&TaskRecord| {
            task.spec.access == crate::model::spec::Access::Write || task.spec.name == *owner
        };
        let mut writers: Vec<&TaskRecord> = self.branch.tasks.iter().filter(is_writer).collect();
        if writers.is_empty() {
            writers.extend(self.branch.tasks.first());
        }
        writers.sort_by_key(|task| task.settlement_number());
        writers
    }
}

/// What a task of `run` was asked, and what it said of its changes.
pub fn account_of(run: &RunDir, task: &TaskRecord) -> ChangeAccount {
    let attempt = run.task(task).attempt(task.attempts);
    let spec = attempt
        .spec()
        .map_or_else(|_| task.spec.clone(), |attempt| attempt.task);
    ChangeAccount::of(&spec, attempt.report_without_data())
}
