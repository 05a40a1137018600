//! The environment variables that a child is given.

pub const PREFIX: &str = "HERDR_SUBAGENTS_";
pub const BIN: &str = "HERDR_SUBAGENTS_BIN";
pub const RUN_ID: &str = "HERDR_SUBAGENTS_RUN_ID";
pub const ATTEMPT: &str = "HERDR_SUBAGENTS_ATTEMPT";
pub const ATTEMPT_DIR: &str = "HERDR_SUBAGENTS_ATTEMPT_DIR";
pub const PROJECT: &str = "HERDR_SUBAGENTS_PROJECT";
pub const PREVIOUS: &str = "HERDR_SUBAGENTS_PREVIOUS";
/// The ids of the attempt and of its ancestors, joined by `:`. It marks every process that they start.
pub const LINEAGE: &str = "HERDR_SUBAGENTS_LINEAGE";
/// For a Pi in a worktree: the folder whose trust decision holds for it.
pub const TRUST_AS: &str = "HERDR_SUBAGENTS_TRUST_AS";
/// The task's name.
pub const TASK: &str = "HERDR_SUBAGENTS_TASK";
/// A number that no other live task of the run has.
pub const SLOT: &str = "HERDR_SUBAGENTS_SLOT";
/// The first of the task's ten ports.
pub const PORT: &str = "HERDR_SUBAGENTS_PORT";

/// These are true of one attempt alone, and not of the runs that it starts.
pub const OF_ONE_ATTEMPT: [&str; 3] = [PREVIOUS, TRUST_AS, PORT];
