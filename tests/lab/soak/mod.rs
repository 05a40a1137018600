//! Kills the parts of many runs at random moments, resumes each, and checks that nothing was lost or done twice.

mod checks;
mod dice;
mod ledger;
mod plan;
mod planted;
mod trial;

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;

use self::plan::{Plan, Victim};
use self::trial::{Blow, Trial};
use crate::interrupt;
use crate::support::sandbox::binary;
use crate::venue::Mux;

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
}

struct Outcome {
    mux: Mux,
    with_pi: bool,
    blows: Vec<Blow>,
    failure: Option<String>,
}

pub fn run(args: &Args) -> bool {
    println!(
        "the checks found all {} planted faults",
        planted::prove_checks()
    );
    let (taken, (sender, finished)) = (&AtomicU64::new(0), mpsc::channel());
    let mut outcomes = Vec::new();
    std::thread::scope(|scope| {
        for sender in vec![sender; args.jobs.get()] {
            scope.spawn(move || {
                let numbers = std::iter::repeat_with(|| taken.fetch_add(1, Ordering::SeqCst));
                for number in numbers.take_while(|number| *number < args.runs) {
                    let outcome = try_seed(args.seed.wrapping_add(number));
                    // Ctrl-C reached the run too, so its outcome means nothing.
                    if interrupt::came() || sender.send(outcome).is_err() {
                        return;
                    }
                }
            });
        }
        for outcome in finished {
            outcome
                .failure
                .iter()
                .for_each(|failure| println!("{failure}\n"));
            outcomes.push(outcome);
            if outcomes.len() % PROGRESS_EVERY == 0 {
                eprintln!("{} of {} runs", outcomes.len(), args.runs);
            }
        }
    });
    summarise(&outcomes) && !interrupt::came()
}

fn try_seed(seed: u64) -> Outcome {
    let mut trial = Trial::new(Plan::from_seed(seed));
    let examined = catch_unwind(AssertUnwindSafe(|| {
        trial.play();
        checks::examine(&trial)
    }));
    let faults: Vec<String> = match examined {
        Ok(findings) => findings
            .iter()
            .map(|(fault, evidence)| format!("{fault:?}: {evidence}"))
            .collect(),
        Err(panic) => vec![
            panic
                .downcast_ref::<String>()
                .map_or("a panic".into(), String::clone),
        ],
    };
    let failure = (!faults.is_empty()).then(|| {
        format!(
            "FAILED seed {seed} ({}{}); try it again with: scripts/soak --seed {seed} --runs 1\n{}\n{}\n\
             its ledger, task file and project are in {}",
            trial.plan.mux.name(),
            if trial.plan.shell_launch { ", shell launch" } else { "" },
            faults.join("\n"),
            trial.account(),
            keep_evidence(&trial, seed).display(),
        )
    });
    let with_pi = trial.plan.tasks.iter().any(|task| task.is_pi);
    Outcome {
        mux: trial.plan.mux,
        with_pi,
        blows: trial.blows.clone(),
        failure,
    }
}

fn keep_evidence(trial: &Trial, seed: u64) -> PathBuf {
    let folder = binary().with_file_name("soak").join(seed.to_string());
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    let kept =
        ["ledger", "tasks.json", "project"].map(|name| trial.venue.sandbox.root().join(name));
    Command::new("cp")
        .arg("-Rp")
        .args(kept.iter().filter(|path| path.exists()))
        .arg(&folder)
        .status()
        .unwrap();
    folder
}

fn summarise(outcomes: &[Outcome]) -> bool {
    let runs = |counts: &dyn Fn(&Outcome) -> bool| {
        outcomes.iter().filter(|outcome| counts(outcome)).count()
    };
    let places = [Mux::Headless, Mux::Tmux, Mux::Herdr]
        .map(|mux| format!("{} {}", runs(&|outcome| outcome.mux == mux), mux.name()));
    let herdr = if crate::venue::has_real_herdr() {
        "real"
    } else {
        "stand-in"
    };
    println!(
        "runs: {} ({herdr}); {} with real Pi",
        places.join(", "),
        runs(&|outcome| outcome.with_pi)
    );
    for victim in [
        Victim::Supervisor,
        Victim::Wrapper,
        Victim::Agent,
        Victim::Multiplexer,
    ] {
        let tried = outcomes
            .iter()
            .flat_map(|outcome| &outcome.blows)
            .filter(|blow| blow.victim == victim);
        let hits = tried.clone().filter(|blow| blow.hit);
        println!(
            "{victim:?} kills: {} of {} hit, {} of them during a resume",
            hits.clone().count(),
            tried.count(),
            hits.filter(|blow| blow.during_resume).count()
        );
    }
    let failed = runs(&|outcome| outcome.failure.is_some());
    println!("soak: {} passed, {failed} failed", outcomes.len() - failed);
    failed == 0
}
