//! Where a task works and writes: its folder, its checkout and its output file.

use std::path::{Path, PathBuf};

use super::{Findings, Resolver, TaskDraft};
use crate::config::path_from;
use crate::git;

/// As many as Linux follows before it gives up.
const MOST_SYMLINKS: usize = 40;

impl Resolver<'_> {
    pub(super) fn folder(&self, draft: &TaskDraft, findings: &mut Findings<'_>) -> PathBuf {
        let Some(written) = &draft.fields.cwd else {
            return self.cwd.to_owned();
        };
        let path = path_from(self.cwd, &written.value);
        path.canonicalize()
            .ok()
            .filter(|path| path.is_dir())
            .unwrap_or_else(|| {
                let message = format!("has the cwd {}, which is not a folder", path.display());
                findings
                    .problem(draft, written.line, message)
                    .hint("cwd is relative to where the command was typed");
                self.cwd.to_owned()
            })
    }

    pub(super) fn checkout_of(&self, cwd: &Path) -> PathBuf {
        git::top_level(cwd)
            .or(cwd.starts_with(self.project).then_some(self.project))
            .unwrap_or(cwd)
            .to_owned()
    }

    pub(super) fn output(&self, draft: &TaskDraft, findings: &mut Findings<'_>) -> Option<PathBuf> {
        let written = draft.fields.output.as_ref()?;
        let path = without_symlinks(&path_from(self.cwd, &written.value));
        if path.is_dir()
            || written.value.ends_with('/')
            || path.ancestors().skip(1).any(Path::is_file)
        {
            findings.problem(
                draft,
                written.line,
                format_args!("has the output {}, which cannot be a file", path.display()),
            );
        }
        Some(path)
    }
}

/// Like `canonicalize`, for a path that need not exist and links that may point at nothing yet.
pub(super) fn without_symlinks(path: &Path) -> PathBuf {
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
        if let (Ok(target), 1..) = (resolved.read_link(), links_left) {
            resolved.pop();
            resolved = follow_links(&resolved.join(target), links_left - 1);
        }
    }
    resolved
}
