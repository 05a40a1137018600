//! Gives this process's terminal to one program at a time, and outlives whatever ends that program.

use std::io::stdin;
use std::path::Path;
use std::process::{Command, ExitStatus};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{getpgrp, tcsetpgrp};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::process::Child;
use tokio::runtime::Runtime;
use tokio::signal::unix::{self, SignalKind};

use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::id::Id;
use crate::process::sweep::{self, ProcessMatcher};
use crate::process::{runtime, table};

/// Once one of these exists, no signal from the terminal or the multiplexer ends this process.
pub struct ForegroundRunner {
    /// The id that marks the programs' processes.
    id: Id,
    runtime: Runtime,
    hang_ups: unix::Signal,
    terminations: unix::Signal,
    /// The terminal's modes before any program changed them.
    modes: Option<Termios>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ForegroundEnd {
    Exited(ExitStatus),
    /// The terminal was closed, or this process was asked to end.
    Interrupted,
}

impl ForegroundEnd {
    /// Fails unless the program, which the message calls `subject`, succeeded.
    pub fn check(self, subject: &str) -> Result<()> {
        let message = match self {
            Self::Exited(status) if status.success() => return Ok(()),
            Self::Exited(status) => format!("{subject} failed ({status})"),
            Self::Interrupted => format!("{subject} was interrupted"),
        };
        Err(Error::new(Code::WrongState, message))
    }
}

impl ForegroundRunner {
    pub fn new(id: Id) -> Result<Self> {
        let runtime = runtime()?;
        let listen = |kind| {
            let _inside_runtime = runtime.enter();
            unix::signal(kind).during("listen for signals")
        };
        // Ctrl-C and Ctrl-\ are meant for the program. A handler stays when its listener is dropped.
        drop(listen(SignalKind::interrupt())?);
        drop(listen(SignalKind::quit())?);
        Ok(Self {
            id,
            hang_ups: listen(SignalKind::hangup())?,
            terminations: listen(SignalKind::terminate())?,
            modes: termios::tcgetattr(stdin()).ok(),
            runtime,
        })
    }

    pub fn run(&mut self, command: Command) -> Result<ForegroundEnd> {
        let child = self.start(command)?;
        self.wait(child)
    }

    pub fn start(&self, command: Command) -> Result<Child> {
        let _inside_runtime = self.runtime.enter();
        let program = command.get_program().to_owned();
        let mut command = tokio::process::Command::from(command);
        command.spawn().at("start", Path::new(&program))
    }

    /// Returns once the program and all that it started are gone, and the terminal is as it was.
    pub fn wait(&mut self, mut child: Child) -> Result<ForegroundEnd> {
        let process = child.id().and_then(sweep::identify);
        let end = self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = self.hang_ups.recv() => Ok(ForegroundEnd::Interrupted),
                _ = self.terminations.recv() => Ok(ForegroundEnd::Interrupted),
                status = child.wait() => status.map(ForegroundEnd::Exited),
            }
        });
        if let Some(pid) = child.id() {
            // It is still there, and an interactive shell ignores SIGTERM.
            let _ = kill(table::unix_pid(pid), Signal::SIGHUP);
        }
        ProcessMatcher::new(self.id.clone(), process).end();
        self.take_terminal_back();
        end.during("wait for the program")
    }

    /// A shell that was killed leaves the terminal to its own group, and an agent leaves it raw.
    /// Both calls fail harmlessly if the terminal is closed.
    fn take_terminal_back(&self) {
        // Otherwise a change to the terminal from the background would stop this process.
        let stop = SigSet::from(Signal::SIGTTOU);
        let _ = stop.thread_block();
        let _ = tcsetpgrp(stdin(), getpgrp());
        if let Some(modes) = &self.modes {
            let _ = termios::tcsetattr(stdin(), OptionalActions::Now, modes);
        }
        let _ = stop.thread_unblock();
    }
}
