//! Locks, terminals, deadlines, and ending a process tree.

pub mod call;
pub mod environment;
pub mod lock;
pub mod pid_snapshot;
pub mod pty;
pub mod sweep;
pub mod watch;

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::model::error::{IoContext, Result};

/// This very program, to start helpers with and to hand to children.
///
/// The first answer stands. macOS names the link that we were started through, which may be gone later,
/// and Linux loses the name when an upgrade replaces the file.
pub fn own_program() -> Result<PathBuf> {
    static PATH: LazyLock<Result<PathBuf>> = LazyLock::new(|| {
        std::env::current_exe()
            .and_then(std::fs::canonicalize)
            .during("find this program's own path")
    });
    PATH.clone()
}

/// Runs `work` on a thread that nobody waits for, so that a call which never returns cannot hold up an exit.
pub fn background(work: impl FnOnce() + Send + 'static) -> Result<()> {
    std::thread::Builder::new()
        .spawn(work)
        .map(drop)
        .during("start a thread")
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .during("start the event loop")
}

/// Our folder under one of the user's base folders: the one that `variable` names, else `~/fallback`.
pub fn user_folder(variable: &str, fallback: &str) -> Result<PathBuf> {
    let named = std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let base = named.or_else(|| Some(std::env::home_dir()?.join(fallback)));
    Ok(base
        .ok_or(std::io::ErrorKind::NotFound)
        .during("find the home folder")?
        .join("herdr-subagents"))
}

/// The outcome of `work`, or `None` if it has none by `deadline`. It then goes on unheard.
pub fn within<T: Send + 'static>(
    deadline: std::time::Instant,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (sender, outcome) = std::sync::mpsc::channel();
    background(move || _ = sender.send(work())).ok()?;
    outcome
        .recv_timeout(deadline.saturating_duration_since(std::time::Instant::now()))
        .ok()
}
