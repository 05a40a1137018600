//! What a sandbox makes outside the attempt's folder, and how that is undone.
//!
//! It is on record before it is made, so whoever finds the wrapper dead can undo it too.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::checkout::ProtectedPaths;
use super::user_places;
use crate::model::error::{IoContext, Result};
use crate::model::id::Id;
use crate::process::environment::Environment;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

const RECORD_FILE: &str = "sandbox.json";
const PRIVATE_FOLDER_PREFIX: &str = "herdr-sandbox-";

/// An attempt's `sandbox.json`.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Leftovers {
    /// Holds the attempt's temporary folder, and the stand-ins for its agent's state.
    pub private_folder: PathBuf,
    /// Empty folders that hold the names of protected ones, since a mount needs something to cover.
    pub placeholders: Vec<PathBuf>,
    /// Protected paths that are missing, or that are links with these targets.
    watched: BTreeMap<PathBuf, Option<PathBuf>>,
}

impl Leftovers {
    /// The attempt's record. The first launch makes it, and the private folder, which later ones share.
    pub fn of(dir: &AttemptDir, environment: &Environment) -> Result<Self> {
        if let Some(recorded) = Self::load(dir) {
            return Ok(recorded);
        }
        let temp_folder = user_places::temp_folder(environment);
        let temp_folder = temp_folder.canonicalize().at("find", &temp_folder)?;
        let name = format!("{PRIVATE_FOLDER_PREFIX}{}", Id::random().short());
        let leftovers = Self {
            private_folder: temp_folder.join(name),
            ..Self::default()
        };
        leftovers.save(dir)?;
        files::create_dir(&leftovers.private_folder)?;
        Ok(leftovers)
    }

    fn load(dir: &AttemptDir) -> Option<Self> {
        files::read_json(&dir.path().join(RECORD_FILE)).ok()?
    }

    fn save(&self, dir: &AttemptDir) -> Result<()> {
        files::write_json(&dir.path().join(RECORD_FILE), self, Durability::Cached)
    }

    /// Records which of `protected` need a placeholder, and how those that can have none stand now.
    pub fn watch(&mut self, dir: &AttemptDir, protected: &ProtectedPaths) -> Result<()> {
        for folder in &protected.folders {
            // Covering the first missing folder covers all below it, and leaves only one to remove.
            let missing = folder
                .ancestors()
                .take_while(|it| it.symlink_metadata().is_err());
            if let Some(first_missing) = missing.last() {
                self.placeholders.push(first_missing.to_owned());
            } else if is_placeholder(folder) {
                self.placeholders.push(folder.clone());
            }
        }
        for path in protected.beyond_rules() {
            self.watched.insert(path.to_owned(), path.read_link().ok());
        }
        self.save(dir)
    }

    /// Makes the placeholders. While the returned locks are held, no other attempt removes them.
    pub fn make_placeholders(&self) -> Result<Vec<File>> {
        let mut locks = Vec::new();
        for path in &self.placeholders {
            loop {
                fs::create_dir_all(path).at("create", path)?;
                let folder = File::open(path).at("open", path)?;
                folder.lock_shared().at("lock", path)?;
                // Another attempt may have removed it before the lock was ours.
                if path.exists() {
                    locks.push(folder);
                    break;
                }
            }
        }
        Ok(locks)
    }
}

/// True for an empty hidden folder, which another attempt in the same checkout may have made.
fn is_placeholder(folder: &Path) -> bool {
    let is_empty = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    is_empty && !folder.is_symlink() && crate::process::watch::is_hidden(folder)
}

/// Removes the placeholders, and takes out of the checkout each protected file that was made or
/// replaced. Call it once the confined processes are gone. Returns what the user should be told.
pub fn restore_checkout(dir: &AttemptDir) -> Vec<String> {
    let Some(mut leftovers) = Leftovers::load(dir) else {
        return Vec::new();
    };
    for path in std::mem::take(&mut leftovers.placeholders) {
        if let Ok(folder) = File::open(&path)
            && folder.try_lock().is_ok()
        {
            // This fails if the user has put something in it, which then stays.
            let _ = fs::remove_dir(&path);
        }
    }
    let mut notices = Vec::new();
    for (path, target) in std::mem::take(&mut leftovers.watched) {
        let is_unchanged = match &target {
            Some(target) => path.read_link().is_ok_and(|now| now == *target),
            None => path.symlink_metadata().is_err(),
        };
        // If a folder on the way has become a link, the path leads to someone else's file.
        let is_elsewhere = path.ancestors().skip(1).any(Path::is_symlink);
        if is_unchanged || is_elsewhere {
            continue;
        }
        let shown = path.display();
        notices.push(match put_back(&path, target.as_deref(), dir) {
            Ok(Some(kept)) => format!(
                "the sandbox protects {shown}, so what was put there is moved to {}",
                kept.display()
            ),
            Ok(None) => format!("the sandbox protects the link {shown}, so it is put back"),
            Err(error) => format!("check {shown}, which changed in the sandbox: {error}"),
        });
    }
    let _ = leftovers.save(dir);
    notices
}

/// Makes `path` a link to `target` again, or missing. Returns where the file that was there is kept.
fn put_back(path: &Path, target: Option<&Path>, dir: &AttemptDir) -> Result<Option<PathBuf>> {
    let mut kept = None;
    if path.symlink_metadata().is_ok() {
        let mut name = path.file_name().unwrap_or_default().to_owned();
        name.push(format!(".refused-{}", Id::random().short()));
        let in_records = dir.path().join(&name);
        let beside = path.with_file_name(&name);
        // The records may be on another file system. Under another name, nothing loads it.
        if fs::rename(path, &in_records).is_ok() {
            kept = Some(in_records);
        } else {
            fs::rename(path, &beside).at("move", path)?;
            kept = Some(beside);
        }
    }
    if let Some(target) = target {
        std::os::unix::fs::symlink(target, path).at("create", path)?;
    }
    Ok(kept)
}

/// Undoes all that the attempt's sandboxes made. It does nothing for an attempt that had none.
/// Returns what the user should be told.
pub fn clean_up(dir: &AttemptDir) -> Vec<String> {
    let notices = restore_checkout(dir);
    let Some(leftovers) = Leftovers::load(dir) else {
        return notices;
    };
    let name = leftovers.private_folder.file_name().unwrap_or_default();
    if name.to_string_lossy().starts_with(PRIVATE_FOLDER_PREFIX) {
        let _ = files::remove_dir(&leftovers.private_folder);
    }
    // An empty session was made only so that the agent could write to it.
    if dir.session_path().metadata().is_ok_and(|it| it.len() == 0) {
        let _ = fs::remove_file(dir.session_path());
    }
    let _ = fs::remove_file(dir.path().join(RECORD_FILE));
    notices
}
