//! What a writer may not change inside its own checkout: all from which Git or an agent would later run code unasked.

use std::path::{Path, PathBuf};

use super::path_rules::{PathAccess, PathRules};
use crate::git::{self, Git};
use crate::model::error::Result;
use crate::model::runners::BUILT_IN;
use crate::model::spec::TaskSpec;
use crate::process::environment::Environment;
use crate::store::files;

/// The settings of hook managers, editors and shells. They are protected where they exist. A new one
/// does nothing until the user installs, trusts or allows it.
const OTHER_SETTINGS: [&str; 10] = [
    ".envrc",
    ".githooks",
    ".gitmodules",
    ".husky",
    ".idea",
    ".lefthook.yml",
    ".pre-commit-config.yaml",
    ".vscode",
    "lefthook.yaml",
    "lefthook.yml",
];

/// The protected paths of one checkout, whether they exist or not.
#[derive(Default)]
pub struct ProtectedPaths {
    checkout: PathBuf,
    pub folders: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
}

impl ProtectedPaths {
    pub fn of(task: &TaskSpec, environment: &Environment) -> Result<Self> {
        let mut paths = Self {
            checkout: task.checkout.clone(),
            ..Self::default()
        };
        let mut is_inside = task.cwd.starts_with(&task.checkout);
        for folder in task.cwd.ancestors() {
            if is_inside && !folder.is_symlink() {
                paths.add_settings_in(folder);
            }
            is_inside &= folder != task.checkout;
        }
        paths.folders.push(task.checkout.join(".git"));
        if git::is_checkout(&task.checkout) {
            let git = Git::at(&task.checkout).with_environment(environment.clone());
            paths.add_repository(&git)?;
        }
        let checkout = &paths.checkout;
        paths
            .folders
            .retain(|path| path.starts_with(checkout) && path != checkout);
        Ok(paths)
    }

    fn add_settings_in(&mut self, folder: &Path) {
        for name in BUILT_IN.iter().flat_map(|it| it.state.project_settings) {
            match name.strip_suffix('/') {
                Some(name) => self.folders.push(folder.join(name)),
                None => self.files.push(folder.join(name)),
            }
        }
        let others = OTHER_SETTINGS.iter().map(|name| folder.join(name));
        self.files
            .extend(others.filter(|path| path.symlink_metadata().is_ok()));
    }

    /// Adds Git's own files, its hooks, and the same of each submodule.
    fn add_repository(&mut self, git: &Git) -> Result<()> {
        self.folders.push(git.folder().join(".git"));
        self.folders.extend(git.own_folder());
        let sources = git.setting_sources()?;
        // A hook is often a link to a script among the project's files.
        let hooks = files::list(&sources.hooks_folder).unwrap_or_default();
        let links = hooks.into_iter().filter(|hook| hook.is_symlink());
        self.files
            .extend(links.filter_map(|link| link.canonicalize().ok()));
        self.folders.push(sources.hooks_folder);
        self.files.extend(sources.included_files);
        for link in git.gitlinks()? {
            let submodule = git.in_folder(&link.path);
            if git::is_checkout(submodule.folder()) {
                self.add_repository(&submodule)?;
            } else {
                // Git would obey the settings of any repository that was made here.
                self.folders.push(submodule.folder().to_owned());
            }
        }
        Ok(())
    }

    /// The paths inside the checkout that no rule can protect: missing files, and links, which could be replaced.
    pub fn beyond_rules(&self) -> Vec<&Path> {
        let missing_files = self.files.iter().filter(|path| !path.exists());
        let mut paths: Vec<&Path> = missing_files.map(PathBuf::as_path).collect();
        for path in self.folders.iter().chain(&self.files) {
            paths.extend(path.ancestors().filter(|it| it.is_symlink()));
        }
        paths.retain(|path| path.starts_with(&self.checkout) && *path != self.checkout);
        paths.sort();
        paths.dedup();
        paths
    }

    /// Makes those that exist read-only.
    pub fn add_to(&self, rules: &mut PathRules) {
        for path in self.folders.iter().chain(&self.files) {
            rules.set(path, PathAccess::Read);
        }
    }
}
