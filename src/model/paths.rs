//! Lists of paths, for records and for messages.

use std::path::PathBuf;

use itertools::Itertools;

use super::text::one_line;

/// The paths as JSON can hold them, with a replacement for each byte that is not UTF-8.
pub fn storable_paths(paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths
        .iter()
        .map(|path| path.to_string_lossy().into_owned().into())
        .collect()
}

/// Paths for a message. Of many, only the first are named.
pub fn path_list(paths: &[PathBuf]) -> String {
    const NAMED: usize = 10;
    let named = paths
        .iter()
        .take(NAMED)
        .map(|path| one_line(&path.to_string_lossy(), 120))
        .join(", ");
    match paths.len().saturating_sub(NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
