//! Rival tries of one task, of which one at most is taken.

use serde_json::{Value, json};

use super::{task_named, worktree_count};
use crate::support::assert_contains;
use crate::support::sandbox::Sandbox;

/// Each try makes a file of its own, so Git would merge any two of them. The one called `broken` fails.
fn tries(names: &[&str]) -> Value {
    let variant = |name| json!({ "name": name, "env": { "TRY": name } });
    let variants: Vec<_> = names.iter().map(variant).collect();
    let command = r#"touch "$TRY.txt"; [ "$TRY" != broken ]"#;
    json!({ "name": "try", "command": command, "access": "write", "variants": variants })
}

fn taken_files(sandbox: &Sandbox) -> String {
    sandbox.git(&["ls-files", "*.txt"])
}

#[test]
fn a_judge_runs_although_a_variant_failed_and_its_winner_is_built_on_and_landed() {
    let sandbox = Sandbox::new();
    let tasks = json!([
        tries(&["left", "right", "broken"]),
        { "name": "judge", "needs": ["try"], "command": ["echo", r#"{"winner": "right"}"#], "outputSchema": { "type": "object" } },
        { "name": "polish", "needs": ["judge"], "worktree": ["try"], "command": "cp right.txt polished.txt", "access": "write" },
    ]);
    sandbox.cli(&["run", &sandbox.tasks(tasks), "-j", "3"]);
    let run = sandbox.status();
    assert_eq!(task_named(&run, "try.broken")["status"], "failed");
    assert_eq!(task_named(&run, "polish")["status"], "completed");

    let summary = sandbox.cli(&["summary", "last"]).exits(0).stdout;
    assert_contains(summary, "judge chose try.right");
    sandbox.json(&["land", "last"], 0);
    assert_eq!(taken_files(&sandbox), "polished.txt\nright.txt");
    assert_eq!(worktree_count(&sandbox), 0);
}

#[test]
fn with_no_winner_only_the_named_variant_is_taken_and_never_its_rival_too() {
    for verb in ["merge", "land"] {
        let sandbox = Sandbox::new();
        let run = sandbox.run(tries(&["left", "right"]), 0);
        let id = run["id"].as_str().unwrap();
        let refusal = |names: &[&str]| {
            let refused = sandbox.cli(&[&[verb, id, "--json"], names].concat());
            assert_ne!(refused.code, Some(0), "{verb} {names:?}");
            refused.stdout
        };

        assert_contains(refusal(&[]), "name the one to take");
        assert_contains(refusal(&["try.left", "try.right"]), "are rival variants");
        assert_eq!(taken_files(&sandbox), "");

        sandbox.json(&[verb, id, "try.left"], 0);
        assert_contains(refusal(&["try.right"]), "is a rival of");
        sandbox.json(&[verb, id], 0);
        assert_eq!(taken_files(&sandbox), "left.txt");
    }
}
