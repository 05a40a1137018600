//! What a pane shows once its attempt has ended.

use std::collections::VecDeque;

use super::machine::is_plain;
use crate::model::attempt::{AttemptSpec, Ending};
use crate::model::text::one_line;
use crate::runner::transcript::Transcript;
use crate::store::AttemptDir;

/// How much of a finished agent's conversation its pane shows.
const LINES_SHOWN: usize = 500;
const LINES_OF_EACH_TOOL: usize = 4;

/// Leaves the alternate screen, and turns off mouse and focus reports, bracketed paste and the
/// keyboard protocols in which Enter or Ctrl-C would not reach us.
pub const RESET: &str =
    "\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l\x1b[=0u\x1b[>4m";
/// Turns off colours and any scrolling region, and empties the screen.
const CLEAR: &str = "\x1b[0m\x1b[r\x1b[H\x1b[J";
pub const HIDE_CURSOR: &str = "\x1b[?25l";

/// Clears the screen and shows the end of the attempt's conversation. `None` if it has none that we can read.
pub fn conversation(dir: &AttemptDir, spec: &AttemptSpec) -> Option<String> {
    let agent = spec.task.agent().filter(|_| !is_plain(spec))?;
    let mut lines = VecDeque::new();
    Transcript::open(&agent.runner, dir.session_path(), spec.session_offset).read(|entry| {
        lines.extend(entry.lines(LINES_OF_EACH_TOOL));
        lines.drain(..lines.len().saturating_sub(LINES_SHOWN));
    });
    let text = Vec::from(lines).join("\n");
    Some(format!("{RESET}{CLEAR}{text}\n"))
}

/// Says how the attempt ended, and when its pane will close.
pub fn closing_words(spec: &AttemptSpec, ending: &Ending) -> String {
    let title = one_line(spec.task.title(), 80);
    let outcome = one_line(&ending.to_string(), 200);
    let closing = if spec.keep_pane {
        "Enter closes this pane."
    } else {
        "This pane closes when you leave it, or on Enter."
    };
    format!("{title}: {outcome}\nIt has ended, and reads no input.\n{closing}")
}
