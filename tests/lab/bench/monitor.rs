//! Readings of a few known processes, cheap enough not to disturb them.

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

pub struct ProcessMonitor {
    table: System,
    pids: Vec<Pid>,
}

impl ProcessMonitor {
    pub fn on(pids: impl IntoIterator<Item = u32>) -> Self {
        Self {
            table: System::new().unwrap(),
            pids: pids.into_iter().map(Pid::from_u32).collect(),
        }
    }

    pub fn any_lives(&mut self) -> bool {
        self.read().next().is_some()
    }

    /// The resident memory of the largest.
    pub fn megabytes(&mut self) -> f64 {
        self.read().map(Process::memory).max().unwrap_or(0) as f64 / 1e6
    }

    /// The processor time that they have used between them.
    pub fn busy_seconds(&mut self) -> f64 {
        self.read().map(Process::accumulated_cpu_time).sum::<u64>() as f64 / 1e3
    }

    fn read(&mut self) -> impl Iterator<Item = &Process> {
        let details = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_memory()
            .with_cpu();
        self.table
            .refresh_processes_specifics(ProcessesToUpdate::Some(&self.pids), true, details);
        self.table
            .processes()
            .values()
            .filter(|process| process.status() != ProcessStatus::Zombie)
    }
}
