//! How much a change adds and removes, and how the user likes to read one.

use serde::Serialize;

use super::Git;
use crate::model::error::Result;

/// The options that keep the user's settings from changing what is counted.
const COUNTING: [&str; 5] = [
    "diff",
    "--find-renames",
    "--no-ext-diff",
    "--no-textconv",
    "--color=never",
];

/// The lines that a change adds to one file and removes from it. A binary file has no lines.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct FileStat {
    /// Its new name, if it was renamed.
    pub path: String,
    pub added: u64,
    pub removed: u64,
}

impl Git {
    /// Counts the lines that differ between two commits, file by file.
    pub fn file_stats(&self, from: &str, to: &str) -> Result<Vec<FileStat>> {
        let listing = self.run(&[&COUNTING[..], &["--numstat", "-z", from, to, "--"]].concat())?;
        Ok(parse_numstat(&String::from_utf8_lossy(&listing)))
    }

    /// What `git diff --stat` prints, in at most `width` columns.
    pub fn stat_text(&self, from: &str, to: &str, width: usize) -> Result<Vec<u8>> {
        let stat = format!("--stat={width}");
        self.run(&[&COUNTING[..], &[&stat, from, to, "--"]].concat())
    }

    /// The shell line of the pager that `git diff` would use here, if it would use one.
    pub fn diff_pager(&self) -> Result<Option<String>> {
        let for_diff = self.query(&["config", "pager.diff"])?;
        let pager = match for_diff {
            None => self.text(&["var", "GIT_PAGER"])?,
            // The setting is either a switch or a command.
            Some(command) => match self.text(&["config", "--type=bool", "pager.diff"]) {
                Ok(switch) if switch == "false" => return Ok(None),
                Ok(_) => self.text(&["var", "GIT_PAGER"])?,
                Err(_) => {
                    self.text(&["-c", &format!("core.pager={command}"), "var", "GIT_PAGER"])?
                }
            },
        };
        Ok((!pager.is_empty() && pager != "cat").then_some(pager))
    }
}

fn parse_numstat(listing: &str) -> Vec<FileStat> {
    let mut stats = Vec::new();
    let mut records = listing.split('\0');
    while let Some(record) = records.next() {
        let fields: Vec<&str> = record.splitn(3, '\t').collect();
        let [added, removed, mut path] = fields[..] else {
            continue;
        };
        if path.is_empty() {
            // A rename is followed by two records: the old name and the new one.
            path = records.nth(1).unwrap_or_default();
        }
        stats.push(FileStat {
            path: path.to_owned(),
            added: added.parse().unwrap_or(0),
            removed: removed.parse().unwrap_or(0),
        });
    }
    stats
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renames_binary_files_and_tabs_in_names_are_read() {
        let stats = parse_numstat("3\t1\ta\tb\x000\t2\t\0old\0new\0-\t-\tlogo.png\0");
        let read: Vec<_> = stats
            .iter()
            .map(|stat| (stat.path.as_str(), stat.added, stat.removed))
            .collect();
        assert_eq!(read, [("a\tb", 3, 1), ("new", 0, 2), ("logo.png", 0, 0)]);
    }
}
