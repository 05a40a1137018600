//! Tells when the product is making, saving or removing a worktree, or landing, by putting a script in place of Git.

use std::fs;
use std::path::PathBuf;

use crate::support::process::Process;
use crate::support::sandbox::Sandbox;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WorkStep {
    Make,
    /// Building the trees and commits that hold the work.
    Save,
    /// Pointing a ref at one of them.
    Ref,
    Remove,
    /// A landing's gate, which notes its own start.
    Gate,
    /// Making a commit that is to land.
    Commit,
    /// Moving a landing's target.
    Move,
}

impl WorkStep {
    pub const OF_WORKTREES: [Self; 4] = [Self::Make, Self::Save, Self::Ref, Self::Remove];
    /// In the order in which a landing first comes to them.
    pub const ALL: [Self; 7] = [
        Self::Save,
        Self::Ref,
        Self::Make,
        Self::Gate,
        Self::Commit,
        Self::Remove,
        Self::Move,
    ];

    /// As `git.sh` writes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Make => "make",
            Self::Save => "save",
            Self::Remove => "remove",
            Self::Ref => "ref",
            Self::Gate => "gate",
            Self::Commit => "commit",
            Self::Move => "move",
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
    // Git calls this hook while it has a ref locked, so the pause makes kills leave lock files behind.
    sandbox.write_script(
        ".git/hooks/reference-transaction",
        r#"if [ "$1" = prepared ] && [ -n "$SOAK_GIT_CALL" ]; then sleep 0.03; fi"#,
    );
}

/// The calls for `step` that have begun so far, oldest first.
pub fn begun(sandbox: &Sandbox, step: WorkStep) -> Vec<GitCall> {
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
