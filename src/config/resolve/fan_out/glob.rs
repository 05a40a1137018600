//! The files that a glob matches, without those that Git ignores.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::config::path_from;
use crate::git::{self, Git};
use crate::model::text::quoted;
use crate::workspace::is_record;

/// The matching paths in name order, relative to `folder`. A glob that ends in a slash matches folders, and any other
/// matches files. The error completes a sentence about the task.
pub fn matching_paths(written: &str, folder: &Path) -> Result<Vec<String>, String> {
    let wants_folders = written.ends_with('/');
    let (fixed, pattern) = split_at_first_wildcard(written.trim_end_matches('/'));
    fast_glob::validate(pattern)
        .map_err(|fault| format!("has the bad glob {}: {fault}", quoted(written)))?;
    let is_match =
        |path: &Path| fast_glob::glob_match(pattern, path.as_os_str().as_encoded_bytes());
    let base = path_from(folder, fixed);
    // An item must not lead a task that has a worktree back into the user's checkout.
    let real_base = base.canonicalize().unwrap_or(base.clone());
    let shown_base = match real_base.strip_prefix(folder) {
        Ok(inside) => inside,
        Err(_) if fixed.starts_with(['/', '~']) => &base,
        Err(_) => Path::new(fixed),
    };

    let mut found = BTreeSet::new();
    for file in files_in(&base).map_err(|cause| format!("cannot list its files: {cause}"))? {
        if !wants_folders {
            found.extend(is_match(&file).then_some(file));
            continue;
        }
        for parent in file.ancestors().skip(1) {
            if !parent.as_os_str().is_empty() && is_match(parent) {
                found.insert(parent.to_owned());
            }
        }
    }
    let as_text = |path: PathBuf| {
        let path = shown_base.join(path).into_os_string();
        path.into_string()
            .map_err(|path| format!("matches {}, whose name is not UTF-8", path.display()))
    };
    found.into_iter().map(as_text).collect()
}

/// The folders at the start of a glob that have no wildcard, and the rest of it.
fn split_at_first_wildcard(glob: &str) -> (&str, &str) {
    let wildcard = glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len());
    match glob[..wildcard].rfind('/') {
        Some(slash) => glob.split_at(slash + 1),
        None => ("", glob),
    }
}

/// The files below `folder`, relative to it. In a repository they are those that Git tracks or does not ignore.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let Some(folder) = folder.canonicalize().ok().filter(|path| path.is_dir()) else {
        return Ok(Vec::new());
    };
    let paths = if git::top_level(&folder).is_some() {
        let listed = Git::at(&folder).tracked_and_untracked();
        listed.map_err(|error| error.message)?
    } else {
        outside_git(&folder)?
    };
    let mut files = Vec::new();
    for path in paths {
        let whole = folder.join(&path);
        if whole.is_file() && !is_record(&whole) {
            files.push(path);
        } else if git::is_checkout(&whole) && !whole.is_symlink() {
            files.extend(files_in(&whole)?.iter().map(|inner| path.join(inner)));
        }
    }
    Ok(files)
}

/// The files below a folder that is in no repository, and the repositories below it.
fn outside_git(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let mut paths = Vec::new();
    let mut entries = WalkDir::new(folder).min_depth(1).into_iter();
    while let Some(entry) = entries.next() {
        let entry = entry.map_err(|cause| cause.to_string())?;
        if entry.file_type().is_dir() {
            if !git::is_checkout(entry.path()) {
                continue;
            }
            entries.skip_current_dir();
        }
        paths.extend(entry.path().strip_prefix(folder).map(Path::to_owned));
    }
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stays_in_its_folder_and_a_final_slash_asks_for_folders() {
        let temporary = tempfile::tempdir().unwrap();
        let top = temporary.path().canonicalize().unwrap();
        for file in ["a.js", "src/b.js", "src/c.ts", "src/deep/d.js"] {
            let path = top.join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let found = |glob: &str| matching_paths(glob, &top).unwrap().join(" ");
        assert_eq!(found("*.js"), "a.js");
        assert_eq!(found("**/*.js"), "a.js src/b.js src/deep/d.js");
        assert_eq!(found("./src/*.{js,ts}"), "src/b.js src/c.ts");
        assert_eq!(found("src/*/"), "src/deep");
        assert_eq!(found("src/c.ts"), "src/c.ts");
        assert_eq!(found("missing/*"), "");
        assert_eq!(found(&format!("{}/src/*.ts", top.display())), "src/c.ts");
        assert_eq!(
            matching_paths("../*.js", &top.join("src")).unwrap(),
            ["../a.js"]
        );
        assert!(matching_paths("[a", &top).unwrap_err().contains("bad glob"));
    }
}
