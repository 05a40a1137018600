//! What a new pane runs, where, and with which environment.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, io};

use serde::Deserialize;

use crate::session::{FULL_SIZE, workspace_of};
use crate::terminal::Terminal;
use crate::{grammar, paths};

/// Also the shape of a pane node in `layout.apply`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Launch {
    pub label: Option<String>,
    pub cwd: Option<String>,
    pub env: BTreeMap<String, String>,
    /// An argv; with none, the pane runs `$SHELL`.
    pub command: Option<Vec<String>>,
}

impl Launch {
    pub fn shell(command: &grammar::Command) -> Self {
        let pairs = command
            .values("--env")
            .filter_map(|pair| pair.split_once('='));
        let env = pairs
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        Self {
            cwd: command.value("--cwd").map(String::from),
            env,
            ..Self::default()
        }
    }

    /// Herdr starts in the home directory, without a word, when the one asked for is missing.
    pub fn directory(&self) -> String {
        let existing = self.cwd.clone().filter(|cwd| Path::new(cwd).is_dir());
        existing.unwrap_or_else(|| paths::home().display().to_string())
    }

    pub fn start(&self, tab: &str, pane: &str) -> io::Result<Terminal> {
        let shell = [env::var("SHELL").unwrap_or_else(|_| "/bin/sh".into())];
        let argv = self.command.as_deref().unwrap_or(&shell);
        let mut command = Command::new(&argv[0]);
        command
            .args(&argv[1..])
            .current_dir(self.directory())
            .envs([("TERM", "xterm-256color"), ("COLORTERM", "truecolor")])
            .envs(&self.env)
            .env("HERDR_ENV", "1")
            .env("HERDR_BIN_PATH", env::current_exe()?)
            .env("HERDR_SOCKET_PATH", paths::socket())
            .env("HERDR_WORKSPACE_ID", workspace_of(tab))
            .env("HERDR_TAB_ID", tab)
            .env("HERDR_PANE_ID", pane);
        Terminal::start(command, FULL_SIZE).map_err(|error| {
            let cause = match env::var("PATH") {
                Ok(path) if error.kind() == io::ErrorKind::NotFound && !argv[0].contains('/') => {
                    format!("No viable candidates found in PATH {path:?}")
                }
                _ => error.to_string(),
            };
            io::Error::other(format!("Unable to spawn {} because:\n{cause}", argv[0]))
        })
    }
}
