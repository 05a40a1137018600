//! Reads the system's list of processes into plain data.

use nix::unistd::{getpgid, getsid};
use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind,
};

use super::pid_snapshot::PidSnapshot;
use crate::model::attempt::ProcessId;
use crate::model::vars;

/// One living process.
#[derive(Debug, Clone)]
pub struct ProcessRow {
    pub id: ProcessId,
    pub parent: Option<u32>,
    pub group: Option<u32>,
    pub session: Option<u32>,
    /// True if it runs a program with the same name as this one.
    pub is_own_program: bool,
    /// The ids of the attempts that its environment names. Empty if that is hidden or was not read.
    pub lineage: Vec<String>,
}

/// How much to read of each process. Environments cost more than all the rest.
#[derive(Clone, Copy, PartialEq)]
pub enum ProcessDetail {
    Relations,
    RelationsAndLineage,
}

/// Every living process, or only those that came after `earlier` where the system can tell.
pub fn list(earlier: Option<&PidSnapshot>, detail: ProcessDetail) -> Vec<ProcessRow> {
    let new_pids = earlier.and_then(PidSnapshot::new_pids);
    read(new_pids.as_deref(), detail)
}

/// Those of `pids` that are alive.
pub fn look_up(pids: &[u32]) -> Vec<ProcessRow> {
    read(Some(pids), ProcessDetail::Relations)
}

/// The process that has `pid`, even if it has exited and waits to be reaped.
pub fn identify(pid: u32) -> Option<ProcessId> {
    let system = load(Some(&[pid]), ProcessDetail::Relations)?;
    system.process(Pid::from_u32(pid)).map(identity)
}

/// `None` if there is no such process. It costs one system call.
pub fn session_of(pid: u32) -> Option<u32> {
    let session = getsid(Some(unix_pid(pid))).ok()?;
    Some(session.as_raw().cast_unsigned())
}

pub fn unix_pid(pid: u32) -> nix::unistd::Pid {
    nix::unistd::Pid::from_raw(pid.cast_signed())
}

fn read(pids: Option<&[u32]>, detail: ProcessDetail) -> Vec<ProcessRow> {
    let own_pid = std::process::id();
    // This process is read too, for its name, and is then left out.
    let mut wanted = pids.map(<[u32]>::to_vec);
    if let Some(wanted) = &mut wanted
        && !wanted.contains(&own_pid)
    {
        wanted.push(own_pid);
    }
    let Some(system) = load(wanted.as_deref(), detail) else {
        return Vec::new();
    };
    let own_name = system.process(Pid::from_u32(own_pid)).map(Process::name);
    let mut rows = Vec::new();
    for process in system.processes().values() {
        let id = identity(process);
        let has_exited = matches!(
            process.status(),
            ProcessStatus::Zombie | ProcessStatus::Dead
        );
        if has_exited || id.pid == own_pid {
            continue;
        }
        let group = getpgid(Some(unix_pid(id.pid))).ok();
        rows.push(ProcessRow {
            id,
            parent: process.parent().map(Pid::as_u32),
            group: group.map(|group| group.as_raw().cast_unsigned()),
            session: session_of(id.pid),
            is_own_program: Some(process.name()) == own_name,
            lineage: lineage_of(process),
        });
    }
    rows
}

/// Always starts afresh: a kept table would remember environments from before an `exec`.
fn load(pids: Option<&[u32]>, detail: ProcessDetail) -> Option<System> {
    let pids: Option<Vec<Pid>> = pids.map(|pids| pids.iter().copied().map(Pid::from_u32).collect());
    let which = match &pids {
        Some(pids) => ProcessesToUpdate::Some(pids),
        None => ProcessesToUpdate::All,
    };
    let environment = match detail {
        ProcessDetail::Relations => UpdateKind::Never,
        ProcessDetail::RelationsAndLineage => UpdateKind::Always,
    };
    let fields = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_environ(environment);
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(which, true, fields);
    Some(system)
}

fn identity(process: &Process) -> ProcessId {
    ProcessId {
        pid: process.pid().as_u32(),
        started: process.start_time(),
    }
}

fn lineage_of(process: &Process) -> Vec<String> {
    for entry in process.environ() {
        if let Some((name, value)) = entry.to_str().and_then(|entry| entry.split_once('='))
            && name == vars::LINEAGE
        {
            return value.split(':').map(str::to_owned).collect();
        }
    }
    Vec::new()
}

#[cfg(test)]
impl ProcessRow {
    /// A process that leads its own group and has an empty environment.
    pub fn sample(pid: u32, parent: u32, session: u32, started: u64) -> Self {
        Self {
            id: ProcessId { pid, started },
            parent: Some(parent),
            group: Some(pid),
            session: Some(session),
            is_own_program: false,
            lineage: Vec::new(),
        }
    }
}
