//! The user's own Git set-up holds in `land`, `merge` and `cleanup`.

use serde_json::json;

use super::{run_writers, writer};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, text};

#[test]
fn a_signer_can_ask_for_its_passphrase() {
    for verb in ["land", "merge"] {
        let mut sandbox = Sandbox::new();
        run_writers(&sandbox, &["a"]);
        sandbox.commit("later", "");
        let key = sandbox.home.join("key");
        let key = key.to_str().unwrap();
        let made = sandbox
            .program("/usr/bin/ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "open sesame", "-f", key])
            .status();
        assert!(made.unwrap().success());
        for (name, value) in [
            ("gpg.format", "ssh"),
            ("user.signingKey", key),
            ("commit.gpgSign", "true"),
        ] {
            sandbox.git(&["config", name, value]);
        }
        let tmux = sandbox.enter_tmux((120, 30));
        let pane = tmux.call(&[
            "new-window",
            "-P",
            "-F",
            "#{pane_id}",
            "-c",
            sandbox.project.to_str().unwrap(),
            "sh",
        ]);
        tmux.call(&[
            "send-keys",
            "-t",
            &pane,
            &format!("herdr-subagents {verb} last; echo code=$?"),
            "Enter",
        ]);
        tmux.wait_for_text(&pane, "assphrase");
        tmux.call(&["send-keys", "-t", &pane, "open sesame", "Enter"]);
        tmux.wait_for_text(&pane, "code=0");
        assert_contains(
            sandbox.git(&["cat-file", "commit", "HEAD"]),
            "BEGIN SSH SIGNATURE",
        );
    }
}

#[test]
fn merge_ff_is_the_users_choice_and_a_dry_run_agrees() {
    let sandbox = Sandbox::new();
    run_writers(&sandbox, &["a", "b"]);
    let statuses = |args: &[&str], exit| {
        let merged = sandbox.json(&[&["merge", "last"], args].concat(), exit);
        json!([
            merged["branches"][0]["status"],
            merged["branches"][1]["status"]
        ])
    };
    sandbox.git(&["config", "merge.ff", "only"]);
    assert_eq!(
        statuses(&["--dry-run"], 1),
        json!(["would_merge", "failed"])
    );
    sandbox.git(&["config", "merge.ff", "false"]);
    assert_eq!(statuses(&[], 0), json!(["merged", "merged"]));
    assert_eq!(
        sandbox.git(&["rev-list", "--merges", "--count", "HEAD"]),
        "2"
    );
}

#[test]
fn a_squashed_branch_counts_as_merged_even_after_later_edits() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(writer("a", "echo a > a"), 0);
    sandbox.git(&[
        "merge",
        "--quiet",
        "--squash",
        text(&run["tasks"][0]["branch"]),
    ]);
    sandbox.git(&["commit", "--quiet", "--message", "Squashed"]);
    sandbox.commit("a", "edited\n");
    assert_eq!(
        sandbox.json(&["merge", "last"], 0)["branches"][0]["status"],
        "up_to_date"
    );
    sandbox.json(&["cleanup", "last"], 0);
}

#[test]
fn a_detached_head_keeps_nothing() {
    let sandbox = Sandbox::new();
    run_writers(&sandbox, &["a"]);
    sandbox.git(&["checkout", "--quiet", "--detach"]);
    sandbox.json(&["merge", "last"], 0);
    sandbox.refusal(&["cleanup", "last"], 1, "unmerged_work");
}
