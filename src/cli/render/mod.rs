//! Runs and tasks as text for people.

mod columns;
mod landing;
mod run;
mod status;
mod task;

pub use self::columns::{pad_like, table};
pub use self::landing::landing_rows;
pub use self::run::{run, totals};
pub use self::status::{run_status, task_style};
pub use self::task::{name_cell, question_text};
