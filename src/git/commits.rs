//! Making, comparing and merging commits and trees in Git's object store. No ref or file changes.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use super::{Git, is_object_name, records, to_path};
use crate::model::error::{Code, Error, Result};
use crate::process::call::text;

/// The outcome of a three-way merge.
pub struct TreeMerge {
    /// With conflict markers in the files that conflict.
    pub tree: String,
    pub conflicts: Vec<PathBuf>,
}

impl Git {
    /// Saving and removing a worktree ask this of the same few commits many times. The tree of a commit that is named
    /// by its hash never changes, so Git is asked only once.
    pub fn tree_of(&self, commit: &str) -> Result<String> {
        static TREES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
        let known = || TREES.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tree) = known().get(commit) {
            return Ok(tree.clone());
        }
        let name = format!("{commit}^{{tree}}");
        let tree = self.text(&["rev-parse", "--verify", "--end-of-options", &name])?;
        if is_object_name(commit) {
            known().insert(commit.to_owned(), tree.clone());
        }
        Ok(tree)
    }

    /// The files that differ between two commits or trees. A renamed file counts under both names.
    pub fn changed_between(&self, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        self.changed_with_filter(from, to, "--diff-filter=ADMT")
    }

    /// The files that `to` has and `from` has not.
    pub fn added_between(&self, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        self.changed_with_filter(from, to, "--diff-filter=A")
    }

    fn changed_with_filter(&self, from: &str, to: &str, filter: &str) -> Result<Vec<PathBuf>> {
        if from == to {
            return Ok(Vec::new());
        }
        let options = [
            "-r",
            "-z",
            "--name-only",
            "--ignore-submodules=none",
            filter,
        ];
        self.paths(&[&["diff-tree"], &options[..], &[from, to, "--"]].concat())
    }

    /// The files that any commit changes which `head` has and none of `known` has.
    pub fn changed_by_commits(&self, head: &str, known: &[&str]) -> Result<Vec<PathBuf>> {
        let commits = self.run(&[&["rev-list", head, "--not"], known, &["--"]].concat())?;
        let options = [
            "diff-tree",
            "--stdin",
            "-r",
            "-c",
            "-z",
            "--root",
            "--name-only",
            "--no-commit-id",
        ];
        let listing = self.run_with_input(&options, commits)?;
        Ok(records(&listing).map(to_path).collect())
    }

    /// The change between two commits or trees, in a form that `git apply` takes whatever the
    /// user's settings say.
    pub fn patch(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        let options = [
            "--binary",
            "--no-ext-diff",
            "--no-textconv",
            "--submodule=short",
            "--color=never",
            "--src-prefix=a/",
            "--dst-prefix=b/",
        ];
        self.run(&[&["diff"], &options[..], &[from, to, "--"]].concat())
    }

    /// Whether `tree` has more conflict markers in some file than each of the trees that it was merged from.
    pub fn adds_conflict_markers(&self, tree: &str, sides: &[&str]) -> Result<bool> {
        let count = |tree: &str| -> Result<HashMap<String, usize>> {
            let grep = [
                "grep",
                "--no-color",
                "--no-recurse-submodules",
                "--count",
                "-I",
                "-E",
                "^(<{7}|>{7}) ",
                tree,
                "--",
            ];
            let listing = self.query(&grep)?.unwrap_or_default();
            let entry = |line: &str| {
                let (file, count) = line.split_once(':')?.1.rsplit_once(':')?;
                Some((file.to_owned(), count.parse().ok()?))
            };
            Ok(listing.lines().filter_map(entry).collect())
        };
        let mut found = count(tree)?;
        for side in sides {
            let known = count(side)?;
            found.retain(|file, markers| known.get(file).is_none_or(|known| *markers > *known));
        }
        Ok(!found.is_empty())
    }

    /// Makes a commit as the user, if Git knows who that is. It passes no hook and is not signed:
    /// saving must not depend on a hook's approval, or on a passphrase that nobody is there to type.
    pub fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let mut command = self.commit_tree_command(tree, parents);
        self.supply_missing_identity(&mut command);
        let output = self.output(&mut command, message.into())?;
        Ok(text(&self.require_success(output)?))
    }

    /// Makes a commit that no branch will hold. The same arguments always give the same commit.
    pub fn private_commit(&self, tree: &str, parents: &[&str]) -> Result<String> {
        let mut command = self.commit_tree_command(tree, parents);
        use_own_identity(&mut command);
        for name in ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"] {
            command.env(name, "2000-01-01T00:00:00Z");
        }
        let output = self.output(&mut command, "Kept by herdr-subagents\n".into())?;
        Ok(text(&self.require_success(output)?))
    }

    fn commit_tree_command(&self, tree: &str, parents: &[&str]) -> Command {
        let mut command = self.command(&["commit-tree", "--no-gpg-sign", tree]);
        for parent in parents {
            command.args(["-p", parent]);
        }
        command
    }

    pub(super) fn supply_missing_identity(&self, command: &mut Command) {
        if self.run(&["var", "GIT_COMMITTER_IDENT"]).is_err() {
            use_own_identity(command);
        }
    }

    /// Merges two commits, from the ancestors that they share.
    pub fn merge_commits(&self, ours: &str, theirs: &str) -> Result<TreeMerge> {
        self.merge_tree(&[], ours, theirs)
    }

    /// Applies the change between the trees `from` and `to` to the tree `onto`.
    pub fn apply_change(&self, from: &str, to: &str, onto: &str) -> Result<TreeMerge> {
        if from == onto || from == to {
            let tree = if from == onto { to } else { onto };
            return Ok(TreeMerge {
                tree: tree.to_owned(),
                conflicts: Vec::new(),
            });
        }
        // Before Git 2.40, a merge can be given its base only through the commits' ancestry.
        let base = self.private_commit(from, &[])?;
        let ours = self.private_commit(onto, &[&base])?;
        let theirs = self.private_commit(to, &[&base])?;
        self.merge_tree(&["-c", "merge.directoryRenames=false"], &ours, &theirs)
    }

    fn merge_tree(&self, settings: &[&str], ours: &str, theirs: &str) -> Result<TreeMerge> {
        let merge = [
            "merge-tree",
            "--write-tree",
            "--name-only",
            "--no-messages",
            "-z",
            ours,
            theirs,
        ];
        let output = self.output(&mut self.command(&[settings, &merge].concat()), Vec::new())?;
        let mut fields = records(&output.stdout);
        let (Some(code @ (0 | 1)), Some(tree)) = (output.status.code(), fields.next()) else {
            let message = format!("cannot try the merge: {}", text(&output.stderr));
            return Err(
                Error::new(Code::GitFailed, message).hint("merging needs Git 2.38 or newer")
            );
        };
        let mut conflicts: Vec<PathBuf> = fields.map(to_path).collect();
        if code == 1 && conflicts.is_empty() {
            // Some conflicts, such as a folder that was renamed two ways, belong to no one file.
            conflicts.push(".".into());
        }
        Ok(TreeMerge {
            tree: text(tree),
            conflicts,
        })
    }
}

fn use_own_identity(command: &mut Command) {
    for name in ["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"] {
        command.env(name, "herdr-subagents");
    }
    for name in ["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"] {
        command.env(name, "herdr-subagents@localhost");
    }
}
