//! A run's events as other programs get them, from `logs` and through the `notify` setting.

use std::path::PathBuf;

use serde::Serialize;

use super::event::Event;
use super::id::Id;

/// An event together with its run, so that it makes sense by itself. This shape is a promise: add, never change.
#[derive(Debug, Serialize)]
pub struct PublishedEvent<'a> {
    #[serde(flatten)]
    pub event: &'a Event,
    pub run: &'a RunTag,
}

/// Names the run that an event is about.
#[derive(Debug, Clone, Serialize)]
pub struct RunTag {
    pub id: Id,
    pub label: String,
    pub project: PathBuf,
}
