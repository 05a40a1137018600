//! What is said on a stream. Both ends are the same release, so none of this is an interface.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::transfer::FilePiece;
use crate::model::attempt::{AttemptSpec, AttemptState, Ending, StopCause};
use crate::model::error::Error;
use crate::model::id::Id;
use crate::model::mail::Control;
use crate::model::spec::RunnerSpec;
use crate::model::task::Changes;
use crate::model::time::Millis;
use crate::workspace::branch::Position;
use crate::workspace::elsewhere::NeededCommits;

/// The first message of a stream, which says what the stream is for.
#[derive(Debug, Serialize, Deserialize)]
pub enum Job {
    /// Sees that tasks with these needs can run. The answer is `Done`.
    Check {
        runners: Vec<RunnerSpec>,
        sandbox: bool,
    },
    /// The answer is `Examined`.
    Doctor,
    /// The machine says `Tips`, is sent a pack and `Commits`, and says `Done`.
    TakeCode {
        run: Id,
        cache: String,
        place: PathBuf,
        uses_sha256: bool,
    },
    /// The machine says `Known`, or `Unknown` and waits for `Begin` or `CallOff`. It then tells all that happens, up to
    /// `Ended`. Any number of these may be tried, and the attempt still begins once.
    Follow(AttemptAddress),
    /// The stream is joined to the socket of the attempt's terminal.
    View(AttemptAddress),
    /// The machine sends a pack and `WorkSoFar`.
    Preview(AttemptAddress),
    /// Ends and removes all that a run has left. The answer is `Done`.
    RemoveRun(Id),
}

/// Names an attempt by what it is called at home.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AttemptAddress {
    pub run: Id,
    pub attempt: Id,
}

impl AttemptAddress {
    pub fn of(spec: &AttemptSpec) -> Self {
        Self {
            run: spec.run_id.clone(),
            attempt: spec.id.clone(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToMachine {
    Piece(FilePiece),
    Commits {
        /// The first is the one that later tasks most likely build on.
        commits: Vec<String>,
        /// The commits at which a shallow clone's history ends.
        shallow: Vec<String>,
    },
    Begin(Box<Assignment>),
    /// Records the attempt as stopped, so that a `Begin` that is still on its way starts nothing.
    CallOff(StopCause),
    /// The file `name` of the inbox at home. It is sent again until it is `Taken`.
    Control {
        name: String,
        control: Control,
    },
    /// All that the attempt made is safe at home.
    Received,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromMachine {
    Done,
    /// The job has failed, and this is its last message.
    Refused(Error),
    /// What `doctor --json` printed there.
    Examined(serde_json::Value),
    /// Commits that the cache has, with all that leads to them.
    Tips(Vec<String>),
    Unknown,
    Known,
    State(Box<AttemptState>),
    Piece(FilePiece),
    Taken(String),
    WorkSoFar(Position),
    Ended(Box<FarOutcome>),
}

impl From<FilePiece> for ToMachine {
    fn from(piece: FilePiece) -> Self {
        Self::Piece(piece)
    }
}

impl From<FilePiece> for FromMachine {
    fn from(piece: FilePiece) -> Self {
        Self::Piece(piece)
    }
}

/// An attempt as it is handed to a machine. Its paths are still those of home.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub spec: AttemptSpec,
    pub code: SentCode,
    /// What is left until the run's deadline. The two clocks need not agree on a length of time.
    pub time_left: Option<Millis>,
    /// The user's home folder, whose place that of the machine's user takes.
    pub user_home: Option<PathBuf>,
    /// The values of the variables that the machine's settings list.
    pub env: BTreeMap<String, String>,
    /// Those of the machine's `files` that were sent.
    pub files: Vec<PathBuf>,
}

/// What a machine's cache was given for one attempt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SentCode {
    /// The name of the cache.
    pub cache: String,
    pub position: Position,
    pub commits: NeededCommits,
    /// The tip of each branch that the attempt's prompt may name.
    pub branches: BTreeMap<String, String>,
}

/// How an attempt ended on its machine.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FarOutcome {
    pub ending: Ending,
    /// How it ended before its gates and other checks.
    pub seal: Ending,
    /// Its list of files is not used, since home reads that from the commits.
    pub changes: Option<Changes>,
    /// The folder that it worked in.
    pub worktree: PathBuf,
    /// Each repository in which the work has moved on. The pack of the Nth is [`pack_name`] of N.
    pub work: Vec<(PathBuf, Position)>,
}

impl FarOutcome {
    /// For an attempt that made nothing.
    pub fn without_work(ending: Ending) -> Self {
        Self {
            seal: ending.clone(),
            ending,
            changes: None,
            worktree: PathBuf::new(),
            work: Vec::new(),
        }
    }
}

/// The files of an attempt that are sent home as they grow.
pub const LIVE_FILES: [&str; 4] = ["session.jsonl", "output.txt", "setup.txt", "gate.txt"];
/// The files that are sent home once it has ended, and kept as they come.
pub const FINAL_FILES: [&str; 6] = [
    "result.md",
    "screen.txt",
    "checks.json",
    "review.md",
    "reader-changes.patch",
    "changes.diff",
];
pub const DOCUMENTS: &str = "documents";
/// What is in this folder at home is checked before it is used.
pub const INCOMING: &str = "incoming";
pub const INCOMING_REPORT: &str = "incoming/report.json";

pub fn pack_name(index: usize) -> PathBuf {
    format!("{INCOMING}/{index}.pack").into()
}

/// Where the copy of a report's Nth document lies below [`DOCUMENTS`], if the original was outside its worktree.
pub fn outside_document_name(index: usize, original: &std::path::Path) -> PathBuf {
    let name = original.file_name().unwrap_or("document".as_ref());
    PathBuf::from(format!(".elsewhere/{index}")).join(name)
}

/// Where the Nth of an attempt's inputs lies in its folder on the machine.
pub fn input_name(index: usize, original: &std::path::Path) -> PathBuf {
    let name = original.file_name().unwrap_or("input".as_ref());
    PathBuf::from(format!("inputs/{index}")).join(name)
}

/// The folder in which the machine's `files` arrive.
pub const SENT_FILES: &str = "files";
