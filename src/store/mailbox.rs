//! A folder of messages, one file each, so that any process may post without a lock or a socket.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::files::{self, Durability};
use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::limits;

/// A folder in which messages of the type `T` are posted and taken.
pub struct Mailbox<T> {
    folder: PathBuf,
    messages: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Mailbox<T> {
    pub(super) fn at(folder: PathBuf) -> Self {
        Self {
            folder,
            messages: PhantomData,
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Posts a message in a file whose name sorts by time. The Pi extension names its files the same way.
    pub fn post(&self, message: &T) -> Result<()> {
        let name = format!(
            "{:017}-{}.json",
            chrono::Utc::now().timestamp_micros(),
            Id::random().short()
        );
        files::write_json(&self.folder.join(name), message, Durability::Cached)
    }

    /// Takes the wanted messages, oldest first. Removing its file is what makes a message ours.
    pub fn take(&self, wanted: impl Fn(&T) -> bool) -> Vec<T> {
        let mut taken = Vec::new();
        for path in files::list(&self.folder).unwrap_or_default() {
            let Some(message) = Self::read(&path) else {
                // A file that cannot be read would otherwise be met again at every look.
                let _ = std::fs::remove_file(&path);
                continue;
            };
            if wanted(&message) && std::fs::remove_file(&path).is_ok() {
                taken.push(message);
            }
        }
        taken
    }

    /// The messages that wait, oldest first, each with its file. They stay until that is removed.
    pub fn peek(&self) -> Vec<(PathBuf, T)> {
        let paths = files::list(&self.folder).unwrap_or_default().into_iter();
        paths
            .filter_map(|path| Self::read(&path).map(|message| (path, message)))
            .collect()
    }

    fn read(path: &Path) -> Option<T> {
        let bytes = files::read_plain(path, limits::REPORT_FILE).ok()??;
        serde_json::from_slice(&bytes).ok()
    }
}
