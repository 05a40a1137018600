//! Processes that a test has started.

use std::io::Read;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::wait_for;

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "stdout:\n{}\nstderr:\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

/// A command that runs while the test goes on.
pub struct Running {
    child: Child,
    stdout: tempfile::NamedTempFile,
    stderr: tempfile::NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let stdout = tempfile::NamedTempFile::new().unwrap();
        let stderr = tempfile::NamedTempFile::new().unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        Self {
            child,
            stdout,
            stderr,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let status = wait_for("a command to end", || self.child.try_wait().unwrap());
        Finished {
            code: status.code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    #[track_caller]
    pub fn signal(self, signal: Signal) -> Finished {
        send(self.pid(), signal);
        self.finish()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "a command had printed:\n{}\n{}",
                self.stdout(),
                self.stderr()
            );
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read(file: &tempfile::NamedTempFile) -> String {
    let mut bytes = Vec::new();
    file.reopen().unwrap().read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub fn send(pid: u32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid.cast_signed()), signal);
}

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: u32,
    pub command: String,
    pub environment: Vec<String>,
}

impl Process {
    pub fn is_wrapper(&self) -> bool {
        self.command.contains(" internal pane ") && !self.command.contains("tmux")
    }

    pub fn is_background_supervisor(&self) -> bool {
        self.command.contains(" internal supervise ")
    }

    /// An agent, a command, or anything that they started.
    pub fn is_child(&self) -> bool {
        self.environment
            .iter()
            .any(|entry| entry.starts_with("HERDR_SUBAGENTS_ATTEMPT_DIR="))
    }
}

/// The living processes that have `entry` in their environment, which is how a sandbox knows its own.
pub fn marked_with(entry: &str) -> Vec<Process> {
    let mut system = System::new().unwrap();
    let details = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_environ(UpdateKind::Always)
        .with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let texts = |items: &[std::ffi::OsString]| {
        items
            .iter()
            .map(|item| item.to_string_lossy().into_owned())
            .collect::<Vec<_>>()
    };
    let living = system
        .processes()
        .values()
        .filter(|process| process.status() != ProcessStatus::Zombie);
    living
        .filter(|process| process.environ().iter().any(|found| found == entry))
        .map(|process| Process {
            pid: process.pid().as_u32(),
            command: texts(process.cmd()).join(" "),
            environment: texts(process.environ()),
        })
        .collect()
}
