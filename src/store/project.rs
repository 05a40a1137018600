//! A project's folder of runs: listing and creating them.

use std::collections::BinaryHeap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::files::{self, Durability};
use super::provenance::Provenance;
use super::{RunDir, protection};
use crate::git;
use crate::model::error::{IoContext, Result};
use crate::model::run::RunRecord;
use crate::model::time::Time;
use crate::process::lock::Lock;

/// The folder whose `.pi/` holds the records: as a rule, the top of a repository.
#[derive(Debug, Clone, PartialEq)]
pub struct Project {
    root: PathBuf,
}

impl Project {
    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    /// The project of a command that is typed in `cwd`: the repository around it, or else that folder.
    pub fn around(cwd: &Path) -> Self {
        let mut top = git::top_level(cwd);
        // The placeholder that protects a folder of records is no project.
        if let Some(records) = top
            && protection::has_placeholder(records)
        {
            top = records.ancestors().nth(3);
        }
        Self::at(top.unwrap_or(cwd).to_owned())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The name of its folder.
    pub fn name(&self) -> String {
        let name = self.root.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    /// Our folder in the project: personas, workflows and records.
    pub fn home(&self) -> PathBuf {
        self.root.join(".pi/herdr-subagents")
    }

    pub fn runs_folder(&self) -> PathBuf {
        self.home().join("runs")
    }

    /// Creates a folder under [`Self::home`] that is private to the user and hides itself from Git.
    pub fn private_folder(&self, name: &str) -> Result<PathBuf> {
        let home = self.home();
        let folder = home.join(name);
        let ignore_file = folder.join(".gitignore");
        if !ignore_file.exists() {
            std::fs::create_dir_all(&home).at("create", &home)?;
            protection::exclude_in_advance(&home);
            files::create_dir(&folder)?;
            files::write(&ignore_file, b"*\n", Durability::Synced)?;
        }
        Ok(folder)
    }

    /// Shields the records that are there from `git clean` and `git stash`. A project that cannot be written to is
    /// still of use, so a failure is only logged.
    pub fn protect_records(&self) {
        if let Err(error) = protection::protect(&self.home()) {
            tracing::debug!("the records are not protected from `git clean`: {error}");
        }
    }

    /// The runs, newest first.
    pub fn runs(&self) -> Result<impl Iterator<Item = RunDir> + use<>> {
        let folder = self.runs_folder();
        // A heap sorts only as far as the caller reads, which is seldom past the first page.
        let mut names: BinaryHeap<String> = match std::fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => BinaryHeap::new(),
            listing => listing
                .at("list", &folder)?
                .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
                .filter(|name| RunDir::is_name(name))
                .collect(),
        };
        Ok(std::iter::from_fn(move || {
            names.pop().map(|name| RunDir::at(folder.join(name)))
        }))
    }

    /// Begins a run in a hidden folder, for the caller to add tasks to and then publish.
    pub fn draft_run(&self, record: &RunRecord) -> Result<RunDraft> {
        let runs = self.private_folder("runs")?;
        let name = format!("{}-{}", name_prefix(record.started_at), record.id.short());
        let draft = RunDraft {
            dir: RunDir::at(runs.join(format!(".{name}"))),
            destination: runs.join(name),
        };
        files::create_dir(&draft.dir.requests_folder())?;
        Provenance::record_new(&draft.dir)?;
        draft.dir.save(record)?;
        Ok(draft)
    }
}

/// How the folder of a run that started at `time` begins. These sort as their times do.
fn name_prefix(time: Time) -> String {
    time.format("%Y%m%dT%H%M%S%3fZ").to_string()
}

impl RunDir {
    /// Goes by the folder's name, and reads nothing.
    pub fn started_before(&self, time: Time) -> bool {
        *self.name() < *name_prefix(time)
    }

    /// The order of [`Project::runs`].
    pub fn is_newer_than(&self, other: &Self) -> bool {
        self.name() > other.name()
    }
}

/// A run that nobody sees until it is whole. Dropped unpublished, it leaves nothing.
pub struct RunDraft {
    pub dir: RunDir,
    destination: PathBuf,
}

impl RunDraft {
    /// A script's tasks fork the parent's conversation as they are made, which may be long after the file that `record`
    /// names is gone. So the run gets a copy, and its record names that.
    pub fn keep_parent_session(&self, record: &mut RunRecord) -> Result<()> {
        const FILE_NAME: &str = "parent-session.jsonl";
        let script = record.script.as_mut();
        let Some(session) = script.and_then(|script| script.parent.session.as_mut()) else {
            return Ok(());
        };
        files::copy_if_present(session, &self.dir.path().join(FILE_NAME))?;
        *session = self.destination.join(FILE_NAME);
        self.dir.save(record)
    }

    /// The run appears with its lock already held, so it never looks interrupted.
    pub fn publish(self) -> Result<(RunDir, Lock)> {
        self.dir.project().protect_records();
        let lock = Lock::take(&self.dir.lock_path())?;
        std::fs::rename(self.dir.path(), &self.destination).at("create", &self.destination)?;
        Ok((RunDir::at(self.destination.clone()), lock))
    }
}

impl Drop for RunDraft {
    fn drop(&mut self) {
        let _ = files::remove_dir(self.dir.path());
    }
}
