//! Where a task works and writes: its folder, its checkout and its output file.

use std::path::{Path, PathBuf};

use super::{Findings, Resolver, TaskDraft};
use crate::config::path_from;
use crate::config::persona::Persona;
use crate::git;

/// As many as Linux follows before it gives up.
const MOST_SYMLINKS: usize = 40;

impl Resolver<'_> {
    pub(super) fn folder(&self, draft: &TaskDraft, findings: &mut Findings<'_>) -> PathBuf {
        let Some(written) = &draft.fields.cwd else {
            return self.cwd.to_owned();
        };
        let path = path_from(self.cwd, &written.value);
        if let Ok(folder) = path.canonicalize()
            && folder.is_dir()
        {
            return folder;
        }
        let message = format!("has the cwd {}, which is not a folder", path.display());
        findings
            .problem(draft, written.line, message)
            .hint("cwd is relative to where the command was typed");
        self.cwd.to_owned()
    }

    /// The repository around `cwd`, or else the project if `cwd` is in it, or else `cwd` itself.
    pub(super) fn checkout_of(&self, cwd: &Path) -> PathBuf {
        match git::top_level(cwd) {
            Some(top) => top.to_owned(),
            None if cwd.starts_with(self.project) => self.project.to_owned(),
            None => cwd.to_owned(),
        }
    }

    pub(super) fn output(&self, draft: &TaskDraft, findings: &mut Findings<'_>) -> Option<PathBuf> {
        let written = draft.fields.output_file()?;
        let path = without_symlinks(&path_from(self.cwd, &written.value));
        if !can_be_file(&path) || written.value.ends_with('/') {
            findings.problem(
                draft,
                written.line,
                format_args!("has the output {}, which cannot be a file", path.display()),
            );
        }
        Some(path)
    }

    /// The persona's `output`, for a task that says nothing of its own.
    pub(super) fn default_output(&self, draft: &TaskDraft, persona: &Persona) -> Option<PathBuf> {
        if draft.fields.output.is_some() {
            return None;
        }
        Some(without_symlinks(self.cwd).join(persona.extras.output.as_ref()?))
    }
}

/// False for a folder, and for a path below a file.
pub fn can_be_file(path: &Path) -> bool {
    !path.is_dir() && !path.ancestors().skip(1).any(Path::is_file)
}

/// Like `canonicalize`, for a path that need not exist and links that may point at nothing yet.
pub fn without_symlinks(path: &Path) -> PathBuf {
    follow_links(path, MOST_SYMLINKS)
}

fn follow_links(path: &Path, links_left: usize) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if component == std::path::Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if links_left > 0
            && let Ok(target) = resolved.read_link()
        {
            resolved.pop();
            resolved = follow_links(&resolved.join(target), links_left - 1);
        }
    }
    resolved
}
