//! The only place that writes to stdout and stderr. Results go to the first; progress and errors to the second.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::OnceLock;

use console::style;
use serde::Serialize;

use crate::model::error::{Error, IoContext, Result};
use crate::model::text::{printable, printable_json};

const PROBLEMS_SHOWN: usize = 100;

static STDOUT_FAULT: OnceLock<io::ErrorKind> = OnceLock::new();

#[derive(Debug, Clone, Copy)]
pub struct Output {
    pub json: bool,
    pub quiet: bool,
}

impl Output {
    /// Prints `value` as JSON, or else the text that `human` makes of it.
    pub fn result<T: Serialize>(self, value: &T, human: impl FnOnce(&T) -> String) {
        match if self.json {
            printable_json(&serde_json::to_string_pretty(value).unwrap_or_default())
        } else {
            human(value)
        } {
            text if text.is_empty() => {}
            text => write_stdout(format!("{}\n", text.trim_end_matches('\n')).as_bytes()),
        }
    }

    /// Someone else's text: byte for byte into a pipe, and made harmless for a terminal.
    pub fn verbatim(self, bytes: &[u8]) {
        match io::stdout().is_terminal() {
            true => write_stdout(
                format!(
                    "{}\n",
                    printable(&String::from_utf8_lossy(bytes)).trim_end_matches('\n')
                )
                .as_bytes(),
            ),
            false => write_stdout(bytes),
        }
    }

    pub fn progress(self, line: &str) {
        if !self.quiet {
            self.aside(line);
        }
    }

    /// A line on stderr that even `--quiet` lets through.
    pub fn aside(self, line: &str) {
        let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    }

    pub fn warning(self, text: &str) {
        self.aside(&format!(
            "{} {}",
            style("warning:").yellow().for_stderr(),
            printable(text)
        ));
    }

    pub fn fail(self, error: &Error) -> ExitCode {
        if self.json {
            self.result(&serde_json::json!({ "error": error }), |_| String::new());
        } else {
            let mut faults: Vec<_> = error
                .problems
                .iter()
                .map(|problem| (problem.to_string(), problem.hint.as_ref()))
                .collect();
            if faults.len() > PROBLEMS_SHOWN {
                faults.splice(
                    PROBLEMS_SHOWN..,
                    [(format!("{}; --json lists them all", error.message), None)],
                );
            }
            if faults.len() <= 1 {
                faults = vec![(error.message.clone(), error.hint.as_ref())];
            }
            for (at, (message, hint)) in faults.iter().enumerate() {
                self.aside(&format!(
                    "{} {}",
                    style("error:").red().bold().for_stderr(),
                    printable(message)
                ));
                // A hint that several problems share is given once, after the last of them.
                if let Some(hint) =
                    hint.filter(|_| faults.get(at + 1).is_none_or(|next| next.1 != *hint))
                {
                    self.aside(&format!(
                        "{} {}",
                        style("hint:").cyan().for_stderr(),
                        printable(hint)
                    ));
                }
            }
        }
        ExitCode::from(error.code.exit_code())
    }
}

pub fn write_stdout(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        let _ = STDOUT_FAULT.set(error.kind());
    }
}

pub fn stdout_is_open() -> bool {
    STDOUT_FAULT.get().is_none()
}

/// A reader that has left, as `head` does, is no fault. Output that was lost on its way to a file is.
pub fn check_stdout() -> Result<()> {
    match STDOUT_FAULT.get() {
        None | Some(io::ErrorKind::BrokenPipe) => Ok(()),
        Some(kind) => Err(*kind).during("write the output"),
    }
}
