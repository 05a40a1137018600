//! What must hold once a run has been resumed to its end, whatever was killed on the way.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::ledger::{self, EDIT_SUFFIX, Execution};
use super::plan::{Role, Target, Task};
use super::seeded_run::SeededRun;
use super::{landing_checks, pause};
use crate::support::sandbox::{Sandbox, paths_below};
use crate::support::text;

/// A wrapper and its pane go a moment after the supervisor has had their last message.
const EXIT_GRACE: Duration = Duration::from_secs(5);
const CAUSED_BY_KILLS: [&str; 4] = [
    "exited",
    "pane_closed",
    "launch_failed",
    "dependency_failed",
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Unfinished,
    LostReport,
    /// An edit that was finished in a worktree is not on its task's branch, or one in the project has gone.
    LostEdit,
    /// A branch holds a change that no task made, as when a half-made worktree is saved.
    ForeignChange,
    /// The user's own files, index or stash have changed.
    CheckoutChanged,
    RanTwiceAtOnce,
    RanAgain,
    WritersOverlapped,
    OutOfTurn,
    StartedInPause,
    /// A task that was added or expanded is not in the run exactly once.
    WrongTasks,
    OrphanProcess,
    OrphanPane,
    UnreadableRecord,
    /// A landing's target is at a commit whose tree the gate has not passed.
    UncheckedTarget,
    MergeUnderWay,
    /// A branch that was fit to land is not on the target.
    NotLanded,
    LandedTwice,
    /// A worktree or a branch that a landing made for itself is still there.
    ScratchLeft,
}

/// Each fault with its evidence.
pub type Findings = Vec<(Fault, String)>;

/// Compares the product's records and branches with the ledger.
struct Checker<'a> {
    run: &'a SeededRun,
    sandbox: &'a Sandbox,
    /// What `status` prints.
    status: &'a Value,
    executions: &'a [Execution],
    findings: Findings,
}

pub fn examine(run: &SeededRun) -> Findings {
    let mut findings = survivors(run, EXIT_GRACE);
    findings.extend(run.findings_after_kills.iter().cloned());
    findings.extend(examine_records(run));
    findings
}

pub fn examine_records(run: &SeededRun) -> Findings {
    let sandbox = run.sandbox();
    let status = &run.status();
    let mut checker = Checker {
        run,
        sandbox,
        status,
        executions: &ledger::executions(sandbox),
        findings: Vec::new(),
    };
    checker.check_readable();
    checker.check_overlaps();
    if status["completedAt"].is_null() {
        let evidence = format!("after a resume the run is {}", status["status"]);
        checker.add(Fault::Unfinished, evidence);
    }
    let views = status["tasks"].as_array().unwrap();
    checker.check_names(views);
    for task in &run.plan.tasks {
        let Some(view) = views.iter().find(|view| view["name"] == task.name) else {
            continue;
        };
        checker.check_outcome(task, view);
        if task.role == Role::Group {
            continue;
        }
        checker.check_reports(task, view);
        checker.check_edits(task, view);
        checker.check_branch_holds_only_edits(view);
    }
    checker.findings.extend(pause::examine(run));
    checker
        .findings
        .extend(landing_checks::examine_at_any_moment(run));
    checker
        .findings
        .extend(landing_checks::examine_at_the_end(run));
    if run.plan.landing.is_none() {
        checker.findings.extend(examine_checkout(run));
    }
    checker.findings
}

/// Writers that have no worktree add their files, a landing moves the branch, and nothing else may differ.
pub fn examine_checkout(run: &SeededRun) -> Findings {
    let may_differ = |line: &str| {
        line.ends_with(EDIT_SUFFIX)
            || run.plan.landing.is_some() && line.starts_with("# branch.oid ")
    };
    let before = &run.checkout_before;
    let after = run.sandbox().describe_checkout();
    let kept_before = before.lines().filter(|line| !may_differ(line));
    let kept_after = after.lines().filter(|line| !may_differ(line));
    if kept_before.eq(kept_after) {
        return Findings::new();
    }
    vec![(
        Fault::CheckoutChanged,
        format!("it was\n{before}\nand is\n{after}"),
    )]
}

/// The processes and panes that are left. The product's own get `grace` to go.
pub fn survivors(run: &SeededRun, grace: Duration) -> Findings {
    let environment = &run.environment;
    let started = Instant::now();
    // Agents get no grace: a run ends only once they are gone.
    let mut orphans = environment.sandbox.children();
    let (ours, panes) = loop {
        let mut ours = environment.sandbox.processes();
        ours.retain(|process| !process.is_child() && process.command.contains("/herdr-subagents "));
        let panes = environment.panes();
        if ours.is_empty() && panes.is_empty() || started.elapsed() >= grace {
            break (ours, panes);
        }
        std::thread::sleep(Duration::from_millis(25));
    };
    orphans.extend(ours);
    let mut findings = Findings::new();
    for orphan in orphans {
        findings.push((
            Fault::OrphanProcess,
            format!("{} {}", orphan.pid, orphan.command),
        ));
    }
    for pane in panes {
        let screen = environment.screen(&pane);
        findings.push((
            Fault::OrphanPane,
            format!("{pane}, showing {:?}", screen.trim()),
        ));
    }
    findings
}

impl<'a> Checker<'a> {
    fn add(&mut self, fault: Fault, evidence: String) {
        self.findings.push((fault, evidence));
    }

    /// Those of its gate are among them.
    fn executions_of(&self, task: &Task) -> Vec<&'a Execution> {
        let all = self.executions.iter();
        all.filter(|execution| execution.task == task.name)
            .collect()
    }

    /// The run has each of the plan's tasks once. It has the items only if they were listed.
    fn check_names(&mut self, views: &[Value]) {
        let has_items = |view: &Value| view["name"] == "list" && view["status"] == "completed";
        let is_due = |task: &&Task| task.role != Role::Item || views.iter().any(has_items);
        let due = self.run.plan.tasks.iter().filter(is_due);
        let mut expected: Vec<&str> = due.map(|task| task.name.as_str()).collect();
        let mut found: Vec<&str> = views.iter().map(|view| text(&view["name"])).collect();
        expected.sort_unstable();
        found.sort_unstable();
        if found != expected {
            self.add(
                Fault::WrongTasks,
                format!("it has {found:?}, not {expected:?}"),
            );
        }
    }

    fn check_readable(&mut self) {
        let history = self.sandbox.json(&["history"], 0);
        for damage in [&history["damaged"], &self.status["damaged"]] {
            if !damage.is_null() {
                self.add(Fault::UnreadableRecord, damage.to_string());
            }
        }
        let parses = |json: &str| serde_json::from_str::<Value>(json).is_ok();
        for path in paths_below(text(&self.status["recordDirectory"])) {
            // A kill may leave half a draft. Its name starts with a dot, so nothing ever reads it.
            if path.file_name().unwrap().to_string_lossy().starts_with('.') {
                continue;
            }
            let content = || fs::read_to_string(&path).unwrap_or_default();
            let is_whole = match path.extension().and_then(|extension| extension.to_str()) {
                Some("json") => parses(&content()),
                Some("jsonl") if path.ends_with("events.jsonl") => content().lines().all(parses),
                _ => true,
            };
            if !is_whole {
                self.add(Fault::UnreadableRecord, path.display().to_string());
            }
        }
    }

    fn check_overlaps(&mut self) {
        let executions = self.executions;
        for (index, later) in executions.iter().enumerate() {
            let mut other_live_tasks = BTreeSet::new();
            for earlier in &executions[..index] {
                if !earlier.is_live_at(later.first_line) {
                    continue;
                }
                if let Some(fault) = self.fault_of_overlap(earlier, later) {
                    self.add(fault, format!("{later} began during {earlier}"));
                }
                if earlier.task != later.task {
                    other_live_tasks.insert(&earlier.task);
                }
            }
            if other_live_tasks.len() >= self.run.plan.concurrency {
                self.add(
                    Fault::OutOfTurn,
                    format!("{later} began with every slot taken"),
                );
            }
        }
    }

    /// `None` if the two may run at once.
    fn fault_of_overlap(&self, earlier: &Execution, later: &Execution) -> Option<Fault> {
        let task = self.run.plan.task(&later.task);
        let other = self.run.plan.task(&earlier.task);
        if task.name == other.name {
            // A Pi whose shell call was killed makes another, beside what the first one left running.
            let is_one_pi = task.is_pi && earlier.attempt == later.attempt && !later.is_gate;
            (!is_one_pi).then_some(Fault::RanTwiceAtOnce)
        } else if (task.writes || other.writes) && earlier.folder == later.folder {
            Some(Fault::WritersOverlapped)
        } else if task.needs.as_ref() == Some(&other.name) {
            Some(Fault::OutOfTurn)
        } else {
            None
        }
    }

    /// A task may fail only by a kill, and the death of a supervisor costs nothing at all.
    fn check_outcome(&mut self, task: &Task, view: &Value) {
        let name = &task.name;
        let mut targets = self.run.kills.iter().filter_map(|kill| kill.target);
        let only_supervisors_died = targets.all(|target| target == Target::Supervisor);
        let kind = view["errorKind"].as_str().unwrap_or_default();
        let kill_could_cause_it =
            CAUSED_BY_KILLS.contains(&kind) || kind == "gate_failed" && task.gate;
        if view["status"] != "completed" && (only_supervisors_died || !kill_could_cause_it) {
            let evidence = format!("{name} is {}: {kind} {}", view["status"], view["error"]);
            self.add(Fault::Unfinished, evidence);
        }

        let executions = self.executions_of(task);
        let starts = executions
            .iter()
            .filter(|execution| !execution.is_gate)
            .count();
        let requests = self.sandbox.model.requests(&task.marker()).len();
        if only_supervisors_died && (starts > 1 + usize::from(task.flaky) || requests > 2) {
            let count = format!("{starts} executions and {requests} model requests");
            self.add(
                Fault::RanAgain,
                format!("only supervisors died, yet {name} had {count}"),
            );
        }

        let Some(&completed_at_line) = self.run.seen_completed.get(name) else {
            return;
        };
        for execution in executions {
            if execution.first_line > completed_at_line {
                let evidence = format!("{execution} began after status showed it completed");
                self.add(Fault::RanAgain, evidence);
            }
        }
    }

    /// The first report that was taken, and that passed its gate, is the task's result for good.
    fn check_reports(&mut self, task: &Task, view: &Value) {
        let name = &task.name;
        let folder = self.task_folder(view);
        let executions = self.executions_of(task);
        let record = |attempt: u64, file: &str| {
            read_json(&folder.join(format!("attempts/{attempt}/{file}")))
        };
        let has_report = |attempt| record(attempt, "report.json")["status"] == "completed";
        for execution in &executions {
            if execution.reported && !has_report(execution.attempt) {
                self.add(
                    Fault::LostReport,
                    format!("{execution} reported, but has no report.json"),
                );
            }
        }

        let attempts = view["attempts"].as_u64().unwrap_or_default();
        let passed = |attempt| !task.gate || record(attempt, "gate.json")["ending"] == "completed";
        let accepted = (1..=attempts + 1).find(|attempt| has_report(*attempt) && passed(*attempt));
        if accepted.is_some() != (view["status"] == "completed") {
            let status = &view["status"];
            let evidence =
                format!("{name} is {status}, and the attempt whose report counts is {accepted:?}");
            self.add(Fault::LostReport, evidence);
        } else if let Some(accepted) = accepted {
            if attempts > accepted
                || executions
                    .iter()
                    .any(|execution| execution.attempt > accepted)
            {
                self.add(
                    Fault::RanAgain,
                    format!("{name} went on after attempt {accepted} completed"),
                );
            }
            self.check_result(task, accepted);
        }
    }

    fn check_result(&mut self, task: &Task, attempt: u64) {
        let name = &task.name;
        let mut expected = format!("result of {name}, attempt ");
        // A Pi that continues a conversation reports what an earlier attempt found.
        if !task.is_pi {
            expected += &attempt.to_string();
        }
        let result = self
            .sandbox
            .cli(&["result", text(&self.status["id"]), name])
            .stdout;
        if !result.contains(&expected) {
            self.add(
                Fault::LostReport,
                format!("the result of {name} is {result:?}"),
            );
        }
    }

    /// Every edit that was finished in a worktree is on the task's branch, however its attempt ended.
    fn check_edits(&mut self, task: &Task, view: &Value) {
        for execution in self.executions_of(task) {
            if !execution.edited {
                continue;
            }
            let file = execution.edited_file();
            let saved = if task.worktree || execution.folder != self.sandbox.project {
                self.read_from_branch(view, &file)
            } else {
                fs::read_to_string(self.sandbox.project.join(&file)).ok()
            };
            if saved != Some(format!("{}\n", task.name)) {
                let evidence = format!(
                    "{execution} wrote {file}, which is now {saved:?} (branch {}, unsaved {})",
                    view["branch"], view["unsaved"]
                );
                self.add(Fault::LostEdit, evidence);
            }
        }
    }

    fn read_from_branch(&self, view: &Value, file: &str) -> Option<String> {
        let branch = view["branch"].as_str()?;
        self.try_git(&["show", &format!("refs/heads/{branch}:{file}")])
    }

    fn check_branch_holds_only_edits(&mut self, view: &Value) {
        let Some(branch) = view["branch"].as_str() else {
            return;
        };
        // A task that never started may name a branch that does not exist.
        let changed = self.try_git(&[
            "diff",
            "--name-only",
            "--no-renames",
            &self.run.commit_before,
            branch,
            "--",
        ]);
        for file in changed.unwrap_or_default().lines() {
            if !file.ends_with(EDIT_SUFFIX) {
                self.add(Fault::ForeignChange, format!("{branch} changes {file}"));
            }
        }
    }

    /// What Git printed, or `None` if it failed.
    fn try_git(&self, args: &[&str]) -> Option<String> {
        let output = self.sandbox.program("git").args(args).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        output.status.success().then_some(printed)
    }

    fn task_folder(&self, view: &Value) -> PathBuf {
        let prefix = format!("{:02}-", view["order"].as_u64().unwrap());
        let tasks = Path::new(text(&self.status["recordDirectory"])).join("tasks");
        let mut entries = fs::read_dir(tasks).unwrap().flatten();
        let found = entries.find(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
        found.unwrap().path()
    }
}

/// Null if the file is missing or is not JSON.
fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap_or_default()).unwrap_or_default()
}
