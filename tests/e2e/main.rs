//! The real binary, with real agents and multiplexers, against a scripted model.

#[path = "../support/mod.rs"]
mod support;

mod acceptance;
mod authority;
mod bounds_on_reports;
mod contract;
mod control;
mod conversation;
mod custom_runners;
mod dashboard;
mod docs;
mod engine;
mod inbox;
mod input;
mod landing;
mod live;
#[cfg(target_os = "linux")]
mod machines;
mod memory;
mod messages;
mod missions;
mod own_setup;
mod panes;
mod parents;
mod pi;
mod pipelines;
mod prestart;
mod program_status;
mod records;
mod records_in_a_repository;
mod recovery;
mod released;
mod reviewing;
mod runners;
mod sandbox;
mod schedules;
mod scripts;
mod setup;
mod tool_rules;
mod workspaces;
