//! What an attempt leaves behind in a worktree: its changes, and the documents that it reported.

use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use walkdir::WalkDir;

use super::Workspace;
use super::copy::Copier;
use super::ledger::Activity;
use super::save::SaveOptions;
use crate::model::attempt::AttemptSpec;
use crate::model::commit_message::{self, ChangeAccount};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::limits;
use crate::model::report::Report;
use crate::model::task::Changes;
use crate::model::text::one_line;
use crate::store::{AttemptDir, files};

/// The most that is copied of one report's documents. Beyond it, the worktree is kept instead.
const DOCUMENTS_LIMIT: usize = 1024 * 1024 * 1024;

impl Workspace {
    /// Accounts for what has changed so far, and records what the attempt does next.
    pub fn begin(&self, activity: Activity, dir: &AttemptDir, spec: &AttemptSpec) -> Result<()> {
        self.turn_attempt_to(Some(activity), dir, spec)
    }

    fn turn_attempt_to(
        &self,
        next: Option<Activity>,
        dir: &AttemptDir,
        spec: &AttemptSpec,
    ) -> Result<()> {
        let options = SaveOptions {
            message: &commit_message(spec, dir.report_without_data()),
            reader_patch: &dir.path().join("reader-changes.patch"),
        };
        self.turn_to(&spec.id, next, &options)
    }

    /// Saves what an attempt left, once its processes are gone. `None` if it never had a branch.
    pub fn finish_attempt(&self, dir: &AttemptDir, spec: &AttemptSpec) -> Option<Changes> {
        let mut changes = Changes {
            base_commit: Some(self.worktree.base.clone()),
            ..Changes::default()
        };
        // What has been saved must be read even if the saving of the rest was cancelled.
        let records = Self::of(&self.worktree);
        if self.exists() {
            let copied = self.copy_documents(dir);
            let left = self.turn_attempt_to(None, dir, spec);
            let noted = records.read_outcome(spec, copied, &mut changes);
            if let Err(error) = left.and(noted) {
                changes.unsaved.get_or_insert(error.message);
            }
        } else if !matches!(records.tip(), Ok(Some(_))) {
            return None;
        }
        changes.set_files(records.changed_files().unwrap_or_default());
        Some(changes)
    }

    fn read_outcome(
        &self,
        spec: &AttemptSpec,
        documents: Result<()>,
        changes: &mut Changes,
    ) -> Result<()> {
        let _lock = self.lock()?;
        if !self.exists() {
            return Ok(());
        }
        let mut ledger = self.load_ledger()?;
        changes.warnings = ledger.warnings.get(&spec.id).cloned().unwrap_or_default();
        changes.commit_first.clone_from(&ledger.commit_first);
        changes.unsaved.clone_from(&ledger.unsaved);
        if let Err(error) = documents {
            changes
                .warnings
                .push(format!("its worktree is kept for its documents: {error}"));
            ledger.holds_documents = true;
            self.save_ledger(&ledger)?;
        }
        Ok(())
    }

    /// The worktree will be removed, and Git does not keep what it ignores.
    fn copy_documents(&self, dir: &AttemptDir) -> Result<()> {
        let documents = dir
            .report_without_data()
            .map(|report| report.documents)
            .unwrap_or_default();
        let mut size = 0;
        for document in documents {
            let Some(copy) = dir.document_copy(&document.path, &self.worktree) else {
                continue;
            };
            // A document that is a link would point at nothing once the worktree is gone.
            let Ok(original) = document.path.canonicalize() else {
                continue;
            };
            size += size_of(&original);
            if size > DOCUMENTS_LIMIT as u64 {
                let message = format!(
                    "they are over the limit of {}",
                    limits::size(DOCUMENTS_LIMIT)
                );
                return Err(Error::new(Code::InvalidReport, message));
            }
            self.copy_document(&original, &copy, dir)?;
        }
        Ok(())
    }

    fn copy_document(&self, original: &Path, copy: &Path, dir: &AttemptDir) -> Result<()> {
        if let Some(parent) = copy.parent() {
            files::create_dir(parent)?;
        }
        if original.is_file() {
            std::fs::copy(original, copy).at("copy", original)?;
            return Ok(());
        }
        // The folder gets its name only once it is whole.
        let draft: PathBuf = dir.path().join(".document");
        files::remove_dir(&draft)?;
        Copier {
            from: original,
            to: &draft,
            cancel: self.source.cancel_token(),
        }
        .copy(Path::new(""))?;
        files::remove_dir(copy)?;
        std::fs::rename(&draft, copy).at("create", copy)
    }
}

fn size_of(path: &Path) -> u64 {
    let entries = WalkDir::new(path).into_iter().flatten();
    entries
        .filter_map(|entry| entry.metadata().ok())
        .map(|metadata| metadata.len())
        .sum()
}

/// The message of the commit that saves an attempt's changes.
fn commit_message(spec: &AttemptSpec, report: Option<Report<IgnoredAny>>) -> String {
    let message = match report {
        Some(report) => commit_message::compose(&[ChangeAccount::of(&spec.task, Some(report))]),
        None => format!(
            "Save the unfinished work of the task {}\n",
            one_line(&spec.task.name, 30)
        ),
    };
    format!("{message}\nRun {}, attempt {}.\n", spec.run_id, spec.number)
}
