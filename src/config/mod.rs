//! From files and settings, as people write them, to fully resolved tasks.

pub mod document;
mod fan_out;
pub mod fields;
mod graph;
pub mod guards;
mod machines;
#[cfg(test)]
mod manual_tests;
pub mod persona;
pub mod pi_setup;
pub mod plan;
pub mod resolve;
mod runners;
pub mod settings;
pub mod task_file;
pub mod trust;

use std::path::{Path, PathBuf};

/// Pi's folder for the user, which holds ours too.
pub fn user_folder() -> Option<PathBuf> {
    match std::env::var("PI_CODING_AGENT_DIR") {
        Ok(chosen) if !chosen.is_empty() => Some(path_from(Path::new(""), &chosen)),
        _ => Some(std::env::home_dir()?.join(".pi/agent")),
    }
}

/// Claude Code's folder for the user.
pub fn claude_user_folder() -> Option<PathBuf> {
    match std::env::var("CLAUDE_CONFIG_DIR") {
        Ok(chosen) if !chosen.is_empty() => Some(path_from(Path::new(""), &chosen)),
        _ => Some(std::env::home_dir()?.join(".claude")),
    }
}

/// A path as written in a file: absolute, under `~`, or relative to `base`.
pub fn path_from(base: &Path, written: &str) -> PathBuf {
    let path = match (Path::new(written).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(written),
    };
    std::path::absolute(&path).unwrap_or(path)
}
