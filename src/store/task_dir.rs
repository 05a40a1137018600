use std::path::{Path, PathBuf};

use super::files::{self, Durability};
use super::{AttemptDir, RunDir};
use crate::model::error::Result;
use crate::model::task::TaskRecord;

#[derive(Debug, Clone)]
pub struct TaskDir(PathBuf);

impl TaskDir {
    pub(super) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn run(&self) -> RunDir {
        RunDir::at(self.0.ancestors().nth(2).unwrap_or(&self.0).to_owned())
    }

    /// From the folder's name; 0 if it is not a task's.
    pub fn order(&self) -> usize {
        let name = self.0.file_name().and_then(|name| name.to_str());
        name.and_then(|name| name.split_once('-')?.0.parse().ok())
            .unwrap_or(0)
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

    pub fn load(&self) -> Result<TaskRecord> {
        files::require_json(&self.record_path())
    }

    pub fn create(&self, record: &TaskRecord) -> Result<()> {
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

    /// Includes one that is prepared and has not had its go.
    pub fn attempts(&self) -> Vec<AttemptDir> {
        files::list(&self.0.join("attempts"))
            .unwrap_or_default()
            .into_iter()
            .map(AttemptDir::at)
            .collect()
    }
}
