//! Writers in worktrees of their own, all at once, against the same steps with Git and `cp`, one after another.

use serde_json::json;

use super::table::{Row, Samples};
use super::{Setup, complete, seconds, task_file};
use crate::environment::Mux;
use crate::support::sandbox::Sandbox;
use crate::support::text;

const WRITERS: usize = 8;
pub(super) const FILES_PER_FOLDER: usize = 20;
const CHANGED_FILE: &str = "src/0/0.js";

pub fn measure(setup: &Setup) -> Vec<Row> {
    let tracked = setup.size(2_500, 40);
    let ignored = setup.size(30_000, 200);
    let sandbox = project(tracked, ignored);
    let work = work(ignored / FILES_PER_FOLDER);
    let mut ours = Samples::default();
    let mut by_hand = Samples::default();
    for round in setup.repeats(5) {
        by_hand.0.push(seconds(|| {
            for writer in 0..WRITERS {
                write_by_hand(&sandbox, &format!("by-hand-{round}-{writer}"), &work);
            }
        }));
        let tasks = writers(&sandbox, WRITERS, WRITERS, &work);
        ours.0.push(run_writers(&sandbox, &tasks, WRITERS, WRITERS));
    }
    vec![Row::paired(
        &format!(
            "{WRITERS} writers in worktrees, with {tracked} tracked files and {ignored} in `node_modules`"
        ),
        Mux::Headless,
        &ours,
        ("`git worktree add`, `cp -a`, commit and remove", &by_hand),
        0.75,
    )]
}

/// A repository with `tracked` committed files, and `ignored` more in `node_modules`.
pub(super) fn project(tracked: usize, ignored: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    for (top, count) in [("src", tracked), ("node_modules", ignored)] {
        for number in 0..count {
            let folder = number / FILES_PER_FOLDER;
            let file = number % FILES_PER_FOLDER;
            // About 1 KiB, and different in each file, so that Git cannot store them as one.
            let content = format!("exports.value = {number};\n").repeat(50);
            sandbox.write(format!("{top}/{folder}/{file}.js"), content);
        }
    }
    sandbox.write(".gitignore", "node_modules/\n");
    sandbox.git(&["add", "--all"]);
    sandbox.git(&["commit", "--quiet", "--message", "Add the sources"]);
    sandbox
}

/// A shell line that changes a file, and fails unless it has its own `node_modules` with every package.
pub(super) fn work(packages: usize) -> String {
    format!(
        "set -- node_modules/*/0.js; \
         if [ $# != {packages} ] || [ -L node_modules ]; then echo 'node_modules was not copied' >&2; exit 1; fi; \
         echo '// Changed.' >> {CHANGED_FILE}"
    )
}

fn write_by_hand(sandbox: &Sandbox, branch: &str, work: &str) {
    let folder = sandbox.root().join(branch);
    let folder = folder.to_str().unwrap();
    sandbox.git(&["worktree", "add", "--quiet", "-b", branch, folder]);
    complete(
        sandbox
            .program("/bin/cp")
            .args(["-a", "node_modules", folder]),
    );
    complete(
        sandbox
            .program("/bin/sh")
            .args(["-c", work])
            .current_dir(folder),
    );
    sandbox.git(&[
        "-C",
        folder,
        "commit",
        "--quiet",
        "--all",
        "--message",
        "Change",
    ]);
    sandbox.git(&["worktree", "remove", "--force", folder]);
}

/// A task file in which each of `count` tasks does `work` in a new worktree.
pub(super) fn writers(sandbox: &Sandbox, count: usize, at_a_time: usize, work: &str) -> String {
    let task = json!({ "command": work, "access": "write", "worktree": true });
    task_file(sandbox, count, at_a_time, &task)
}

/// Returns the run's seconds, having checked that `count` branches have the change and that no worktree is left.
pub(super) fn run_writers(sandbox: &Sandbox, tasks: &str, count: usize, at_a_time: usize) -> f64 {
    let taken = seconds(|| complete(&mut sandbox.command(&["run", tasks])));

    let worktrees = sandbox.git(&["worktree", "list"]);
    assert_eq!(worktrees.lines().count(), 1, "{worktrees}");
    let run = sandbox.status();
    assert_eq!(run["effectiveConcurrency"], at_a_time);
    let tasks = run["tasks"].as_array().unwrap();
    assert_eq!(tasks.len(), count);
    for task in tasks {
        let changed = sandbox.git(&["diff", "--name-only", "main", text(&task["branch"])]);
        assert_eq!(changed, CHANGED_FILE);
    }
    taken
}
