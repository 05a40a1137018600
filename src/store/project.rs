//! A project's folder of runs: listing, finding and creating them.

use std::path::{Path, PathBuf};

use super::RunDir;
use super::files::{self, Durability};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::run::RunRecord;
use crate::model::text::quoted;
use crate::process::lock::Lock;

#[derive(Debug, Clone)]
pub struct Project {
    root: PathBuf,
}

impl Project {
    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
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
        let folder = self.home().join(name);
        if !folder.join(".gitignore").exists() {
            std::fs::create_dir_all(self.home()).at("create", &self.home())?;
            files::create_dir(&folder)?;
            files::write(&folder.join(".gitignore"), b"*\n", Durability::Synced)?;
        }
        Ok(folder)
    }

    /// Newest first.
    pub fn runs(&self) -> Result<impl Iterator<Item = RunDir> + use<>> {
        let folder = self.runs_folder();
        let entries = match std::fs::read_dir(&folder) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            other => Some(other.at("list", &folder)?),
        };
        let names = entries
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        // A heap sorts only as far as the caller reads, which is seldom past the first page.
        let mut names: std::collections::BinaryHeap<String> =
            names.filter(|name| RunDir::is_name(name)).collect();
        Ok(std::iter::from_fn(move || {
            names.pop().map(|name| RunDir::at(folder.join(name)))
        }))
    }

    /// Finds a run by its id, a unique prefix of it, its folder name, or `last`.
    pub fn find_run(&self, wanted: &str) -> Result<RunDir> {
        let unknown = |message: String| Error::new(Code::UnknownRun, message);
        if wanted == "last" {
            return self.runs()?.next().ok_or_else(|| {
                unknown(format!("there are no runs in {}", self.root.display())).hint(
                    "start one with `herdr-subagents run`, or name another project with `--project DIR`",
                )
            });
        }
        let prefix = wanted.to_ascii_lowercase();
        let matches = |run: &RunDir| {
            run.name() == wanted
                || !prefix.is_empty() && run.short_id().starts_with(&prefix)
                || prefix.starts_with(run.short_id())
                    && run.stored_id().is_none_or(|id| id.starts_with(&prefix))
        };
        match self.runs()?.filter(matches).collect::<Vec<_>>().as_slice() {
            [only] => Ok(only.clone()),
            [] => Err(unknown(format!(
                "no run in {} matches {}",
                self.root.display(),
                quoted(wanted)
            ))
            .hint("`herdr-subagents history` lists the runs")),
            many => {
                let names: Vec<_> = many.iter().take(5).map(RunDir::name).collect();
                Err(Error::new(
                    Code::AmbiguousRun,
                    format!("{} runs match {}", many.len(), quoted(wanted)),
                )
                .hint(format!(
                    "give more of the id, or a folder name: {}",
                    names.join(", ")
                )))
            }
        }
    }

    pub fn draft_run(&self, record: &RunRecord) -> Result<RunDraft> {
        let runs = self.private_folder("runs")?;
        let name = format!(
            "{}-{}",
            record.started_at.format("%Y%m%dT%H%M%S%3fZ"),
            record.id.short()
        );
        let draft = RunDraft {
            dir: RunDir::at(runs.join(format!(".{name}"))),
            destination: runs.join(name),
        };
        files::create_dir(&draft.dir.requests_folder())?;
        draft.dir.save(record)?;
        Ok(draft)
    }
}

/// A run that nobody sees until it is whole. Dropped unpublished, it leaves nothing.
pub struct RunDraft {
    pub dir: RunDir,
    destination: PathBuf,
}

impl RunDraft {
    /// The run appears with its lock already held, so it never looks interrupted.
    pub fn publish(self) -> Result<(RunDir, Lock)> {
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
