//! Checkouts, worktrees and merges, through the `git` program.

pub mod merge;
pub mod worktree;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use crate::model::error::{Code, Error, Result};
use crate::process::call::{call, text};

/// Long enough to check out a very large tree.
const DEADLINE: Duration = Duration::from_secs(600);

/// The top of the working tree that holds `folder`. It starts no process, since every command asks.
pub fn top_level(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|ancestor| {
        let marker = ancestor.join(".git");
        marker.is_file() || marker.join("HEAD").exists()
    })
}

/// Git, run in one checkout.
#[derive(Clone, Copy)]
pub struct Git<'a>(pub &'a Path);

impl Git<'_> {
    fn command<S: AsRef<OsStr>>(self, args: &[S]) -> Command {
        let mut command = Command::new("git");
        command.arg("-C").arg(self.0).args(args);
        // A hook or an alias that runs us sets these, and they would beat `-C`.
        command
            .env_remove("GIT_DIR")
            .env_remove("GIT_WORK_TREE")
            .env_remove("GIT_INDEX_FILE");
        command
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_OPTIONAL_LOCKS", "0");
        command
    }

    fn output(self, command: &mut Command) -> Result<Output> {
        call(command, DEADLINE).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => {
                Error::new(Code::ProgramMissing, "git is not on the PATH").hint("install Git")
            }
            _ => Error::new(
                Code::GitFailed,
                format!("git failed in {}: {cause}", self.0.display()),
            ),
        })
    }

    fn bytes<S: AsRef<OsStr>>(self, args: &[S]) -> Result<Vec<u8>> {
        self.stdout(&mut self.command(args))
    }

    fn with_index<S: AsRef<OsStr>>(self, index: &Path, args: &[S]) -> Result<Vec<u8>> {
        self.stdout(self.command(args).env("GIT_INDEX_FILE", index))
    }

    fn stdout(self, command: &mut Command) -> Result<Vec<u8>> {
        let output = self.output(command)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = if output.stderr.is_empty() {
            &output.stdout
        } else {
            &output.stderr
        };
        Err(Error::new(
            Code::GitFailed,
            format!("git failed in {}: {}", self.0.display(), text(said)),
        ))
    }

    fn text(self, args: &[&str]) -> Result<String> {
        self.bytes(args).map(|bytes| text(&bytes))
    }

    fn succeeds(self, args: &[&str]) -> bool {
        self.bytes(args).is_ok()
    }

    /// For commands that print NUL-ended paths, each after `prefix` bytes of status.
    fn paths(self, args: &[&str], prefix: usize) -> Result<Vec<PathBuf>> {
        let listing = self.bytes(args)?;
        let names = listing
            .split(|byte| *byte == 0)
            .filter_map(|entry| entry.get(prefix..))
            .filter(|name| !name.is_empty());
        Ok(names
            .map(|name| String::from_utf8_lossy(name).into_owned().into())
            .collect())
    }

    /// The commit that `reference` names, if it names one.
    pub fn commit(self, reference: &str) -> Option<String> {
        self.text(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{reference}^{{commit}}"),
        ])
        .ok()
    }

    pub fn current_branch(self) -> Option<String> {
        Some(
            self.text(&["symbolic-ref", "--quiet", "HEAD"])
                .ok()?
                .strip_prefix("refs/heads/")?
                .to_owned(),
        )
    }

    /// Files that differ from the last commit, untracked ones too.
    pub fn uncommitted(self) -> Result<Vec<PathBuf>> {
        self.paths(
            &[
                "status",
                "--porcelain",
                "-z",
                "--no-renames",
                "--untracked-files=normal",
            ],
            3,
        )
    }

    pub fn changed_between(self, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        self.paths(
            &["diff", "--name-only", "-z", "--no-renames", from, to, "--"],
            0,
        )
    }

    fn conflicted(self) -> Result<Vec<PathBuf>> {
        self.paths(&["diff", "--name-only", "-z", "--diff-filter=U"], 0)
    }

    /// Git's folder for this working tree alone.
    pub fn own_folder(self) -> Result<PathBuf> {
        let usual = self.0.join(".git");
        if usual.join("HEAD").exists() {
            Ok(usual)
        } else {
            self.folder("--git-dir")
        }
    }

    fn folder(self, which: &str) -> Result<PathBuf> {
        let printed = self.bytes(&["rev-parse", which])?;
        Ok(self.0.join(OsStr::from_bytes(
            printed.strip_suffix(b"\n").unwrap_or(&printed),
        )))
    }

    /// Runs a command that makes a commit, as the user if Git knows who that is.
    fn committing(self, args: &[&str]) -> Result<String> {
        let identity: &[&str] = match self.succeeds(&["var", "GIT_COMMITTER_IDENT"]) {
            true => &[],
            false => &[
                "-c",
                "user.name=herdr-subagents",
                "-c",
                "user.email=herdr-subagents@localhost",
            ],
        };
        self.text(&[identity, args].concat())
    }
}
