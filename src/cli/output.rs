//! How commands print. Results go to stdout. Progress, warnings and errors go to stderr, except that with
//! `--json` an error is the result.
//!
//! The live progress lines, the dashboard and the MCP server write to their streams themselves.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::OnceLock;

use console::{StyledObject, style};
use serde::Serialize;

use crate::model::error::{Error, IoContext, Result};
use crate::model::text::{printable, printable_json};

const PROBLEMS_SHOWN: usize = 100;

/// How much [`BufferedStdout`] gathers before it writes.
const BUFFER_BYTES: usize = 64 << 10;

/// The first failure to write to stdout. It is reported once, by [`check_stdout`], when the command has ended.
static STDOUT_FAULT: OnceLock<io::ErrorKind> = OnceLock::new();

/// Prints as the flags `--json` and `--quiet` ask.
#[derive(Debug, Clone, Copy)]
pub struct Output {
    pub json: bool,
    pub quiet: bool,
}

impl Output {
    /// Prints `value` as JSON, or else the text that `human` makes of it. Empty text prints nothing.
    pub fn result<T: Serialize>(self, value: &T, human: impl FnOnce(&T) -> String) {
        let text = if self.json {
            printable_json(&serde_json::to_string_pretty(value).unwrap_or_default())
        } else {
            human(value)
        };
        if !text.is_empty() {
            write_stdout_line(&text);
        }
    }

    /// Prints `value` with `--json`, and nothing without it.
    pub fn json_only<T: Serialize>(self, value: &T) {
        self.result(value, |_| String::new());
    }

    /// Prints someone else's text: byte for byte into a pipe, and made harmless for a terminal.
    pub fn verbatim(self, bytes: &[u8]) {
        if io::stdout().is_terminal() {
            write_stdout_line(&printable(&String::from_utf8_lossy(bytes)));
        } else {
            write_stdout(bytes);
        }
    }

    /// Prints a line on stderr, unless `--quiet` was given.
    pub fn progress(self, line: &str) {
        if !self.quiet {
            self.aside(line);
        }
    }

    /// Prints a line on stderr, even with `--quiet`.
    pub fn aside(self, line: &str) {
        let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    }

    pub fn warning(self, text: &str) {
        self.labelled(style("warning:").yellow(), text);
    }

    /// Prints `error`, and returns the exit code that goes with it.
    pub fn fail(self, error: &Error) -> ExitCode {
        if self.json {
            self.json_only(&serde_json::json!({ "error": error }));
        } else if error.problems.len() > 1 {
            self.print_problems(error);
        } else {
            self.print_error(&error.message, error.hint.as_deref());
        }
        ExitCode::from(error.code.exit_code())
    }

    fn print_problems(self, error: &Error) {
        let mut problems = error.problems.iter().take(PROBLEMS_SHOWN).peekable();
        while let Some(problem) = problems.next() {
            // A hint that several problems share is given once, after the last of them.
            let next_shares_hint = problems
                .peek()
                .is_some_and(|next| next.hint == problem.hint);
            let hint = if next_shares_hint {
                None
            } else {
                problem.hint.as_deref()
            };
            self.print_error(&problem.to_string(), hint);
        }
        if error.problems.len() > PROBLEMS_SHOWN {
            self.print_error(&format!("{}; --json lists them all", error.message), None);
        }
    }

    fn print_error(self, message: &str, hint: Option<&str>) {
        self.labelled(style("error:").red().bold(), message);
        if let Some(hint) = hint {
            self.labelled(style("hint:").cyan(), hint);
        }
    }

    fn labelled(self, label: StyledObject<&str>, text: &str) {
        self.aside(&format!("{} {}", label.for_stderr(), printable(text)));
    }
}

/// Gathers many small pieces of output into few writes. What is left is written when it is dropped.
#[derive(Default)]
pub struct BufferedStdout {
    pending: String,
}

impl BufferedStdout {
    pub fn write(&mut self, text: &str) {
        self.pending.push_str(text);
        if self.pending.len() >= BUFFER_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        write_stdout(self.pending.as_bytes());
        self.pending.clear();
    }
}

impl Drop for BufferedStdout {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Writes `text` with exactly one line break at its end.
fn write_stdout_line(text: &str) {
    write_stdout(format!("{}\n", text.trim_end_matches('\n')).as_bytes());
}

/// Writes and flushes. A failure is kept for [`check_stdout`].
pub fn write_stdout(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        let _ = STDOUT_FAULT.set(error.kind());
    }
}

/// False once a write to stdout has failed.
pub fn stdout_is_open() -> bool {
    STDOUT_FAULT.get().is_none()
}

/// Fails if output was lost, as on a full disk. A reader that has left, as `head` does, is no fault.
pub fn check_stdout() -> Result<()> {
    match STDOUT_FAULT.get() {
        None | Some(io::ErrorKind::BrokenPipe) => Ok(()),
        Some(kind) => Err(*kind).during("write the output"),
    }
}
