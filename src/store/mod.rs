//! Run records on disk. `docs/records.md` describes the layout.

mod attempt_dir;
mod events;
pub mod files;
mod legacy;
pub mod mailbox;
mod missions;
mod project;
mod run_dir;
mod shelf;
pub mod snapshot;
mod task_dir;
mod tracker;

pub use attempt_dir::{AttemptDir, Verdict};
pub use events::EventLog;
pub use missions::{Mission, Missions};
pub use project::Project;
pub use run_dir::{RunDir, Stored};
pub use shelf::Shelf;
pub use task_dir::TaskDir;
pub use tracker::Tracker;
