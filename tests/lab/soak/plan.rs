//! What a seed stands for: the tasks, and the kills.

use std::time::Duration;

use serde_json::{Value, json};

use super::git_calls::{self, WorkStep};
use super::pause::PlannedPause;
use super::random::Random;
use crate::environment::Mux;
use crate::support::model::Step;
use crate::support::sandbox::Sandbox;

/// The share of runs for which [`Plan::isolates_writers`] holds.
const ISOLATING_PERCENT: usize = 30;
/// The share of runs with worktrees that are landed.
const LANDING_PERCENT: usize = 70;
/// The share of runs that are paused and added to.
const PAUSING_PERCENT: usize = 50;
/// The share of runs with a `forEach` over another task's data.
const FAN_OUT_PERCENT: usize = 30;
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
    pub landing: Option<PlannedLanding>,
    pub pause: Option<PlannedPause>,
}

/// How a run's branches are landed.
#[derive(Debug)]
pub struct PlannedLanding {
    /// By `run --land`, and not by a `land` of its own.
    pub with_run: bool,
    /// The current branch, or one that is not checked out.
    pub target: &'static str,
    /// The task on whose edits the gate fails.
    pub bad_task: Option<String>,
    pub kills: Vec<PlannedKill>,
}

/// A task's part in a fan-out.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Role {
    #[default]
    Plain,
    /// Its report lists the numbers from 1 to this.
    Lister(usize),
    /// It has a `forEach` over that list, and never runs.
    Group,
    /// The product makes it, so it is in no file.
    Item,
}

#[derive(Debug, Clone, Default)]
pub struct Task {
    pub name: String,
    pub role: Role,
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
    Git { step: WorkStep, with_git: bool },
    /// A landing's gate next begins.
    Gate { target: Target },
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
            landing: None,
            pause: None,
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
                PlannedKill::at_git_call(random)
            } else {
                PlannedKill::after_progress(random, &targets)
            };
            plan.kills.push(kill);
        }
        // A kill whose moment has passed would wait for the run's end, and so waste all the kills after it.
        plan.kills.sort_by_key(|kill| match kill.trigger {
            Trigger::Git {
                step: WorkStep::Make,
                ..
            } => 0,
            Trigger::Git {
                step: WorkStep::Remove,
                ..
            } => 2,
            _ => 1,
        });
        if plan.has_worktrees() && random.percent(LANDING_PERCENT) {
            plan.landing = Some(PlannedLanding::random(random, &plan.tasks));
        }
        if random.percent(FAN_OUT_PERCENT) {
            plan.add_fan_out(random);
        }
        if random.percent(PAUSING_PERCENT) {
            plan.pause = Some(PlannedPause::random(random, &plan));
        }
        plan
    }

    fn add_fan_out(&mut self, random: &mut Random) {
        let count = random.in_range(2..=5);
        let lister = Task {
            name: "list".into(),
            role: Role::Lister(count),
            reports: true,
            ..Task::default()
        };
        let group = Task {
            name: "each".into(),
            role: Role::Group,
            ticks: random.in_range(1..=3),
            reports: random.percent(50),
            leaves_process: random.percent(30),
            // Writing items always get worktrees.
            writes: self.has_worktrees(),
            needs: Some(lister.name.clone()),
            ..Task::default()
        };
        for number in 1..=count {
            self.tasks.push(Task {
                name: format!("{}.{number}", group.name),
                role: Role::Item,
                ..group.clone()
            });
        }
        self.tasks.splice(0..0, [lister, group]);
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
        let mut settings = json!({ "defaultConcurrency": self.concurrency, "launch": launch });
        if let Some(landing) = &self.landing {
            sandbox.install_script("landing-gate", include_str!("gate.sh"));
            let bad_task = landing.bad_task.as_deref().unwrap_or_default();
            settings["landGate"] = format!("exec landing-gate {bad_task}").into();
        }
        sandbox.write(SETTINGS_FILE, settings.to_string());
        sandbox.git(&["add", SETTINGS_FILE]);
        // Naming the file keeps what the user has staged out of the commit.
        sandbox.git(&["commit", "--message", "Add settings", "--", SETTINGS_FILE]);
        if let Some(landing) = &self.landing
            && landing.target != "main"
        {
            sandbox.git(&["branch", landing.target]);
        }
        if self.has_worktrees() {
            git_calls::start_logging(sandbox);
        }
        for task in &self.tasks {
            if task.is_pi {
                task.script_model(sandbox);
            }
        }
        let written = self.tasks.iter().filter(|task| task.role != Role::Item);
        let tasks: Value = written.map(Task::to_json).collect();
        let mut file = json!({ "tasks": tasks });
        if self.isolates_writers {
            file["concurrency"] = self.concurrency.into();
        }
        sandbox.tasks(file)
    }
}

impl Task {
    /// A reader with no worktree.
    pub fn random(random: &mut Random, index: usize, with_pi: bool) -> Self {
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
        let name = &self.name;
        let ticks = self.ticks;
        let mut command = match self.role {
            Role::Lister(count) => format!("ITEMS=$(seq -s , {count}) exec work {name} {ticks}"),
            Role::Group => format!("exec work {name}.$ITEM {ticks}"),
            Role::Plain | Role::Item => format!("exec work {name} {ticks}"),
        };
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

    pub fn to_json(&self) -> Value {
        let is_group = self.role == Role::Group;
        json!({
            "forEach": is_group.then_some("{{tasks.list.data.items}}"),
            "env": is_group.then(|| json!({ "ITEM": "{{item}}" })),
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

impl PlannedLanding {
    fn random(random: &mut Random, tasks: &[Task]) -> Self {
        let with_run = random.percent(35);
        let writers: Vec<&Task> = tasks.iter().filter(|task| task.writes).collect();
        // Only `land` has `--no-resolve` and `--into`.
        let has_bad_task = !with_run && random.percent(30);
        let is_elsewhere = !with_run && random.percent(25);
        let mut kills = Vec::new();
        for step in WorkStep::ALL {
            let percent = if step == WorkStep::Move { 70 } else { 35 };
            if random.percent(percent) {
                kills.push(PlannedKill::in_landing(random, step));
            }
        }
        Self {
            with_run,
            target: if is_elsewhere { "release" } else { "main" },
            bad_task: has_bad_task.then(|| random.pick(&writers).name.clone()),
            kills,
        }
    }
}

impl PlannedKill {
    fn in_landing(random: &mut Random, step: WorkStep) -> Self {
        let trigger = if step == WorkStep::Gate {
            Trigger::Gate {
                target: random.pick(&[Target::Supervisor, Target::Wrapper]),
            }
        } else {
            Trigger::Git {
                step,
                with_git: random.percent(60),
            }
        };
        Self {
            resumes: random.pick(&[1, 1, 2]),
            trigger,
            delay: Duration::from_millis(random.in_range(0..=120) as u64),
        }
    }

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

    fn at_git_call(random: &mut Random) -> Self {
        Self {
            resumes: random.pick(&[1, 1, 2]),
            trigger: Trigger::Git {
                step: random.pick(&WorkStep::OF_WORKTREES),
                with_git: random.percent(50),
            },
            // The real Git starts after 20 ms.
            delay: Duration::from_millis(random.in_range(0..=60) as u64),
        }
    }
}
