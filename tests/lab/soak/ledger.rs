//! The tasks' own account of what ran when. They all append to one file, so its order is the order of events.

use std::path::PathBuf;

use crate::support::sandbox::Sandbox;

/// One execution of a task or of its gate, with whatever it left running.
#[derive(Debug)]
pub struct Stint {
    pub task: String,
    pub attempt: u64,
    pub pid: u32,
    pub is_gate: bool,
    /// `report` told it that its report was taken.
    pub reported: bool,
    pub first_line: usize,
    pub last_line: usize,
}

impl Stint {
    pub fn is_live_at(&self, line: usize) -> bool {
        (self.first_line..=self.last_line).contains(&line)
    }
}

impl std::fmt::Display for Stint {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            task,
            attempt,
            first_line,
            last_line,
            ..
        } = self;
        let gate = if self.is_gate { "the gate of " } else { "" };
        write!(
            out,
            "{gate}{task} attempt {attempt} (ledger lines {first_line}-{last_line})"
        )
    }
}

pub fn path(sandbox: &Sandbox) -> PathBuf {
    sandbox.root().join("ledger")
}

pub fn read(sandbox: &Sandbox) -> String {
    std::fs::read_to_string(path(sandbox)).unwrap_or_default()
}

pub fn length(sandbox: &Sandbox) -> usize {
    read(sandbox).lines().count()
}

/// In the order in which they began.
pub fn stints(sandbox: &Sandbox) -> Vec<Stint> {
    let mut stints: Vec<Stint> = Vec::new();
    for (entry, line) in read(sandbox).lines().zip(1..) {
        let [task, attempt, pid, deed] = entry.split(' ').collect::<Vec<_>>()[..] else {
            panic!("line {line} of the ledger is torn: {entry:?}")
        };
        let pid = pid.parse().unwrap();
        match stints
            .iter_mut()
            .find(|stint| stint.pid == pid && stint.task == task)
        {
            Some(stint) => {
                (stint.last_line, stint.reported) = (line, stint.reported || deed == "reported")
            }
            None => stints.push(Stint {
                task: task.into(),
                attempt: attempt.parse().unwrap(),
                pid,
                is_gate: deed == "gate",
                reported: false,
                first_line: line,
                last_line: line,
            }),
        }
    }
    stints
}
