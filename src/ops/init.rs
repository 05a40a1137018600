//! Puts the template in a project's `.pi/`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Context;
use crate::model::error::{IoContext, Result};
use crate::model::words::words;

/// Pairs each path with the content that the file has in `.pi-template`.
macro_rules! template {
    ($($path:literal),+ $(,)?) => {
        &[$(($path, include_str!(concat!("../../.pi-template/", $path)))),+]
    };
}

const TEMPLATE: &[(&str, &str)] = template![
    "herdr-subagents.json",
    "herdr-subagents/sample-tasks.json",
    "herdr-subagents/agents/planner.md",
    "skills/herdr-subagents/SKILL.md",
    "extensions/herdr-subagents/index.ts",
    "extensions/herdr-subagents/binary.ts",
    "extensions/herdr-subagents/fleet.ts",
    "extensions/herdr-subagents/views.ts",
];

words! {
    /// `Kept` is a file that was there and differs from the template's.
    InstallStatus { Created = "created", Unchanged = "unchanged", Kept = "kept" }
}

/// What `init` did.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    pub project: PathBuf,
    pub files: Vec<InstalledFile>,
    pub sample_tasks: PathBuf,
}

#[derive(Serialize)]
pub struct InstalledFile {
    pub path: PathBuf,
    pub status: InstallStatus,
}

/// Creates those of the template's files that the project lacks. It never changes one that is there.
pub fn init(context: &Context) -> Result<Installed> {
    let project = context.project.root().to_owned();
    let mut files = Vec::new();
    for (name, text) in TEMPLATE {
        let path = project.join(".pi").join(name);
        let status = install(&path, text)?;
        files.push(InstalledFile { path, status });
    }
    Ok(Installed {
        project,
        files,
        sample_tasks: context.project.home().join("sample-tasks.json"),
    })
}

/// These files are for the team's repository, so they get ordinary permissions, unlike records.
fn install(path: &Path, text: &str) -> Result<InstallStatus> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).at("create", folder)?;
    }
    let mut file = match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            return Ok(status_of_existing(path, text));
        }
        created => created.at("create", path)?,
    };
    if let Err(error) = file.write_all(text.as_bytes()) {
        // The next `init` would take half a file for the user's own.
        let _ = fs::remove_file(path);
        return Err(error).at("write", path);
    }
    Ok(InstallStatus::Created)
}

fn status_of_existing(path: &Path, text: &str) -> InstallStatus {
    // Reading anything but a file, such as a named pipe, might never end.
    let is_same = path.is_file() && fs::read(path).is_ok_and(|found| found == text.as_bytes());
    if is_same {
        InstallStatus::Unchanged
    } else {
        InstallStatus::Kept
    }
}
