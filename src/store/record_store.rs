//! A private folder of named JSON records that several processes may change, one at a time.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::files::{self, Durability};
use super::relocation::{Relocation, guess_former_root};
use super::run_dir::check_format;
use super::{Project, cloned};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::text::{quoted, slug};
use crate::process::lock::Lock;

const LONGEST_NAME: usize = 200;

/// The fields of a record that hold a path, which is resolved against the project in which the record is found.
const PATH_FIELDS: [&str; 2] = ["cwd", "file"];

/// The field in which the store notes where the project was when a record was saved.
const PROJECT_FIELD: &str = "project";

/// The records of one kind, such as schedules. One that came with a repository is refused.
pub struct RecordStore<T> {
    project: Project,
    /// What one record is called, such as `mission`. It also names the folder and the subcommand.
    noun: &'static str,
    accepts_cloned: bool,
    records: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> RecordStore<T> {
    pub fn new(project: &Project, noun: &'static str) -> Self {
        Self {
            project: project.clone(),
            noun,
            accepts_cloned: false,
            records: PhantomData,
        }
    }

    /// For records that name nothing to run, and so may come with a repository.
    pub fn accepting_cloned(self) -> Self {
        Self {
            accepts_cloned: true,
            ..self
        }
    }

    fn folder_name(&self) -> String {
        format!("{}s", self.noun)
    }

    fn folder(&self) -> PathBuf {
        self.project.home().join(self.folder_name())
    }

    /// Any name gets a safe file name of its own, even where the file system ignores case.
    fn path(&self, name: &str) -> PathBuf {
        let digest = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, name.as_bytes())
            .simple()
            .to_string();
        self.folder()
            .join(format!("{}-{}.json", slug(name, 40), &digest[..12]))
    }

    pub fn check_name(&self, name: &str) -> Result<()> {
        if name.trim().is_empty() || name.len() > LONGEST_NAME {
            let message = format!(
                "a {}'s name must be from 1 to {LONGEST_NAME} bytes",
                self.noun
            );
            return Err(Error::new(Code::Usage, message));
        }
        Ok(())
    }

    /// Locks the folder. Hold the lock from reading a record until it is saved.
    pub fn take_turn(&self) -> Result<Lock> {
        Lock::take(&self.lock_path()?)
    }

    /// Like [`Self::take_turn`], but `None` if another process holds the lock.
    pub fn try_take_turn(&self) -> Result<Option<Lock>> {
        Lock::try_take(&self.lock_path()?)
    }

    /// Creates the folder if need be.
    fn lock_path(&self) -> Result<PathBuf> {
        let folder = self.project.private_folder(&self.folder_name())?;
        self.project.protect_records();
        Ok(folder.join(".lock"))
    }

    pub fn find(&self, name: &str) -> Result<Option<T>> {
        self.read(&self.path(name))
    }

    /// Like [`Self::find`], for a record that must exist.
    pub fn load(&self, name: &str) -> Result<T> {
        self.find(name)?.ok_or_else(|| self.no_such_record(name))
    }

    /// One entry for each file, so that a damaged one hides no other.
    pub fn all(&self) -> Result<Vec<Result<T>>> {
        let paths = files::list(&self.folder())?;
        let records = paths.iter().filter_map(|path| self.read(path).transpose());
        Ok(records.collect())
    }

    pub fn save(&self, name: &str, record: &T) -> Result<()> {
        let path = self.path(name);
        let mut json = serde_json::to_value(record).at("encode", &path)?;
        if let Some(fields) = json.as_object_mut() {
            fields.insert(
                PROJECT_FIELD.into(),
                self.project.root().to_string_lossy().into(),
            );
        }
        files::write_json(&path, &json, Durability::Synced)
    }

    /// Changes a record that exists, and returns it.
    pub fn update(&self, name: &str, change: impl FnOnce(&mut T) -> Result<()>) -> Result<T> {
        // Taking the lock creates the folder, which a mistyped name should not do.
        self.load(name)?;
        let _turn = self.take_turn()?;
        let mut record = self.load(name)?;
        change(&mut record)?;
        self.save(name, &record)?;
        Ok(record)
    }

    /// Removes a record, even one that cannot be read.
    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.path(name);
        if !path.exists() {
            return Err(self.no_such_record(name));
        }
        let _turn = self.take_turn()?;
        std::fs::remove_file(&path).at("remove", &path)
    }

    fn no_such_record(&self, name: &str) -> Error {
        let message = format!("there is no {} {}", self.noun, quoted(name));
        Error::new(Code::Usage, message)
            .hint(format!("`herdr-subagents {} list` lists them", self.noun))
    }

    fn read(&self, path: &Path) -> Result<Option<T>> {
        let Some(mut json) = files::read_json::<Value>(path)? else {
            return Ok(None);
        };
        check_format(path, &json)?;
        if !self.accepts_cloned && cloned::is_cloned(path) {
            return Err(cloned::refusal(path));
        }
        if let Some(relocation) = self.relocation_of(path, &json) {
            for field in PATH_FIELDS {
                if let Some(Value::String(stored)) = json.get_mut(field) {
                    *stored = relocation.path(Path::new(stored)).display().to_string();
                }
            }
        }
        let record = serde_json::from_value(json).map_err(|cause| files::damaged(path, cause))?;
        Ok(Some(record))
    }

    fn relocation_of(&self, path: &Path, record: &Value) -> Option<Relocation> {
        let former_root = match record[PROJECT_FIELD].as_str() {
            Some(root) => PathBuf::from(root),
            None => guess_former_root(&self.project, path, Path::new(record["cwd"].as_str()?))?,
        };
        Relocation::to(&self.project, &[former_root])
    }
}
