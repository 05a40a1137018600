//! Records in a repository's daily life: cleaned, stashed, copied, moved and cloned.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::sandbox::{Sandbox, column, contents, held_task, paths_below};
use crate::support::{assert_contains, text};

const HOME: &str = ".pi/herdr-subagents";

/// Runs a shell line in the project, and returns what it printed.
#[track_caller]
fn shell(sandbox: &Sandbox, line: &str) -> String {
    let output = sandbox
        .program("/bin/sh")
        .args(["-ec", line])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{line}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn repository() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.commit("sub/kept.txt", "kept\n");
    sandbox.git(&["config", "user.name", "User"]);
    sandbox.git(&["config", "user.email", "user@example.com"]);
    sandbox
}

/// Makes a run, a mission and a schedule in the project at `folder`.
fn record_one_of_each(sandbox: &Sandbox, folder: &str) {
    let file = sandbox.write(
        "../tasks.json",
        r#"[{ "name": "a", "command": "echo findings" }]"#,
    );
    let file = file.to_str().unwrap();
    sandbox.json(&["--project", folder, "run", file, "--mission", "goal"], 0);
    sandbox.json(
        &[
            "--project",
            folder,
            "schedule",
            "add",
            "nightly",
            file,
            "--every",
            "1d",
        ],
        0,
    );
}

#[track_caller]
fn assert_one_of_each(sandbox: &Sandbox, folder: &str) {
    let result = sandbox.cli(&["--project", folder, "result", "last", "a"]);
    assert_contains(result.exits(0).stdout, "findings");
    sandbox.json(&["--project", folder, "mission", "show", "goal"], 0);
    let listed = sandbox.json(&["--project", folder, "schedule", "list"], 0);
    assert_eq!(listed["schedules"][0]["name"], "nightly");
}

/// Takes away what the first release did not write.
fn make_as_released(project: &Path) {
    for path in paths_below(project.join(HOME)) {
        if path.ends_with(".git") {
            fs::remove_dir_all(path).unwrap();
        } else if path.ends_with("projects.json") {
            fs::remove_file(path).unwrap();
        } else if path.parent().unwrap().ends_with("schedules") && path.extension().is_some() {
            let mut schedule: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            schedule.as_object_mut().unwrap().remove("project");
            fs::write(path, schedule.to_string()).unwrap();
        }
    }
    fs::remove_file(project.join(HOME).join(".gitignore")).unwrap();
    fs::write(project.join(".git/info/exclude"), "").unwrap();
}

/// Copies or moves the project with `command`, and goes on in the new place. Returns the old one.
fn go_on_elsewhere(sandbox: &mut Sandbox, command: &str, name: &str) -> PathBuf {
    let place = sandbox.root().join(name);
    shell(
        sandbox,
        &format!(
            "{command} '{}' '{}'",
            sandbox.project.display(),
            place.display()
        ),
    );
    std::mem::replace(&mut sandbox.project, place)
}

#[test]
fn records_outlast_cleaning_and_stashing_and_git_never_sees_them() {
    let sandbox = repository();
    sandbox.git(&["worktree", "add", "-q", "../linked"]);
    for folder in [".", "sub", "../linked"] {
        record_one_of_each(&sandbox, folder);
        for chore in [
            "true",
            "git stash -q -u",
            "git stash -q --all",
            "git clean -qxfd",
        ] {
            let line = format!("cd {folder}; {chore}; git add -A; git status --porcelain -uall");
            assert_eq!(shell(&sandbox, &line), "", "{folder}: {chore}");
            assert_one_of_each(&sandbox, folder);
        }
    }
}

#[test]
fn a_stash_can_be_popped_after_a_run_and_personas_stay_committable() {
    let sandbox = repository();
    record_one_of_each(&sandbox, ".");
    sandbox.write(format!("{HOME}/agents/mine.md"), "Be brief.");
    shell(&sandbox, "git stash -q --all");
    sandbox.run(json!({ "command": "true" }), 0);
    let staged = shell(
        &sandbox,
        "git stash pop >/dev/null; git add -A; git diff --cached --name-only",
    );
    assert_eq!(staged, format!("{HOME}/agents/mine.md\n"));
}

#[test]
fn a_task_may_clean_and_stash_the_checkout_that_holds_its_run() {
    let sandbox = repository();
    let tasks = json!([
        { "name": "first", "command": "echo findings" },
        { "name": "tidy", "command": "git stash --all && git clean -xfd", "needs": ["first"] },
    ]);
    sandbox.run(tasks, 0);
    assert_contains(sandbox.result("first"), "findings");
}

#[test]
fn a_folder_may_become_a_repository_later() {
    let sandbox = repository();
    shell(&sandbox, "rm -rf .git");
    record_one_of_each(&sandbox, ".");
    assert_eq!(
        shell(
            &sandbox,
            "git init -q; git add -A; git ls-files .pi; git clean -qxfd"
        ),
        ""
    );
    assert_one_of_each(&sandbox, ".");
    assert_eq!(
        shell(&sandbox, "git clean -qxfd; git add -A; git ls-files .pi"),
        ""
    );
    // Even when forced, Git neither fails nor takes in a record.
    let forced = shell(
        &sandbox,
        "git add -f .; git status >/dev/null; git ls-files .pi",
    );
    assert!(!forced.contains(".json"), "{forced}");
}

#[test]
fn any_command_protects_the_records_of_the_first_release() {
    let mut sandbox = repository();
    record_one_of_each(&sandbox, ".");
    make_as_released(&sandbox.project);
    sandbox.json(&["history"], 0);
    assert_eq!(
        shell(&sandbox, "git clean -qxfd; git status --porcelain"),
        ""
    );
    assert_one_of_each(&sandbox, ".");
    // A command that is typed among the records still finds their project.
    sandbox.project.push(format!("{HOME}/runs"));
    assert_contains(sandbox.result("a"), "findings");
}

#[test]
fn a_copy_works_in_itself_and_leaves_the_original_alone() {
    for is_released in [false, true] {
        let mut sandbox = repository();
        let tasks = json!([
            { "name": "a", "command": "echo a > a.txt", "worktree": true },
            { "name": "b", "command": "touch ran; test -e mended && echo b", "cwd": "sub", "output": "b.md" },
        ]);
        sandbox.run(tasks, 1);
        sandbox.write("job.json", r#"[{ "command": "touch scheduled" }]"#);
        sandbox.json(
            &["schedule", "add", "job", "job.json", "--every", "0.001"],
            0,
        );
        if is_released {
            make_as_released(&sandbox.project);
        }
        shell(
            &sandbox,
            "rm sub/ran; touch sub/mended; git add -A; git commit -qm mended",
        );
        let original = go_on_elsewhere(&mut sandbox, "cp -a", "copy");
        let before = contents(&original);

        sandbox.cli(&["merge", "last", "a"]).exits(0);
        sandbox.json(&["retry", "last"], 0);
        sandbox.json(&["schedule", "run-due"], 0);
        sandbox.json(&["wait", "last"], 0);

        for made in ["a.txt", "sub/ran", "b.md", "scheduled"] {
            assert!(sandbox.project.join(made).exists(), "{made}");
        }
        assert_eq!(contents(&original), before);
    }
}

/// Leaves a settled run whose worktree is still there with an uncommitted file, and returns the worktree's folder.
fn run_with_a_worktree_left(sandbox: &Sandbox) -> PathBuf {
    let run = sandbox.run(
        json!({ "name": "a", "command": "pwd; echo a > a.txt", "worktree": true }),
        0,
    );
    let folder = PathBuf::from(sandbox.result("a").trim());
    let branch = text(&run["tasks"][0]["branch"]);
    sandbox.git(&["worktree", "add", "-q", folder.to_str().unwrap(), branch]);
    fs::write(folder.join("draft.txt"), "draft\n").unwrap();
    folder
}

#[test]
fn cleaning_up_a_copy_spares_the_worktrees_of_the_original() {
    let mut sandbox = repository();
    let folder = run_with_a_worktree_left(&sandbox);
    let original = go_on_elsewhere(&mut sandbox, "cp -a", "copy");
    let before = [contents(&original), contents(&folder)];
    sandbox.cli(&["cleanup", "--force", "last"]).exits(0);
    assert_eq!(shell(&sandbox, "git branch --list 'herdr-subagents/*'"), "");
    assert_eq!([contents(&original), contents(&folder)], before);
}

#[test]
fn a_moved_project_keeps_its_worktrees_however_often_it_moves() {
    let mut sandbox = repository();
    run_with_a_worktree_left(&sandbox);
    for name in ["moved", "moved-again"] {
        go_on_elsewhere(&mut sandbox, "mv", name);
        assert_contains(
            sandbox.cli(&["diff", "last", "a"]).exits(0).stdout,
            "+draft",
        );
    }
}

#[test]
fn a_copy_of_a_live_run_cannot_end_the_processes_of_the_original() {
    let mut sandbox = repository();
    sandbox.detach(json!([held_task("a")]), &[]);
    sandbox.wait_until_begun("a");
    let original = go_on_elsewhere(&mut sandbox, "cp -a", "copy");
    assert_contains(
        sandbox.cli(&["cancel", "last"]).exits(1).stderr,
        "still going in",
    );
    sandbox.project = original;
    sandbox.release("a");
    assert_eq!(
        column(&sandbox.json(&["wait", "last"], 0), "attempts"),
        json!([1])
    );
}

#[test]
fn cloned_records_are_shown_and_nothing_that_they_name_is_run() {
    let mut sandbox = repository();
    let file = sandbox.write(
        "job.json",
        r#"[{ "name": "a", "command": "touch ran; false" }]"#,
    );
    let file = file.to_str().unwrap();
    let run = sandbox.json(&["run", file], 1);
    sandbox.json(&["schedule", "add", "job", file, "--every", "0.001"], 0);
    let record = Path::new(text(&run["recordDirectory"])).join("run.json");
    let mut unfinished: Value = serde_json::from_str(&sandbox.read(&record)).unwrap();
    unfinished["status"] = json!("running");
    sandbox.write(record, unfinished.to_string());
    make_as_released(&sandbox.project);
    shell(&sandbox, "rm ran; git add -f .; git commit -qm records");
    // With this mask, the clone's files are as private as our own.
    go_on_elsewhere(&mut sandbox, "umask 077; git clone -q", "clone");

    assert_eq!(column(&sandbox.status(), "name"), json!(["a"]));
    let commands: [&[&str]; 5] = [
        &["resume", "last"],
        &["cancel", "last"],
        &["cleanup", "--force", "last"],
        &["focus", "last", "a"],
        &["redo", "last", "a", "--guidance", "again"],
    ];
    for command in commands {
        assert_contains(sandbox.cli(command).exits(2).stderr, "is tracked by Git");
    }
    assert_contains(
        sandbox.cli(&["schedule", "run-due", "--json"]).stdout,
        "is tracked by Git",
    );
    assert!(!sandbox.project.join("ran").exists());

    shell(&sandbox, "git rm -qr --cached .pi");
    assert_eq!(sandbox.json(&["cancel", "last"], 0)["status"], "cancelled");
}
