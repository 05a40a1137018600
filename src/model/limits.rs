//! Bounds on input, each checked before memory is spent on it.

const MIB: usize = 1024 * 1024;

pub const TASK_FILE: usize = 32 * MIB;
pub const TASKS: usize = 10_000;
pub const NESTING: usize = 64;
/// Values in one document: a hundred for each of the most tasks allowed.
pub const VALUES: usize = 100 * TASKS;
pub const PROMPT: usize = MIB;
pub const SUMMARY: usize = 16 * 1024;
pub const MISSION_STATE: usize = MIB;
pub const RESULT: usize = 16 * MIB;

/// A limit as people read it: `16 KiB`, `1 MiB`.
pub fn size(bytes: usize) -> String {
    if bytes >= MIB {
        format!("{} MiB", bytes / MIB)
    } else {
        format!("{} KiB", bytes / 1024)
    }
}
