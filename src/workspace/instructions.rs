//! The instruction files that an agent would find in the project, and would miss in a worktree.
//!
//! Agents look for them in their folder and in each one above it. Those that Git does not track
//! are copied into the worktree. Those above the repository are gathered in the worktree's parent.

use std::path::{Path, PathBuf};

use crate::git::Git;
use crate::model::error::Result;
use crate::store::files::{self, Durability};

/// Of these, Pi reads the first that a folder has.
const PI_FILES: [&str; 5] = [
    "AGENTS.override.md",
    "AGENTS.md",
    "AGENTS.MD",
    "CLAUDE.md",
    "CLAUDE.MD",
];
/// Claude Code reads all of these.
const CLAUDE_FILES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
/// These apply only at the top of a project.
const PROJECT_FILES: [&str; 3] = [".pi/SYSTEM.md", ".pi/APPEND_SYSTEM.md", ".claude/rules"];

/// The names under which [`gather_above`] writes.
pub const GATHERED_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

/// The instruction files in the checkout that Git does not track, whether or not it ignores them.
/// `ignored` is what it ignores.
pub fn untracked_inside<'a>(
    git: &Git,
    ignored: impl Iterator<Item = &'a Path>,
) -> Result<Vec<PathBuf>> {
    let names = || PI_FILES.iter().chain(&CLAUDE_FILES).chain(&PROJECT_FILES);
    let mut found = git.untracked()?;
    for path in ignored {
        found.push(path.to_owned());
        // An ignored folder, as `.claude` often is, is listed without its files.
        if let (Some(parent), Some(folder)) = (path.parent(), path.file_name()) {
            let inside = names().filter(|name| Path::new(name).starts_with(folder));
            found.extend(inside.map(|name| parent.join(name)));
        }
    }
    found.retain(|path| {
        let is_instruction = path
            .ancestors()
            .any(|place| names().any(|name| place.ends_with(name)));
        is_instruction && git.folder().join(path).exists()
    });
    Ok(found)
}

/// Writes what the folders above `repository` say into `parent`, the folder that holds a worktree.
/// Folders that are above both need no help.
pub fn gather_above(repository: &Path, parent: &Path) -> Result<()> {
    let mut folders: Vec<&Path> = repository.ancestors().skip(1).collect();
    folders.retain(|folder| !parent.starts_with(folder));
    folders.reverse();
    let mut for_pi = Vec::new();
    let mut for_claude = Vec::new();
    for folder in folders {
        for_pi.extend(existing(folder, &PI_FILES).next());
        for_claude.extend(existing(folder, &CLAUDE_FILES));
    }
    for (name, sources) in GATHERED_FILES.into_iter().zip([for_pi, for_claude]) {
        let mut gathered = String::new();
        for source in sources {
            let text = files::read_text(&source)?.unwrap_or_default();
            gathered += &format!("From {}:\n\n{}\n\n", source.display(), text.trim_end());
        }
        if !gathered.is_empty() {
            files::write(&parent.join(name), gathered.as_bytes(), Durability::Cached)?;
        }
    }
    Ok(())
}

fn existing<'a>(folder: &'a Path, names: &'a [&str]) -> impl Iterator<Item = PathBuf> + 'a {
    names
        .iter()
        .map(|name| folder.join(name))
        .filter(|path| path.is_file())
}
