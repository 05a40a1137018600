//! The few lines that a wrapper and its supervisor exchange over a private socket.
//!
//! The wrapper sends its token, is sent a [`Welcome`], says [`READY`], and is told [`GO`]. The socket
//! is how the caller's environment reaches a child without touching a file, an argv or a screen.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::id::Id;
use crate::model::pane::Pane;

pub const READY: &str = "ready\n";
pub const GO: &str = "go\n";

/// What the supervisor sends a wrapper that has connected: which attempt is its own, and the caller's environment.
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub attempt_dir: PathBuf,
    pub attempt_id: Id,
    pub program: PathBuf,
    pub pane: Pane,
    /// The launch line was typed more than once, so copies may be waiting on the terminal.
    pub resent: bool,
    /// Its task has no slot yet, so the go may be long in coming.
    #[serde(default)]
    pub standby: bool,
    /// The attempt has its report; only its gate is left to run.
    pub gate_only: bool,
    pub environment: Vec<u8>,
}
