//! The SSH machines that the user has saved in Herdr, which has them from version 0.9.

use std::process::Command;

use serde::Deserialize;

use crate::mux::CALL_DEADLINE;
use crate::process::call::call;

/// One entry of `herdr machine list --json`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct SavedMachine {
    pub id: String,
    pub label: Option<String>,
    /// What Herdr gives to `ssh`.
    pub target: String,
    pub enabled: Option<bool>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Listing {
    Bare(Vec<SavedMachine>),
    Wrapped { machines: Vec<SavedMachine> },
}

/// There are none if Herdr is missing or too old to have any.
pub fn saved_machines() -> Vec<SavedMachine> {
    let Some(program) = super::find_program() else {
        return Vec::new();
    };
    let mut list = Command::new(program);
    list.args(["machine", "list", "--json"]);
    let Ok(output) = call(&mut list, CALL_DEADLINE) else {
        return Vec::new();
    };
    match serde_json::from_slice(&output.stdout) {
        Ok(Listing::Bare(machines) | Listing::Wrapped { machines }) => machines,
        Err(_) => Vec::new(),
    }
}
