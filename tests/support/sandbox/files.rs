//! What lies below a folder.

use std::fs;
use std::path::{Path, PathBuf};

/// Every file and folder below `folder`, in order.
pub fn paths_below(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = entries
        .flat_map(|path| [paths_below(&path), vec![path]].concat())
        .collect();
    paths.sort();
    paths
}

/// Every file below `folder` with its content, to show that nothing there has changed.
pub fn contents(folder: impl AsRef<Path>) -> Vec<(PathBuf, String)> {
    let read = |path: PathBuf| {
        Some((
            path.clone(),
            String::from_utf8_lossy(&fs::read(path).ok()?).into(),
        ))
    };
    paths_below(folder).into_iter().filter_map(read).collect()
}
