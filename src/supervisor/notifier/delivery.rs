//! Gives events to the user's command, one call for each, and logs the calls that fail.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::model::published_event::PublishedEvent;
use crate::model::text::one_line;
use crate::model::time::now;
use crate::process::{background, call, within};

/// A call is ended after this long.
const DEADLINE: Duration = Duration::from_secs(30);
/// The next call waits this long for the one before. So quick calls keep their order, a slow one delays no
/// other by much, and only so many can be under way.
const TURN: Duration = Duration::from_secs(1);
/// So much of what a failed call wrote to stderr is kept.
const COMPLAINT_BYTES: u64 = 2000;

/// The calls of one command.
pub struct Deliveries {
    command: Vec<String>,
    /// For each call that may be under way, a channel that is disconnected when it has ended.
    calls: Vec<Receiver<()>>,
}

impl Deliveries {
    pub fn to(command: Vec<String>) -> Self {
        Self {
            command,
            calls: Vec::new(),
        }
    }

    /// Starts a call with `event` as one line of JSON on its input.
    pub fn send(&mut self, event: &PublishedEvent) {
        if let Some(previous) = self.calls.last() {
            let _ = previous.recv_timeout(TURN);
        }
        self.calls
            .retain(|call| call.try_recv() == Err(TryRecvError::Empty));
        let command = self.command.clone();
        let input = format!("{}\n", serde_json::json!(event));
        let (under_way, ended) = mpsc::channel();
        let started = background(move || {
            if let Err(fault) = call_with_input(&command, input, DEADLINE) {
                log(&fault);
            }
            drop(under_way);
        });
        match started {
            Ok(()) => self.calls.push(ended),
            Err(error) => log(&error),
        }
    }

    /// Returns once every call has ended.
    pub fn finish(self) {
        for call in self.calls {
            let _ = call.recv();
        }
    }
}

/// Our standard error is the run's `notify.log`.
fn log(fault: &impl std::fmt::Display) {
    let line = format!("{} the notify command failed: {fault}\n", now());
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Fails unless the command exits with 0 in time. At the deadline it is killed, with its process group.
fn call_with_input(command: &[String], input: String, deadline: Duration) -> io::Result<()> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .map_err(|cause| io::Error::other(format!("cannot start {program}: {cause}")))?;
    let group = Pid::from_raw(child.id().cast_signed());
    let outcome = within(Instant::now() + deadline, move || converse(child, &input));
    outcome.unwrap_or_else(|| {
        let _ = killpg(group, Signal::SIGKILL);
        Err(call::no_answer(deadline))
    })
}

fn converse(mut child: Child, input: &str) -> io::Result<()> {
    if let Some(mut stdin) = child.stdin.take() {
        // A command that only rings a bell does not read its input.
        let _ = stdin.write_all(input.as_bytes());
    }
    let mut complaint = Vec::new();
    if let Some(mut stderr) = child.stderr.take() {
        let mut head = stderr.by_ref().take(COMPLAINT_BYTES);
        head.read_to_end(&mut complaint)?;
        io::copy(&mut stderr, &mut io::sink())?;
    }
    let status = child.wait()?;
    if status.success() {
        return Ok(());
    }
    let complaint = one_line(&call::text(&complaint), COMPLAINT_BYTES as usize);
    Err(io::Error::other(format!("{status}. {complaint}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call_shell(line: &str, input: String, deadline: Duration) -> io::Result<()> {
        let command = ["/bin/sh", "-c", line].map(str::to_owned);
        call_with_input(&command, input, deadline)
    }

    #[test]
    fn a_command_need_not_read_its_input() {
        call_shell("true", "x".repeat(1 << 20), DEADLINE).unwrap();
    }

    #[test]
    fn a_failure_is_told_with_the_start_of_what_the_command_said() {
        let line = "echo no route >&2; head -c 100000 /dev/zero | tr '\\0' x >&2; exit 7";
        let fault = call_shell(line, String::new(), DEADLINE).unwrap_err();
        assert!(fault.to_string().starts_with("exit status: 7. no route"));
        assert!(fault.to_string().len() < 2100);
    }

    #[test]
    fn a_command_that_hangs_is_given_up_on() {
        let deadline = Duration::from_millis(50);
        let fault = call_shell("sleep 600", "x".repeat(1 << 20), deadline).unwrap_err();
        assert_eq!(fault.kind(), io::ErrorKind::TimedOut);
    }
}
