//! Finds out which functions ordinary runs use, for `build/function-order.txt`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use clap::ValueEnum;
use itertools::Itertools;
use serde_json::json;

use crate::environment::{Environment, Mux};
use crate::support::model::Step;
use crate::support::sandbox::Sandbox;

/// Long enough for the timers of a wrapper and a supervisor to fire.
const MODEL_DELAY: Duration = Duration::from_secs(3);

/// Write the functions that ordinary runs use, as Valgrind sees them in a binary that has its symbols
#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
}

/// The runs that are traced. The plainest comes first, so that its functions are closest together.
#[derive(Clone, Copy, ValueEnum)]
pub enum Workload {
    Reading,
    Landing,
}

impl Workload {
    /// Does the work once in each multiplexer.
    pub fn run(self) {
        for mux in [Mux::Headless, Mux::Tmux, Mux::Herdr] {
            let environment = Environment::open(mux);
            match self {
                Self::Reading => run_readers(&environment.sandbox),
                Self::Landing => run_and_land(&environment.sandbox),
            }
        }
    }
}

fn run_readers(sandbox: &Sandbox) {
    let steps = [
        Step::bash("cat README.md").after(MODEL_DELAY),
        Step::report("Read", "Read."),
    ];
    sandbox.model.script("READ", steps);
    let tasks = sandbox.tasks(json!({ "concurrency": 2, "tasks": [
        { "name": "agent", "agent": "explorer", "prompt": "READ" },
        { "name": "first", "command": ["true"] },
        { "name": "second", "command": ["true"], "needs": ["first"] },
    ] }));
    sandbox.cli(&["run", &tasks]).exits(0);
}

fn run_and_land(sandbox: &Sandbox) {
    let steps = [
        Step::bash("echo done > new.txt").after(MODEL_DELAY),
        Step::report("Written", "Written."),
    ];
    sandbox.model.script("WRITE", steps);
    let tasks = sandbox.tasks(json!([{ "prompt": "WRITE", "gate": "test -f new.txt" }]));
    sandbox.cli(&["run", &tasks, "--land"]).exits(0);
}

pub fn write(Args { file }: &Args) {
    let mut ordered = Vec::new();
    for workload in Workload::value_variants() {
        let traces = trace(*workload);
        // A run has many wrappers and only one supervisor, so the wrappers' functions come first.
        ordered.extend(functions_of("internal", &traces));
        ordered.extend(functions_of("run", &traces));
    }
    let lines: Vec<_> = ordered.into_iter().unique().collect();
    fs::write(file, lines.join("\n") + "\n").unwrap();
    println!("{} now names {} functions", file.display(), lines.len());
}

/// Runs a workload under Valgrind, and returns what that wrote about each process.
fn trace(workload: Workload) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let name = workload.to_possible_value().unwrap();
    let status = Command::new("valgrind")
        .args(["--tool=callgrind", "--demangle=no", "--vgdb=no"])
        .arg("--trace-children=yes")
        .arg("--trace-children-skip=*/git,*/node,*/pi")
        // Otherwise tmux's server keeps the stderr of its first client open, and that call never ends.
        .arg("--log-file=/dev/null")
        .arg(format!(
            "--callgrind-out-file={}/%p",
            folder.path().display()
        ))
        .arg(std::env::current_exe().unwrap())
        .args(["workload", name.get_name()])
        .status()
        .unwrap();
    assert!(status.success(), "the workload failed");
    let files = fs::read_dir(folder.path()).unwrap();
    files.map(|file| read(&file.unwrap().path())).collect()
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}

/// The patterns of all the Rust functions that the product ran as `subcommand`.
fn functions_of(subcommand: &str, traces: &[String]) -> BTreeSet<String> {
    let command = format!("/herdr-subagents {subcommand} ");
    let mut functions = BTreeSet::new();
    for trace in traces {
        let command_line = trace.lines().find(|line| line.starts_with("cmd:"));
        if command_line.is_some_and(|line| line.contains(&command)) {
            functions.extend(trace.lines().filter_map(function_in).filter_map(pattern));
        }
    }
    assert!(
        !functions.is_empty(),
        "Valgrind saw no function of `{subcommand}`; is the binary stripped?"
    );
    functions
}

/// The symbol in a line such as `fn=(12) NAME` or `cfn=(12) NAME'2`. The last number marks a recursive call.
fn function_in(line: &str) -> Option<&str> {
    let (key, symbol) = line.split_once(") ")?;
    let is_function = key.starts_with("fn=") || key.starts_with("cfn=");
    symbol.split('\'').next().filter(|_| is_function)
}

/// A Rust symbol with `*` for its hashes, which differ from one build to the next. `None` for a function of C.
fn pattern(symbol: &str) -> Option<String> {
    if symbol.starts_with("_ZN") {
        // The older form of a symbol ends in `17h` and its hash.
        let (path, _hash) = symbol.rsplit_once("17h")?;
        Some(format!("{path}17h*"))
    } else if symbol.starts_with("_R") {
        // The standard library has the newer form, in which each crate has a hash between `Cs` and `_`.
        let mut parts = symbol.split("Cs");
        let start = parts.next()?;
        let crates = parts.map(|part| part.split_once('_').map_or(part, |(_hash, rest)| rest));
        Some(std::iter::once(start).chain(crates).join("Cs*"))
    } else {
        None
    }
}
