//! Tasks on other machines, over a real sshd.

mod agents;
mod code;
mod links;
mod naming;

use serde_json::{Value, json};

use crate::support::sandbox::{Sandbox, with};
use crate::support::wait_until;

/// A task on the machine `box`.
fn on_box(fields: Value) -> Value {
    with(json!({ "machine": "box" }), fields)
}

/// The processes of a link stay for a few seconds after its last use.
fn wait_until_nothing_runs(sandbox: &Sandbox) {
    wait_until("every process on both sides to end", || {
        sandbox.processes().is_empty()
    });
}
