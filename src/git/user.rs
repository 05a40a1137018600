//! What Git does in the user's name, with their hooks, signing and credentials.
//! Any of these may have to ask for a passphrase.

use std::io::{Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgrp, tcgetpgrp};

use super::Git;
use crate::model::error::{IoContext, Result};
use crate::process::call::text;

const EXIT_POLL: Duration = Duration::from_millis(5);

/// Whether the user's hooks let a commit through.
pub enum CommitOutcome {
    Made,
    /// With what the hook said.
    Refused(String),
}

impl Git {
    /// Commits what is staged.
    pub fn commit_as_user(&self, message: &str) -> Result<CommitOutcome> {
        let folder = self.own_folder()?;
        let mut file = tempfile::NamedTempFile::new_in(&folder).at("create a file in", &folder)?;
        file.write_all(message.as_bytes())
            .at("write", file.path())?;
        // The next commit of the user's own will see to the repository's upkeep.
        let mut command = self.command(&[
            "-c",
            "maintenance.auto=false",
            "commit",
            "--quiet",
            "--allow-empty",
            "--cleanup=whitespace",
            "--file",
        ]);
        command.arg(file.path());
        self.supply_missing_identity(&mut command);
        let output = self.output_on_terminal(&mut command)?;
        // A hook's refusal makes Git exit with 1, and a fault of its own, such as in signing, with 128.
        if output.status.code() == Some(1) {
            return Ok(CommitOutcome::Refused(text(
                &[output.stdout, output.stderr].concat(),
            )));
        }
        self.require_success(output)?;
        Ok(CommitOutcome::Made)
    }

    /// Pushes `branch` under its own name, and never by force.
    pub fn push(&self, remote: &str, branch: &str) -> Result<()> {
        let refspec = format!("refs/heads/{branch}:refs/heads/{branch}");
        let push = [
            "push",
            "--quiet",
            "--set-upstream",
            "--no-follow-tags",
            "--",
            remote,
            &refspec,
        ];
        let output = self.output_on_terminal(&mut self.command(&push))?;
        self.require_success(output)?;
        Ok(())
    }

    /// Where this process is in a terminal's foreground, Git stays there too, and has no deadline:
    /// in the background it would be stopped as soon as it asked the user anything.
    pub(super) fn output_on_terminal(&self, command: &mut Command) -> Result<Output> {
        let terminal = std::fs::File::open("/dev/tty").ok();
        let Some(terminal) = terminal.filter(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()))
        else {
            return self.output(command, Vec::new());
        };
        command.env_remove("GIT_TERMINAL_PROMPT");
        // GnuPG asks on the terminal that this names, or else on its standard input, which Git takes.
        if std::env::var_os("GPG_TTY").is_none()
            && let Ok(name) = nix::unistd::ttyname(std::io::stderr())
        {
            command.env(
                "GPG_TTY",
                std::ffi::OsStr::from_bytes(name.as_os_str().as_bytes()),
            );
        }
        self.wait_in_foreground(command.stdin(Stdio::from(terminal)))
            .map_err(|cause| self.failure(cause))
    }

    fn wait_in_foreground(&self, command: &mut Command) -> std::io::Result<Output> {
        // Files take the output, since a signer's agent may keep a pipe open long after Git has gone.
        let mut files = [tempfile::tempfile()?, tempfile::tempfile()?];
        let mut child = command
            .stdout(files[0].try_clone()?)
            .stderr(files[1].try_clone()?)
            .spawn()?;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if self.cancel.is_cancelled() {
                let _ = kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM);
            }
            std::thread::sleep(EXIT_POLL);
        };
        let mut printed = [Vec::new(), Vec::new()];
        for (file, bytes) in files.iter_mut().zip(&mut printed) {
            file.rewind()?;
            file.read_to_end(bytes)?;
        }
        let [stdout, stderr] = printed;
        Ok(Output {
            status,
            stdout,
            stderr,
        })
    }
}
