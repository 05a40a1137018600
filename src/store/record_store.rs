//! A private folder of named JSON records that several processes may change, one at a time.

use std::marker::PhantomData;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Project;
use super::files::{self, Durability};
use super::run_dir::check_format;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::text::{quoted, slug};
use crate::process::lock::Lock;

const LONGEST_NAME: usize = 200;

pub struct RecordStore<T> {
    project: Project,
    /// `mission`: the folder is `missions`, and `herdr-subagents mission list` lists it.
    noun: &'static str,
    records: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> RecordStore<T> {
    pub fn new(project: &Project, noun: &'static str) -> Self {
        Self {
            project: project.clone(),
            noun,
            records: PhantomData,
        }
    }

    fn folder(&self) -> PathBuf {
        self.project.home().join(format!("{}s", self.noun))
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
        match name.trim().is_empty() || name.len() > LONGEST_NAME {
            true => Err(Error::new(
                Code::Usage,
                format!(
                    "a {}'s name must be from 1 to {LONGEST_NAME} bytes",
                    self.noun
                ),
            )),
            false => Ok(()),
        }
    }

    /// Hold this from reading a record until it is saved.
    pub fn take_turn(&self) -> Result<Lock> {
        Lock::take(
            &self
                .project
                .private_folder(&format!("{}s", self.noun))?
                .join(".lock"),
        )
    }

    pub fn find(&self, name: &str) -> Result<Option<T>> {
        Self::read(self.path(name))
    }

    pub fn load(&self, name: &str) -> Result<T> {
        self.find(name)?.ok_or_else(|| {
            Error::new(
                Code::Usage,
                format!("there is no {} {}", self.noun, quoted(name)),
            )
            .hint(format!("`herdr-subagents {} list` lists them", self.noun))
        })
    }

    /// One entry for each file, so that a damaged one hides no other.
    pub fn all(&self) -> Result<Vec<Result<T>>> {
        Ok(files::list(&self.folder())?
            .into_iter()
            .filter_map(|path| Self::read(path).transpose())
            .collect())
    }

    pub fn save(&self, name: &str, record: &T) -> Result<()> {
        files::write_json(&self.path(name), record, Durability::Synced)
    }

    /// Changes a record that exists, and returns it.
    pub fn update(&self, name: &str, change: impl FnOnce(&mut T) -> Result<()>) -> Result<T> {
        self.load(name)?;
        let _turn = self.take_turn()?;
        let mut record = self.load(name)?;
        change(&mut record)?;
        self.save(name, &record).map(|()| record)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        if !self.path(name).exists() {
            self.load(name)?;
        }
        let _turn = self.take_turn()?;
        std::fs::remove_file(self.path(name)).at("remove", &self.path(name))
    }

    fn read(path: PathBuf) -> Result<Option<T>> {
        let Some(json) = files::read_json::<Value>(&path)? else {
            return Ok(None);
        };
        check_format(&path, &json)?;
        serde_json::from_value(json)
            .map(Some)
            .map_err(|cause| files::damaged(&path, cause))
    }
}
