//! Ending a pane's processes as Herdr does: HUP, TERM, then KILL to its session, and no further.

use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};

const GRACE: Duration = Duration::from_millis(250);

/// A pane's first process. Dropping it while it runs ends its session.
pub struct SessionLeader {
    child: Child,
    is_reaped: bool,
}

impl SessionLeader {
    pub fn new(child: Child) -> Self {
        Self {
            child,
            is_reaped: false,
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn has_exited(&mut self) -> bool {
        self.is_reaped = !matches!(self.child.try_wait(), Ok(None));
        self.is_reaped
    }
}

impl Drop for SessionLeader {
    fn drop(&mut self) {
        // Like Herdr, leave alone what a command left behind when it exited by itself.
        if self.is_reaped {
            return;
        }
        let session = self.pid();
        let is_member = |pid: &Pid| getsid(Some(*pid)) == Ok(session);
        let mut members: Vec<Pid> = all_pids().into_iter().filter(is_member).collect();
        for signal in [Signal::SIGHUP, Signal::SIGTERM, Signal::SIGKILL] {
            for member in &members {
                kill(*member, signal).ok();
            }
            let deadline = Instant::now() + GRACE;
            while !members.is_empty() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(5));
                self.has_exited();
                members.retain(is_member);
            }
        }
    }
}

fn all_pids() -> Vec<Pid> {
    let names: Vec<String> = match std::fs::read_dir("/proc") {
        Ok(entries) => entries
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into())
            .collect(),
        // macOS has no /proc.
        Err(_) => {
            let listing = Command::new("/bin/ps")
                .args(["-A", "-o", "pid="])
                .output()
                .expect("ps runs");
            String::from_utf8_lossy(&listing.stdout)
                .split_whitespace()
                .map(String::from)
                .collect()
        }
    };
    names
        .iter()
        .filter_map(|name| name.parse().ok())
        .filter(|pid| *pid > 0)
        .map(Pid::from_raw)
        .collect()
}
