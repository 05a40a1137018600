//! The few lines that a wrapper and its supervisor exchange over a private socket.
//!
//! The wrapper sends its token, is sent a [`Welcome`], says [`READY`], and is told [`GO`]. The socket
//! is how the caller's environment reaches a child without touching a file, an argv or a screen.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::error::{IoContext, Result};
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

/// Connects to the supervisor at `socket`. Returns the connection, a reader of its further lines, and the welcome.
/// `None` means that the launch was called off.
pub fn greet(
    socket: &Path,
    token: &str,
) -> Result<Option<(UnixStream, BufReader<UnixStream>, Welcome)>> {
    let mut supervisor = UnixStream::connect(socket).at("reach the supervisor at", socket)?;
    supervisor
        .write_all(format!("{token}\n").as_bytes())
        .during("greet the supervisor")?;
    let mut replies = BufReader::new(supervisor.try_clone().during("greet the supervisor")?);
    let mut line = String::new();
    replies
        .read_line(&mut line)
        .during("hear from the supervisor")?;
    let welcome = serde_json::from_str(&line).ok();
    Ok(welcome.map(|welcome| (supervisor, replies, welcome)))
}
