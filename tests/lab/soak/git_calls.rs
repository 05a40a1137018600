//! Tells when the product is making, saving or removing a worktree, by putting a script in place of Git.

use std::fs;
use std::path::PathBuf;

use crate::support::process::Process;
use crate::support::sandbox::Sandbox;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WorktreeStep {
    Make,
    Save,
    Remove,
}

impl WorktreeStep {
    pub const ALL: [Self; 3] = [Self::Make, Self::Save, Self::Remove];

    /// As `git.sh` writes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Make => "make",
            Self::Save => "save",
            Self::Remove => "remove",
        }
    }
}

#[derive(Clone, Copy)]
pub struct GitCall {
    /// The supervisor or wrapper that called Git.
    pub caller_pid: u32,
    script_pid: u32,
}

impl GitCall {
    /// True for the script, the real Git, and whatever that started.
    pub fn includes(self, process: &Process) -> bool {
        let mark = format!("SOAK_GIT_CALL={}", self.script_pid);
        process.pid == self.script_pid || process.environment.contains(&mark)
    }
}

pub fn start_logging(sandbox: &Sandbox) {
    let real_git = fs::read_link(sandbox.bin.join("git")).unwrap();
    let quote = |path: PathBuf| {
        shlex::try_quote(path.to_str().unwrap())
            .unwrap()
            .into_owned()
    };
    let script = format!(
        "real_git={} log={}\n{}",
        quote(real_git),
        quote(log_path(sandbox)),
        include_str!("git.sh")
    );
    sandbox.install_script("git", &script);
}

/// The calls for `step` that have begun so far, oldest first.
pub fn begun(sandbox: &Sandbox, step: WorktreeStep) -> Vec<GitCall> {
    let log = fs::read_to_string(log_path(sandbox)).unwrap_or_default();
    let mut calls = Vec::new();
    for line in log.lines() {
        let words: Vec<_> = line.split(' ').collect();
        if let [name, caller_pid, script_pid] = words[..]
            && name == step.name()
        {
            calls.push(GitCall {
                caller_pid: caller_pid.parse().unwrap(),
                script_pid: script_pid.parse().unwrap(),
            });
        }
    }
    calls
}

fn log_path(sandbox: &Sandbox) -> PathBuf {
    sandbox.root().join("git-calls")
}
