//! Which of the caller's environment variables reach a child.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Command;

use crate::model::id::Id;
use crate::model::runners::is_agents_own_variable;
use crate::model::vars;

/// Deliberately not `Debug`: it holds keys, which must reach no log.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<OsString, OsString>);

/// These describe a terminal or a pane, so a child gets its own and not the caller's.
const TERMINAL_NAMES: &[&str] = &[
    "TERM",
    "TERMINFO",
    "COLORTERM",
    "COLUMNS",
    "LINES",
    "TMUX",
    "TMUX_PANE",
    "STY",
    "WINDOWID",
    "GPG_TTY",
    "VTE_VERSION",
    "WT_SESSION",
    "HERDR_ENV",
    "HERDR_BIN_PATH",
    "HERDR_SOCKET_PATH",
    "HERDR_CLIENT_SOCKET_PATH",
    "HERDR_SESSION",
    "HERDR_WORKSPACE_ID",
    "HERDR_TAB_ID",
    "HERDR_PANE_ID",
];
const TERMINAL_PREFIXES: &[&str] = &[
    "TERM_",
    "LC_TERMINAL",
    "ITERM_",
    "KITTY_",
    "WEZTERM_",
    "GHOSTTY_",
    "ALACRITTY_",
    "KONSOLE_",
    "ZELLIJ",
];

fn describes_a_terminal(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    TERMINAL_NAMES.contains(&&*name)
        || TERMINAL_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

/// Keeps `command` from passing for a part of the attempt that this process may belong to.
pub fn leave_attempt(command: &mut Command) {
    for (name, _) in std::env::vars_os() {
        if name.as_bytes().starts_with(vars::PREFIX.as_bytes()) {
            command.env_remove(name);
        }
    }
}

impl Environment {
    /// What this process passes on to its children.
    pub fn of_caller() -> Self {
        let passes = |name: &OsStr| {
            !describes_a_terminal(name)
                && !is_agents_own_variable(&name.to_string_lossy())
                && !vars::OF_ONE_ATTEMPT.iter().any(|own| name == *own)
        };
        Self(
            std::env::vars_os()
                .filter(|(name, _)| passes(name))
                .collect(),
        )
    }

    /// Adds the variables of the pane that this process runs in.
    pub fn in_this_pane(mut self) -> Self {
        self.0
            .extend(std::env::vars_os().filter(|(name, _)| describes_a_terminal(name)));
        self
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(OsStr::new(name));
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }

    /// The attempts that this environment descends from, oldest first.
    pub fn lineage(&self) -> Vec<Id> {
        let joined = self
            .get(vars::LINEAGE)
            .unwrap_or_default()
            .to_string_lossy();
        joined
            .split(':')
            .filter(|id| !id.is_empty())
            .map(|id| Id::from(id.to_owned()))
            .collect()
    }

    /// Names and values in turn, each ended by a NUL, which neither can hold.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.iter()
            .flat_map(|(name, value)| [name.as_bytes(), b"\0", value.as_bytes(), b"\0"])
            .flatten()
            .copied()
            .collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut parts = bytes
            .split(|byte| *byte == 0)
            .map(|part| OsString::from_vec(part.to_vec()));
        Self(std::iter::from_fn(|| parts.next().zip(parts.next())).collect())
    }
}
