//! Kills the parts of many runs at random moments, resumes each, and checks that nothing was lost or done twice.

mod checks;
mod git_calls;
mod injected_faults;
mod landing_checks;
mod ledger;
mod links;
mod pause;
mod plan;
mod random;
mod seeded_run;

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;

use self::git_calls::WorkStep;
use self::plan::{Plan, Role, Target};
use self::seeded_run::{KillRecord, SeededRun};
use crate::environment::{Mux, has_real_herdr};
use crate::interrupt;
use crate::support::sandbox::binary;

const PROGRESS_EVERY: usize = 20;

/// Kill supervisors, wrappers, agents and multiplexers at random, resume, and check that nothing is lost
#[derive(clap::Args)]
pub struct Args {
    /// How many runs
    #[arg(long, value_name = "N", default_value_t = 300)]
    runs: u64,
    /// The first run's seed; each later run takes the next number
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// How many runs at a time
    #[arg(long, value_name = "J", default_value = "2")]
    jobs: NonZeroUsize,
    /// Run the tasks on three other machines, and cut the links to them
    #[arg(long)]
    machines: bool,
}

struct Outcome {
    mux: Mux,
    with_pi: bool,
    with_worktrees: bool,
    isolates_writers: bool,
    with_landing: bool,
    with_pause: bool,
    with_fan_out: bool,
    kills: Vec<KillRecord>,
    failure: Option<String>,
}

/// Returns whether every run passed.
pub fn run(args: &Args) -> bool {
    if args.machines {
        return links::run(args);
    }
    let injected = injected_faults::test_the_checks();
    println!("the checks found all {injected} injected faults");
    let outcomes = try_seeds(args, try_seed, |outcome| outcome.failure.as_ref());
    print_summary(&outcomes);
    let all_passed = outcomes.iter().all(|outcome| outcome.failure.is_none());
    all_passed && !interrupt::was_requested()
}

/// Tries each seed, several at a time, and prints each failure as it is found.
fn try_seeds<T: Send>(
    args: &Args,
    try_seed: fn(u64) -> T,
    failure_of: fn(&T) -> Option<&String>,
) -> Vec<T> {
    let next_number = &AtomicU64::new(0);
    let (sender, finished) = mpsc::channel();
    let mut outcomes = Vec::new();
    std::thread::scope(|scope| {
        for sender in vec![sender; args.jobs.get()] {
            scope.spawn(move || {
                loop {
                    let number = next_number.fetch_add(1, Ordering::SeqCst);
                    if number >= args.runs {
                        return;
                    }
                    let outcome = try_seed(args.seed.wrapping_add(number));
                    // Ctrl-C reached the run too, so its outcome means nothing.
                    if interrupt::was_requested() || sender.send(outcome).is_err() {
                        return;
                    }
                }
            });
        }
        for outcome in finished {
            if let Some(failure) = failure_of(&outcome) {
                println!("{failure}\n");
            }
            outcomes.push(outcome);
            if outcomes.len() % PROGRESS_EVERY == 0 {
                eprintln!("{} of {} runs", outcomes.len(), args.runs);
            }
        }
    });
    outcomes
}

fn try_seed(seed: u64) -> Outcome {
    let mut run = SeededRun::new(Plan::from_seed(seed));
    let examined = catch_unwind(AssertUnwindSafe(|| {
        run.execute();
        checks::examine(&run)
    }));
    let mut faults = Vec::new();
    match examined {
        Ok(findings) => {
            for (fault, evidence) in findings {
                faults.push(format!("{fault:?}: {evidence}"));
            }
        }
        Err(panic) => {
            let message = panic.downcast_ref::<String>().cloned();
            faults.push(message.unwrap_or_else(|| "a panic".into()));
        }
    }
    Outcome {
        mux: run.plan.mux,
        with_pi: run.plan.tasks.iter().any(|task| task.is_pi),
        with_worktrees: run.plan.has_worktrees(),
        isolates_writers: run.plan.isolates_writers,
        with_landing: run.plan.landing.is_some(),
        with_pause: run.pause.is_some(),
        with_fan_out: run.plan.tasks.iter().any(|task| task.role == Role::Group),
        kills: run.kills.clone(),
        failure: (!faults.is_empty()).then(|| describe_failure(&run, seed, &faults)),
    }
}

fn describe_failure(run: &SeededRun, seed: u64, faults: &[String]) -> String {
    let evidence = keep_evidence(run, seed);
    format!(
        "FAILED seed {seed} ({}{}); try it again with: scripts/soak --seed {seed} --runs 1\n{}\n{}\n\
         its ledger, task file and project are in {}",
        run.plan.mux.name(),
        if run.plan.shell_launch {
            ", shell launch"
        } else {
            ""
        },
        faults.join("\n"),
        run.describe(),
        evidence.display(),
    )
}

/// Copies what a failed run left out of its sandbox, and returns the folder of the copies.
fn keep_evidence(run: &SeededRun, seed: u64) -> PathBuf {
    let folder = binary().with_file_name("soak").join(seed.to_string());
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    let kept = [
        "ledger",
        "git-calls",
        landing_checks::PASSED_TREES,
        "tasks.json",
        "added.json",
        "project",
    ]
    .map(|name| run.sandbox().root().join(name));
    Command::new("cp")
        .arg("-Rp")
        .args(kept.iter().filter(|path| path.exists()))
        .arg(&folder)
        .status()
        .unwrap();
    folder
}

fn print_summary(outcomes: &[Outcome]) {
    let runs = |counts: &dyn Fn(&Outcome) -> bool| {
        outcomes.iter().filter(|outcome| counts(outcome)).count()
    };
    let places = [Mux::Headless, Mux::Tmux, Mux::Herdr]
        .map(|mux| format!("{} {}", runs(&|outcome| outcome.mux == mux), mux.name()));
    let herdr = if has_real_herdr() { "real" } else { "stand-in" };
    println!(
        "runs: {} ({herdr}); {} with real Pi, {} with worktrees, {} with automatic isolation, {} landed, {} paused and added to, {} with a forEach",
        places.join(", "),
        runs(&|outcome| outcome.with_pi),
        runs(&|outcome| outcome.with_worktrees),
        runs(&|outcome| outcome.isolates_writers),
        runs(&|outcome| outcome.with_landing),
        runs(&|outcome| outcome.with_pause),
        runs(&|outcome| outcome.with_fan_out),
    );
    for target in [
        Target::Supervisor,
        Target::Wrapper,
        Target::Agent,
        Target::Multiplexer,
    ] {
        print_kills(&format!("{target:?} kills"), outcomes, |kill| {
            kill.target == Some(target)
        });
    }
    for step in WorkStep::ALL {
        let title = format!("Kills at the step {}", step.name());
        print_kills(&title, outcomes, |kill| kill.step == Some(step));
    }
    let failed = runs(&|outcome| outcome.failure.is_some());
    println!("soak: {} passed, {failed} failed", outcomes.len() - failed);
}

fn print_kills(title: &str, outcomes: &[Outcome], counts: impl Fn(&KillRecord) -> bool) {
    let all = outcomes.iter().flat_map(|outcome| &outcome.kills);
    let tried: Vec<_> = all.filter(|kill| counts(kill)).collect();
    let hits = tried.iter().filter(|kill| kill.hit).count();
    let in_resumes = tried
        .iter()
        .filter(|kill| kill.hit && kill.during_resume)
        .count();
    println!(
        "{title}: {hits} of {} hit, {in_resumes} of them during a resume",
        tried.len()
    );
}
