//! What a seed stands for: the tasks, and the kills.

use std::time::Duration;

use serde_json::{Value, json};

use super::git_calls::{self, WorktreeStep};
use super::random::Random;
use crate::environment::Mux;
use crate::support::model::Step;
use crate::support::sandbox::Sandbox;

/// The share of runs for which [`Plan::isolates_writers`] holds.
const ISOLATING_PERCENT: usize = 30;
const SETTINGS_FILE: &str = ".pi/herdr-subagents.json";

#[derive(Debug)]
pub struct Plan {
    pub mux: Mux,
    pub shell_launch: bool,
    pub in_background: bool,
    pub concurrency: usize,
    /// The project is the lived-in one, and the task file asks for the concurrency, so that writers which could
    /// overlap get worktrees. Otherwise the concurrency is only a default, and they take turns.
    pub isolates_writers: bool,
    pub tasks: Vec<Task>,
    pub kills: Vec<PlannedKill>,
}

#[derive(Debug, Default)]
pub struct Task {
    pub name: String,
    pub ticks: usize,
    pub is_pi: bool,
    /// Calls `report`, and does not leave the matter to its exit code.
    pub reports: bool,
    /// Fails its first attempt.
    pub flaky: bool,
    /// Starts a background process that only the product will end.
    pub leaves_process: bool,
    pub writes: bool,
    /// Has `"worktree": true`.
    pub worktree: bool,
    pub gate: bool,
    pub retries: usize,
    pub needs: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Supervisor,
    Wrapper,
    Agent,
    Multiplexer,
}

#[derive(Debug)]
pub struct PlannedKill {
    /// How many `resume`s are started first, if no supervisor lives.
    pub resumes: usize,
    pub trigger: Trigger,
    /// The time from the trigger to the kill.
    pub delay: Duration,
}

/// What a kill waits for, and whom it hits. Waiting for progress puts it mid-run at any machine's speed.
#[derive(Debug, Clone, Copy)]
pub enum Trigger {
    /// The ledger grows by `lines`. `choice` chooses among several wrappers or agents.
    Ledger {
        lines: usize,
        target: Target,
        choice: usize,
    },
    /// Git is next called for `step`. Its caller is killed, and Git too if `with_git`, as in a power cut.
    Worktree { step: WorktreeStep, with_git: bool },
}

impl Plan {
    pub fn from_seed(seed: u64) -> Self {
        let random = &mut Random(seed);
        let mux = random.pick(&[Mux::Headless, Mux::Tmux, Mux::Tmux, Mux::Herdr, Mux::Herdr]);
        let with_pi = random.percent(10);
        let mut targets = vec![Target::Supervisor; 2];
        // Where only supervisors die, the checks can ask for more: that nothing at all is repeated.
        if random.percent(75) {
            targets.extend([Target::Wrapper, Target::Agent]);
            if mux != Mux::Headless {
                targets.push(Target::Multiplexer);
            }
        }
        let mut plan = Self {
            mux,
            shell_launch: mux == Mux::Herdr && random.percent(25),
            in_background: random.percent(20),
            concurrency: random.in_range(2..=4),
            isolates_writers: random.percent(ISOLATING_PERCENT),
            tasks: Vec::new(),
            kills: Vec::new(),
        };
        let worktree_percent = random.pick(&[0, 15, 50]);
        let writer_percent = if plan.isolates_writers { 60 } else { 25 };
        for index in 0..random.in_range(5..=8) {
            let mut task = Task::random(random, index, with_pi);
            task.worktree = random.percent(worktree_percent);
            task.writes = task.worktree || random.percent(writer_percent);
            plan.tasks.push(task);
        }
        for _ in 0..random.in_range(2..=6) {
            let kill = if plan.has_worktrees() && random.percent(40) {
                PlannedKill::at_worktree_step(random)
            } else {
                PlannedKill::after_progress(random, &targets)
            };
            plan.kills.push(kill);
        }
        // A kill whose moment has passed would wait for the run's end, and so waste all the kills after it.
        plan.kills.sort_by_key(|kill| match kill.trigger {
            Trigger::Worktree {
                step: WorktreeStep::Make,
                ..
            } => 0,
            Trigger::Worktree {
                step: WorktreeStep::Remove,
                ..
            } => 2,
            _ => 1,
        });
        plan
    }

    pub fn task(&self, name: &str) -> &Task {
        self.tasks
            .iter()
            .find(|task| task.name == name)
            .expect("the plan names every task")
    }

    pub fn has_worktrees(&self) -> bool {
        let gets_one = |task: &Task| task.worktree || self.isolates_writers && task.writes;
        self.tasks.iter().any(gets_one)
    }

    pub fn new_sandbox(&self) -> Sandbox {
        if self.isolates_writers {
            Sandbox::lived_in()
        } else {
            Sandbox::new()
        }
    }

    /// Prepares the project and the model, and returns the task file.
    pub fn install(&self, sandbox: &Sandbox) -> String {
        sandbox.install_script("work", include_str!("work.sh"));
        let launch = if self.shell_launch { "shell" } else { "direct" };
        let settings = json!({ "defaultConcurrency": self.concurrency, "launch": launch });
        sandbox.write(SETTINGS_FILE, settings.to_string());
        sandbox.git(&["add", SETTINGS_FILE]);
        // Naming the file keeps what the user has staged out of the commit.
        sandbox.git(&["commit", "--message", "Add settings", "--", SETTINGS_FILE]);
        if self.has_worktrees() {
            git_calls::start_logging(sandbox);
        }
        for task in &self.tasks {
            if task.is_pi {
                task.script_model(sandbox);
            }
        }
        let tasks: Value = self.tasks.iter().map(Task::to_json).collect();
        let mut file = json!({ "tasks": tasks });
        if self.isolates_writers {
            file["concurrency"] = self.concurrency.into();
        }
        sandbox.tasks(file)
    }
}

impl Task {
    /// A reader with no worktree.
    fn random(random: &mut Random, index: usize, with_pi: bool) -> Self {
        let is_pi = with_pi && (index == 0 || random.percent(30));
        // A retry waits a second, so few tasks need one.
        let flaky = !is_pi && random.percent(4);
        let has_need = index > 0 && random.percent(25);
        Self {
            name: format!("t{}", index + 1),
            ticks: random.in_range(1..=6),
            reports: !is_pi && random.percent(50),
            leaves_process: random.percent(30),
            gate: random.percent(20),
            retries: usize::from(flaky || random.percent(25)),
            needs: has_need.then(|| format!("t{}", random.in_range(1..=index))),
            is_pi,
            flaky,
            ..Self::default()
        }
    }

    /// The prompt by which the scripted model knows this task.
    pub fn marker(&self) -> String {
        format!("SOAK-{}", self.name)
    }

    fn command(&self) -> String {
        let mut command = format!("exec work {} {}", self.name, self.ticks);
        for (is_wanted, option) in [
            (self.reports, " reports"),
            (self.flaky, " flaky"),
            (self.leaves_process, " leaves-process"),
            (self.writes, " writes"),
        ] {
            if is_wanted {
                command += option;
            }
        }
        command
    }

    /// Pi does the same work in a shell call, and reports once its conversation holds the outcome.
    fn script_model(&self, sandbox: &Sandbox) {
        let command = self.command();
        let step = Step::with(move |request| {
            let mut outputs = request.tool_results.iter();
            match outputs.find(|output| output.starts_with("result of")) {
                Some(output) => Step::report("done", output),
                None => Step::bash(&command),
            }
        });
        sandbox.model.script(&self.marker(), vec![step; 50]);
    }

    fn to_json(&self) -> Value {
        json!({
            "name": self.name,
            "prompt": self.is_pi.then(|| self.marker()),
            "command": (!self.is_pi).then(|| self.command()),
            "access": if self.writes { "write" } else { "read" },
            "worktree": self.worktree.then_some(true),
            "gate": self.gate.then(|| format!("exec work {} 2 gate", self.name)),
            "retries": self.retries,
            "needs": self.needs.as_slice(),
        })
    }
}

impl PlannedKill {
    fn after_progress(random: &mut Random, targets: &[Target]) -> Self {
        let target = random.pick(targets);
        let mut resumes = random.pick(&[0, 0, 1, 1, 2]);
        if target == Target::Supervisor {
            // There must be one to kill.
            resumes = resumes.max(1);
        }
        Self {
            resumes,
            trigger: Trigger::Ledger {
                lines: random.pick(&[0, 0, 1, 2, 4, 8]),
                target,
                choice: random.in_range(0..=11),
            },
            delay: Duration::from_millis(random.in_range(0..=80) as u64),
        }
    }

    fn at_worktree_step(random: &mut Random) -> Self {
        Self {
            resumes: random.pick(&[1, 1, 2]),
            trigger: Trigger::Worktree {
                step: random.pick(&WorktreeStep::ALL),
                with_git: random.percent(50),
            },
            // The real Git starts after 40 ms.
            delay: Duration::from_millis(random.in_range(0..=60) as u64),
        }
    }
}
