//! Resolves a task's guards, and refuses those that could not be enforced.

mod tool_rules;

use super::{Findings, Resolver, TaskDraft};
use crate::config::fields::value;
use crate::model::guards::Guards;
use crate::model::spec::Work;

impl Resolver<'_> {
    /// The draft's guards already have its defaults and its persona's applied.
    pub(super) fn guards(
        &self,
        draft: &TaskDraft,
        work: &Work,
        findings: &mut Findings<'_>,
    ) -> Guards {
        let fields = &draft.fields.guards;
        let guards = Guards {
            sandbox: self.sandbox(draft, findings),
            models: super::sandbox::model_limits(fields),
            sources: draft.guard_sources,

            permission: tool_rules::effective_rules(&fields.permission),
            tool_budget: value(&fields.tool_budget),
            tool_timeout: value(&fields.tool_timeout),
            max_cost: value(&fields.max_cost),
            max_tokens: value(&fields.max_tokens),

            approve: value(&fields.approve).unwrap_or(false),

            // `add_checks` fills in the rest, once it can see the whole task.
            ..Guards::default()
        };
        tool_rules::check(draft, work, &guards, findings);
        guards
    }
}
