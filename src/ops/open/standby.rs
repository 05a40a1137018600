//! A second process that saves a stay's changes if the first one is killed.
//!
//! Herdr kills everything in a pane half a second after it is closed, which is too soon for Git.
//! So this process has a session of its own, and waits on a pipe that only the stay holds open.

use std::io::{Read, Write, stdin};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::model::error::{IoContext, Result};
use crate::model::id::Id;
use crate::model::vars;
use crate::process::environment::Environment;
use crate::process::own_program;
use crate::process::sweep::ProcessMatcher;
use crate::store::AttemptDir;
use crate::workspace::Workspace;

/// The stay's end of the pipe. If it is dropped without a word, the other process acts.
pub struct StandbyFinisher(Child);

impl StandbyFinisher {
    /// `attempt` is the last one of the task that is opened, and `stay` marks the stay's processes.
    pub fn start(attempt: &AttemptDir, stay: &Id, caller: &Environment) -> Result<Self> {
        let child = Command::new(own_program()?)
            .args(["internal", "after-open"])
            .arg(attempt.path())
            .arg(stay.as_str())
            .current_dir("/")
            .env_clear()
            .envs(caller.iter())
            .env_remove(vars::LINEAGE)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Ok(Self(child.during("start the process that saves changes")?))
    }

    /// Says that the stay has tidied up by itself.
    pub fn dismiss(mut self) {
        if let Some(mut pipe) = self.0.stdin.take() {
            let _ = pipe.write_all(b"done\n");
        }
        let _ = self.0.wait();
    }
}

/// The body of the second process.
pub fn finish_if_killed(attempt: &Path, stay: Id) -> Result<()> {
    let _ = nix::unistd::setsid();
    let mut said = Vec::new();
    stdin().read_to_end(&mut said).during("wait for `open`")?;
    if !said.is_empty() {
        return Ok(());
    }
    ProcessMatcher::new(stay, None).end();
    let task = AttemptDir::at(attempt.to_owned()).task().load()?;
    match task.pinned_worktree() {
        Some(worktree) => Workspace::of(&worktree).finish_abandoned_visit(),
        None => Ok(()),
    }
}
