//! `toolBudget` and `toolTimeout`.

use std::time::Duration;

use serde_json::json;

use super::{RUNNERS, existing, permissive_user, refusals, report, task};
use crate::support::model::Step;
use crate::support::{assert_contains, text};

#[test]
fn an_agent_is_told_once_to_finish_and_then_has_only_our_tools() {
    for runner in RUNNERS {
        let sandbox = permissive_user();
        let names = ["a", "b", "c", "d"];
        sandbox.model.script(
            "MARK",
            names.map(|name| Step::bash(format!("touch {name}"))),
        );
        sandbox.model.script("MARK", [report()]);
        sandbox.run(
            task(runner, json!({ "toolBudget": { "soft": 2, "hard": 3 } })),
            0,
        );

        assert_eq!(existing(&sandbox, &names), ["a", "b", "c"], "{runner}");
        let requests = sandbox.model.requests("MARK");
        let warnings = requests[..5]
            .iter()
            .map(|it| it.body.to_string().matches("Finish now").count());
        assert_eq!(warnings.collect::<Vec<_>>(), [0, 0, 1, 1, 1], "{runner}");
        assert_contains(&requests[4].tool_results[3], "report with what you have");
        assert_contains(&refusals(&sandbox)[0], "tool budget of 3");
    }
}

#[test]
fn a_call_that_takes_too_long_ends_the_attempt_and_one_that_has_ended_does_not() {
    for runner in RUNNERS {
        let sandbox = permissive_user();
        // Codex fires no hook as this call fails.
        let failing = match runner {
            "codex" => Step::call("view_image", json!({ "path": "absent.png" })),
            _ => Step::bash("false"),
        };
        let steps = [
            failing,
            Step::bash("sleep 600").after(Duration::from_secs(7)),
        ];
        sandbox.model.script("MARK", steps);
        let run = sandbox.run(task(runner, json!({ "toolTimeout": "6s" })), 1);
        assert_eq!(run["tasks"][0]["errorKind"], "timeout", "{runner}: {run}");
        assert_contains(
            text(&run["tasks"][0]["error"]),
            "toolTimeout of 6s (bash: sleep 600)",
        );
        sandbox.assert_no_children();
    }
}
