//! The tasks' own account of what ran when. They all append to one file, so its order is the order of events.
//!
//! A line is `TASK ATTEMPT PID EVENT FOLDER`.

use std::path::PathBuf;

use crate::support::sandbox::Sandbox;

/// How the name of every file that a task writes ends.
pub const EDIT_SUFFIX: &str = ".edit";

/// One execution of a task or of its gate, with whatever it left running.
#[derive(Debug)]
pub struct Execution {
    pub task: String,
    pub attempt: u64,
    pub pid: u32,
    /// The project, or a worktree.
    pub folder: PathBuf,
    pub is_gate: bool,
    /// It has finished writing [`Self::edited_file`].
    pub edited: bool,
    /// `report` told it that its report was taken.
    pub reported: bool,
    pub first_line: usize,
    pub last_line: usize,
}

impl Execution {
    pub fn is_live_at(&self, line: usize) -> bool {
        (self.first_line..=self.last_line).contains(&line)
    }

    /// The name of the file that it writes if its task is a writer. The file holds the task's name.
    pub fn edited_file(&self) -> String {
        format!("{}-{}-{}{EDIT_SUFFIX}", self.task, self.attempt, self.pid)
    }
}

impl std::fmt::Display for Execution {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let gate = if self.is_gate { "the gate of " } else { "" };
        write!(
            out,
            "{gate}{} attempt {} (ledger lines {}-{})",
            self.task, self.attempt, self.first_line, self.last_line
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
pub fn executions(sandbox: &Sandbox) -> Vec<Execution> {
    let mut executions: Vec<Execution> = Vec::new();
    for (entry, line) in read(sandbox).lines().zip(1..) {
        let words: Vec<_> = entry.splitn(5, ' ').collect();
        let [task, attempt, pid, event, folder] = words[..] else {
            panic!("line {line} of the ledger is incomplete: {entry:?}")
        };
        let pid = pid.parse().unwrap();
        let known = executions
            .iter_mut()
            .find(|execution| execution.pid == pid && execution.task == task);
        match known {
            Some(execution) => {
                execution.last_line = line;
                execution.edited |= event == "edited";
                execution.reported |= event == "reported";
            }
            None => executions.push(Execution {
                task: task.into(),
                attempt: attempt.parse().unwrap(),
                pid,
                folder: folder.into(),
                is_gate: event == "gate",
                edited: false,
                reported: false,
                first_line: line,
                last_line: line,
            }),
        }
    }
    executions
}
