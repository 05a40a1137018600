//! Puts branches together: combines their changes, finds the one that breaks a gate, turns each
//! into a commit, and moves the target. `ops::land` drives these steps as a run.

pub mod blame;
pub mod commits;
pub mod pull_request;
pub mod stack;
pub mod target;
