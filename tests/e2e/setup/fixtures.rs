//! The lived-in project and HOME are what they claim to be. If they were not, other tests would pass for nothing.

use std::fs;

use crate::support::assert_contains;
use crate::support::model::Step;
use crate::support::process::{Finished, Running};
use crate::support::sandbox::{Sandbox, home, lived_in};

fn run_tests(sandbox: &Sandbox) -> Finished {
    // Port 0 is any free port.
    Running::start(sandbox.program("node").arg("test.js").env("PORT", "0")).finish()
}

#[test]
fn the_project_has_uncommitted_work_and_tests_that_need_what_a_checkout_lacks() {
    let sandbox = Sandbox::lived_in();
    sandbox.write(home::GLOBALLY_IGNORED_FILE, "");
    assert_eq!(
        sandbox.git(&["status", "--porcelain"]),
        " M src/format.js\nM  src/prices.js\n?? src/draft.js"
    );
    assert_contains(sandbox.git(&["stash", "list"]), lived_in::STASH_MESSAGE);
    assert_contains(run_tests(&sandbox).exits(0).stdout, lived_in::TESTS_PASSED);

    let aside = sandbox.root().join("aside");
    for needed in [
        lived_in::ENV_FILE,
        lived_in::DEPENDENCY_FILE,
        lived_in::SUBMODULE_FILE,
    ] {
        let path = sandbox.project.join(needed);
        fs::rename(&path, &aside).unwrap();
        run_tests(&sandbox).exits(1);
        fs::rename(&aside, &path).unwrap();
    }
}

#[test]
fn the_checkout_hook_passes_in_the_project_and_fails_in_a_plain_worktree() {
    let sandbox = Sandbox::lived_in();
    sandbox.git(&["checkout", "--quiet", "-b", "other"]);
    let mut git = sandbox.program("git");
    let added = Running::start(git.args(["worktree", "add", "../plain"])).finish();
    assert_ne!(added.code, Some(0));
    assert_contains(added.stderr, lived_in::DEPENDENCY_PROGRAM);
    assert_eq!(
        sandbox.read(sandbox.root().join(lived_in::HOOK_LOG)),
        format!("{}\n", sandbox.project.display())
    );
}

#[test]
fn the_users_own_pi_and_tmux_load_their_configuration() {
    let mut sandbox = Sandbox::lived_in();
    sandbox.model.script("MARK", [Step::say("Hello.")]);
    let mut pi = sandbox.program("pi");
    Running::start(pi.args(["--print", "MARK"]))
        .finish()
        .exits(0);
    let request = sandbox.wait_for_request("MARK", 1);
    assert!(request.tools.contains(&home::HOME_EXTENSION_TOOL.into()));
    for instruction in [
        home::HOME_INSTRUCTION,
        lived_in::INSTRUCTION_ABOVE,
        lived_in::INSTRUCTION_EXCLUDED,
    ] {
        assert!(request.mentions(instruction), "{instruction}");
    }

    let tmux = sandbox.enter_tmux((80, 24));
    assert_eq!(tmux.call(&["show-options", "-gv", "base-index"]), "1");
}
