//! Finds the file that a persona's `memory` names.

use std::path::{Path, PathBuf};

use super::{Findings, Resolver, TaskDraft};
use crate::config::persona::{MemoryScope, Persona};
use crate::config::user_folder;
use crate::git::{self, Git};
use crate::model::memory::Memory;
use crate::store;

impl Resolver<'_> {
    pub(super) fn memory(
        &self,
        draft: &TaskDraft,
        persona: &Persona,
        findings: &mut Findings<'_>,
    ) -> Option<Memory> {
        let choice = persona.extras.memory.as_ref()?;
        let (root, folder) = match choice.scope {
            MemoryScope::Project => (Some(in_main_checkout(self.project)), ".pi/agent-memory"),
            // The user may well keep this folder elsewhere and link to it.
            MemoryScope::User => (user_folder().map(|user| user.join("agent-memory")), ""),
        };
        let Some(root) = root else {
            findings.problem(
                draft,
                draft.line,
                "has a memory in the user's folder, and HOME is not set",
            );
            return None;
        };
        let memory = Memory {
            root,
            file: Path::new(folder).join(&choice.path).join("MEMORY.md"),
            text: String::new(),
        };
        if let Err(error) = store::memory::recall(&memory) {
            findings.problem(
                draft,
                draft.line,
                format!("cannot use its persona's memory: {error}"),
            );
        }
        Some(memory)
    }
}

/// A project in a linked worktree shares the memory of the same folder in the main checkout, and so does not lose it
/// with the worktree.
fn in_main_checkout(project: &Path) -> PathBuf {
    let find = || {
        let top = git::top_level(project)?;
        let common = Git::at(top).common_folder().ok()?;
        let main = common.parent().filter(|_| common.ends_with(".git"))?;
        Some(main.join(project.strip_prefix(top).ok()?))
    };
    find().unwrap_or_else(|| project.to_owned())
}
