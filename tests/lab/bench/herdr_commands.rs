//! The second baseline in Herdr: a shell pane, `agent start` and `agent prompt`, as its own help suggests.

use crate::support::herdr::Herdr;
use crate::support::model::Step;
use crate::support::sandbox::Sandbox;
use crate::support::{text, wait_until};

/// Over once the model has the prompt. Herdr cannot tell when so short a turn ends, and the baseline is not charged for that.
pub fn one_step(sandbox: &Sandbox, herdr: &Herdr) {
    let name = format!("r{}", &uuid::Uuid::new_v4().simple().to_string()[..12]);
    sandbox.model.script(&name, [Step::say("Done.")]);
    let tab = herdr.call(&[
        "tab",
        "create",
        "--no-focus",
        "--cwd",
        sandbox.project.to_str().unwrap(),
    ]);
    let pane = text(&tab["root_pane"]["pane_id"]);
    // The login shell has reset its PATH, and must find the pinned Pi and no other.
    herdr.call(&[
        "pane",
        "run",
        pane,
        &format!(
            "PATH={}:/usr/bin:/bin; echo at-$((1+1))",
            sandbox.bin.display()
        ),
    ]);
    wait_until("the shell's prompt", || herdr.screen(pane).contains("at-2"));
    herdr.call(&[
        "agent",
        "start",
        &name,
        "--kind",
        "pi",
        "--pane",
        pane,
        "--",
        "--no-extensions",
    ]);
    herdr.call(&["agent", "prompt", &name, &name]);
    sandbox.wait_for_request(&name, 1);
    herdr.call(&["pane", "close", pane]);
}
