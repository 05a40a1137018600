//! Locks, terminals, deadlines, and ending a process tree.

pub mod call;
pub mod cancel;
pub mod descendants;
pub mod environment;
pub mod lock;
pub mod pid_snapshot;
pub mod poll;
pub mod program_status;
pub mod pty;
pub mod sweep;
pub mod table;
pub mod watch;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::thread::ScopedJoinHandle;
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

/// Does `work` for all `items` side by side, and returns the outcomes in their order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let work = &work;
        let start = |item| std::thread::Builder::new().spawn_scoped(scope, move || work(item));
        let threads: Vec<_> = items.iter().map(start).collect();
        let outcome = |(item, thread): (&T, std::io::Result<ScopedJoinHandle<'_, R>>)| {
            match thread.map(ScopedJoinHandle::join) {
                Ok(Ok(outcome)) => outcome,
                // With no thread to be had, it is done on this one.
                _ => work(item),
            }
        };
        items.iter().zip(threads).map(outcome).collect()
    })
}

/// Takes over a file or socket that this process was handed as its standard input, so that no child inherits it.
pub fn take_stdin() -> Result<OwnedFd> {
    let handed = std::io::stdin().as_fd().try_clone_to_owned();
    let handed = handed.during("take over the standard input")?;
    let nothing = std::fs::File::open("/dev/null").during("open /dev/null")?;
    nix::unistd::dup2_stdin(nothing).during("take over the standard input")?;
    Ok(handed)
}

/// The temporary folder, unless its name is long or would need quoting in some shell.
pub fn socket_base_folder() -> PathBuf {
    /// With the rest of its path, a socket's name must fit in about a hundred bytes.
    const LONGEST: usize = 60;
    let is_plain = |name: &str| {
        name.len() <= LONGEST
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    };
    let folder = std::env::temp_dir();
    if folder.is_absolute() && folder.is_dir() && folder.to_str().is_some_and(is_plain) {
        folder
    } else {
        "/tmp".into()
    }
}

/// A new folder for sockets that only this user can reach.
pub fn private_socket_folder(prefix: &str) -> Result<tempfile::TempDir> {
    let base = socket_base_folder();
    tempfile::Builder::new()
        .prefix(prefix)
        .permissions(std::fs::Permissions::from_mode(0o700))
        .tempdir_in(&base)
        .at("create a folder in", &base)
        .map_err(|error| error.hint("set TMPDIR to a folder that can be written to"))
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
