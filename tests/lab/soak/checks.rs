//! What must hold once a run has been resumed to its end, whatever was killed on the way.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::ledger::{self, Stint};
use super::plan::{Task, Victim};
use super::trial::Trial;
use crate::support::text;

/// A wrapper and its pane go a moment after the supervisor has heard their last word.
const VANISHING: Duration = Duration::from_secs(5);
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
    RanTwiceAtOnce,
    RanAgain,
    WritersOverlapped,
    OutOfTurn,
    OrphanProcess,
    OrphanPane,
    UnreadableRecord,
}

pub type Findings = Vec<(Fault, String)>;

struct Inquest<'a> {
    trial: &'a Trial,
    run: Value,
    stints: Vec<Stint>,
    findings: Findings,
}

pub fn examine(trial: &Trial) -> Findings {
    let mut findings = survivors(trial, VANISHING);
    findings.extend(examine_records(trial));
    findings
}

pub fn examine_records(trial: &Trial) -> Findings {
    let sandbox = &trial.venue.sandbox;
    let mut inquest = Inquest {
        trial,
        run: sandbox.status(),
        stints: ledger::stints(sandbox),
        findings: Vec::new(),
    };
    inquest.check_readable();
    inquest.check_overlaps();
    if inquest.run["completedAt"].is_null() {
        inquest.find(
            Fault::Unfinished,
            format!("after a resume the run is {}", inquest.run["status"]),
        );
    }
    for (task, view) in trial
        .plan
        .tasks
        .iter()
        .zip(inquest.run["tasks"].as_array().unwrap().clone())
    {
        inquest.check_outcome(task, &view);
        inquest.check_reports(task, &view);
    }
    inquest.findings
}

pub fn survivors(trial: &Trial, grace: Duration) -> Findings {
    let (venue, started) = (&trial.venue, Instant::now());
    // Agents get no grace: a run ends only once they are gone.
    let mut orphans = venue.sandbox.children();
    let (ours, panes) = loop {
        let mut ours = venue.sandbox.processes();
        ours.retain(|process| !process.is_child() && process.command.contains("/herdr-subagents "));
        let panes = venue.panes();
        if ours.is_empty() && panes.is_empty() || started.elapsed() >= grace {
            break (ours, panes);
        }
        std::thread::sleep(Duration::from_millis(25));
    };
    orphans.extend(ours);
    let processes = orphans.iter().map(|left| {
        (
            Fault::OrphanProcess,
            format!("{} {}", left.pid, left.command),
        )
    });
    let describe = |pane: &String| format!("{pane}, showing {:?}", venue.screen(pane).trim());
    processes
        .chain(panes.iter().map(|pane| (Fault::OrphanPane, describe(pane))))
        .collect()
}

impl Inquest<'_> {
    fn find(&mut self, fault: Fault, evidence: String) {
        self.findings.push((fault, evidence));
    }

    fn check_readable(&mut self) {
        let history = self.trial.venue.sandbox.json(&["history"], 0);
        for damage in [history["damaged"].clone(), self.run["damaged"].clone()] {
            self.findings
                .extend((!damage.is_null()).then(|| (Fault::UnreadableRecord, damage.to_string())));
        }
        let parses = |json: &str| serde_json::from_str::<Value>(json).is_ok();
        for path in files_below(Path::new(text(&self.run["recordDirectory"]))) {
            let content = fs::read_to_string(&path).unwrap_or_default();
            let is_whole = match path.extension().and_then(|extension| extension.to_str()) {
                Some("json") => parses(&content),
                Some("jsonl") if path.ends_with("events.jsonl") => content.lines().all(parses),
                _ => true,
            };
            self.findings
                .extend((!is_whole).then(|| (Fault::UnreadableRecord, path.display().to_string())));
        }
    }

    fn check_overlaps(&mut self) {
        let plan = &self.trial.plan;
        for (index, later) in self.stints.iter().enumerate() {
            let task = plan.task(&later.task);
            let live: Vec<_> = self.stints[..index]
                .iter()
                .filter(|earlier| earlier.is_live_at(later.first_line))
                .collect();
            for earlier in &live {
                let other = plan.task(&earlier.task);
                let fault = if task.name == other.name {
                    // A Pi whose shell call was killed makes another, beside what the first one left running.
                    let is_one_pi =
                        task.is_pi && earlier.attempt == later.attempt && !later.is_gate;
                    (!is_one_pi).then_some(Fault::RanTwiceAtOnce)
                } else if (task.writes || other.writes) && !task.worktree && !other.worktree {
                    Some(Fault::WritersOverlapped)
                } else {
                    (task.needs.as_ref() == Some(&other.name)).then_some(Fault::OutOfTurn)
                };
                self.findings
                    .extend(fault.map(|fault| (fault, format!("{later} began during {earlier}"))));
            }
            let others: std::collections::BTreeSet<_> = live
                .iter()
                .map(|stint| &stint.task)
                .filter(|name| **name != task.name)
                .collect();
            if others.len() >= plan.concurrency {
                self.findings.push((
                    Fault::OutOfTurn,
                    format!("{later} began with every slot taken"),
                ));
            }
        }
    }

    /// A task may fail only by a kill, and the death of a supervisor costs nothing at all.
    fn check_outcome(&mut self, task: &Task, view: &Value) {
        let is_harmed = self
            .trial
            .blows
            .iter()
            .any(|blow| blow.victim != Victim::Supervisor);
        let kind = view["errorKind"].as_str().unwrap_or_default();
        let is_excused = CAUSED_BY_KILLS.contains(&kind) || kind == "gate_failed" && task.gate;
        if view["status"] != "completed" && !(is_harmed && is_excused) {
            self.find(
                Fault::Unfinished,
                format!(
                    "{} is {}: {kind} {}",
                    task.name, view["status"], view["error"]
                ),
            );
        }
        let executions = self
            .stints
            .iter()
            .filter(|stint| stint.task == task.name && !stint.is_gate)
            .count();
        let requests = self
            .trial
            .venue
            .sandbox
            .model
            .requests(&task.marker())
            .len();
        if !is_harmed && (executions > 1 + usize::from(task.flaky) || requests > 2) {
            let count = format!("{executions} executions and {requests} model requests");
            self.find(
                Fault::RanAgain,
                format!("only supervisors died, yet {} had {count}", task.name),
            );
        }
        let seen_at = self
            .trial
            .seen_completed
            .get(&task.name)
            .copied()
            .unwrap_or(usize::MAX);
        for stint in self
            .stints
            .iter()
            .filter(|stint| stint.task == task.name && stint.first_line > seen_at)
        {
            self.findings.push((
                Fault::RanAgain,
                format!("{stint} began after status showed it completed"),
            ));
        }
    }

    /// The first report that was taken, and that passed its gate, is the task's result for good.
    fn check_reports(&mut self, task: &Task, view: &Value) {
        let folder = self.task_folder(view);
        let stints: Vec<_> = self
            .stints
            .iter()
            .filter(|stint| stint.task == task.name)
            .collect();
        let record = |attempt: u64, name: &str| {
            read_json(&folder.join(format!("attempts/{attempt}/{name}")))
        };
        let is_filed = |attempt| record(attempt, "report.json")["status"] == "completed";
        let mut findings = Findings::new();
        for stint in stints
            .iter()
            .filter(|stint| stint.reported && !is_filed(stint.attempt))
        {
            findings.push((
                Fault::LostReport,
                format!("{stint} reported, but has no report.json"),
            ));
        }
        let attempts = view["attempts"].as_u64().unwrap_or_default();
        let passed = |attempt| !task.gate || record(attempt, "gate.json")["ending"] == "completed";
        let standing = (1..=attempts + 1).find(|attempt| is_filed(*attempt) && passed(*attempt));
        if standing.is_some() != (view["status"] == "completed") {
            let evidence = format!(
                "{} is {}, and the attempt whose report stands is {standing:?}",
                task.name, view["status"]
            );
            findings.push((Fault::LostReport, evidence));
        } else if let Some(standing) = standing {
            if attempts > standing || stints.iter().any(|stint| stint.attempt > standing) {
                findings.push((
                    Fault::RanAgain,
                    format!("{} went on after attempt {standing} completed", task.name),
                ));
            }
            findings.extend(
                self.missing_work(task, view, standing)
                    .map(|what| (Fault::LostReport, what)),
            );
        }
        self.findings.extend(findings);
    }

    fn missing_work(&self, task: &Task, view: &Value, attempt: u64) -> Option<String> {
        let (sandbox, name) = (&self.trial.venue.sandbox, &task.name);
        // A Pi that continues a conversation reports what an earlier attempt found.
        let expected = format!(
            "result of {name}, attempt {}",
            if task.is_pi {
                String::new()
            } else {
                attempt.to_string()
            }
        );
        let result = sandbox.cli(&["result", "last", name]).stdout;
        if !result.contains(&expected) {
            return Some(format!("the result of {name} is {result:?}"));
        }
        let file = format!("{}:{name}.txt", view["branch"].as_str().unwrap_or_default());
        let is_on_branch = || {
            sandbox
                .program("git")
                .args(["show", &file])
                .output()
                .unwrap()
                .status
                .success()
        };
        (task.worktree && !is_on_branch())
            .then(|| format!("{file} was never committed ({})", view["unsaved"]))
    }

    fn task_folder(&self, view: &Value) -> PathBuf {
        let prefix = format!("{:02}-", view["order"].as_u64().unwrap());
        let folders =
            fs::read_dir(Path::new(text(&self.run["recordDirectory"])).join("tasks")).unwrap();
        folders
            .flatten()
            .find(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
            .unwrap()
            .path()
    }
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap_or_default()).unwrap_or_default()
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files_below(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}
