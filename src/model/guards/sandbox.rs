//! Where a task in a sandbox may write.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::spec::{Access, TaskSpec};

/// What a confined task may do beyond its own work.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SandboxSpec {
    /// Further paths that it may write to. A relative one starts from the top of its checkout.
    pub write: Vec<PathBuf>,
}

impl TaskSpec {
    /// Whether a sandbox lets it write in its checkout. In a worktree, so may a command that did not say
    /// `read`, whose changes are saved, and one whose worktree is thrown away.
    pub fn may_write_in_sandbox(&self) -> bool {
        match &self.worktree {
            _ if self.access == Access::Write => true,
            Some(worktree) => !self.is_reader() || (worktree.scratch && self.agent().is_none()),
            None => false,
        }
    }

    /// The absolute paths that its `sandboxWrite` names.
    pub fn sandbox_write_paths(&self) -> Vec<PathBuf> {
        let named = self.guards.sandbox.iter().flat_map(|it| &it.write);
        let place = |path: &PathBuf| match &self.worktree {
            // A worktree has only a link to these.
            Some(worktree)
                if path.starts_with(".git")
                    || worktree.links.iter().any(|it| path.starts_with(it)) =>
            {
                worktree.repository.join(path)
            }
            _ => self.checkout.join(path),
        };
        named.map(place).collect()
    }
}
