//! Runs tmux commands, and picks our replies out of whatever the user's hooks print beside them.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crate::model::error::{Error, Result};
use crate::mux::{CALL_DEADLINE, current_program, denied, refused, unavailable};
use crate::process::call::{call, text};
use crate::process::environment;

/// Begins each line that we ask tmux to print.
const REPLY_MARK: &str = "herdr-subagents-reply ";

/// tmux's words for a socket that we may not use, whether the system or the server forbids it.
const DENIALS: [&str; 3] = [
    "(Permission denied)",
    "(Operation not permitted)",
    "access not allowed",
];
/// tmux's words for a server that runs on while its program has been upgraded.
const VERSION_CONFLICTS: [&str; 2] = ["protocol version mismatch", "server version is too old"];

/// Talks to one tmux server.
pub struct TmuxClient {
    pub program: PathBuf,
    /// `None` stands for the user's default server, which may not run yet.
    pub socket: Option<PathBuf>,
}

impl TmuxClient {
    pub fn new(program: &Path, socket: Option<&Path>) -> Self {
        Self {
            program: program.to_owned(),
            socket: socket.map(Path::to_owned),
        }
    }

    /// Runs several commands in one call, up to the first that fails, and returns what they printed.
    ///
    /// The error's code is `WrongState` if tmux refused or no server runs, and `MuxUnavailable` if a server
    /// may well run but cannot be asked.
    pub fn run(&self, commands: &[&[&str]]) -> Result<String> {
        let output = self.call(commands)?;
        if !output.status.success() {
            return Err(error_for(&text(&output.stderr)));
        }
        Ok(text(&output.stdout))
    }

    /// Runs commands of which one prints a [`reply_format`], and returns the lines that it printed.
    /// Once it has printed them it has done its work, even if a hook of the user's then makes the call fail.
    pub fn query(&self, commands: &[&[&str]]) -> Result<Vec<String>> {
        let output = self.call(commands)?;
        let replies: Vec<String> = String::from_utf8_lossy(&output.stdout)
            .lines()
            .filter_map(|line| line.strip_prefix(REPLY_MARK))
            .map(str::to_owned)
            .collect();
        if replies.is_empty() && !output.status.success() {
            return Err(error_for(&text(&output.stderr)));
        }
        Ok(replies)
    }

    fn call(&self, commands: &[&[&str]]) -> Result<Output> {
        let mut tmux = Command::new(current_program(&self.program, "tmux"));
        // Without `-u`, outside a UTF-8 locale, tmux prints `_` for tabs and for other scripts.
        tmux.arg("-u");
        if let Some(socket) = &self.socket {
            tmux.arg("-S").arg(socket);
        }
        for (index, command) in commands.iter().enumerate() {
            if index > 0 {
                tmux.arg(";");
            }
            tmux.args(command.iter().copied().map(escape_argument));
        }
        environment::leave_attempt(&mut tmux);
        call(&mut tmux, CALL_DEADLINE).map_err(|cause| unavailable("tmux", cause))
    }
}

/// The format that makes tmux print `fields` as a reply for [`TmuxClient::query`].
pub fn reply_format(fields: &str) -> String {
    format!("{REPLY_MARK}{fields}")
}

/// Text for a place where tmux expands formats, and with them `#(shell commands)`.
pub fn literal(text: &str) -> String {
    text.replace('#', "##")
}

/// To tmux, an argument that ends in a semicolon ends the command.
fn escape_argument(argument: &str) -> String {
    match argument.strip_suffix(';') {
        Some(head) => format!("{head}\\;"),
        None => argument.to_owned(),
    }
}

fn error_for(complaint: &str) -> Error {
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| complaint.contains(phrase));
    if mentions(&DENIALS) {
        denied("tmux", complaint)
    } else if mentions(&VERSION_CONFLICTS) {
        unavailable("tmux", complaint).hint(
            "the server is of another version than the program; restart tmux, or choose `--mux headless`",
        )
    } else {
        refused("tmux", complaint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::error::Code;

    #[test]
    fn a_server_that_cannot_be_asked_is_not_taken_for_one_that_is_gone() {
        for complaint in [
            "error connecting to /tmp/s (Permission denied)",
            "error connecting to /tmp/s (Operation not permitted)",
            "access not allowed",
            "protocol version mismatch (client 8, server 7)",
        ] {
            assert_eq!(error_for(complaint).code, Code::MuxUnavailable);
        }
        for complaint in [
            "no server running on /tmp/s",
            "error connecting to /tmp/s (No such file or directory)",
            "can't find pane: %4",
        ] {
            assert_eq!(error_for(complaint).code, Code::WrongState);
        }
    }
}
