//! Gives a new worktree the files that the project needs and Git does not check out.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::copy::Copier;
use super::instructions;
use super::scan::is_record;
use crate::config::document;
use crate::git::{Git, is_checkout};
use crate::model::error::{IoContext, Result};
use crate::model::limits;
use crate::model::paths::path_list;
use crate::model::spec::Worktree;

const INCLUDE_FILE: &str = ".worktreeinclude";
/// An ignored file up to this size is taken for configuration, and a larger one for build output.
const LARGEST_COPIED_FILE: u64 = 1024 * 1024;

/// An ignored file or folder in the user's checkout.
#[derive(Debug)]
struct Ignored {
    path: PathBuf,
    is_folder: bool,
    size: u64,
}

/// What a worktree gets from one repository of the user's checkout. Paths are relative to its top.
#[derive(Debug, Default, PartialEq)]
pub struct Furnishing {
    copies: Vec<PathBuf>,
    links: Vec<PathBuf>,
    /// Instruction files, which are copied unless the snapshot has brought them.
    instructions: Vec<PathBuf>,
    /// The ignored files and folders that hold the copies.
    roots: BTreeSet<PathBuf>,
    /// What the built-in rule does not copy. It is empty where the user has chosen.
    left_behind: Vec<PathBuf>,
}

impl Furnishing {
    /// For the repository at `place` in the worktree: the empty path, or a submodule's.
    pub fn plan(worktree: &Worktree, top: &Git, place: &Path) -> Result<Self> {
        let git = top.in_folder(place);
        let ignored = list_ignored(&git)?;
        let include_file = top.folder().join(INCLUDE_FILE);
        let has_chosen =
            include_file.exists() || !worktree.links.is_empty() || worktree.setup.is_some();
        let mut furnishing = if has_chosen {
            Self::default()
        } else {
            Self::by_built_in_rule(&ignored)
        };
        if git.folder().join(INCLUDE_FILE).exists() {
            furnishing.include(&ignored, matching_include_file(&git)?);
        }
        if place.as_os_str().is_empty() {
            furnishing.link(&worktree.links);
        }
        if let Ok(hooks) = git.text(&["config", "core.hooksPath"]) {
            furnishing.include_hooks(&ignored, Path::new(&hooks));
        }
        let ignored_paths = ignored.iter().map(|entry| entry.path.as_path());
        furnishing.instructions = instructions::untracked_inside(&git, ignored_paths)?;
        Ok(furnishing)
    }

    fn by_built_in_rule(ignored: &[Ignored]) -> Self {
        let mut furnishing = Self::default();
        for entry in ignored {
            let is_small_file = !entry.is_folder && entry.size <= LARGEST_COPIED_FILE;
            // A rule such as `node_modules/*` ignores the packages one by one.
            let is_package = entry
                .path
                .iter()
                .any(|part| part == OsStr::new("node_modules"));
            if is_small_file || is_package {
                furnishing.roots.insert(entry.path.clone());
                furnishing.copies.push(entry.path.clone());
            } else {
                furnishing.left_behind.push(entry.path.clone());
            }
        }
        furnishing
    }

    /// Adds those of `matching` that Git ignores.
    fn include(&mut self, ignored: &[Ignored], matching: Vec<PathBuf>) {
        let ignored: HashSet<&Path> = ignored.iter().map(|entry| entry.path.as_path()).collect();
        for path in matching {
            if let Some(root) = path.ancestors().find(|place| ignored.contains(place)) {
                self.roots.insert(root.to_owned());
                self.copies.push(path);
            }
        }
    }

    /// Git silently runs no hooks where their folder is missing, as Husky's ignored one would be.
    fn include_hooks(&mut self, ignored: &[Ignored], hooks: &Path) {
        let hooks = hooks.strip_prefix(".").unwrap_or(hooks);
        let mut matching = vec![hooks.to_owned()];
        matching.extend(
            ignored
                .iter()
                .map(|entry| entry.path.clone())
                .filter(|path| path.starts_with(hooks)),
        );
        self.include(ignored, matching);
        self.left_behind.retain(|path| path != hooks);
    }

    /// A link takes the place of any copy below it.
    fn link(&mut self, links: &[PathBuf]) {
        self.copies
            .retain(|copy| !links.iter().any(|link| copy.starts_with(link)));
        self.links = links.to_vec();
    }

    /// Copies and links from the checkout of `source` into `target`, and returns where it did.
    pub fn carry_out(mut self, source: &Git, target: &Path) -> Result<BTreeSet<PathBuf>> {
        let copier = Copier {
            from: source.folder(),
            to: target,
            cancel: source.cancel_token(),
        };
        for path in self.instructions {
            if target.join(&path).symlink_metadata().is_err() {
                self.roots.insert(path.clone());
                self.copies.push(path);
            }
        }
        copier.copy_all(&self.copies)?;
        // Links come last, so that no copy is written through one into the user's checkout.
        for path in &self.links {
            let original = source.folder().join(path);
            let link = target.join(path);
            if original.exists() && link.symlink_metadata().is_err() {
                if let Some(parent) = link.parent() {
                    std::fs::create_dir_all(parent).at("create", parent)?;
                }
                std::os::unix::fs::symlink(&original, &link).at("create", &link)?;
                self.roots.insert(path.clone());
            }
        }
        // The ledger is JSON, which can hold no other names.
        Ok(self
            .roots
            .into_iter()
            .filter(|path| path.to_str().is_some())
            .collect())
    }
}

/// What the user should hear before any agent starts in a worktree like `worktree`.
pub fn notices(worktree: &Worktree) -> Result<Vec<String>> {
    let git = Git::at(&worktree.repository);
    let mut notices = Vec::new();
    let mut left_behind = Furnishing::plan(worktree, &git, Path::new(""))?.left_behind;
    for link in git.gitlinks()? {
        if is_checkout(&git.folder().join(&link.path)) {
            let inside = Furnishing::plan(worktree, &git, &link.path)?.left_behind;
            left_behind.extend(inside.iter().map(|path| link.path.join(path)));
        }
    }
    if !left_behind.is_empty() {
        notices.push(format!(
            "worktrees will not have your ignored {}; {INCLUDE_FILE} chooses what is copied, and the worktreeLink setting what is linked",
            path_list(&left_behind)
        ));
    }
    let mut nested = git.untracked()?;
    nested.retain(|path| {
        is_checkout(&git.folder().join(path)) && !is_record(path) && !worktree.links.contains(path)
    });
    if worktree.automatic && !nested.is_empty() {
        notices.push(format!("worktrees will not have the untracked repositories {}; the worktreeLink setting can link them", path_list(&nested)));
    }
    for link in &worktree.links {
        let tracked = [
            OsStr::new("--literal-pathspecs"),
            "ls-files".as_ref(),
            "--".as_ref(),
            link.as_os_str(),
        ];
        if !git.folder().join(link).exists() {
            notices.push(format!(
                "worktreeLink names {}, which does not exist",
                link.display()
            ));
        } else if !git.run(&tracked)?.is_empty() {
            notices.push(format!(
                "worktreeLink names {}, which Git tracks, so it is checked out and not linked",
                link.display()
            ));
        }
    }
    Ok(notices)
}

fn list_ignored(git: &Git) -> Result<Vec<Ignored>> {
    let mut ignored = Vec::new();
    for path in git.ignored()? {
        if let Ok(metadata) = git.folder().join(&path).symlink_metadata()
            && !is_record(&path)
        {
            ignored.push(Ignored {
                path,
                is_folder: metadata.is_dir(),
                size: metadata.len(),
            });
        }
    }
    Ok(ignored)
}

fn matching_include_file(git: &Git) -> Result<Vec<PathBuf>> {
    // Git reads only UTF-8, so it is given the patterns as we have decoded them.
    let patterns = document::read_file(&git.folder().join(INCLUDE_FILE), limits::PROMPT)?;
    let folder = git.own_folder()?;
    let mut decoded = tempfile::NamedTempFile::new_in(&folder).at("create a file in", &folder)?;
    decoded
        .write_all(patterns.as_bytes())
        .at("write", decoded.path())?;
    git.untracked_matching(decoded.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ignored(entries: &[(&str, u64)]) -> Vec<Ignored> {
        let entry = |(path, size): &(&str, u64)| Ignored {
            path: path.trim_end_matches('/').into(),
            is_folder: path.ends_with('/'),
            size: *size,
        };
        entries.iter().map(entry).collect()
    }

    fn paths(names: &[&str]) -> Vec<PathBuf> {
        names.iter().map(PathBuf::from).collect()
    }

    #[test]
    fn the_built_in_rule_copies_small_files_and_packages() {
        let entries = [
            (".env", 1 << 20),
            ("dump.sql", (1 << 20) + 1),
            ("web/node_modules/", 0),
            ("dist/", 0),
        ];
        let furnishing = Furnishing::by_built_in_rule(&ignored(&entries));
        assert_eq!(furnishing.copies, paths(&[".env", "web/node_modules"]));
        assert_eq!(furnishing.left_behind, paths(&["dump.sql", "dist"]));
    }

    #[test]
    fn an_included_file_must_be_ignored_and_a_link_replaces_its_copy() {
        let mut furnishing = Furnishing::default();
        let entries = ignored(&[("config/", 0), ("data/", 0)]);
        furnishing.include(&entries, paths(&["config/key", "notes.txt", "data/big"]));
        furnishing.link(&paths(&["data"]));
        assert_eq!(furnishing.copies, paths(&["config/key"]));
        assert_eq!(furnishing.links, paths(&["data"]));
    }
}
