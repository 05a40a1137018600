//! Finds what an agent's program needs to write for its own state, by its row in the table of runners.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::LaunchToConfine;
use super::path_rules::{PathAccess, PathRules};
use crate::model::error::{IoContext, Result};
use crate::model::runners::state::{RunnerState, StateFolder, StatePath};
use crate::process::environment::Environment;
use crate::store::files;

/// A cache only saves time, so no more of it is copied than takes a few milliseconds.
const MOST_CACHE_FILES: usize = 64;

/// The state of one launch's agent. The default is that of a program with none.
#[derive(Default)]
pub struct AgentState {
    pub folders: Vec<FoundFolder>,
    pub copied_files: Vec<PathBuf>,
}

/// One of an agent's folders, where it is for this launch.
pub struct FoundFolder {
    pub path: PathBuf,
    pub layout: &'static StateFolder,
}

impl AgentState {
    /// Finds the state, makes the folders that the agent could not make itself, and copies its caches to `temp_folder`.
    pub fn prepare(
        state: &RunnerState,
        launch: &LaunchToConfine<'_>,
        temp_folder: &Path,
    ) -> Result<Self> {
        let find = |path| locate(path, launch.environment, &launch.spec.task.cwd);
        let mut found = Self::default();
        for layout in state.folders {
            let Some(path) = find(&layout.path) else {
                continue;
            };
            files::create_dir(&path)?;
            for name in layout.kept {
                files::create_dir(&path.join(name))?;
            }
            let path = path.canonicalize().at("find", &path)?;
            found.folders.push(FoundFolder { path, layout });
        }
        let copied = state.copied_files.iter().filter_map(find);
        found.copied_files = copied.filter(|path| path.is_file()).collect();
        let users_temp_folder = super::user_places::temp_folder(launch.inherited);
        for name in state.temp_caches {
            copy_cache(&users_temp_folder.join(name), &temp_folder.join(name));
        }
        Ok(found)
    }

    /// Allows the entries that must really be written.
    pub fn add_to(&self, rules: &mut PathRules) {
        for FoundFolder { path, layout } in &self.folders {
            for name in layout.kept {
                rules.set(&path.join(name), PathAccess::Write);
            }
            if let Some(name) = layout.login
                && has_refresh_token(&path.join(name))
            {
                rules.set(&path.join(name), PathAccess::Write);
            }
        }
    }
}

/// Where `path` is for a program that starts in `cwd` with `environment`.
pub fn locate(path: &StatePath, environment: &Environment, cwd: &Path) -> Option<PathBuf> {
    let home = environment.get("HOME").map(|home| cwd.join(home));
    let moved = environment.get(path.variable).filter(|it| !it.is_empty());
    let Some(moved) = moved.map(Path::new) else {
        return Some(home?.join(path.below_home));
    };
    let folder = match moved.strip_prefix("~") {
        Ok(below_home) => home?.join(below_home),
        Err(_) => cwd.join(moved),
    };
    Some(folder.join(path.below_variable).components().collect())
}

/// A refresh token is good once. If its successor could not be saved, the user would be logged out.
fn has_refresh_token(login: &Path) -> bool {
    matches!(files::read_text(login), Ok(Some(text)) if text.contains("\"refresh"))
}

/// Copies the newest files of a cache. The cache itself holds code that unconfined agents run, so it is never shared.
fn copy_cache(cache: &Path, copy: &Path) {
    let entries = WalkDir::new(cache).into_iter().flatten();
    let mut newest: Vec<_> = entries.filter(|it| it.file_type().is_file()).collect();
    newest.sort_by_cached_key(|entry| entry.metadata().ok()?.modified().ok());
    for entry in newest.iter().rev().take(MOST_CACHE_FILES) {
        if let Ok(inside) = entry.path().strip_prefix(cache) {
            let to = copy.join(inside);
            let _ = files::create_dir(to.parent().unwrap_or(copy));
            let _ = std::fs::copy(entry.path(), to);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::runners::state::CLAUDE;

    #[test]
    fn a_variable_moves_a_folder_and_the_file_that_goes_with_it() {
        let mut environment = Environment::default();
        environment.set("HOME", "/home/me");
        let paths = |environment: &Environment| {
            [&CLAUDE.folders[0].path, &CLAUDE.copied_files[0]]
                .map(|path| locate(path, environment, Path::new("/work")).unwrap())
        };
        let usual = ["/home/me/.claude", "/home/me/.claude.json"];
        assert_eq!(paths(&environment), usual.map(PathBuf::from));
        environment.set("CLAUDE_CONFIG_DIR", "~/moved");
        let moved = ["/home/me/moved", "/home/me/moved/.claude.json"];
        assert_eq!(paths(&environment), moved.map(PathBuf::from));
    }
}
