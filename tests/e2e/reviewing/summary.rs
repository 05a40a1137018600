use serde_json::json;

use super::writer;
use crate::support::model::Step;
use crate::support::sandbox::{Sandbox, column, with};
use crate::support::{assert_contains, text};

#[test]
fn a_summary_counts_each_branch_once_and_keeps_agents_text_as_text() {
    let sandbox = Sandbox::new();
    let summary = "Fixes #1, @someone\n```\n<img src=x> [a](b)";
    let data = json!({ "verdict": "ok | @team" });
    let report = json!({ "status": "completed", "summary": summary, "result": "r", "data": data });
    let steps = [Step::call("subagent_report", report)];
    sandbox.model.script("JUDGE", steps);
    let tasks = json!([
        with(writer("a", "seq 3 > a.txt"), json!({ "gate": "true" })),
        with(writer("more", "echo x > README.md"), json!({ "worktree": "a", "needs": ["a"] })),
        with(writer("red", "seq 2 > b.txt"), json!({ "gate": "false" })),
        { "name": "late", "command": "true", "gate": "true", "needs": ["red"] },
        { "name": "judge", "agent": "reviewer", "prompt": "JUDGE", "outputSchema": { "type": "object" } },
    ]);
    let run = sandbox.run(tasks, 1);

    let overview = sandbox.json(&["summary", "last"], 0);
    let gates = json!(["passed", null, "failed", "not_run", null]);
    assert_eq!(column(&overview, "gate"), gates);
    let shared = json!({ "files": 2, "added": 4, "removed": 1 });
    let own = json!({ "files": 1, "added": 2, "removed": 0 });
    let changes = json!([shared, shared, own, null, null]);
    assert_eq!(column(&overview, "changes"), changes);
    let total = json!({ "files": 3, "added": 6, "removed": 1 });
    assert_eq!(overview["totals"]["changes"], total);
    assert_eq!(overview["totals"]["usage"]["outputTokens"], 20);

    let table = sandbox.cli(&["summary"]).exits(0).stdout;
    assert_contains(&table, "+4 -1 in 2 files (shared)");
    assert_contains(&table, "3 completed, 1 failed, 1 skipped");

    let markdown = sandbox.cli(&["summary", "--format", "md"]).exits(0).stdout;
    assert_contains(&markdown, r"| `judge` | completed | `ok \| @team` |");
    assert_contains(&markdown, &format!("\n````text\n{summary}\n````\n"));
    sandbox.refusal(&["summary", "--format", "md"], 2, "usage");

    sandbox.git(&["branch", "-D", text(&run["tasks"][2]["branch"])]);
    let overview = sandbox.json(&["summary"], 0);
    assert_eq!(overview["tasks"][2].get("changes"), None);
    assert_contains(text(&overview["warnings"][0]), "is gone");
}
