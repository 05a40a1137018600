//! Puts the template in a project's `.pi/`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Context;
use crate::model::error::{IoContext, Result};
use crate::model::words::words;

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

pub fn init(context: &Context) -> Result<Installed> {
    let project = context.project.root().to_owned();
    let install = |(name, text): &(&str, &str)| {
        let path = project.join(".pi").join(name);
        Ok(InstalledFile {
            status: create(&path, text)?,
            path,
        })
    };
    let files = TEMPLATE.iter().map(install).collect::<Result<_>>()?;
    Ok(Installed {
        files,
        sample_tasks: context.project.home().join("sample-tasks.json"),
        project,
    })
}

/// These files are for the team's repository, so they get ordinary permissions, unlike records.
fn create(path: &Path, text: &str) -> Result<InstallStatus> {
    path.parent().map_or(Ok(()), |folder| {
        fs::create_dir_all(folder).at("create", folder)
    })?;
    match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            let is_same =
                path.is_file() && fs::read(path).is_ok_and(|found| found == text.as_bytes());
            Ok(if is_same {
                InstallStatus::Unchanged
            } else {
                InstallStatus::Kept
            })
        }
        opened => {
            // The next `init` would take half a file for the user's own.
            let written = opened.at("create", path)?.write_all(text.as_bytes());
            written
                .inspect_err(|_| _ = fs::remove_file(path))
                .at("write", path)
                .map(|()| InstallStatus::Created)
        }
    }
}
