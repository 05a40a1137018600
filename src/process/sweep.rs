//! Ends every process of an attempt, and no other.
//!
//! Closing a pane or killing a group is not enough: agents run each shell call in a session of its own.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind,
};

use super::pid_snapshot::PidSnapshot;
use crate::model::attempt::ProcessId;
use crate::model::id::Id;
use crate::model::vars;

const TERM_GRACE: Duration = Duration::from_secs(2);
const KILL_GRACE: Duration = Duration::from_secs(1);
/// A process may fork while it is being ended, so the search repeats until it finds nothing.
const KILL_ROUNDS: usize = 5;

/// The ways to recognise an attempt's processes. Their descendants are always included.
pub struct ProcessMatcher<'a> {
    attempt: Id,
    child: Option<ProcessId>,
    /// Take in the rest of our own process group.
    own_group: bool,
    earlier_processes: Option<&'a PidSnapshot>,
}

pub fn identify(pid: u32) -> Option<ProcessId> {
    let mut table = System::new().ok()?;
    refresh(
        &mut table,
        ProcessesToUpdate::Some(&[Pid::from_u32(pid)]),
        UpdateKind::Never,
    );
    table.process(Pid::from_u32(pid)).map(identity)
}

impl<'a> ProcessMatcher<'a> {
    pub fn new(attempt: Id, child: Option<ProcessId>) -> Self {
        Self {
            attempt,
            child,
            own_group: false,
            earlier_processes: None,
        }
    }

    /// For the attempt's wrapper, which leads its process group and knows who was there before the attempt.
    pub fn seen_from_wrapper(self, earlier_processes: Option<&'a PidSnapshot>) -> Self {
        Self {
            own_group: true,
            earlier_processes,
            ..self
        }
    }

    /// Asks them to end, then insists. Returns once they are gone.
    pub fn end(&self) {
        let mut doomed = Vec::new();
        for round in 0..=KILL_ROUNDS {
            // A fresh table each round: a kept one would remember environments from before an exec.
            let Ok(mut table) = System::new() else { return };
            let suspects: Option<Vec<Pid>> = self
                .earlier_processes
                .and_then(PidSnapshot::new_pids)
                .map(|pids| pids.into_iter().map(Pid::from_u32).collect());
            let which = suspects
                .as_deref()
                .map_or(ProcessesToUpdate::All, ProcessesToUpdate::Some);
            refresh(&mut table, which, UpdateKind::Always);
            doomed = self.members(&table, &doomed);
            if doomed.is_empty() {
                return;
            }
            let (signals, grace) = match round {
                0 => (&[Signal::SIGTERM, Signal::SIGCONT][..], TERM_GRACE),
                _ => (&[Signal::SIGKILL][..], KILL_GRACE),
            };
            for (process, signal) in doomed
                .iter()
                .flat_map(|process| signals.iter().map(move |signal| (process, signal)))
            {
                let _ = kill(unix_pid(process.pid), *signal);
            }
            wait_for_exit(&mut table, &doomed, grace);
        }
        tracing::warn!(?doomed, "some processes outlived SIGKILL");
    }

    fn members(&self, table: &System, known: &[ProcessId]) -> Vec<ProcessId> {
        let own_pid = std::process::id();
        let living = || {
            table
                .processes()
                .values()
                .filter(|process| is_alive(process) && process.pid().as_u32() != own_pid)
        };
        let is_root = |process: &Process| {
            let id = identity(process);
            self.child == Some(id)
                || known.contains(&id)
                || self.is_marked(process)
                || self.own_group
                    && nix::unistd::getpgid(Some(unix_pid(id.pid))) == Ok(unix_pid(own_pid))
        };
        let mut members: HashSet<Pid> = living()
            .filter(|process| is_root(process))
            .map(Process::pid)
            .collect();
        loop {
            let before = members.len();
            for process in living() {
                if process
                    .parent()
                    .is_some_and(|parent| members.contains(&parent))
                {
                    members.insert(process.pid());
                }
            }
            if members.len() == before {
                return members
                    .iter()
                    .filter_map(|pid| table.process(*pid))
                    .map(identity)
                    .collect();
            }
        }
    }

    fn is_marked(&self, process: &Process) -> bool {
        let mut values = process.environ().iter().filter_map(|entry| {
            entry
                .to_str()?
                .strip_prefix(vars::LINEAGE)?
                .strip_prefix('=')
        });
        values.any(|lineage| lineage.split(':').any(|id| id == self.attempt.as_str()))
    }
}

fn wait_for_exit(table: &mut System, processes: &[ProcessId], grace: Duration) {
    let pids: Vec<Pid> = processes
        .iter()
        .map(|process| Pid::from_u32(process.pid))
        .collect();
    let started = Instant::now();
    while started.elapsed() < grace {
        std::thread::sleep(Duration::from_millis(2).max(started.elapsed() / 10));
        refresh(table, ProcessesToUpdate::Some(&pids), UpdateKind::Never);
        if !pids
            .iter()
            .any(|pid| table.process(*pid).is_some_and(is_alive))
        {
            return;
        }
    }
}

fn refresh(table: &mut System, which: ProcessesToUpdate<'_>, environment: UpdateKind) {
    let details = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_environ(environment);
    table.refresh_processes_specifics(which, true, details);
}

fn is_alive(process: &Process) -> bool {
    !matches!(
        process.status(),
        ProcessStatus::Zombie | ProcessStatus::Dead
    )
}

fn identity(process: &Process) -> ProcessId {
    ProcessId {
        pid: process.pid().as_u32(),
        started: process.start_time(),
    }
}

fn unix_pid(pid: u32) -> nix::unistd::Pid {
    nix::unistd::Pid::from_raw(pid.cast_signed())
}
