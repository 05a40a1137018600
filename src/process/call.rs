//! Calls to other programs, each with a deadline.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::cancel::CancelToken;

const CANCEL_POLL: Duration = Duration::from_millis(50);
/// The time between SIGTERM and SIGKILL, in which Git removes its lock files.
const TERM_GRACE: Duration = Duration::from_millis(500);

/// Runs `command` to its end, or ends it at the deadline and fails with [`io::ErrorKind::TimedOut`].
pub fn call(command: &mut Command, deadline: Duration) -> io::Result<Output> {
    call_into(command, Stdio::piped(), deadline)
}

/// Like [`call`], with the program's output sent to `stdout`.
pub fn call_into(command: &mut Command, stdout: Stdio, deadline: Duration) -> io::Result<Output> {
    let child = start(command.stdin(Stdio::null()).stdout(stdout))?;
    wait(child, deadline, &CancelToken::default())
}

/// Like [`call`], for a program that reads `input` and that `cancel` may end early.
pub fn call_cancellable(
    command: &mut Command,
    input: Vec<u8>,
    deadline: Duration,
    cancel: &CancelToken,
) -> io::Result<Output> {
    if cancel.is_cancelled() {
        return Err(cancelled());
    }
    let stdin = if input.is_empty() {
        Stdio::null()
    } else {
        Stdio::piped()
    };
    let mut child = start(command.stdin(stdin).stdout(Stdio::piped()))?;
    if let Some(mut pipe) = child.stdin.take() {
        // A thread writes it, since the program may not read on until its own output has been read.
        std::thread::Builder::new().spawn(move || pipe.write_all(&input))?;
    }
    wait(child, deadline, cancel)
}

/// Like [`call_cancellable`], for a command whose standard input and output the caller has set.
pub fn call_with_files(
    command: &mut Command,
    deadline: Duration,
    cancel: &CancelToken,
) -> io::Result<Output> {
    wait(start(command)?, deadline, cancel)
}

fn start(command: &mut Command) -> io::Result<Child> {
    tracing::debug!(program = ?command.get_program(), args = ?command.get_args(), "calling");
    // In a group of its own, a Ctrl-C meant for us cannot stop it half-way.
    command.stderr(Stdio::piped()).process_group(0).spawn()
}

fn wait(child: Child, deadline: Duration, cancel: &CancelToken) -> io::Result<Output> {
    let group = Pid::from_raw(child.id().cast_signed());
    let (sender, finished) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(child.wait_with_output()))?;
    let mut waited = Duration::ZERO;
    let reason = loop {
        let began = Instant::now();
        if let Ok(output) = finished.recv_timeout(CANCEL_POLL) {
            return output;
        }
        // A wait that lasted far longer than was asked means that this process was suspended,
        // and that time is not the program's.
        waited += began.elapsed().min(CANCEL_POLL * 10);
        if cancel.is_cancelled() {
            break cancelled();
        }
        if waited >= deadline {
            break no_answer(deadline);
        }
    };
    let _ = killpg(group, Signal::SIGTERM);
    if finished.recv_timeout(TERM_GRACE).is_err() {
        let _ = killpg(group, Signal::SIGKILL);
    }
    Err(reason)
}

fn cancelled() -> io::Error {
    io::Error::new(io::ErrorKind::Interrupted, "it was cancelled")
}

pub fn no_answer(deadline: Duration) -> io::Error {
    let message = format!("no answer within {}", humantime::format_duration(deadline));
    io::Error::new(io::ErrorKind::TimedOut, message)
}

/// A program's output as text, without the line break at its end.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}
