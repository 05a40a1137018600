//! The list of the user's projects that have runs, which lets one command look at all of them.
//!
//! Each project has a small file of its own that holds its path, so that adding one needs no lock. The list only points
//! to records. If it is lost, a project is back on it after the next command that is typed there.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Project;
use super::files::{self, Durability};
use crate::model::error::Result;
use crate::model::text::slug;
use crate::process::user_folder;

/// A project that cannot be found may be on a disk that is not mounted, so a young entry stays.
const KEEP_MISSING_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// The list, which need not exist yet.
#[derive(Debug, Clone)]
pub struct KnownProjects {
    folder: PathBuf,
}

impl KnownProjects {
    pub fn of_user() -> Result<Self> {
        let folder = user_folder("XDG_STATE_HOME", ".local/state")?.join("projects");
        Ok(Self { folder })
    }

    /// Puts `project` on the user's list, if it has runs. A run is of use without that, so a failure is only logged.
    pub fn remember(project: &Project) {
        if let Err(error) = Self::of_user().and_then(|known| known.add(project)) {
            tracing::debug!("the project is left out of `--all`: {error}");
        }
    }

    /// Its time changes when a project is added.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn add(&self, project: &Project) -> Result<()> {
        let entry = self.entry_of(project);
        if entry.exists() || !project.runs_folder().is_dir() {
            return Ok(());
        }
        files::create_dir(&self.folder)?;
        files::write_json(&entry, &project.root(), Durability::Cached)
    }

    fn entry_of(&self, project: &Project) -> PathBuf {
        let root = project.root();
        let path_bytes = root.as_os_str().as_encoded_bytes();
        let digest = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, path_bytes).simple();
        let name = slug(&project.name(), 40);
        self.folder.join(format!("{name}-{digest}.json"))
    }

    /// The projects whose runs can be found, each once. Old entries that lead nowhere are removed.
    pub fn list(&self) -> Result<Vec<Project>> {
        let mut roots = Vec::new();
        for entry in files::list(&self.folder)? {
            match root_with_runs(&entry) {
                Some(root) => roots.push(root),
                None if is_old(&entry) => _ = std::fs::remove_file(&entry),
                None => {}
            }
        }
        roots.sort();
        roots.dedup();
        Ok(roots.into_iter().map(Project::at).collect())
    }
}

/// Links are resolved, since a project that was moved may have left one behind, and is then listed under both names.
fn root_with_runs(entry: &Path) -> Option<PathBuf> {
    let written: PathBuf = files::read_json(entry).ok()??;
    let project = Project::at(written.canonicalize().ok()?);
    let has_runs = project.runs_folder().is_dir();
    has_runs.then(|| project.root().to_owned())
}

fn is_old(entry: &Path) -> bool {
    let written = entry.metadata().and_then(|file| file.modified());
    written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEEP_MISSING_FOR))
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::time::SystemTime;

    use super::*;

    fn set_up() -> (tempfile::TempDir, KnownProjects, Project) {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let known = KnownProjects {
            folder: top.join("state"),
        };
        let project = Project::at(top.join("shop"));
        fs::create_dir_all(project.runs_folder()).unwrap();
        (folder, known, project)
    }

    fn roots(known: &KnownProjects) -> Vec<PathBuf> {
        let projects = known.list().unwrap();
        projects.iter().map(|it| it.root().to_owned()).collect()
    }

    #[test]
    fn a_project_is_listed_once_and_only_if_it_has_runs() {
        let (folder, known, project) = set_up();
        let link = folder.path().join("link");
        std::os::unix::fs::symlink(project.root(), &link).unwrap();
        for root in [project.root(), project.root(), &link, folder.path()] {
            known.add(&Project::at(root.to_owned())).unwrap();
        }
        fs::write(known.folder.join("damaged.json"), "{").unwrap();
        assert_eq!(roots(&known), [project.root()]);
    }

    #[test]
    fn a_missing_project_is_forgotten_only_once_its_entry_is_old() {
        let (_folder, known, project) = set_up();
        known.add(&project).unwrap();
        let entry = known.entry_of(&project);
        fs::remove_dir_all(project.root()).unwrap();
        assert!(roots(&known).is_empty());
        assert!(entry.exists());

        let long_ago = SystemTime::now() - 2 * KEEP_MISSING_FOR;
        File::open(&entry).unwrap().set_modified(long_ago).unwrap();
        assert!(roots(&known).is_empty());
        assert!(!entry.exists());
    }
}
