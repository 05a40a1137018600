//! Resolves a task's guards, and refuses those that could not be enforced.

mod tool_rules;

use super::{Findings, Resolver, TaskDraft};
use crate::config::fields::value;
use crate::model::guards::Guards;
use crate::model::guards::acceptance::{Acceptance, Watchdog};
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

            gates: value(&fields.gates).unwrap_or_default(),
            expect_changes: value(&fields.expect_changes).unwrap_or(false),
            acceptance: value(&fields.acceptance).map(|written| Acceptance {
                criteria: value(&written.criteria).unwrap_or_default(),
                verify: value(&written.verify).unwrap_or_default(),
                review: value(&written.review),
            }),
            watchdog: value(&fields.watchdog).and_then(|written| {
                Some(Watchdog {
                    every_calls: value(&written.every_calls)?.get(),
                    agent: value(&written.agent).unwrap_or("reviewer".into()),
                })
            }),
        };
        tool_rules::check(draft, work, &guards, findings);
        guards
    }
}
