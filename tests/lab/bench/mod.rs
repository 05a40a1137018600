//! What orchestration costs. Each figure is measured in turns with its baseline, and medians are compared.

mod bare;
mod batch;
mod cancel;
mod chain;
mod fan_out;
mod hand_off;
mod herdr_commands;
mod history;
mod idle;
mod landing;
mod machines;
mod monitor;
mod runners;
mod sandbox;
mod scale;
mod table;
mod terminal;
mod tool_rules;
mod whole_job;
mod worktrees;

use std::process::{Command, Stdio};
use std::time::Instant;

use clap::ValueEnum;
use serde_json::{Value, json};

use crate::environment::{Mux, has_real_herdr};
use crate::interrupt;
use crate::support::model::Step;
use crate::support::sandbox::Sandbox;

/// Measure what orchestration costs, each figure beside its baseline; a missed target does not fail
#[derive(clap::Args)]
#[command(after_help = "If HERDR_TEST_BIN names a real Herdr, it is measured too.")]
pub struct Args {
    /// All of them by default
    #[arg(value_name = "NAME")]
    names: Vec<Benchmark>,
    /// For `runners`: measure only this one
    #[arg(long, value_name = "NAME")]
    runner: Option<String>,
    /// Small sizes and no repeats: shows that the benchmarks work, and measures nothing worth quoting
    #[arg(long)]
    quick: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Benchmark {
    /// One-step Pi tasks against bare Pis
    Batch,
    /// From one task's report to the next one's first request
    HandOff,
    /// One task of each built-in runner against its bare program
    Runners,
    /// Many command tasks
    Scale,
    /// Processor time and memory while children wait
    Idle,
    /// `history` and `status` with many runs on disk
    History,
    /// `cancel` against closing panes
    Cancel,
    /// Writers in worktrees against Git and `cp`
    Worktrees,
    /// Writing items in their slots' worktrees against a new worktree for each
    WritingItems,
    /// Many items of one `forEach`
    ManyItems,
    /// The supervisor's processor time for a long chain of `needs`
    Chain,
    /// Gate runs and time to land many branches
    Landing,
    /// What the sandbox adds to a launch
    Sandbox,
    /// What tool rules add to a tool call
    ToolRules,
    /// Tasks on other machines, over sshd on loopback
    Machines,
    /// Three agents, their gates and the landing, in a lived-in repository
    WholeJob,
}

struct Setup {
    muxes: Vec<Mux>,
    runner: Option<String>,
    quick: bool,
}

impl Setup {
    fn size(&self, full: usize, quick: usize) -> usize {
        if self.quick { quick } else { full }
    }

    /// The numbers of the repeats, for as long as nobody has pressed Ctrl-C.
    fn repeats(&self, full: usize) -> impl Iterator<Item = usize> {
        (0..self.size(full, 1)).inspect(|_| assert!(!interrupt::was_requested(), "interrupted"))
    }
}

pub fn run(args: &Args) {
    assert!(
        args.runner.is_none() || args.names == [Benchmark::Runners],
        "`--runner` goes only with the benchmark `runners`"
    );
    let mut muxes = vec![Mux::Tmux, Mux::Headless];
    if has_real_herdr() {
        muxes.push(Mux::Herdr);
    }
    let setup = Setup {
        muxes,
        runner: args.runner.clone(),
        quick: args.quick,
    };
    table::print_head(args.quick);
    for benchmark in Benchmark::value_variants() {
        if args.names.is_empty() || args.names.contains(benchmark) {
            let rows = match benchmark {
                Benchmark::Batch => batch::measure(&setup),
                Benchmark::HandOff => hand_off::measure(&setup),
                Benchmark::Runners => runners::measure(&setup),
                Benchmark::Scale => scale::measure(&setup),
                Benchmark::Idle => idle::measure(&setup),
                Benchmark::History => history::measure(&setup),
                Benchmark::Cancel => cancel::measure(&setup),
                Benchmark::Worktrees => worktrees::measure(&setup),
                Benchmark::WritingItems => fan_out::measure_writing(&setup),
                Benchmark::ManyItems => fan_out::measure_many(&setup),
                Benchmark::Chain => chain::measure(&setup),
                Benchmark::Landing => landing::measure(&setup),
                Benchmark::Sandbox => sandbox::measure(&setup),
                Benchmark::ToolRules => tool_rules::measure(&setup),
                Benchmark::Machines => machines::measure(&setup),
                Benchmark::WholeJob => whole_job::measure(&setup),
            };
            for row in rows {
                row.print();
            }
        }
    }
}

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// Runs a command, which must succeed, to its end. Unlike the tests' helpers, this neither polls nor gives up.
fn complete(command: &mut Command) {
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// A task file of `count` Pi tasks that each take `step`, and the marker of their requests.
fn pi_tasks(sandbox: &Sandbox, count: usize, concurrency: usize, step: Step) -> (String, String) {
    let marker = format!("BENCH-{}", uuid::Uuid::new_v4());
    sandbox.model.script(&marker, vec![step; count]);
    let task = json!({ "agent": "explorer", "prompt": marker });
    (task_file(sandbox, count, concurrency, &task), marker)
}

fn task_file(sandbox: &Sandbox, count: usize, concurrency: usize, task: &Value) -> String {
    let named = (1..=count).map(|number| {
        let mut task = task.clone();
        task["name"] = format!("task-{number}").into();
        task
    });
    sandbox.tasks(json!({ "concurrency": concurrency, "tasks": named.collect::<Value>() }))
}

fn report() -> Step {
    Step::report("Done", "Done.")
}

/// Fills the caches of Pi and of our extension, as a first use would have.
fn warm_up(sandbox: &Sandbox) {
    let (tasks, _) = pi_tasks(sandbox, 1, 1, report());
    complete(&mut sandbox.command(&["run", &tasks]));
}

/// Does `work` `count` times, `at_a_time` at once, each starting as soon as another has ended.
fn in_slots(count: usize, at_a_time: usize, work: impl Fn(usize) + Sync) {
    let queue = std::sync::Mutex::new(0..count);
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..at_a_time {
            scope.spawn(|| {
                while let Some(number) = next() {
                    work(number);
                }
            });
        }
    });
}
