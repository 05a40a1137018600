//! Where things lie on a machine that runs attempts for another.
//!
//! ```text
//! remote/caches/NAME/                     a repository for each project, which outlives its runs
//! remote/runs/RUN/tasks/attempt-ID/       what the host keeps, with the attempt's own folder below it
//! remote/worktrees/RUN/NAME/              the attempt's worktree
//! ```

use std::path::{Path, PathBuf};

use crate::executor::remote::protocol::{AttemptAddress, FarOutcome, SentCode};
use crate::model::error::{IoContext, Result};
use crate::model::id::Id;
use crate::process::user_folder;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

fn top() -> Result<PathBuf> {
    let top = user_folder("XDG_DATA_HOME", ".local/share")?.join("remote");
    files::create_dir(&top)?;
    top.canonicalize().at("find", &top)
}

pub fn cache_folder(name: &str) -> Result<PathBuf> {
    Ok(top()?.join("caches").join(name))
}

pub fn run_folder(run: &Id) -> Result<PathBuf> {
    Ok(top()?.join("runs").join(run.as_str()))
}

pub fn worktrees_folder(run: &Id) -> Result<PathBuf> {
    Ok(top()?.join("worktrees").join(run.short()))
}

/// The folder that holds all the records of one attempt. It appears whole, and once.
#[derive(Debug, Clone)]
pub struct AttemptPlace(PathBuf);

impl AttemptPlace {
    pub fn of(address: &AttemptAddress) -> Result<Self> {
        let name = format!("tasks/attempt-{}", address.attempt);
        Ok(Self(run_folder(&address.run)?.join(name)))
    }

    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn all_of(run: &Id) -> Result<Vec<Self>> {
        let folders = files::list(&run_folder(run)?.join("tasks"))?;
        Ok(folders.into_iter().map(Self).collect())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The folder that the wrapper knows.
    pub fn dir(&self) -> AttemptDir {
        AttemptDir::at(self.0.join("attempts/1"))
    }

    /// Held by the attempt's host, or by whoever finishes for a host that has died.
    pub fn host_lock_path(&self) -> PathBuf {
        self.0.join("host.lock")
    }

    pub fn sent_code(&self) -> Result<SentCode> {
        files::require_json(&self.0.join("code.json"))
    }

    pub fn save_sent_code(&self, code: &SentCode) -> Result<()> {
        files::write_json(&self.0.join("code.json"), code, Durability::Synced)
    }

    pub fn outcome(&self) -> Result<Option<FarOutcome>> {
        files::read_json(&self.0.join("outcome.json"))
    }

    pub fn save_outcome(&self, outcome: &FarOutcome) -> Result<()> {
        files::write_json(&self.0.join("outcome.json"), outcome, Durability::Synced)
    }
}
