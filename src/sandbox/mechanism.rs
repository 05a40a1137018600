//! Finds the system's sandbox, and proves that it works.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::agent_state::AgentState;
use super::path_rules::PathRules;
use super::{bubblewrap, seatbelt};
use crate::model::error::{Code, Error, Result};
use crate::model::spec::TaskSpec;
use crate::model::text::one_line;
use crate::process::call::{call, text};

const SEATBELT_PROGRAM: &str = "/usr/bin/sandbox-exec";
const TRIAL_DEADLINE: Duration = Duration::from_secs(20);

/// A program that confines others.
#[derive(Debug, Clone)]
pub enum Mechanism {
    Bubblewrap(PathBuf),
    Seatbelt(PathBuf),
}

impl Mechanism {
    /// The mechanism for `task`. One that the task could write itself does not count.
    pub(super) fn find(path: Option<&OsStr>, task: &TaskSpec) -> Result<Self> {
        let mut writable = task.sandbox_write_paths();
        writable.push(task.checkout.clone());
        writable.extend(task.worktree.iter().map(|it| it.repository.clone()));
        Self::find_outside(path, &writable)
    }

    fn find_outside(path: Option<&OsStr>, writable: &[PathBuf]) -> Result<Self> {
        if cfg!(target_os = "macos") {
            return Ok(Self::Seatbelt(SEATBELT_PROGRAM.into()));
        }
        let candidates = which::which_in_global("bwrap", path).into_iter().flatten();
        let mut programs = candidates.filter_map(|found| found.canonicalize().ok());
        let is_safe = |program: &PathBuf| !writable.iter().any(|it| program.starts_with(it));
        programs.find(is_safe).map(Self::Bubblewrap).ok_or_else(|| {
            let message = "a sandbox needs bubblewrap, and `bwrap` is not on the PATH";
            Error::new(Code::ProgramMissing, message)
                .hint("install it, for one with `apt install bubblewrap`")
        })
    }

    /// This machine's mechanism, if it can really confine a program.
    pub fn working() -> Result<Self> {
        let mechanism = Self::find_outside(std::env::var_os("PATH").as_deref(), &[])?;
        mechanism.try_out()?;
        Ok(mechanism)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Bubblewrap(_) => "bubblewrap",
            Self::Seatbelt(_) => "Seatbelt",
        }
    }

    pub fn program(&self) -> &Path {
        match self {
            Self::Bubblewrap(program) | Self::Seatbelt(program) => program,
        }
    }

    /// An installed mechanism often does not work, as in a container or in another sandbox.
    fn try_out(&self) -> Result<()> {
        let rules = PathRules::default();
        let (args, hint) = match self {
            Self::Bubblewrap(_) => (
                bubblewrap::args(&rules),
                "it needs user namespaces, which a container or an AppArmor rule may forbid",
            ),
            Self::Seatbelt(_) => (
                seatbelt::args(&rules, &AgentState::default()),
                "it cannot start inside another sandbox, such as a parent agent's",
            ),
        };
        let mut trial = Command::new(self.program());
        trial.args(args).args(["/bin/sh", "-c", ":"]);
        let cause = match call(trial.current_dir("/"), TRIAL_DEADLINE) {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) if output.stderr.is_empty() => output.status.to_string(),
            Ok(output) => one_line(&text(&output.stderr), 300),
            Err(fault) => fault.to_string(),
        };
        let message = format!("{} cannot make a sandbox here: {cause}", self.name());
        Err(Error::new(Code::ProgramMissing, message).hint(hint))
    }
}

/// Fails unless `task` can be confined on this machine. The mechanism is tried out once in a process.
pub fn check_available(task: &TaskSpec) -> Result<()> {
    static HAS_WORKED: AtomicBool = AtomicBool::new(false);
    if !HAS_WORKED.load(Ordering::Relaxed) {
        Mechanism::find(std::env::var_os("PATH").as_deref(), task)?.try_out()?;
        HAS_WORKED.store(true, Ordering::Relaxed);
    }
    Ok(())
}
