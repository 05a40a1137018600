//! The vocabulary of the product: plain data, with no I/O.

pub mod attempt;
pub mod commit_message;
pub mod error;
pub mod event;
pub mod fan_out;
pub mod guards;
pub mod id;
pub mod landing;
pub mod limits;
pub mod mail;
pub mod pane;
pub mod paths;
pub mod report;
pub mod report_data;
pub mod run;
pub mod runners;
pub mod spec;
pub mod task;
pub mod template;
pub mod text;
pub mod time;
pub mod usage;
pub mod vars;
pub mod view;
pub mod words;
