//! The machines on which a task may run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a task calls the machine that its run was started on.
pub const LOCAL: &str = "local";

/// One place where a task may run, as the user's settings described it when the task was resolved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    pub name: String,
    /// `None` for this machine.
    pub connection: Option<Connection>,
    /// How many of a run's tasks may work there at once.
    pub slots: usize,
    /// The names of the user's environment variables that tasks there get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
    /// The ignored files that tasks there get, from the top of the repository.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<PathBuf>,
}

/// How a program is started on another machine, with its standard input and output carried here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Connection {
    /// A destination for the user's own `ssh`.
    Ssh(String),
    /// A command that runs the arguments after it somewhere else.
    Connect(Vec<String>),
}

impl Machine {
    pub fn local(slots: usize) -> Self {
        Self {
            name: LOCAL.into(),
            connection: None,
            slots,
            env: Vec::new(),
            files: Vec::new(),
        }
    }

    pub fn is_remote(&self) -> bool {
        self.connection.is_some()
    }
}
