//! What a seed stands for: the tasks, and the kills.

use std::time::Duration;

use serde_json::{Value, json};

use super::dice::Dice;
use crate::support::model::Step;
use crate::support::sandbox::Sandbox;
use crate::venue::Mux;

#[derive(Debug)]
pub struct Plan {
    pub mux: Mux,
    pub shell_launch: bool,
    pub in_background: bool,
    pub concurrency: usize,
    pub tasks: Vec<Task>,
    pub strikes: Vec<Strike>,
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
    pub straggler: bool,
    pub writes: bool,
    pub worktree: bool,
    pub gate: bool,
    pub retries: usize,
    pub needs: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Victim {
    Supervisor,
    Wrapper,
    Agent,
    Multiplexer,
}

#[derive(Debug)]
pub struct Strike {
    /// How many `resume`s are started first, if no supervisor lives.
    pub resumes: usize,
    /// The moment is counted in ledger lines and then in time, so that it falls mid-run at any machine's speed.
    pub after_lines: usize,
    pub delay: Duration,
    pub victim: Victim,
    /// Chooses among several wrappers or agents.
    pub choice: usize,
}

impl Plan {
    pub fn from_seed(seed: u64) -> Self {
        let dice = &mut Dice(seed);
        let mux = dice.pick(&[Mux::Headless, Mux::Tmux, Mux::Tmux, Mux::Herdr, Mux::Herdr]);
        let with_pi = dice.percent(10);
        let mut victims = vec![Victim::Supervisor; 2];
        // Where only supervisors die, the checks can ask for more: that nothing at all is repeated.
        if dice.percent(75) {
            victims.extend([Victim::Wrapper, Victim::Agent]);
            victims.extend((mux != Mux::Headless).then_some(Victim::Multiplexer));
        }
        Self {
            mux,
            shell_launch: mux == Mux::Herdr && dice.percent(25),
            in_background: dice.percent(20),
            concurrency: dice.roll(2..=4),
            tasks: (0..dice.roll(5..=8))
                .map(|index| Task::roll(dice, index, with_pi))
                .collect(),
            strikes: (0..dice.roll(2..=6))
                .map(|_| Strike::roll(dice, &victims))
                .collect(),
        }
    }

    pub fn task(&self, name: &str) -> &Task {
        self.tasks
            .iter()
            .find(|task| task.name == name)
            .expect("the plan names every task")
    }

    /// Prepares the project and the model, and returns the task file.
    pub fn install(&self, sandbox: &Sandbox) -> String {
        sandbox.install_script("work", include_str!("work.sh"));
        // Given as a default, a concurrency above 1 makes writers take turns and is not refused.
        let launch = if self.shell_launch { "shell" } else { "direct" };
        let settings = json!({ "defaultConcurrency": self.concurrency, "launch": launch });
        sandbox.commit(".pi/herdr-subagents.json", &settings.to_string());
        self.tasks
            .iter()
            .filter(|task| task.is_pi)
            .for_each(|task| task.script_model(sandbox));
        sandbox.tasks(self.tasks.iter().map(Task::to_json).collect())
    }
}

impl Task {
    fn roll(dice: &mut Dice, index: usize, with_pi: bool) -> Self {
        let is_pi = with_pi && (index == 0 || dice.percent(30));
        // A retry waits a second, so few tasks need one.
        let flaky = !is_pi && dice.percent(4);
        let worktree = dice.percent(15);
        Self {
            name: format!("t{}", index + 1),
            ticks: dice.roll(1..=6),
            reports: !is_pi && dice.percent(50),
            straggler: dice.percent(30),
            writes: worktree || dice.percent(25),
            gate: dice.percent(20),
            retries: usize::from(flaky || dice.percent(25)),
            needs: (index > 0 && dice.percent(25)).then(|| format!("t{}", dice.roll(1..=index))),
            is_pi,
            flaky,
            worktree,
        }
    }

    pub fn marker(&self) -> String {
        format!("SOAK-{}", self.name)
    }

    fn command(&self) -> String {
        let habits = [
            (self.reports, " reports"),
            (self.flaky, " flaky"),
            (self.straggler, " straggler"),
            (self.writes, " writes"),
        ];
        let habits: String = habits
            .into_iter()
            .filter_map(|(has, habit)| has.then_some(habit))
            .collect();
        format!("exec work {} {}{habits}", self.name, self.ticks)
    }

    /// Pi does the same work in a shell call, and reports once its conversation holds the outcome.
    fn script_model(&self, sandbox: &Sandbox) {
        let command = self.command();
        let step = Step::with(move |request| {
            match request
                .tool_results
                .iter()
                .find(|output| output.starts_with("result of"))
            {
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

impl Strike {
    fn roll(dice: &mut Dice, victims: &[Victim]) -> Self {
        let victim = dice.pick(victims);
        Self {
            resumes: dice
                .pick(&[0, 0, 1, 1, 2])
                .max(usize::from(victim == Victim::Supervisor)),
            after_lines: dice.pick(&[0, 0, 1, 2, 4, 8]),
            delay: Duration::from_millis(dice.roll(0..=80) as u64),
            victim,
            choice: dice.roll(0..=11),
        }
    }
}
