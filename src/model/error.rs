//! The one error type: what happened, where, and what to do.

use std::fmt::Display;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Usage,
    InvalidInput,
    InvalidReport,
    UnknownRun,
    AmbiguousRun,
    UnknownTask,
    NotAChild,
    Forbidden,
    Unsupported,
    ReportConflict,
    NoResult,
    WrongState,
    UnmergedWork,
    GitFailed,
    DamagedRecord,
    NewerFormat,
    MuxUnavailable,
    ProgramMissing,
    Unresponsive,
    Io,
}

impl Code {
    pub fn is_environmental(self) -> bool {
        self.exit_code() == 3
    }

    pub fn exit_code(self) -> u8 {
        use Code::*;
        match self {
            ReportConflict | NoResult | WrongState | UnmergedWork | GitFailed | DamagedRecord
            | NewerFormat => 1,
            Usage | InvalidInput | InvalidReport | UnknownRun | AmbiguousRun | UnknownTask
            | NotAChild | Forbidden | Unsupported => 2,
            MuxUnavailable | ProgramMissing | Unresponsive | Io => 3,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
    pub problems: Vec<Problem>,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            hint: None,
            problems: Vec::new(),
        }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn invalid(problems: Vec<Problem>) -> Self {
        let message = match problems.as_slice() {
            [only] => only.to_string(),
            many => format!("{} problems in the input", many.len()),
        };
        let hint = problems.iter().find_map(|problem| problem.hint.clone());
        let hint =
            hint.unwrap_or_else(|| "correct the input and try again; nothing was started".into());
        Self {
            code: Code::InvalidInput,
            message,
            hint: Some(hint),
            problems,
        }
    }
}

/// One fault in something that a person or an agent wrote.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(file: impl Display, line: Option<usize>, message: impl Into<String>) -> Self {
        Self {
            file: file.to_string(),
            line,
            message: message.into(),
            hint: None,
        }
    }

    pub fn hint(&mut self, hint: impl Into<String>) {
        self.hint = Some(hint.into());
    }
}

impl Display for Problem {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.line {
            Some(line) => write!(out, "{}:{line}: {}", self.file, self.message),
            None => write!(out, "{}: {}", self.file, self.message),
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::invalid(vec![problem])
    }
}

/// Turns a failed system call into an [`Error`] that says what was being done.
pub trait IoContext<T> {
    fn during(self, action: impl Display) -> Result<T>;

    fn at(self, verb: &str, path: &Path) -> Result<T>
    where
        Self: Sized,
    {
        self.during(format_args!("{verb} {}", path.display()))
    }
}

impl<T, E: Into<std::io::Error>> IoContext<T> for Result<T, E> {
    fn during(self, action: impl Display) -> Result<T> {
        use std::io::ErrorKind::*;
        self.map_err(|cause| {
            let cause = cause.into();
            let hint = match cause.kind() {
                StorageFull | QuotaExceeded | FileTooLarge => {
                    "free some disk space, then try again"
                }
                PermissionDenied | ReadOnlyFilesystem => {
                    "make that place writable, or keep the records elsewhere with `--project DIR`"
                }
                _ => "mend the cause, then try again",
            };
            Error::new(Code::Io, format!("cannot {action}: {cause}")).hint(hint)
        })
    }
}
