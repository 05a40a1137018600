//! The real binary, with real agents and multiplexers, against a scripted model.

#[path = "../support/mod.rs"]
mod support;

mod control;
mod dashboard;
mod docs;
mod input;
mod messages;
mod missions;
mod panes;
mod parents;
mod pi;
mod pipelines;
mod prestart;
mod records;
mod recovery;
mod released;
mod runners;
mod schedules;
mod scripts;
mod setup;
