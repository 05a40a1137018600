//! What a persona remembers from one task to the next.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// How many lines of the file an agent is shown.
pub const LINES_SHOWN: usize = 200;
/// A bound on those lines together, since each can be of any length.
pub const BYTES_SHOWN: usize = 64 * 1024;
/// The most notes in one report.
pub const MOST_NOTES: usize = 10;
/// The most characters in one note.
pub const LONGEST_NOTE: usize = 500;

/// A persona's `MEMORY.md`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    /// The folder that the file must not be linked out of: the main checkout, or Pi's folder for the user.
    pub root: PathBuf,
    /// The file, from `root`.
    pub file: PathBuf,
    /// Its first lines, as they were when an attempt was prepared.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
}

impl Memory {
    pub fn path(&self) -> PathBuf {
        self.root.join(&self.file)
    }
}

/// What must be appended to `existing` to add `notes`, each on one dated line. A note that is there already is left
/// out, so adding the same ones again changes nothing.
pub fn addition(existing: &str, notes: &[String], date: &str) -> String {
    let mut added = String::new();
    let on_one_line = |note: &String| note.split_whitespace().join(" ");
    for note in notes.iter().map(on_one_line).unique() {
        let ending = format!(": {note}");
        if !note.is_empty() && !existing.lines().any(|line| line.ends_with(&ending)) {
            added += &format!("- {date}{ending}\n");
        }
    }
    if !added.is_empty() && !existing.is_empty() && !existing.ends_with('\n') {
        added.insert(0, '\n');
    }
    added
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_new_note_gets_one_line_of_its_own() {
        let notes = ["Use\npnpm.", "Known.", " ", "Use pnpm."].map(String::from);
        let existing = "- 2030-01-01: Known.\r\nno break";
        let added = addition(existing, &notes, "2030-01-02");
        assert_eq!(added, "\n- 2030-01-02: Use pnpm.\n");
        assert_eq!(
            addition(&format!("{existing}{added}"), &notes, "2030-01-03"),
            ""
        );
    }
}
