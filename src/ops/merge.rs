//! Merges a run's branches into the user's current branch, in order.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Serialize;

use super::Context;
use crate::attempt::child::Child;
use crate::git::merge::{self, Trial};
use crate::git::{Git, worktree};
use crate::model::error::{Code, Error, Result};
use crate::model::spec::Worktree;
use crate::model::task::TaskRecord;
use crate::model::text::quoted;
use crate::model::view::RunView;
use crate::model::words::words;
use crate::process::environment::Environment;
use crate::store::Tracker;
use crate::workspace::checkout_lock::CheckoutLock;

words! {
    MergeStatus {
        Merged = "merged", WouldMerge = "would_merge", UpToDate = "up_to_date", Skipped = "skipped",
        Conflict = "conflict", Failed = "failed", NotReached = "not_reached",
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Merges {
    pub dry_run: bool,
    pub branches: Vec<BranchMerge>,
}

#[derive(Debug, Serialize)]
pub struct BranchMerge {
    pub branch: String,
    pub tasks: Vec<String>,
    pub status: MergeStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<PathBuf>,
}

impl Merges {
    pub fn stopped(&self) -> bool {
        self.branches
            .iter()
            .any(|branch| matches!(branch.status, MergeStatus::Conflict | MergeStatus::Failed))
    }
}

pub fn merge(context: &Context, run: &str, names: &[String], dry_run: bool) -> Result<Merges> {
    let dir = context.project.find_run(run)?;
    let (tasks, view) = (dir.load_tasks(&dir.load()?)?, Tracker::open(&dir)?.view);
    let mut merges = Merges {
        dry_run,
        branches: Vec::new(),
    };
    let mut trial_heads = HashMap::new();
    let worktrees = chosen_worktrees(&tasks, &view, names)?;
    let users_of = |worktree: &Worktree| -> Vec<_> {
        tasks
            .iter()
            .filter(|task| task.spec.checkout == worktree.path)
            .collect()
    };
    let objections: Vec<_> = worktrees
        .iter()
        .map(|worktree| objection(&users_of(worktree), &view, worktree, !names.is_empty()))
        .collect();
    let held_back: Vec<_> = worktrees
        .iter()
        .zip(&objections)
        .filter(|(worktree, objection)| {
            names.is_empty()
                && objection.is_some()
                && is_merged(worktree, &users_of(worktree)) == Some(false)
        })
        .map(|(worktree, _)| *worktree)
        .collect();
    for (worktree, objection) in worktrees.into_iter().zip(objections) {
        let users = users_of(worktree);
        let (mut conflicts, mut reason) = (Vec::new(), None);
        let status = if merges.stopped() {
            MergeStatus::NotReached
        } else if let Some(objection) = objection.or_else(|| builds_on(worktree, &held_back)) {
            reason = Some(objection);
            if names.is_empty() {
                MergeStatus::Skipped
            } else {
                MergeStatus::Failed
            }
        } else {
            match merge_branch(context, worktree, dry_run.then_some(&mut trial_heads)) {
                Ok(Ok(status)) => status,
                Ok(Err(files)) => {
                    conflicts = files;
                    MergeStatus::Conflict
                }
                Err(error) => {
                    reason = Some(
                        error
                            .hint
                            .iter()
                            .fold(error.message, |message, hint| format!("{message}; {hint}")),
                    );
                    MergeStatus::Failed
                }
            }
        };
        let tasks = users.iter().map(|task| task.spec.name.clone()).collect();
        merges.branches.push(BranchMerge {
            branch: worktree.branch.clone(),
            tasks,
            status,
            reason,
            conflicts,
        });
    }
    Ok(merges)
}

fn chosen_worktrees<'a>(
    tasks: &'a [TaskRecord],
    view: &RunView,
    names: &[String],
) -> Result<Vec<&'a Worktree>> {
    let mut worktrees: Vec<&Worktree> = tasks
        .iter()
        .filter(|_| names.is_empty())
        .filter_map(|task| task.spec.worktree.as_ref())
        .collect();
    for name in names {
        let order = view.task(name)?.order;
        let worktree = tasks
            .iter()
            .find(|task| task.order == order)
            .and_then(|task| task.spec.worktree.as_ref());
        worktrees.push(worktree.ok_or_else(|| {
            Error::new(Code::Usage, format!("task {} has no branch", quoted(name)))
        })?);
    }
    let mut seen = std::collections::HashSet::new();
    worktrees.retain(|worktree| seen.insert(&worktree.branch));
    if worktrees.is_empty() {
        return Err(
            Error::new(Code::WrongState, "this run has no branches to merge")
                .hint("a task gets one with \"worktree\": true"),
        );
    }
    Ok(worktrees)
}

/// Why a branch should not be merged. Naming it, now or earlier, overrules failures and verdicts, but not work in progress.
fn objection(
    users: &[&TaskRecord],
    view: &RunView,
    worktree: &Worktree,
    named: bool,
) -> Option<String> {
    let overruled = named || is_merged(worktree, users) == Some(true);
    if let Some(task) = users
        .iter()
        .find(|task| task.outcome().is_none() || !overruled && !task.is_completed())
    {
        return Some(format!(
            "task {} is {}",
            quoted(&task.spec.name),
            view.task(&task.spec.name).ok()?.status
        ));
    } else if worktree::tip(worktree).is_none() {
        return Some("the branch does not exist".into());
    } else if !named && worktree::holds_unsaved_work(worktree) {
        return Some(format!(
            "{} holds changes that are not on the branch",
            worktree.path.display()
        ));
    } else if overruled {
        return None;
    }
    let verdicts = users.iter().filter_map(|task| {
        let verdict = view.task(&task.spec.name).ok()?.data.as_ref()?["verdict"].as_str()?;
        Some((task.settlement_number(), verdict, &task.spec.name))
    });
    let (_, verdict, judge) = verdicts.max()?;
    verdict
        .trim()
        .eq_ignore_ascii_case("blocked")
        .then(|| format!("the verdict of {} is blocked", quoted(judge)))
}

/// Whether the user's branch has what these tasks committed; `None` if they committed nothing.
fn is_merged(worktree: &Worktree, users: &[&TaskRecord]) -> Option<bool> {
    let base = users
        .iter()
        .find_map(|task| task.changes.as_ref()?.base_commit.as_ref());
    let tip = worktree::tip(worktree).filter(|tip| Some(tip) != base)?;
    Some(merge::contains(Git(&worktree.repository), "HEAD", &tip))
}

/// A branch that starts from one that is held back would bring that one's work along.
fn builds_on(worktree: &Worktree, held_back: &[&Worktree]) -> Option<String> {
    let git = Git(&worktree.repository);
    let base = held_back
        .iter()
        .find(|other| merge::contains(git, &worktree.branch, &other.branch))?;
    Some(format!("it builds on {}, which is not merged", base.branch))
}

/// The inner error lists the conflicts. A dry run moves `trial_heads` in place of the branch,
/// so it foresees conflicts between branches too.
fn merge_branch(
    context: &Context,
    worktree: &Worktree,
    trial_heads: Option<&mut HashMap<PathBuf, String>>,
) -> Result<Result<MergeStatus, Vec<PathBuf>>> {
    let (git, branch) = (
        Git(&worktree.repository),
        format!("refs/heads/{}", worktree.branch),
    );
    let head = trial_heads
        .as_ref()
        .and_then(|heads| heads.get(&worktree.repository).cloned())
        .unwrap_or("HEAD".into());
    if merge::contains(git, &head, &branch) {
        return Ok(Ok(MergeStatus::UpToDate));
    }
    let commit = match merge::try_out(git, &head, &branch)? {
        Trial::Conflict(files) => return Ok(Err(files)),
        Trial::Clean(commit) => commit,
    };
    merge::check_way_is_clear(git, &commit)?;
    match trial_heads {
        Some(heads) => {
            heads.insert(worktree.repository.clone(), commit);
            Ok(Ok(MergeStatus::WouldMerge))
        }
        None => {
            let ancestors = Child::enclosing()?
                .map(|_| Environment::of_caller().lineage())
                .unwrap_or_default();
            if let Some(holder) =
                CheckoutLock::of(&worktree.repository, &context.project).holder(&ancestors)
            {
                return Err(Error::new(
                    Code::WrongState,
                    format!("the checkout is in use by {holder}"),
                ));
            }
            merge::merge(git, &worktree.branch).map(|()| Ok(MergeStatus::Merged))
        }
    }
}
