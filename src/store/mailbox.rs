//! A folder of messages, one file each, so that any process may post without a lock or a socket.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::files::{self, Durability};
use crate::model::error::Result;
use crate::model::id::Id;

pub struct Mailbox<T> {
    folder: PathBuf,
    letters: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Mailbox<T> {
    pub(super) fn at(folder: PathBuf) -> Self {
        Self {
            folder,
            letters: PhantomData,
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Names sort by time. The Pi extension names its files the same way.
    pub fn post(&self, letter: &T) -> Result<()> {
        let name = format!(
            "{:017}-{}.json",
            chrono::Utc::now().timestamp_micros(),
            Id::random().short()
        );
        files::write_json(&self.folder.join(name), letter, Durability::Cached)
    }

    /// Takes the wanted letters, oldest first. Removing its file is what makes a letter ours.
    pub fn take(&self, wanted: impl Fn(&T) -> bool) -> Vec<T> {
        let take = |path: PathBuf| {
            let letter: Option<T> = files::read_json(&path).ok().flatten();
            if letter.as_ref().is_some_and(|letter| !wanted(letter)) {
                return None;
            }
            std::fs::remove_file(&path).ok().and(letter)
        };
        files::list(&self.folder)
            .unwrap_or_default()
            .into_iter()
            .filter_map(take)
            .collect()
    }
}
