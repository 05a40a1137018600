//! One run: started, hit by the kills that its plan lists, and resumed to its end.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::Value;

use super::checks::Findings;
use super::git_calls::{self, GitCall, WorkStep};
use super::pause::{PauseRecord, PlannedPause, attempts_by_name};
use super::plan::{Plan, PlannedKill, Target, Task, Trigger};
use super::{landing_checks, ledger};
use crate::environment::Environment;
use crate::support::process::{self, Process, Running};
use crate::support::sandbox::{Sandbox, paths_below};
use crate::support::{patience, text, wait_until};

const POLL: Duration = Duration::from_millis(3);
const STATUS_POLL: Duration = Duration::from_millis(50);
/// How long a kill looks for its target before it counts as a miss.
const SEARCH_TIME: Duration = Duration::from_millis(300);

pub struct SeededRun {
    /// Each `run` and `resume` so far.
    commands: Vec<Running>,
    pub plan: Plan,
    pub environment: Environment,
    task_file: String,
    started: Instant,
    has_resumed: bool,
    pub kills: Vec<KillRecord>,
    /// For each task that `status` has shown as completed, the ledger's length just after it first did.
    pub seen_completed: BTreeMap<String, usize>,
    /// What [`Sandbox::describe_checkout`] said before the run.
    pub checkout_before: String,
    /// The commit of `main` before the run.
    pub commit_before: String,
    pub findings_after_kills: Findings,
    /// `None` if the plan has no pause, or the run had ended before it.
    pub pause: Option<PauseRecord>,
    /// That of the run of the plan's tasks, once it is on record.
    run_id: Option<String>,
    /// The plan's tasks have ended, and their landing is due or has begun.
    is_landing: bool,
    log: Vec<String>,
}

/// What became of a planned kill.
#[derive(Clone, Copy)]
pub struct KillRecord {
    /// `None` if it was meant for a caller of Git, and found none.
    pub target: Option<Target>,
    pub step: Option<WorkStep>,
    pub hit: bool,
    pub during_resume: bool,
}

impl SeededRun {
    pub fn new(plan: Plan) -> Self {
        let environment = Environment::around(plan.new_sandbox(), plan.mux);
        let task_file = plan.install(&environment.sandbox);
        Self {
            task_file,
            commands: Vec::new(),
            started: Instant::now(),
            has_resumed: false,
            kills: Vec::new(),
            seen_completed: BTreeMap::new(),
            checkout_before: environment.sandbox.describe_checkout(),
            commit_before: environment.sandbox.git(&["rev-parse", "main"]),
            findings_after_kills: Vec::new(),
            pause: None,
            run_id: None,
            is_landing: false,
            log: Vec::new(),
            plan,
            environment,
        }
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.environment.sandbox
    }

    /// What `status` prints for the run of the plan's tasks, which need not be the last.
    pub fn status(&self) -> Value {
        let id = self.run_id.as_deref().unwrap_or("last");
        self.sandbox().json(&["status", id], 0)
    }

    pub fn execute(&mut self) {
        self.start_or_resume(1);
        let mut kills = std::mem::take(&mut self.plan.kills).into_iter();
        if let Some(pause) = self.plan.pause.take() {
            for kill in kills.by_ref().take(pause.after_kills) {
                self.carry_out(&kill);
            }
            self.pause_and_add(pause);
        }
        for kill in kills {
            self.carry_out(&kill);
        }
        let Some(landing) = &mut self.plan.landing else {
            return self.resume_to_the_end();
        };
        let kills = std::mem::take(&mut landing.kills);
        if landing.with_run {
            self.wait_for_last_task();
        } else {
            self.resume_to_the_end();
        }
        self.is_landing = true;
        for kill in kills {
            self.carry_out(&kill);
        }
        self.resume_to_the_end();
    }

    fn carry_out(&mut self, kill: &PlannedKill) {
        if !self.has_running_command() {
            self.start_or_resume(kill.resumes);
        }
        let record = match kill.trigger {
            Trigger::Ledger {
                lines,
                target,
                choice,
            } => {
                self.wait_for_ledger(lines);
                sleep(kill.delay);
                self.kill_target(target, choice)
            }
            Trigger::Git { step, with_git } => self.kill_caller_of_git(step, kill.delay, with_git),
            Trigger::Gate { target } => {
                self.wait_for_call(WorkStep::Gate);
                sleep(kill.delay);
                KillRecord {
                    step: Some(WorkStep::Gate),
                    ..self.kill_target(target, 0)
                }
            }
        };
        if record.target == Some(Target::Supervisor) {
            // Its command takes a moment to end, and until then the next kill would start no `resume`.
            self.search(|_| None::<()>);
        }
        self.kills.push(record);
        self.observe();
        let findings = landing_checks::examine_at_any_moment(self);
        self.findings_after_kills.extend(findings);
    }

    /// `add` must succeed once `pause` has, whatever becomes of the supervisor meanwhile.
    fn pause_and_add(&mut self, planned: PlannedPause) {
        self.wait_for_ledger(1);
        self.observe();
        let Some(id) = self.run_id.clone() else {
            return;
        };
        let paused = self.sandbox().cli(&["pause", &id, "--json"]);
        if paused.json()["error"]["code"] == "wrong_state" {
            return self.note("the run ended before its pause");
        }
        let attempts = attempts_by_name(&paused.exits(0).json());
        self.note("paused");

        let tasks: Value = planned.added.iter().map(Task::to_json).collect();
        let file = self.sandbox().root().join("added.json");
        self.sandbox().write(&file, tasks.to_string());
        let adding = self.sandbox().spawn(&["add", &id, file.to_str().unwrap()]);
        if let Some(delay) = planned.kill_after {
            sleep(delay);
            let record = self.kill_target(Target::Supervisor, 0);
            self.kills.push(record);
        }
        adding.finish().exits(0);
        self.plan.tasks.extend(planned.added);
        self.note("added tasks");

        assert_eq!(self.status()["paused"], true, "the pause was lost");
        self.pause = Some(PauseRecord {
            attempts,
            last_line: ledger::length(self.sandbox()),
        });
        self.start_or_resume(1);
        // A kill that hit this `resume` before it had ended the pause would leave the run waiting for good.
        wait_until("the pause to end", || self.status()["paused"].is_null());
    }

    /// Returns once the plan's own tasks have ended, so that the next kill falls into the landing.
    fn wait_for_last_task(&mut self) {
        let started = Instant::now();
        while self.observe().is_none() || self.status()["completedAt"].is_null() {
            assert!(
                started.elapsed() < patience(),
                "gave up waiting for the tasks"
            );
            if !self.has_running_command() {
                self.start_or_resume(1);
            }
            sleep(STATUS_POLL);
        }
    }

    /// One `resume` must do, unless it asks the user to remove a lock file of Git's.
    fn resume_to_the_end(&mut self) {
        self.wait_for_commands();
        if !self.has_ended() {
            self.start_or_resume(1);
            self.wait_for_commands();
        }
        if self.remove_named_locks() {
            self.start_or_resume(1);
            self.wait_for_commands();
        }
        self.observe();
    }

    fn has_ended(&mut self) -> bool {
        self.observe().is_some_and(|run| {
            run["completedAt"].is_string() && self.is_landing == is_landing(&run)
        })
    }

    /// Does as a user who is told of lock files that a killed Git left. Says whether there were any.
    fn remove_named_locks(&mut self) -> bool {
        let said: String = self.commands.iter().map(Running::stderr).collect();
        let mut has_removed = false;
        for path in paths_below(self.sandbox().project.join(".git")) {
            let name = path.to_string_lossy();
            if name.ends_with(".lock") && said.contains(name.as_ref()) {
                self.note(&format!("removed {name}, as told"));
                has_removed |= std::fs::remove_file(&path).is_ok();
            }
        }
        has_removed
    }

    /// Git locks this file to delete any ref. Left behind, it stops every such deletion in the
    /// repository, and only the user can know that none of their own is under way.
    fn remove_abandoned_packed_refs_lock(&mut self) {
        let path = self.sandbox().project.join(".git/packed-refs.lock");
        let started = Instant::now();
        while path.exists() && started.elapsed() < SEARCH_TIME {
            sleep(POLL);
        }
        if std::fs::remove_file(path).is_ok() {
            self.note("removed packed-refs.lock");
        }
    }

    /// What was done, and what the product said meanwhile.
    pub fn describe(&self) -> String {
        let mut lines = self.log.clone();
        for (command, number) in self.commands.iter().zip(1..) {
            let printed = command.stderr();
            lines.push(format!("command {number} printed:\n{}", printed.trim_end()));
        }
        lines.join("\n")
    }

    fn note(&mut self, event: &str) {
        let millis = self.started.elapsed().as_millis();
        let line = ledger::length(self.sandbox());
        self.log
            .push(format!("{millis:>5} ms, after ledger line {line}: {event}"));
    }

    /// Resumes the run or its landing, or starts it if it is not on record, as when its first supervisor died very early.
    fn start_or_resume(&mut self, resumes: usize) {
        if resumes == 0 {
            return;
        }
        self.environment.ensure_server();
        let last = self.observe();
        let mut args = match (&last, &self.plan.landing) {
            (None, Some(landing)) if landing.with_run => vec!["run", &self.task_file, "--land"],
            (None, _) => vec!["run", &self.task_file],
            (Some(run), Some(landing))
                if self.is_landing && !landing.with_run && !is_landing(run) =>
            {
                vec!["land", "last", "--no-resolve", "--into", landing.target]
            }
            (Some(_), _) => vec!["resume", "last"],
        };
        self.has_resumed = args[0] == "resume";
        if self.plan.in_background {
            args.extend(["--wait", "1h"]);
        }
        let copies = if self.has_resumed { resumes } else { 1 };
        for _ in 0..copies {
            self.commands.push(self.environment.sandbox.spawn(&args));
        }
        self.note(&format!("started {copies} × {}", args[0]));
    }

    fn has_running_command(&mut self) -> bool {
        self.commands.iter_mut().any(Running::is_running)
    }

    fn wait_for_commands(&mut self) {
        self.wait_until("the run to end", |_| false);
    }

    /// Returns once `condition` holds, or every `run` and `resume` has ended.
    fn wait_until(&mut self, what: &str, condition: impl Fn(&Sandbox) -> bool) {
        let started = Instant::now();
        while self.has_running_command() && !condition(self.sandbox()) {
            assert!(started.elapsed() < patience(), "gave up waiting for {what}");
            sleep(POLL);
        }
    }

    fn wait_for_ledger(&mut self, more_lines: usize) {
        let due = ledger::length(self.sandbox()) + more_lines;
        self.wait_until("the tasks to go on", |sandbox| {
            ledger::length(sandbox) >= due
        });
    }

    fn kill_target(&mut self, target: Target, choice: usize) -> KillRecord {
        let during_resume = self.has_resumed && self.has_running_command();
        let killed = if target == Target::Multiplexer {
            self.kill_multiplexer()
        } else {
            self.kill_process(target, choice)
        };
        let outcome = killed.as_deref().unwrap_or("missed");
        self.note(&format!("kill {target:?}: {outcome}"));
        KillRecord {
            target: Some(target),
            step: None,
            hit: killed.is_some(),
            during_resume,
        }
    }

    /// Describes what it hit. A server with none of our panes in it is killed too, but does not count.
    fn kill_multiplexer(&mut self) -> Option<String> {
        let panes =
            self.search(|run| Some(run.environment.panes()).filter(|panes| !panes.is_empty()));
        if !self.environment.kill_server() {
            return None;
        }
        Some(format!("with {:?}", panes?))
    }

    /// Describes what it hit.
    fn kill_process(&mut self, target: Target, choice: usize) -> Option<String> {
        let found = self.search(|run| run.find(target, choice))?;
        process::send(found.pid, Signal::SIGKILL);
        Some(format!("{} {}", found.pid, found.command))
    }

    /// The next call for `step`, or `None` if every command ends first.
    fn wait_for_call(&mut self, step: WorkStep) -> Option<GitCall> {
        let earlier_calls = git_calls::begun(self.sandbox(), step).len();
        self.wait_until("a call of Git", |sandbox| {
            git_calls::begun(sandbox, step).len() > earlier_calls
        });
        git_calls::begun(self.sandbox(), step)
            .get(earlier_calls)
            .copied()
    }

    /// Waits for the next call of Git for `step`, and kills the caller `delay` later.
    fn kill_caller_of_git(
        &mut self,
        step: WorkStep,
        delay: Duration,
        with_git: bool,
    ) -> KillRecord {
        let call = self.wait_for_call(step);
        sleep(delay);
        let mut record = KillRecord {
            target: None,
            step: Some(step),
            hit: false,
            during_resume: self.has_resumed && self.has_running_command(),
        };
        let processes = self.sandbox().processes();
        let mut outcome = "missed".to_owned();
        if let Some(call) = call
            && let Some(caller) = processes.iter().find(|found| found.pid == call.caller_pid)
        {
            process::send(caller.pid, Signal::SIGKILL);
            outcome = format!("{} {}", caller.pid, caller.command);
            for found in &processes {
                if with_git && call.includes(found) {
                    process::send(found.pid, Signal::SIGKILL);
                    outcome += &format!(", and {}", found.command);
                }
            }
            record.hit = true;
            record.target = Some(if caller.is_wrapper() {
                Target::Wrapper
            } else {
                Target::Supervisor
            });
        }
        self.note(&format!("kill at the step {}: {outcome}", step.name()));
        if record.hit && with_git {
            self.remove_abandoned_packed_refs_lock();
        }
        record
    }

    /// Repeats `look` until it finds something, [`SEARCH_TIME`] is over, or every `run` and `resume` has ended.
    fn search<T>(&mut self, look: impl Fn(&Self) -> Option<T>) -> Option<T> {
        let started = Instant::now();
        loop {
            let found = look(self);
            if found.is_some() || !self.has_running_command() || started.elapsed() > SEARCH_TIME {
                return found;
            }
            sleep(POLL);
        }
    }

    /// Only ever a process of this run's own sandbox.
    fn find(&self, target: Target, choice: usize) -> Option<Process> {
        let is_command =
            |process: &Process| self.commands.iter().any(|own| own.pid() == process.pid);
        // By its pid, since its background process has the same command line and is no agent.
        let executions = ledger::executions(self.sandbox());
        let is_script =
            |process: &Process| executions.iter().any(|script| script.pid == process.pid);
        let mut candidates = self.sandbox().processes();
        candidates.retain(|process| match target {
            Target::Supervisor if self.plan.in_background => process.is_background_supervisor(),
            Target::Supervisor => is_command(process),
            Target::Wrapper => process.is_wrapper(),
            Target::Agent => process.is_child() && (is_pi(&process.command) || is_script(process)),
            Target::Multiplexer => false,
        });
        candidates.sort_by_key(|process| process.pid);
        candidates.get(choice % candidates.len().max(1)).cloned()
    }

    /// The run as `status` shows it, which must work at any moment once there is one.
    fn observe(&mut self) -> Option<Value> {
        let status = self.sandbox().cli(&["status", "--json"]);
        if status.json()["error"]["code"] == "unknown_run" {
            return None;
        }
        let run = status.exits(0).json();
        assert!(
            run["damaged"].is_null(),
            "status found damage: {}",
            run["damaged"]
        );
        if self.run_id.is_none() {
            let id = if is_landing(&run) {
                "parentRunId"
            } else {
                "id"
            };
            self.run_id = Some(text(&run[id]).to_owned());
        }
        let length = ledger::length(self.sandbox());
        for task in run["tasks"].as_array().unwrap() {
            if task["status"] == "completed" {
                let name = text(&task["name"]).to_owned();
                self.seen_completed.entry(name).or_insert(length);
            }
        }
        Some(run)
    }
}

/// No other run of the soak has a parent.
pub fn is_landing(run: &Value) -> bool {
    run["parentRunId"].is_string()
}

/// Pi takes its name for a title once it has started.
fn is_pi(command: &str) -> bool {
    command.contains("/bin/pi ") || command.trim_end() == "pi"
}
