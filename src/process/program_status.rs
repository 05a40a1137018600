//! The Program Status Protocol (OSC 7501), by which a program tells its terminal what it is doing.
//!
//! A report is `ESC ] 7501 ; key=value:key=value ST`. The wrapper reads those of its child, and a
//! foreground run writes its own.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use crate::model::text::one_line;
use crate::model::words::{Word, words};

/// What every sequence of the protocol starts with.
pub const INTRODUCER: &str = "\x1b]7501;";
/// Asks a terminal whether it reads reports. One that does sends the same bytes back.
pub const QUERY: &str = "\x1b]7501;?\x1b\\";
/// Takes back all that a program has reported.
pub const CLEAR: &str = "\x1b]7501;state=clear\x1b\\";
/// The protocol's limit on one sequence, in bytes.
pub const LONGEST_SEQUENCE: usize = 4096;

const LONGEST_MESSAGE: usize = 2048;
const MESSAGE_WIDTH: usize = 200;
const LONGEST_ID: usize = 128;

words! {
    /// What a program is doing. Of two states, the later one has more claim to a person's notice.
    ProgramState {
        Idle = "idle",
        Done = "done",
        Error = "error",
        Working = "working",
        Blocked = "blocked",
    }
}

words! {
    /// What a blocked program waits for.
    BlockKind {
        Permission = "permission",
        Question = "question",
        Auth = "auth",
    }
}

/// What a program says of itself, or of one part of its work.
#[derive(Debug, Clone, PartialEq)]
pub struct ProgramStatus {
    pub state: ProgramState,
    pub kind: Option<BlockKind>,
    /// One printable line.
    pub message: Option<String>,
}

/// One report: it replaces or removes the status of a part of a program's work.
#[derive(Debug, PartialEq)]
pub struct StatusReport {
    /// The part, as a path such as `build/tests`. It is empty for the program as a whole.
    pub id: String,
    /// `None` removes the part, and all parts below it.
    pub status: Option<ProgramStatus>,
}

impl ProgramStatus {
    pub fn new(state: ProgramState, kind: Option<BlockKind>, text: &str) -> Self {
        let mut line = one_line(text, MESSAGE_WIDTH);
        // Characters that take no room can make a line of any length.
        line.truncate(line.floor_char_boundary(LONGEST_MESSAGE));
        Self {
            state,
            kind,
            message: Some(line).filter(|line| !line.is_empty()),
        }
    }

    /// The sequence that reports this as the status of the program `app`.
    pub fn sequence(&self, app: &str) -> String {
        let mut body = format!("state={}:app={app}", self.state);
        if let Some(kind) = self.kind {
            body += &format!(":kind={kind}");
        }
        if let Some(message) = &self.message {
            body += &format!(":msg={}", STANDARD.encode(message));
        }
        format!("{INTRODUCER}{body}\x1b\\")
    }
}

impl StatusReport {
    /// Reads what stands between a sequence's introducer and its end. Unknown keys are skipped. A
    /// report with an unknown state, a bad id or text that cannot be decoded gives `None`.
    pub fn parse(body: &str) -> Option<Self> {
        let value_of = |wanted: &str| {
            let mut pairs = body.rsplit(':').filter_map(|pair| pair.split_once('='));
            let (_, value) = pairs.find(|(key, _)| key.trim() == wanted)?;
            Some(value.trim())
        };
        let id = match value_of("id") {
            Some(id) if is_valid_id(id) => id.to_owned(),
            Some(_) => return None,
            None => String::new(),
        };
        let state = value_of("state")?;
        if state == "clear" {
            return Some(Self { id, status: None });
        }
        let state = ProgramState::from_word(state)?;
        let kind = value_of("kind").and_then(BlockKind::from_word);
        let text = match value_of("msg").or(value_of("title")) {
            Some(encoded) => decode(encoded)?,
            None => String::new(),
        };
        let status = Some(ProgramStatus::new(state, kind, &text));
        Some(Self { id, status })
    }
}

fn is_valid_id(id: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.+-".contains(&byte);
    let is_valid_segment = |segment: &str| !segment.is_empty() && segment.bytes().all(is_allowed);
    id.len() <= LONGEST_ID && id.split('/').all(is_valid_segment)
}

/// Text is UTF-8 in base64, with or without padding.
fn decode(encoded: &str) -> Option<String> {
    let bytes = STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok()?;
    String::from_utf8(bytes).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status_in(body: &str) -> ProgramStatus {
        StatusReport::parse(body).unwrap().status.unwrap()
    }

    #[test]
    fn a_status_survives_being_written_and_read() {
        let kind = Some(BlockKind::Question);
        let status = ProgramStatus::new(ProgramState::Blocked, kind, "Which: a; or é?");
        let sequence = status.sequence("app");
        let body = sequence.strip_prefix(INTRODUCER).unwrap();
        assert_eq!(status_in(body.strip_suffix("\x1b\\").unwrap()), status);
    }

    #[test]
    fn unknown_keys_are_skipped_and_the_last_of_a_key_counts() {
        let status = status_in("state=idle:junk:progress=4: state = blocked :kind=new:msg=aGk");
        assert_eq!(
            status,
            ProgramStatus::new(ProgramState::Blocked, None, "hi")
        );
    }

    #[test]
    fn a_broken_report_is_dropped_whole() {
        for body in [
            "",
            "app=x",
            "state=thinking",
            "state=working:msg=*",
            "state=working:msg=/w==",
            "state=clear:id=",
            "state=clear:id=a//b",
        ] {
            assert_eq!(StatusReport::parse(body), None, "{body}");
        }
    }

    #[test]
    fn a_message_cannot_control_a_terminal_or_pass_the_limit() {
        let encoded = STANDARD.encode("one\x1b[2J\ntwo");
        let message = status_in(&format!("state=done:msg={encoded}")).message;
        assert!(!message.unwrap().contains(char::is_control));
        let accents = format!("e{}", "\u{301}".repeat(5000));
        let status = ProgramStatus::new(ProgramState::Working, None, &accents);
        assert!(status.sequence("app").len() < LONGEST_SEQUENCE);
    }
}
