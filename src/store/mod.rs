//! Run records on disk. `docs/records.md` describes the layout.

mod acceptance_view;
mod attempt_dir;
mod cloned;
pub mod cost_log;
mod events;
pub mod files;
mod find_run;
mod known_projects;
mod legacy;
pub mod mailbox;
pub mod memory;
mod missions;
mod needs;
mod project;
mod protection;
mod provenance;
mod record_store;
mod relocation;
mod run_dir;
pub mod slot_folder;
pub mod snapshot;
mod task_dir;
mod total_usage;
mod tracker;
pub mod votes;

pub use attempt_dir::{AttemptDir, Verdict};
pub use events::{EventLog, EventTail};
pub use known_projects::KnownProjects;
pub use missions::Missions;
pub use project::Project;

pub use record_store::RecordStore;
pub use run_dir::{RunDir, Stored};
pub use task_dir::TaskDir;
pub use tracker::Tracker;
