//! What is asked of a machine apart from running an attempt.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use itertools::Itertools;

use super::naming;
use super::progress::RemoteProgress;
use crate::executor::remote::channel::out_of_turn;
use crate::executor::remote::link::{BackOff, Link};
use crate::executor::remote::protocol::{AttemptAddress, FromMachine, Job, pack_name};
use crate::executor::remote::transfer::FileReceiver;
use crate::git::{Git, is_object_name};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::id::Id;
use crate::model::machine::Machine;
use crate::model::spec::TaskSpec;
use crate::process::cancel::CancelToken;
use crate::process::{background, in_parallel};
use crate::store::AttemptDir;
use crate::workspace::branch::Position;

const CANCEL_POLL: Duration = Duration::from_millis(500);

/// Fails if one of the tasks has no machine that answers, or if a machine that answers lacks what its tasks need.
pub fn check_machines(tasks: &[&TaskSpec]) -> Result<()> {
    let listed = tasks.iter().flat_map(|task| &task.machines);
    let machines: Vec<_> = listed
        .filter(|machine| machine.is_remote())
        .unique_by(|machine| &machine.name)
        .collect();
    let outcomes = in_parallel(&machines, |machine| check_machine(machine, tasks));
    let mut unreachable = BTreeMap::new();
    for (machine, outcome) in machines.into_iter().zip(outcomes) {
        match outcome.map_err(|error| naming(machine, error)) {
            Err(error) if error.code == Code::MachineUnreachable => {
                unreachable.insert(&machine.name, error);
            }
            other => other?,
        }
    }
    for task in tasks {
        let faults = task.machines.iter().map(|it| unreachable.get(&it.name));
        if let Some(faults) = faults.collect::<Option<Vec<_>>>()
            && let Some(first) = faults.first()
        {
            let message = faults.iter().map(|fault| &fault.message).join("; ");
            return Err(Error {
                message,
                ..(*first).clone()
            });
        }
    }
    Ok(())
}

fn check_machine(machine: &Machine, tasks: &[&TaskSpec]) -> Result<()> {
    let mut runners = Vec::new();
    let mut sandbox = false;
    for task in tasks.iter().filter(|task| task.machines.contains(machine)) {
        sandbox |= task.guards.sandbox.is_some();
        // A task with a PATH of its own finds its program only once it is there.
        let agents = task.all_agents().filter(|_| !task.env.contains_key("PATH"));
        for agent in agents {
            if !runners.contains(&agent.runner) {
                runners.push(agent.runner.clone());
            }
        }
    }
    let link = Link::open(machine)?;
    if runners.is_empty() && !sandbox {
        return Ok(());
    }
    link.start(&Job::Check { runners, sandbox })?.expect_done()
}

/// What `doctor --json --local` prints on the machine.
pub fn examine(machine: &Machine) -> Result<serde_json::Value> {
    let ask = || match Link::open(machine)?.start(&Job::Doctor)?.reply()? {
        (FromMachine::Examined(findings), _) => Ok(findings),
        _ => Err(out_of_turn()),
    };
    ask().map_err(|error| naming(machine, error))
}

/// Ends and removes all that `run` has left on the machine. The cache of the project's history stays.
pub fn remove_run(machine: &Machine, run: &Id) -> Result<()> {
    let ask = || {
        let link = Link::open(machine)?;
        link.start(&Job::RemoveRun(run.clone()))?.expect_done()
    };
    ask().map_err(|error| naming(machine, error))
}

/// Fetches what an attempt that is away has changed so far. No ref moves. `None` for any other attempt.
pub fn work_so_far(dir: &AttemptDir) -> Result<Option<Position>> {
    let progress = RemoteProgress::of(dir);
    if !progress.is_away() || !progress.was_acknowledged() {
        return Ok(None);
    }
    let spec = dir.spec()?;
    let (Some(machine), Some(worktree)) = (spec.task.remote_machine(), &spec.task.worktree) else {
        return Ok(None);
    };
    let fetch = || {
        let channel = Link::open(machine)?.start(&Job::Preview(AttemptAddress::of(&spec)))?;
        let folder = tempfile::tempdir().during("create a temporary folder")?;
        let mut receiver = FileReceiver::new(folder.path(), |name| name == pack_name(0));
        let position = loop {
            match channel.reply()? {
                (FromMachine::Piece(piece), bytes) => receiver.write(&piece, &bytes)?,
                (FromMachine::WorkSoFar(position), _) => break position,
                _ => return Err(out_of_turn()),
            }
        };
        let commits = position.commits();
        if !commits.iter().all(|commit| is_object_name(commit)) {
            return Err(out_of_turn());
        }
        let pack = folder.path().join(pack_name(0));
        Git::at(&worktree.repository).add_checked_pack(&pack, &commits)?;
        Ok(position)
    };
    match fetch() {
        Ok(position) => Ok(Some(position)),
        // It has just arrived, and its worktree there is gone.
        Err(_) if !progress.is_away() => Ok(None),
        Err(error) => Err(naming(machine, error)),
    }
}

/// Keeps a link to the machine open until `cancel`, and opens it again whenever it is lost. `tell` is called with the
/// cause when the machine goes out of reach, and with `None` when it is back.
pub fn watch(
    machine: Machine,
    cancel: CancelToken,
    tell: impl Fn(Option<Error>) + Send + 'static,
) -> Result<()> {
    background(move || {
        let mut back_off = BackOff::default();
        let mut is_reachable = true;
        while !cancel.is_cancelled() {
            match Link::open(&machine) {
                Ok(link) => {
                    if !is_reachable {
                        tell(None);
                    }
                    is_reachable = true;
                    back_off = BackOff::default();
                    wait_until_lost(&link, &cancel);
                }
                Err(error) => {
                    if is_reachable {
                        tell(Some(naming(&machine, error)));
                    }
                    is_reachable = false;
                    std::thread::sleep(back_off.next_pause());
                }
            }
        }
    })
}

fn wait_until_lost(link: &Link, cancel: &CancelToken) {
    let mut hold = link.hold.stream();
    let _ = hold.set_read_timeout(Some(CANCEL_POLL));
    while !cancel.is_cancelled() {
        match hold.read(&mut [0]) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
            _ => return,
        }
    }
}
