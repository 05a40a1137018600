//! Work that must be shown to be done: gates, `expectChanges`, criteria, reviews, watchdogs and verdicts.

mod changes;
mod criteria;
mod gates;
mod reviews;
mod verdicts;
mod watchdog;

use serde_json::{Value, json};

use crate::support::model::Step;

/// A completed report with further arguments.
fn report_with(fields: Value) -> Step {
    let report = json!({ "status": "completed", "summary": "Done.", "result": "The result." });
    Step::call(
        "subagent_report",
        crate::support::sandbox::with(report, fields),
    )
}

/// A writer's report that answers its one criterion.
fn attests() -> Step {
    report_with(json!({ "criteria": [{ "id": "1", "met": true, "evidence": "See made.txt:1" }] }))
}

fn approves() -> Step {
    report_with(json!({ "summary": "It holds.", "data": { "verdict": "approved" } }))
}

fn blocks(blocker: &str) -> Step {
    let data = json!({ "verdict": "blocked", "blockers": [blocker] });
    report_with(json!({ "summary": "Not yet.", "result": "The reasoning.", "data": data }))
}
