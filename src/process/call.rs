//! Calls to other programs, each with a deadline.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// Runs `command` to its end, or ends it at the deadline and fails with [`io::ErrorKind::TimedOut`].
pub fn call(command: &mut Command, deadline: Duration) -> io::Result<Output> {
    call_into(command, Stdio::piped(), deadline)
}

pub fn call_into(command: &mut Command, stdout: Stdio, deadline: Duration) -> io::Result<Output> {
    tracing::debug!(program = ?command.get_program(), args = ?command.get_args(), "calling");
    // In a group of its own, a Ctrl-C meant for us cannot stop it half-way.
    let child = command
        .stdin(Stdio::null())
        .stdout(stdout)
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()?;
    let group = Pid::from_raw(child.id().cast_signed());
    let (sender, finished) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(child.wait_with_output()))?;
    finished.recv_timeout(deadline).unwrap_or_else(|_| {
        // TERM first, so that Git removes its lock files.
        let _ = killpg(group, Signal::SIGTERM);
        if finished.recv_timeout(Duration::from_millis(500)).is_err() {
            let _ = killpg(group, Signal::SIGKILL);
        }
        Err(no_answer(deadline))
    })
}

pub fn no_answer(deadline: Duration) -> io::Error {
    io::Error::new(
        io::ErrorKind::TimedOut,
        format!("no answer within {}", humantime::format_duration(deadline)),
    )
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}
