//! Pure decisions on what is allowed. Nothing here reads a file, a clock or the environment.

pub mod authority;
pub mod models;
