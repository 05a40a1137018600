use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{asking_task, move_to_new_project};
use crate::support::model::Step;
use crate::support::sandbox::{Sandbox, column};
use crate::support::{assert_contains, text};

fn run_labelled(sandbox: &Sandbox, label: &str) -> Value {
    sandbox.run(
        json!({ "label": label, "tasks": [{ "command": "true" }] }),
        0,
    )
}

fn labels(page: &Value) -> Vec<&str> {
    let runs = page["runs"].as_array().unwrap();
    runs.iter().map(|run| text(&run["label"])).collect()
}

#[test]
fn history_says_who_needs_you_until_they_are_answered() {
    let sandbox = Sandbox::new();
    sandbox.detach(json!([asking_task("schema", "Drop it?")]), &[]);
    sandbox.wait_for_status(0, "blocked");
    let run = sandbox.status();
    let id = text(&run["id"]);
    let shown = sandbox.cli(&["history"]).exits(0).stdout;
    assert_contains(&shown, "1 needs you");
    assert_contains(&shown, "? schema asks: Drop it?");
    assert_eq!(
        sandbox.json(&["history"], 0)["runs"][0]["needsYou"],
        json!([{ "order": 1, "name": "schema", "reason": "question", "text": "Drop it?" }])
    );

    run_labelled(&sandbox, "newer");
    let first_page = ["history", "--limit", "1"];
    assert_eq!(sandbox.json(&first_page, 0)["olderNeedYou"], json!([id]));
    assert_contains(
        sandbox.cli(&first_page).exits(0).stdout,
        &format!("older runs that need you: {}", &id[..8]),
    );

    sandbox.json(&["respond", id, "schema", "no"], 0);
    sandbox.json(&["wait", id], 0);
    assert!(sandbox.json(&["history"], 0)["runs"][1]["needsYou"].is_null());
    assert!(sandbox.json(&first_page, 0)["olderNeedYou"].is_null());
}

#[test]
fn history_gives_each_run_its_own_cost_with_or_without_a_saved_total() {
    let sandbox = Sandbox::new();
    sandbox.model.script("PAID", [Step::report("ok", "ok")]);
    let run = sandbox.run(json!([{ "prompt": "PAID" }, { "command": "false" }]), 1);
    assert!(run["usage"]["cost"].as_f64().unwrap() > 0.0);
    let retry = sandbox.json(&["retry", "last"], 1);
    assert_contains(sandbox.cli(&["history"]).exits(0).stdout, "$0.0");

    let check = || {
        let page = sandbox.json(&["history"], 0);
        assert_eq!(page["runs"][1]["usage"], run["usage"]);
        assert!(
            page["runs"][0]["usage"].is_null(),
            "it only carried the work"
        );
    };
    check();

    // A run of the first release has no saved total, and no `.git` folder to mark it as the user's own.
    for run in [&run, &retry] {
        let folder = Path::new(text(&run["recordDirectory"]));
        fs::remove_file(folder.join("usage.json")).unwrap();
        fs::remove_dir(folder.join(".git")).unwrap();
    }
    sandbox.install_script("git", r#"touch "$TEST_ROOT/git-ran""#);
    check();
    assert!(!sandbox.root().join("git-ran").exists());
}

#[test]
fn since_leaves_out_the_runs_that_started_earlier() {
    let sandbox = Sandbox::new();
    let old = run_labelled(&sandbox, "old");
    let folder = Path::new(text(&old["recordDirectory"]));
    let record = sandbox.read(folder.join("run.json"));
    let record = record.replace(text(&old["startedAt"]), "2020-01-01T00:00:00Z");
    sandbox.write(folder.join("run.json"), record);
    let name = format!("20200101T000000000Z-{}", &text(&old["id"])[..8]);
    fs::rename(folder, folder.with_file_name(name)).unwrap();
    run_labelled(&sandbox, "new");

    let page = sandbox.json(&["history", "--since", "3h", "--limit", "1"], 0);
    assert_eq!(
        (labels(&page), &page["hasMore"]),
        (vec!["new"], &json!(false))
    );
    let page = sandbox.json(&["history", "--since", "99years"], 0);
    assert_eq!(labels(&page), ["new", "old"]);
    let refusal = sandbox.refusal(&["history", "--since", "lunch"], 2, "usage");
    assert_contains(refusal, "not a duration");
}

#[test]
fn all_projects_are_listed_together_in_pages_and_one_that_is_gone_hides_no_other() {
    let mut sandbox = Sandbox::new();
    run_labelled(&sandbox, "first");
    let first_project = move_to_new_project(&mut sandbox, "gone");
    run_labelled(&sandbox, "lost");
    let gone = move_to_new_project(&mut sandbox, "shop");
    run_labelled(&sandbox, "second");
    sandbox.project = first_project.clone();
    run_labelled(&sandbox, "third");
    fs::remove_dir_all(gone).unwrap();

    sandbox.project = sandbox.home.clone();
    assert_eq!(sandbox.json(&["history"], 0)["runs"], json!([]));
    let page = sandbox.json(&["history", "--all", "--limit", "2"], 0);
    assert_eq!(labels(&page), ["third", "second"]);
    assert_eq!(page["runs"][0]["project"], json!(first_project));
    let cursor = text(&page["nextCursor"]);
    let rest = sandbox.json(&["history", "--all", "--cursor", cursor], 0);
    assert_eq!(labels(&rest), ["first"]);
    assert_contains(sandbox.cli(&["history", "--all"]).stdout, "/shop ");
    let watched = sandbox.json(&["watch", "--all"], 0);
    assert_eq!(labels(&watched), ["third", "second", "first"]);
    assert_eq!(watched["runs"][2]["project"], json!(first_project));
}

#[test]
fn a_moved_project_is_back_on_the_list_after_any_command_in_it() {
    let mut sandbox = Sandbox::new();
    run_labelled(&sandbox, "moved");
    let moved = sandbox.root().join("moved");
    fs::rename(&sandbox.project, &moved).unwrap();
    sandbox.project = moved;
    sandbox.status();
    sandbox.project = sandbox.home.clone();
    assert_eq!(labels(&sandbox.json(&["history", "--all"], 0)), ["moved"]);
}

#[test]
fn a_run_works_where_the_list_of_projects_cannot_be_written() {
    let mut sandbox = Sandbox::new();
    let file = sandbox.write_home("not-a-folder", "");
    sandbox.set_env("XDG_STATE_HOME", file.to_str().unwrap());
    run_labelled(&sandbox, "alone");
    assert_eq!(labels(&sandbox.json(&["history"], 0)), ["alone"]);
}

#[test]
fn an_id_acts_on_its_own_project_from_anywhere() {
    let mut sandbox = Sandbox::new();
    let writer = json!({ "name": "note", "command": "echo hi > note.txt", "access": "write", "worktree": true });
    let tasks = json!([asking_task("ask", "Go?"), writer, { "name": "check", "command": "test -e mended" }]);
    let run = sandbox.detach(tasks, &["--label", "chores"]);
    let id = text(&run["id"]);
    sandbox.wait_for_status(0, "blocked");
    let home = move_to_new_project(&mut sandbox, "shop");

    sandbox.model.script("EXTRA", [Step::report("ok", "ok")]);
    sandbox.write("more/prompt.md", "EXTRA");
    sandbox.write(
        "more/tasks.json",
        r#"{ "promptFile": "prompt.md", "agent": "explorer" }"#,
    );
    sandbox.json(&["add", id, "more/tasks.json"], 0);
    sandbox.json(&["respond", &id[..8], "ask", "yes"], 0);
    assert_eq!(sandbox.json(&["wait", id], 1)["status"], "partial");
    assert_contains(sandbox.cli(&["diff", id]).exits(0).stdout, "+hi");
    sandbox.write(home.join("mended"), "");
    let retry = sandbox.json(&["retry", id], 0);
    assert_eq!(column(&retry, "status")[2], "completed");
    assert!(Path::new(text(&retry["recordDirectory"])).starts_with(&home));
    sandbox.json(&["land", id], 0);
    assert_eq!(sandbox.read(home.join("note.txt")), "hi\n");
    assert!(!sandbox.project.join(".pi").exists() && !sandbox.project.join("note.txt").exists());

    for wanted in ["last", "chores", &id[..3]] {
        sandbox.refusal(&["status", wanted], 2, "unknown_run");
    }
    sandbox.refusal(&["status", id, "--project", "."], 2, "unknown_run");
    let removed = sandbox.json(&["cleanup", "--older-than", "0s"], 0);
    assert_eq!(removed["removed"], json!([]));
    let own = run_labelled(&sandbox, "own");
    let removed = sandbox.json(&["cleanup", id, text(&own["id"])], 0);
    assert_eq!(removed["removed"].as_array().unwrap().len(), 2);
}

#[test]
fn an_id_that_two_copies_of_a_project_have_is_refused_with_both_places() {
    let mut sandbox = Sandbox::new();
    let run = run_labelled(&sandbox, "twin");
    let copy = sandbox.root().join("copy");
    let mut cp = sandbox.program("/bin/cp");
    let copied = cp.arg("-a").arg(&sandbox.project).arg(&copy).status();
    assert!(copied.unwrap().success());
    sandbox.project = copy;
    let own = sandbox.json(&["status", text(&run["id"])], 0);
    assert_contains(text(&own["recordDirectory"]), "/copy/");

    sandbox.project = sandbox.home.clone();
    let refusal = sandbox.refusal(&["status", text(&run["id"])], 2, "ambiguous_run");
    assert!(
        refusal.contains("/copy") && refusal.contains("/project"),
        "{refusal}"
    );
    let page = sandbox.json(&["history", "--all", "--limit", "1"], 0);
    assert_eq!(labels(&page), ["twin", "twin"]);
}
