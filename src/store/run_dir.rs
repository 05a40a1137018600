//! The folder of one run.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::files::{self, Durability};
use super::legacy::LegacyRun;
use super::{Project, TaskDir};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::id::Id;
use crate::model::landing::LandingRecord;
use crate::model::limits;
use crate::model::pane::Pane;
use crate::model::request::{Request, RequestReply};
use crate::model::run::{FORMAT_VERSION, RunRecord};
use crate::model::task::TaskRecord;
use crate::process::lock;

/// A run's folder. `docs/records.md` lists its files.
#[derive(Debug, Clone, PartialEq)]
pub struct RunDir(PathBuf);

/// What a `run.json` holds.
pub enum Stored {
    Ours(Box<RunRecord>),
    /// Left by the Pi extension that shares our folder. We only read these.
    Legacy(LegacyRun),
}

impl RunDir {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    /// Whether `name` has the form of a run folder's: a time, `Z-` and an id.
    pub fn is_name(name: &str) -> bool {
        name.starts_with(|first: char| first.is_ascii_digit()) && name.contains("Z-")
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn name(&self) -> &str {
        self.0
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default()
    }

    pub fn short_id(&self) -> &str {
        match self.name().split_once("Z-") {
            Some((_time, id)) => id,
            None => self.name(),
        }
    }

    pub fn project(&self) -> Project {
        Project::at(self.0.ancestors().nth(4).unwrap_or(&self.0).to_owned())
    }

    pub fn lock_path(&self) -> PathBuf {
        self.0.join("lock")
    }

    /// Held by whoever is adding tasks.
    pub fn add_lock_path(&self) -> PathBuf {
        self.0.join("add.lock")
    }

    pub fn events_path(&self) -> PathBuf {
        self.0.join("events.jsonl")
    }

    pub fn script_path(&self) -> PathBuf {
        self.0.join("script.js")
    }

    pub fn journal_path(&self) -> PathBuf {
        self.0.join("journal.jsonl")
    }

    pub fn requests_folder(&self) -> PathBuf {
        self.0.join("requests")
    }

    /// Where a supervisor in the background logs its steps.
    pub fn supervisor_log_path(&self) -> PathBuf {
        self.0.join("supervisor.log")
    }

    fn request_path(&self, key: &str) -> PathBuf {
        self.requests_folder().join(format!("{key}.json"))
    }

    fn replies_folder(&self) -> PathBuf {
        self.0.join("replies")
    }

    fn reply_path(&self, key: &str) -> PathBuf {
        self.replies_folder().join(format!("{key}.json"))
    }

    fn record_path(&self) -> PathBuf {
        self.0.join("run.json")
    }

    /// Whether a supervisor holds the run's lock.
    pub fn is_supervised(&self) -> bool {
        lock::is_held(&self.lock_path())
    }

    pub(super) fn stored_id(&self) -> Option<String> {
        let record: Value = files::require_json(&self.record_path()).ok()?;
        record["id"].as_str().map(str::to_owned)
    }

    /// The record as it is stored, whoever wrote it.
    pub fn load_any(&self) -> Result<Stored> {
        let path = self.record_path();
        let json: Value = files::require_json(&path)?;
        check_format(&path, &json)?;
        let stored = match json.get("formatVersion") {
            None => serde_json::from_value(json).map(Stored::Legacy),
            Some(_) => serde_json::from_value(json).map(Stored::Ours),
        };
        stored.map_err(|cause| files::damaged(&path, cause))
    }

    /// Our own record, with its paths resolved against the project in which it is found.
    pub fn load(&self) -> Result<RunRecord> {
        match self.load_any()? {
            Stored::Ours(record) => super::provenance::adopt_run(self, *record),
            Stored::Legacy(_) => Err(Error::new(
                Code::Unsupported,
                format!("run {} belongs to the Pi extension", self.short_id()),
            )
            .hint("`history`, `status`, `result` and `cleanup` work on it; control it from Pi")),
        }
    }

    pub fn save(&self, record: &RunRecord) -> Result<()> {
        files::write_json(&self.record_path(), record, Durability::Synced)
    }

    pub fn task(&self, task: &TaskRecord) -> TaskDir {
        let name = format!("{:02}-{}", task.order, task.id.short());
        TaskDir::at(self.0.join("tasks").join(name))
    }

    /// Every task folder, in order, admitted or not.
    pub fn task_dirs(&self) -> Result<Vec<TaskDir>> {
        let mut dirs: Vec<_> = files::list(&self.0.join("tasks"))?
            .into_iter()
            .map(TaskDir::at)
            .filter(|dir| dir.order() > 0)
            .collect();
        dirs.sort_by_cached_key(TaskDir::order);
        Ok(dirs)
    }

    /// One entry for each admitted task after the first `known`, so that a damaged one hides no other.
    pub fn each_task(
        &self,
        run: &RunRecord,
        known: usize,
    ) -> Result<impl Iterator<Item = Result<TaskRecord>> + use<>> {
        let dirs = self.task_dirs()?;
        let folder = self.0.join("tasks");
        let load = move |order| match dirs.binary_search_by_key(&order, TaskDir::order) {
            Ok(position) => dirs[position].load(),
            Err(_) => Err(files::damaged(&folder, format!("task {order} is missing"))),
        };
        let admitted = run.task_count.min(limits::TASKS);
        Ok((known + 1..=admitted).map(load))
    }

    pub fn load_tasks(&self, run: &RunRecord) -> Result<Vec<TaskRecord>> {
        self.each_task(run, 0)?.collect()
    }

    /// Leaves a request for the run's supervisor, present or future.
    pub fn request(&self, request: &Request) -> Result<()> {
        let key = request.key();
        files::create_dir(&self.requests_folder())?;
        if let Some(RequestReply::Refused { .. }) = self.reply(&key) {
            // That was the answer to an earlier request with the same key.
            let path = self.reply_path(&key);
            std::fs::remove_file(&path).at("remove", &path)?;
        }
        files::write_json(&self.request_path(&key), request, Durability::Synced)
    }

    /// The keys of the requests that have been left and not refused.
    pub fn request_keys(&self) -> Vec<String> {
        let paths = files::list(&self.requests_folder()).unwrap_or_default();
        paths
            .iter()
            .filter_map(|path| path.file_name()?.to_str()?.strip_suffix(".json"))
            .map(str::to_owned)
            .collect()
    }

    /// Whether a [`Request::Change`] is still to be carried out.
    pub fn has_unanswered_change(&self) -> bool {
        let keys = self.request_keys();
        keys.iter()
            .any(|key| key.starts_with(Request::CHANGE_PREFIX))
    }

    /// A request that this release does not know is an error with [`Code::Unsupported`].
    pub fn read_request(&self, key: &str) -> Result<Option<Request>> {
        let Some(bytes) = files::read(&self.request_path(key))? else {
            return Ok(None);
        };
        serde_json::from_slice(&bytes).map(Some).map_err(|cause| {
            let message = format!(
                "the supervisor of run {} does not know the request {key}: {cause}",
                self.short_id()
            );
            Error::new(Code::Unsupported, message)
                .hint("it may be from an older release; end it, and `resume` the run with this one")
                .caused_by(cause)
        })
    }

    pub fn remove_request(&self, key: &str) {
        let _ = std::fs::remove_file(self.request_path(key));
    }

    /// `None` until a supervisor has read the request. Those of earlier releases never reply.
    pub fn reply(&self, key: &str) -> Option<RequestReply> {
        files::read_json(&self.reply_path(key)).ok().flatten()
    }

    /// Best effort: a cancel must be carried out even when nothing can be written.
    pub fn set_reply(&self, key: &str, reply: &RequestReply) {
        if files::create_dir(&self.replies_folder()).is_ok() {
            let _ = files::write_json(&self.reply_path(key), reply, Durability::Cached);
        }
    }

    /// How far the run has come, if it is a landing.
    pub fn landing(&self) -> Option<LandingRecord> {
        files::read_json(&self.0.join("landing.json"))
            .ok()
            .flatten()
    }

    pub fn save_landing(&self, record: &LandingRecord) -> Result<()> {
        files::write_json(&self.0.join("landing.json"), record, Durability::Synced)
    }

    /// The landing that was started for this run because it has `--land`.
    pub fn follow_up_landing(&self) -> Option<Id> {
        files::read_json(&self.0.join("landed-by.json"))
            .ok()
            .flatten()
    }

    pub fn save_follow_up_landing(&self, landing: &Id) -> Result<()> {
        files::write_json(&self.0.join("landed-by.json"), landing, Durability::Synced)
    }

    /// The pane from which the run was last started or resumed.
    pub fn caller_pane(&self) -> Option<Pane> {
        files::read_json(&self.0.join("caller.json")).ok().flatten()
    }

    pub fn save_caller_pane(&self, pane: &Pane) -> Result<()> {
        files::write_json(&self.0.join("caller.json"), pane, Durability::Cached)
    }

    /// Why the last supervisor gave up, for whoever waits on a run in the background.
    pub fn fault(&self) -> Option<Error> {
        files::read_json(&self.0.join("fault.json")).ok().flatten()
    }

    /// Best effort: the fault may well be that nothing can be written.
    pub fn set_fault(&self, fault: Option<&Error>) {
        let path = self.0.join("fault.json");
        if let Some(fault) = fault {
            let _ = files::write_json(&path, fault, Durability::Cached);
        } else {
            let _ = std::fs::remove_file(path);
        }
    }
}

/// Refuses a record that a later release wrote.
pub(super) fn check_format(path: &Path, record: &Value) -> Result<()> {
    let version = record["formatVersion"].as_u64().unwrap_or(0);
    if version <= FORMAT_VERSION {
        return Ok(());
    }
    let message = format!(
        "{} has formatVersion {version}; this release reads up to {FORMAT_VERSION}",
        path.display()
    );
    Err(Error::new(Code::NewerFormat, message).hint("upgrade herdr-subagents to open it"))
}
