//! Pure decisions on what is allowed. Nothing here reads a file, a clock or the environment.

pub mod authority;
pub mod models;
mod pattern;
pub mod permission;
mod shell;
pub mod spending;
pub mod tool_names;
pub mod tools;
