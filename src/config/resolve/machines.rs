//! Resolves the machines on which a task may run.

use itertools::Itertools;

use super::{Findings, Resolver, TaskDraft};
use crate::config::fields::value;
use crate::config::machines::MachineFinder;
use crate::config::task_file::WorktreeChoice;
use crate::model::machine::Machine;
use crate::mux;

impl Resolver<'_> {
    /// There are none for a task that can only run here.
    pub(super) fn machines(&self, draft: &TaskDraft, findings: &mut Findings<'_>) -> Vec<Machine> {
        let Some(written) = &draft.fields.machine else {
            return Vec::new();
        };
        let saved = findings.saved_machines.clone();
        let finder = MachineFinder {
            defined: &self.settings.machines,
            usual_slots: self.settings.max_concurrency,
            saved: &|| saved.get_or_init(mux::saved_machines),
        };
        if written.value.0.is_empty() {
            findings
                .problem(draft, written.line, "names no machine in \"machine\"")
                .hint("name one, or write \"local\"");
        }
        let mut machines = Vec::new();
        for name in &written.value.0 {
            match finder.find(name) {
                Ok(found) => machines.extend(found),
                Err(unknown) => findings
                    .problem(draft, written.line, unknown.complaint)
                    .hint(unknown.hint),
            }
        }
        if !machines.iter().any(Machine::is_remote) {
            return Vec::new();
        }
        if value(&draft.fields.worktree) == Some(WorktreeChoice::No) {
            let message = "may run on another machine, where it needs a worktree";
            findings
                .problem(draft, written.line, message)
                .hint("leave out \"worktree\": false, or give it \"machine\": \"local\"");
        }
        machines
            .into_iter()
            .unique_by(|it| it.name.clone())
            .collect()
    }
}
