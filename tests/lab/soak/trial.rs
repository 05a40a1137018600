//! One run: started, struck as its plan says, and resumed to its end.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::Value;

use super::ledger;
use super::plan::{Plan, Strike, Victim};
use crate::support::process::{self, Process, Running};
use crate::support::{patience, text};
use crate::venue::Venue;

const POLL: Duration = Duration::from_millis(3);
/// How long a strike looks for a victim before it counts as a miss.
const STALKING: Duration = Duration::from_millis(300);

pub struct Trial {
    /// Each `run` and `resume` so far.
    commands: Vec<Running>,
    pub plan: Plan,
    pub venue: Venue,
    task_file: String,
    started: Instant,
    has_resumed: bool,
    pub blows: Vec<Blow>,
    /// For each task that `status` has shown as completed, the ledger's length just after it first did.
    pub seen_completed: BTreeMap<String, usize>,
    diary: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Blow {
    pub victim: Victim,
    pub hit: bool,
    pub during_resume: bool,
}

impl Trial {
    pub fn new(plan: Plan) -> Self {
        let venue = Venue::open(plan.mux);
        Self {
            task_file: plan.install(&venue.sandbox),
            commands: Vec::new(),
            started: Instant::now(),
            has_resumed: false,
            blows: Vec::new(),
            seen_completed: BTreeMap::new(),
            diary: Vec::new(),
            plan,
            venue,
        }
    }

    pub fn play(&mut self) {
        self.take_up(1);
        for strike in std::mem::take(&mut self.plan.strikes) {
            if !self.is_attended() {
                self.take_up(strike.resumes);
            }
            self.wait_for_moment(&strike);
            self.strike(&strike);
            self.observe();
        }
        self.wait_until_unattended();
        if !self
            .observe()
            .is_some_and(|run| run["completedAt"].is_string())
        {
            self.take_up(1);
            self.wait_until_unattended();
        }
    }

    /// What was done, and what the product said meanwhile.
    pub fn account(&self) -> String {
        let outputs = self.commands.iter().zip(1..).map(|(command, number)| {
            format!("command {number} printed:\n{}", command.stderr().trim_end())
        });
        self.diary
            .iter()
            .cloned()
            .chain(outputs)
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn note(&mut self, deed: &str) {
        let (millis, line) = (
            self.started.elapsed().as_millis(),
            ledger::length(&self.venue.sandbox),
        );
        self.diary
            .push(format!("{millis:>5} ms, after ledger line {line}: {deed}"));
    }

    /// Resumes the run, or starts it if it is not on record, as when its first supervisor died very young.
    fn take_up(&mut self, resumes: usize) {
        if resumes == 0 {
            return;
        }
        self.venue.revive();
        self.has_resumed = !self.commands.is_empty() && self.observe().is_some();
        let (words, copies) = if self.has_resumed {
            (["resume", "last"], resumes)
        } else {
            (["run", &self.task_file], 1)
        };
        let flags = if self.plan.in_background {
            &["--wait", "1h"][..]
        } else {
            &[]
        };
        self.commands
            .extend((0..copies).map(|_| self.venue.sandbox.spawn(&[&words, flags].concat())));
        self.note(&format!("started {copies} × {}", words[0]));
    }

    fn is_attended(&mut self) -> bool {
        self.commands.iter_mut().any(Running::is_running)
    }

    fn wait_until_unattended(&mut self) {
        self.wait_while_attended("the run to end", |_| false);
    }

    fn wait_while_attended(&mut self, what: &str, has_come: impl Fn(&Self) -> bool) {
        let started = Instant::now();
        while self.is_attended() && !has_come(self) {
            assert!(started.elapsed() < patience(), "gave up waiting for {what}");
            sleep(POLL);
        }
    }

    fn wait_for_moment(&mut self, strike: &Strike) {
        let due = ledger::length(&self.venue.sandbox) + strike.after_lines;
        self.wait_while_attended("the tasks to go on", |trial| {
            ledger::length(&trial.venue.sandbox) >= due
        });
        sleep(strike.delay);
    }

    fn strike(&mut self, strike: &Strike) {
        let was_attended = self.is_attended();
        let killed = match strike.victim {
            // A server with none of our panes in it is no victim worth counting.
            Victim::Multiplexer => {
                let panes =
                    self.stalk(|trial| Some(trial.venue.panes()).filter(|panes| !panes.is_empty()));
                self.venue
                    .kill_server()
                    .then_some(panes)
                    .flatten()
                    .map(|panes| format!("with {panes:?}"))
            }
            _ => self.stalk(|trial| trial.find(strike)).map(|victim| {
                process::send(victim.pid, Signal::SIGKILL);
                format!("{} {}", victim.pid, victim.command)
            }),
        };
        self.note(&format!(
            "kill {:?}: {}",
            strike.victim,
            killed.as_deref().unwrap_or("missed")
        ));
        if strike.victim == Victim::Supervisor {
            // Its command takes a moment to end, and until then the next strike would start no `resume`.
            self.stalk(|_| None::<()>);
        }
        let during_resume = self.has_resumed && was_attended;
        self.blows.push(Blow {
            victim: strike.victim,
            hit: killed.is_some(),
            during_resume,
        });
    }

    fn stalk<T>(&mut self, look: impl Fn(&Self) -> Option<T>) -> Option<T> {
        let started = Instant::now();
        loop {
            let found = look(self);
            if found.is_some() || !self.is_attended() || started.elapsed() > STALKING {
                return found;
            }
            sleep(POLL);
        }
    }

    /// Only ever a process of this trial's own sandbox.
    fn find(&self, strike: &Strike) -> Option<Process> {
        let is_command =
            |process: &Process| self.commands.iter().any(|own| own.pid() == process.pid);
        // By its pid, since a straggler has the same command line and is no agent.
        let stints = ledger::stints(&self.venue.sandbox);
        let is_script = |process: &Process| stints.iter().any(|stint| stint.pid == process.pid);
        let mut candidates = self.venue.sandbox.processes();
        candidates.retain(|process| match strike.victim {
            Victim::Supervisor if self.plan.in_background => process.is_background_supervisor(),
            Victim::Supervisor => is_command(process),
            Victim::Wrapper => process.is_wrapper(),
            Victim::Agent => process.is_child() && (is_pi(&process.command) || is_script(process)),
            Victim::Multiplexer => false,
        });
        candidates.sort_by_key(|process| process.pid);
        candidates
            .get(strike.choice % candidates.len().max(1))
            .cloned()
    }

    /// The run as `status` shows it, which must work at any moment once there is one.
    fn observe(&mut self) -> Option<Value> {
        let status = self.venue.sandbox.cli(&["status", "--json"]);
        if status.json()["error"]["code"] == "unknown_run" {
            return None;
        }
        let run = status.exits(0).json();
        assert!(
            run["damaged"].is_null(),
            "status found damage: {}",
            run["damaged"]
        );
        let length = ledger::length(&self.venue.sandbox);
        for task in run["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|task| task["status"] == "completed")
        {
            self.seen_completed
                .entry(text(&task["name"]).into())
                .or_insert(length);
        }
        Some(run)
    }
}

/// Pi takes its name for a title once it has started.
fn is_pi(command: &str) -> bool {
    command.contains("/bin/pi ") || command.trim_end() == "pi"
}
