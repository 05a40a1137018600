//! Bounds on input, each checked before memory is spent on it.

const MIB: usize = 1024 * 1024;

pub const TASK_FILE: usize = 32 * MIB;
pub const TASKS: usize = 10_000;
/// The most that a batch's tasks may hold together. A prompt file, a persona or a default counts
/// once for each task that gets it, since each task's record has its own copy.
pub const BATCH: usize = 256 * MIB;
pub const NESTING: usize = 64;
/// Values in one document: a hundred for each of the most tasks allowed.
pub const VALUES: usize = 100 * TASKS;
pub const PROMPT: usize = MIB;
pub const SUMMARY: usize = 16 * 1024;
pub const MISSION_STATE: usize = MIB;
pub const RESULT: usize = 16 * MIB;
/// Values in a report's `data`. Each takes from 70 to some hundreds of bytes once it is parsed.
pub const DATA_VALUES: usize = 2_000_000;
/// The strings and keys of a report's `data`, all together.
pub const DATA_TEXT: usize = 64 * MIB;
/// Entries in a report's `documents`.
pub const DOCUMENTS: usize = 100_000;
/// The paths and descriptions of a report's `documents`, all together.
pub const DOCUMENTS_TEXT: usize = 32 * MIB;
/// A task's acceptance criteria, and a report's answers to them.
pub const CRITERIA: usize = 100;
/// A `report.json`, which a child may write by itself.
pub const REPORT_FILE: usize = 256 * MIB;

/// A limit as people read it: `16 KiB`, `1 MiB`.
pub fn size(bytes: usize) -> String {
    if bytes >= MIB {
        format!("{} MiB", bytes / MIB)
    } else {
        format!("{} KiB", bytes / 1024)
    }
}
