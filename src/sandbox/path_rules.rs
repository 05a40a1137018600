//! What a confined process may do at each path, in terms common to both mechanisms.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What holds at a path and below it, until a deeper rule says otherwise.
#[derive(Debug, Clone, PartialEq)]
pub enum PathAccess {
    Read,
    Write,
    /// A socket, or a folder of sockets, that cannot be connected to.
    Hidden,
    /// This file or folder stands in for it, and can be written. Only bubblewrap can do that.
    ReplacedBy(PathBuf),
}

/// The exceptions to a file system that is read-only. Their paths have no links in them.
#[derive(Debug, Default)]
pub struct PathRules(BTreeMap<PathBuf, PathAccess>);

impl PathRules {
    /// Sets the rule for whatever `path` leads to, in place of any earlier one. A missing path gets none.
    pub fn set(&mut self, path: &Path, access: PathAccess) {
        if let Ok(real) = path.canonicalize() {
            self.0.insert(real, access);
        }
    }

    /// Like [`Self::set`], and leaves an earlier rule for the same path as it is.
    pub fn set_if_unset(&mut self, path: &Path, access: PathAccess) {
        if let Ok(real) = path.canonicalize() {
            self.0.entry(real).or_insert(access);
        }
    }

    /// The rules that change something, each before those below it.
    ///
    /// A folder between a writable one and a protected path gets a `Write` rule of its own. A path with
    /// a rule cannot be renamed, and a rename would carry the protected path away and free its name.
    pub fn in_order(&self) -> Vec<(PathBuf, PathAccess)> {
        let mut needed = BTreeMap::new();
        for (path, access) in &self.0 {
            let above = path
                .ancestors()
                .skip(1)
                .find_map(|folder| self.0.get_key_value(folder));
            match above {
                None | Some((_, PathAccess::Read)) if *access == PathAccess::Read => continue,
                Some((top, PathAccess::Write)) => {
                    for folder in path.ancestors().skip(1).take_while(|it| it != top) {
                        needed.insert(folder.to_owned(), PathAccess::Write);
                    }
                }
                _ => {}
            }
            needed.insert(path.clone(), access.clone());
        }
        needed.into_iter().collect()
    }

    #[cfg(test)]
    pub fn sample(rules: &[(&str, PathAccess)]) -> Self {
        let rules = rules.iter().map(|(path, it)| (path.into(), it.clone()));
        Self(rules.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::PathAccess::{Read, Write};
    use super::*;

    #[test]
    fn idle_rules_are_dropped_and_the_way_to_a_protected_path_is_pinned() {
        let rules = PathRules::sample(&[
            ("/home/work/a/b/.git", Read),
            ("/home/work", Write),
            ("/home/.ssh", Read),
            ("/home", Read),
        ]);
        let expected = PathRules::sample(&[
            ("/home/work", Write),
            ("/home/work/a", Write),
            ("/home/work/a/b", Write),
            ("/home/work/a/b/.git", Read),
        ]);
        assert_eq!(rules.in_order(), Vec::from_iter(expected.0));
    }
}
