//! The folder of one task of a run.

use std::path::{Path, PathBuf};

use super::files::{self, Durability};
use super::provenance::Provenance;
use super::{AttemptDir, RunDir};
use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::task::TaskRecord;

/// A task's folder: its record, the report that settled it, and its attempts.
#[derive(Debug, Clone)]
pub struct TaskDir(PathBuf);

impl TaskDir {
    /// The file that the task's result was copied to, once it has completed.
    pub fn output_of(&self, task: &TaskRecord) -> Option<PathBuf> {
        if !task.is_completed() {
            return None;
        }
        match task.spec.default_output {
            Some(_) => self.attempt(task.attempts).spec().ok()?.task.output,
            None => task.spec.output.clone(),
        }
    }

    pub(super) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn run(&self) -> RunDir {
        RunDir::at(self.0.ancestors().nth(2).unwrap_or(&self.0).to_owned())
    }

    /// The task's number, from the folder's name. It is 0 for a folder that is not a task's.
    pub fn order(&self) -> usize {
        let name = self.0.file_name().unwrap_or_default().to_string_lossy();
        let Some((number, _id)) = name.split_once('-') else {
            return 0;
        };
        number.parse().unwrap_or(0)
    }

    pub fn record_path(&self) -> PathBuf {
        self.0.join("task.json")
    }

    pub fn report_path(&self) -> PathBuf {
        self.0.join("report.json")
    }

    /// The conversation that the task starts from, when it does not start afresh.
    pub fn context_path(&self) -> PathBuf {
        self.0.join("context.jsonl")
    }

    /// The whole of the launch that the approval with this question is about.
    pub fn approval_path(&self, question: &Id) -> PathBuf {
        self.0.join(format!("approval-{}.md", question.short()))
    }

    /// The task's record, to act on. Its paths are resolved against the project in which it is found, and one that came
    /// with a repository is refused.
    pub fn load(&self) -> Result<TaskRecord> {
        let provenance = Provenance::of(&self.run());
        provenance.prepare_to_act()?;
        let record = self.load_to_show()?;
        if record.outcome().is_none() {
            provenance.check_original_is_idle(self)?;
        }
        if let Some(relocation) = provenance.relocation()
            && let Some(worktree) = &record.spec.worktree
        {
            relocation.reconnect(worktree)?;
        }
        Ok(record)
    }

    /// Like [`Self::load`], for a view: it refuses no record and changes nothing.
    pub(super) fn load_to_show(&self) -> Result<TaskRecord> {
        let mut record = self.load_as_stored()?;
        if let Some(relocation) = Provenance::of(&self.run()).relocation() {
            relocation.apply_to_task(&mut record.spec);
        }
        Ok(record)
    }

    /// For a reader that needs none of the record's paths. Resolving them may start Git for a run of an earlier release.
    pub(super) fn load_as_stored(&self) -> Result<TaskRecord> {
        files::require_json(&self.record_path())
    }

    pub fn create(&self, record: &TaskRecord) -> Result<()> {
        // A script that came with a repository must not add tasks either.
        Provenance::of(&self.run()).prepare_to_act()?;
        files::create_dir(&self.0)?;
        self.save(record)
    }

    pub fn save(&self, record: &TaskRecord) -> Result<()> {
        files::write_json(&self.record_path(), record, Durability::Synced)
    }

    /// Attempt 0 is a copy of the last attempt in the run that this one was linked from.
    pub fn attempt(&self, number: u32) -> AttemptDir {
        match number {
            0 => AttemptDir::at(self.0.join("previous")),
            _ => AttemptDir::at(self.0.join("attempts").join(number.to_string())),
        }
    }

    /// The folders of all attempts, including one that is prepared and has not been told to start.
    pub fn attempts(&self) -> Vec<AttemptDir> {
        files::list(&self.0.join("attempts"))
            .unwrap_or_default()
            .into_iter()
            .map(AttemptDir::at)
            .collect()
    }
}
