//! What must hold for a run that is landed: after every kill, and once the landing has been resumed to its end.

use std::collections::BTreeSet;

use serde_json::Value;

use super::checks::{Fault, Findings, examine_checkout};
use super::ledger;
use super::plan::PlannedLanding;
use super::seeded_run::{SeededRun, is_landing};
use crate::support::text;

/// The file in the sandbox's root in which `gate.sh` lists the trees that passed.
pub const PASSED_TREES: &str = "passed-trees";

pub fn examine_at_any_moment(run: &SeededRun) -> Findings {
    let Some(landing) = &run.plan.landing else {
        return Findings::new();
    };
    let sandbox = run.sandbox();
    let mut findings = examine_checkout(run);
    let commit = sandbox.git(&["rev-parse", landing.target]);
    let tree = sandbox.git(&["rev-parse", &format!("{commit}^{{tree}}")]);
    let passed = std::fs::read_to_string(sandbox.root().join(PASSED_TREES)).unwrap_or_default();
    if commit != run.commit_before && !passed.contains(&tree) {
        findings.push((
            Fault::UncheckedTarget,
            format!("{} is at {commit}", landing.target),
        ));
    }
    if sandbox.project.join(".git/MERGE_HEAD").exists() {
        findings.push((Fault::MergeUnderWay, "the checkout has a MERGE_HEAD".into()));
    }
    findings
}

pub fn examine_at_the_end(run: &SeededRun) -> Findings {
    let Some(landing) = &run.plan.landing else {
        return Findings::new();
    };
    let mut findings = examine_target(run, landing);
    let sandbox = run.sandbox();
    let last = sandbox.status();
    if is_landing(&last) && (last["completedAt"].is_null() || !last["error"].is_null()) {
        let evidence = format!("the landing is {}: {}", last["status"], last["error"]);
        findings.push((Fault::Unfinished, evidence));
    }
    let worktrees = sandbox.git(&["worktree", "list"]);
    let branches = sandbox.git(&["branch", "--list"]);
    for line in worktrees.lines().chain(branches.lines()) {
        if line.contains("check-") || line.contains("prepare-") {
            findings.push((Fault::ScratchLeft, line.to_owned()));
        }
    }
    let half_moved = sandbox.git(&["diff", "--name-only", "HEAD", "--", "*.edit"]);
    if !half_moved.is_empty() {
        findings.push((
            Fault::CheckoutChanged,
            format!("it differs from HEAD in {half_moved}"),
        ));
    }
    findings
}

/// Each task has at most one commit on the target, and all edits of those that are fit are there.
fn examine_target(run: &SeededRun, landing: &PlannedLanding) -> Findings {
    let sandbox = run.sandbox();
    let mut findings = Findings::new();
    let range = format!("{}..{}", run.commit_before, landing.target);
    let messages = sandbox.git(&["log", "--format=%B", &range]);
    let mut origins = BTreeSet::new();
    for origin in messages
        .lines()
        .filter(|line| line.starts_with("From the task"))
    {
        if !origins.insert(origin) {
            findings.push((Fault::LandedTwice, origin.to_owned()));
        }
    }

    let status = run.status();
    let on_target = sandbox.git(&["ls-tree", "--name-only", landing.target]);
    for execution in ledger::executions(sandbox) {
        let is_due = execution.edited
            && execution.folder != sandbox.project
            && is_fit(run, landing, &status, &execution.task);
        if is_due
            && !on_target
                .lines()
                .any(|file| file == execution.edited_file())
        {
            let evidence = format!(
                "the edit of {execution}; the landing says {}",
                sandbox.status()["landing"]
            );
            findings.push((Fault::NotLanded, evidence));
        }
    }
    findings
}

/// Whether the gate accepts the task and those that it needs, and they and those that need it have completed.
/// A reader that needs a writer works on that writer's branch, so its failure holds the branch back.
fn is_fit(run: &SeededRun, landing: &PlannedLanding, status: &Value, name: &str) -> bool {
    let own_line = line_of_needs(run, name);
    if landing
        .bad_task
        .as_deref()
        .is_some_and(|bad| own_line.contains(&bad))
    {
        return false;
    }
    let views = status["tasks"].as_array().unwrap();
    let mut unfinished = views.iter().filter(|view| view["status"] != "completed");
    !unfinished.any(|view| {
        let other = text(&view["name"]);
        line_of_needs(run, other)
            .iter()
            .any(|needed| own_line.contains(needed))
    })
}

/// The task itself, the one that it needs, and so on.
fn line_of_needs<'a>(run: &'a SeededRun, name: &'a str) -> Vec<&'a str> {
    std::iter::successors(Some(name), |name| run.plan.task(name).needs.as_deref()).collect()
}
