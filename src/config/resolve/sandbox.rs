//! Resolves a task's sandbox and its limits on models, and notes which guards its author chose.

use std::path::PathBuf;

use super::places::without_symlinks;
use super::{Findings, Resolver, TaskDraft};
use crate::config::fields::value;
use crate::config::guards::GuardFields;
use crate::config::path_from;
use crate::config::persona::Persona;
use crate::config::task_file::TaskFields;
use crate::model::guards::models::ModelLimits;
use crate::model::guards::{GuardSources, SandboxSpec};
use crate::model::spec::AgentSpec;
use crate::model::text::quoted;
use crate::policy;

impl Resolver<'_> {
    pub(super) fn sandbox(
        &self,
        draft: &TaskDraft,
        findings: &mut Findings<'_>,
    ) -> Option<SandboxSpec> {
        let fields = &draft.fields.guards;
        let Some(is_on) = value(&fields.sandbox) else {
            if let Some(paths) = &fields.sandbox_write {
                findings
                    .problem(draft, paths.line, "has sandboxWrite, but no sandbox")
                    .hint("give it \"sandbox\": true, or run with --sandbox");
            }
            return None;
        };
        if !is_on {
            return None;
        }
        let mut write: Vec<PathBuf> = Vec::new();
        if let Some(paths) = &fields.sandbox_write {
            for written in &paths.value {
                let mut path = without_symlinks(&path_from(&draft.cwd, written));
                // The task may yet get a worktree, in which a relative path means that worktree's own.
                if !written.starts_with(['/', '~'])
                    && let Ok(inside) = path.strip_prefix(self.checkout_of(&draft.cwd))
                {
                    path = inside.to_owned();
                }
                if written.trim().is_empty() || written.contains(['*', '\0']) {
                    let message = format!("has {} in sandboxWrite", quoted(written));
                    findings
                        .problem(draft, paths.line, message)
                        .hint("name a file, or a folder for all that is below it");
                } else if !write.contains(&path) {
                    write.push(path);
                }
            }
        }
        Some(SandboxSpec { write })
    }

    /// Refuses an agent whose model, default or fallback the ceilings or its own lists rule out.
    pub(super) fn check_models(
        &self,
        draft: &TaskDraft,
        agent: &AgentSpec,
        findings: &mut Findings<'_>,
    ) {
        let own = model_limits(&draft.fields.guards);
        let limits = self.ceilings.models.narrowed_by(&own);
        if let Err(refusal) = policy::models::check_agent(&limits, agent) {
            findings
                .problem(draft, draft.line, refusal.complaint)
                .hint(refusal.hint);
        }
    }
}

pub(super) fn model_limits(fields: &GuardFields) -> ModelLimits {
    ModelLimits::new(
        value(&fields.allowed_models).map(|names| names.0),
        value(&fields.denied_models).map(|names| names.0),
    )
}

/// `written` is the task with its `defaults` applied, and without its persona's guards.
pub(super) fn guard_sources(
    written: &TaskFields,
    defaults: &TaskFields,
    persona: Option<&Persona>,
) -> GuardSources {
    let none = GuardFields::default();
    let personas = persona.map_or(&none, |persona| &persona.extras.guards);
    let own = &written.guards;
    let has_gates = |fields: &GuardFields| {
        let acceptance = value(&fields.acceptance).and_then(|choice| choice.0);
        let verifies = acceptance.is_some_and(|it| !it.verify.is_empty());
        verifies || fields.gates.is_some()
    };
    let would_be_confined = [&defaults.guards, personas]
        .iter()
        .any(|fields| value(&fields.sandbox) == Some(true));
    GuardSources {
        gates_are_personas: has_gates(personas) && written.gate.is_none() && !has_gates(own),
        sandbox_write_is_personas: personas.sandbox_write.is_some() && own.sandbox_write.is_none(),
        drops_sandbox: would_be_confined && value(&own.sandbox) == Some(false),
    }
}
