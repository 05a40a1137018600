//! The one error type: what happened, where, and what to do.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of an error, as programs see it in JSON. It decides the exit code.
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
    MachineUnreachable,
    ProgramMissing,
    Unresponsive,
    Io,
}

impl Code {
    /// Whether the fault lies in the surroundings, so that the same command may work later.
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
            MuxUnavailable | MachineUnreachable | ProgramMissing | Unresponsive | Io => 3,
        }
    }
}

/// A failure as the user is told of it. Its code decides the exit code.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    /// What happened and where. It makes sense without the cause.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// Each fault in the input, when the input is what is wrong.
    pub problems: Vec<Problem>,
    /// The error that led to this one. It is not serialized.
    #[serde(skip)]
    pub cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let cause = self.cause.as_deref()?;
        Some(cause)
    }
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            hint: None,
            problems: Vec::new(),
            cause: None,
        }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn caused_by(mut self, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.cause = Some(Arc::new(cause));
        self
    }

    /// The message, followed by each cause in the chain whose words are not in it yet.
    pub fn with_causes(&self) -> String {
        let mut text = self.message.clone();
        let mut next = std::error::Error::source(self);
        while let Some(cause) = next {
            let words = cause.to_string();
            if !text.contains(&words) {
                text = format!("{text}: {words}");
            }
            next = cause.source();
        }
        text
    }

    /// The error for input that has these problems.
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
            cause: None,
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
            Error::new(Code::Io, format!("cannot {action}: {cause}"))
                .hint(hint)
                .caused_by(cause)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    #[test]
    fn a_cause_is_kept_and_shown_once_but_not_serialized() {
        let inner = Err::<(), _>(io::Error::other("no room"))
            .during("write")
            .unwrap_err();
        assert!(inner.source().unwrap().is::<io::Error>());
        assert_eq!(inner.with_causes(), "cannot write: no room");
        let outer = Error::new(Code::GitFailed, "cannot save").caused_by(inner);
        assert_eq!(outer.with_causes(), "cannot save: cannot write: no room");
        assert_eq!(
            serde_json::to_string(&outer).unwrap(),
            r#"{"code":"git_failed","message":"cannot save","hint":null,"problems":[]}"#
        );
    }
}
