//! Resolves the absolute paths in a record against the project in which the record is found.
//!
//! A project may have been moved or copied since the record was written. Its paths would then lead nowhere, or into
//! the original.

mod worktrees;

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

pub use self::worktrees::original_folder;
use super::Project;
use crate::git;
use crate::model::run::RunRecord;
use crate::model::spec::TaskSpec;

/// The way from the places where a project used to be to the place where it is.
#[derive(Debug)]
pub struct Relocation {
    root: PathBuf,
    /// The top of the repository that holds the project, or else the project itself.
    checkout: PathBuf,
    former_roots: Vec<PathBuf>,
    /// The projects that this one is a copy of, and that are still there.
    originals: Vec<Project>,
}

impl Relocation {
    /// `None` if the project is where it has always been.
    pub fn to(project: &Project, known_roots: &[PathBuf]) -> Option<Self> {
        let root = project.root();
        let mut former_roots = known_roots.to_vec();
        former_roots.retain(|former| former != root);
        if former_roots.is_empty() {
            return None;
        }
        let originals = former_roots
            .iter()
            .map(|former| Project::at(former.clone()))
            .filter(|former| are_different_folders(&former.runs_folder(), &project.runs_folder()))
            .collect();
        Some(Self {
            root: root.to_owned(),
            checkout: git::top_level(root).unwrap_or(root).to_owned(),
            former_roots,
            originals,
        })
    }

    pub fn originals(&self) -> &[Project] {
        &self.originals
    }

    /// Where `stored` is today. A path that is outside the project, or is up to date, stays as it is.
    pub fn path(&self, stored: &Path) -> PathBuf {
        let stored = without_parent_steps(stored);
        // One place may lie inside another, so the closest one decides.
        let closest = self
            .moves()
            .into_iter()
            .filter_map(|(from, to)| Some((stored.strip_prefix(from).ok()?, to)))
            .min_by_key(|(inside, _)| inside.components().count());
        match closest {
            Some((inside, to)) => to.join(inside).components().collect(),
            None => stored,
        }
    }

    /// Pairs of a folder as a record may name it, and the same folder today.
    fn moves(&self) -> Vec<(&Path, &Path)> {
        let root = self.root.as_path();
        let checkout = self.checkout.as_path();
        let mut moves = vec![(root, root), (checkout, checkout)];
        let sub_folder = root.strip_prefix(checkout).unwrap_or(Path::new(""));
        for former in &self.former_roots {
            moves.push((former, root));
            // A project that is a sub-folder of a repository has moved with the whole of it.
            if former.ends_with(sub_folder)
                && let Some(former_checkout) =
                    former.ancestors().nth(sub_folder.components().count())
            {
                moves.push((former_checkout, checkout));
            }
        }
        moves
    }

    /// Like [`Self::path`] for the top of a checkout, which the project may have left behind.
    fn checkout(&self, stored: &Path) -> PathBuf {
        let resolved = self.path(stored);
        let held_the_project = self
            .former_roots
            .iter()
            .any(|former| former.starts_with(&resolved));
        if held_the_project && !self.root.starts_with(&resolved) {
            return self.checkout.clone();
        }
        resolved
    }

    pub fn apply_to_run(&self, run: &mut RunRecord) {
        run.options.cwd = self.path(&run.options.cwd);
        if let Some(output) = &mut run.options.output {
            *output = self.path(output);
        }
        if let Some(script) = &mut run.script {
            script.folder = self.path(&script.folder);
            if let Some(session) = &mut script.parent.session {
                *session = self.path(session);
            }
        }
    }

    pub fn apply_to_task(&self, task: &mut TaskSpec) {
        task.cwd = self.path(&task.cwd);
        task.checkout = self.checkout(&task.checkout);
        for output in task.output.iter_mut().chain(&mut task.default_output) {
            *output = self.path(output);
        }
        if let Some(agent) = task.agent_mut() {
            for skill in agent.skills.iter_mut().flatten() {
                *skill = self.path(skill);
            }
            if let Some(memory) = &mut agent.memory {
                memory.root = self.path(&memory.root);
            }
            // An extension may also be the name of a package.
            for extension in agent
                .extensions
                .iter_mut()
                .filter(|name| name.starts_with('/'))
            {
                *extension = self.path(Path::new(extension)).display().to_string();
            }
        }
        self.apply_to_worktree(task);
    }
}

/// Works out where the project was, for a record that does not say. `cwd` is the folder in which the record's command
/// was typed, and `record` is where the record is found.
pub fn guess_former_root(project: &Project, record: &Path, cwd: &Path) -> Option<PathBuf> {
    let record_inside = record.strip_prefix(project.root()).ok()?;
    if let Some(holder) = cwd
        .ancestors()
        .find(|folder| folder.join(record_inside).exists())
    {
        return Some(holder.to_owned());
    }
    if cwd.starts_with(project.root()) {
        return None;
    }
    // After a move, it is the outermost missing folder from which the way to `cwd` also exists in the project.
    let leads_to_cwd = |folder: &&Path| {
        cwd.strip_prefix(folder)
            .is_ok_and(|way| project.root().join(way).is_dir())
    };
    let missing = cwd.ancestors().take_while(|folder| !folder.exists());
    missing.filter(leads_to_cwd).last().map(Path::to_owned)
}

/// False if either is missing, or if one is a link to the other.
fn are_different_folders(first: &Path, second: &Path) -> bool {
    let (Ok(first), Ok(second)) = (first.metadata(), second.metadata()) else {
        return false;
    };
    first.dev() != second.dev() || first.ino() != second.ino()
}

/// `/project/../tasks.json` starts with the project's path, but does not move with it.
fn without_parent_steps(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component != Component::ParentDir || !plain.pop() {
            plain.push(component);
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(former_root: &str, root: &str, checkout: &str) -> Relocation {
        Relocation {
            root: root.into(),
            checkout: checkout.into(),
            former_roots: vec![former_root.into()],
            originals: Vec::new(),
        }
    }

    #[track_caller]
    fn assert_resolves(relocation: &Relocation, stored: &str, expected: &str) {
        let resolved = relocation.path(Path::new(stored));
        assert_eq!(resolved.to_str(), Some(expected));
        assert_eq!(
            relocation.path(&resolved),
            resolved,
            "a saved record is resolved again"
        );
    }

    #[test]
    fn only_paths_inside_the_project_move_with_it() {
        let relocation = moved("/old/shop", "/new/shop", "/new/shop");
        assert_resolves(&relocation, "/old/shop", "/new/shop");
        assert_resolves(&relocation, "/old/shop/src/a.md", "/new/shop/src/a.md");
        assert_resolves(&relocation, "/old/shopping", "/old/shopping");
        assert_resolves(&relocation, "/old/shop/../tasks.json", "/old/tasks.json");
    }

    #[test]
    fn one_place_may_lie_inside_the_other() {
        assert_resolves(&moved("/a", "/a/copy", "/a/copy"), "/a/src", "/a/copy/src");
        assert_resolves(&moved("/a/b", "/a", "/a"), "/a/b/src", "/a/src");
    }

    #[test]
    fn a_sub_folder_takes_its_repository_along() {
        let relocation = moved("/old/apps/web", "/new/apps/web", "/new");
        assert_resolves(&relocation, "/old", "/new");
        assert_resolves(&relocation, "/old/libs", "/new/libs");
    }

    #[test]
    fn a_sub_folder_that_left_its_repository_has_a_new_checkout() {
        let relocation = moved("/mono/web", "/web", "/web");
        assert_eq!(relocation.checkout(Path::new("/mono")), Path::new("/web"));
        assert_eq!(
            relocation.checkout(Path::new("/other")),
            Path::new("/other")
        );
    }

    #[test]
    fn a_former_root_is_guessed_from_a_folder_inside_it() {
        let home = tempfile::tempdir().unwrap();
        let project = Project::at(home.path().join("new"));
        std::fs::create_dir_all(project.root().join("src")).unwrap();
        let record = project.home().join("schedules/a.json");
        let old = home.path().join("gone/old");
        assert_eq!(
            guess_former_root(&project, &record, &old.join("src")),
            Some(old)
        );
        assert_eq!(guess_former_root(&project, &record, home.path()), None);
    }
}
