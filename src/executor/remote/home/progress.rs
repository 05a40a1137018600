//! The records, in an attempt's folder at home, of how far its stay on another machine has come.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::executor::remote::protocol::SentCode;
use crate::model::attempt::Ending;
use crate::model::error::Result;
use crate::model::task::Changes;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

/// Each step is recorded before anything depends on it.
#[derive(Clone)]
pub struct RemoteProgress(AttemptDir);

/// How the attempt ended, once all that it made is home.
#[derive(Debug, Serialize, Deserialize)]
pub struct Arrival {
    pub ending: Ending,
    pub changes: Option<Changes>,
}

impl RemoteProgress {
    pub fn of(dir: &AttemptDir) -> Self {
        Self(dir.clone())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn is_away(&self) -> bool {
        self.0.is_away()
    }

    pub fn has_departed(&self) -> bool {
        self.0.departure_path().exists()
    }

    pub(super) fn departure(&self) -> Result<SentCode> {
        files::require_json(&self.0.departure_path())
    }

    pub(super) fn record_departure(&self, code: &SentCode) -> Result<()> {
        files::write_json(&self.0.departure_path(), code, Durability::Synced)
    }

    /// Whether the machine has said that it has the attempt. If it later knows of none, it has lost it.
    pub(super) fn was_acknowledged(&self) -> bool {
        self.path("acknowledged").exists()
    }

    pub(super) fn record_acknowledgement(&self) -> Result<()> {
        if self.was_acknowledged() {
            return Ok(());
        }
        files::write(&self.path("acknowledged"), b"", Durability::Synced)
    }

    pub fn arrival(&self) -> Result<Option<Arrival>> {
        files::read_json(&self.0.arrival_path())
    }

    pub(super) fn record_arrival(&self, arrival: &Arrival) -> Result<()> {
        files::write_json(&self.0.arrival_path(), arrival, Durability::Synced)
    }

    /// Lets a stop end the attempt here although its machine cannot be told.
    pub fn abandon(&self) -> Result<()> {
        files::write(&self.path("abandoned"), b"", Durability::Synced)
    }

    pub fn is_abandoned(&self) -> bool {
        self.path("abandoned").exists()
    }

    /// Whether the attempt was given up, or some of its work could not be brought home.
    pub fn has_left_work_behind(&self) -> bool {
        match self.arrival() {
            Ok(Some(Arrival {
                changes: Some(changes),
                ..
            })) => changes.unsaved.is_some(),
            _ => self.is_abandoned(),
        }
    }

    /// The socket of the link that the follower last used. The pane shares it, and never opens one of its own.
    pub(super) fn link_socket(&self) -> Option<PathBuf> {
        files::read_json(&self.path("link.json")).ok().flatten()
    }

    pub(super) fn record_link_socket(&self, socket: &PathBuf) -> Result<()> {
        files::write_json(&self.path("link.json"), socket, Durability::Cached)
    }
}
