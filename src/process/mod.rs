//! Locks, terminals, deadlines, and ending a process tree.

pub mod call;
pub mod cancel;
pub mod descendants;
pub mod environment;
pub mod lock;
pub mod pid_snapshot;
pub mod program_status;
pub mod pty;
pub mod sweep;
pub mod table;
pub mod watch;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Instant;

use crate::model::error::{IoContext, Result};

/// This very program, to start its other processes with and to hand to children.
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
        .during("start a thread")?;
    Ok(())
}

/// An event loop that runs on the calling thread.
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .during("start the event loop")
}

/// Our folder under one of the user's base folders: the one that `variable` names, else `~/fallback`.
pub fn user_folder(variable: &str, fallback: &str) -> Result<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from);
    let base = match named {
        Some(path) if path.is_absolute() => path,
        _ => {
            let home = std::env::home_dir().ok_or(std::io::ErrorKind::NotFound);
            home.during("find the home folder")?.join(fallback)
        }
    };
    Ok(base.join("herdr-subagents"))
}

/// Runs `work` on a thread and returns its outcome, or `None` if it has none by `deadline`. The thread
/// then runs on, and its outcome is dropped.
pub fn within<T: Send + 'static>(
    deadline: Instant,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (sender, outcome) = std::sync::mpsc::channel();
    let started = background(move || {
        let _ = sender.send(work());
    });
    started.ok()?;
    let time_left = deadline.saturating_duration_since(Instant::now());
    outcome.recv_timeout(time_left).ok()
}
