//! A screen that nobody sees, for headless children and for saved output.

use std::num::NonZeroU16;
use std::time::Duration;

use super::Sink;
use crate::process::pty::TerminalSize;

const REPLAYED_BYTES: usize = 64 * 1024;

/// A terminal's screen, kept in memory.
pub struct Emulator {
    parser: vt100::Parser<TerminalReplies>,
}

/// Some agents wait for their terminal to say what it is and where its cursor stands.
#[derive(Default)]
struct TerminalReplies {
    unsent: Vec<u8>,
}

impl vt100::Callbacks for TerminalReplies {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        match (prefix, params, action) {
            // "Where is the cursor?"
            (None, [[6]], 'n') => {
                let (row, column) = screen.cursor_position();
                let reply = format!("\x1b[{};{}R", row + 1, column + 1);
                self.unsent.extend(reply.bytes());
            }
            // "What are you?" The reply names a VT220.
            (None, [] | [[0]], 'c') => self.unsent.extend(b"\x1b[?62c"),
            _ => {}
        }
    }
}

impl Emulator {
    pub fn new(size: TerminalSize) -> Self {
        let (rows, columns) = rows_and_columns(size);
        let parser =
            vt100::Parser::new_with_callbacks(rows, columns, 0, TerminalReplies::default());
        Self { parser }
    }

    /// The screen after `output`, which has no carriage returns added yet.
    pub fn replay(size: TerminalSize, output: &[u8]) -> String {
        let mut emulator = Self::new(size);
        let recent = &output[output.len().saturating_sub(REPLAYED_BYTES)..];
        for line in recent.split_inclusive(|byte| *byte == b'\n') {
            emulator.parser.process(line);
            if line.ends_with(b"\n") {
                emulator.parser.process(b"\r");
            }
        }
        emulator.text()
    }

    pub fn text(&self) -> String {
        self.screen().contents()
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    pub fn resize(&mut self, size: TerminalSize) {
        let (rows, columns) = rows_and_columns(size);
        self.parser.screen_mut().set_size(rows, columns);
    }
}

fn rows_and_columns(size: TerminalSize) -> (NonZeroU16, NonZeroU16) {
    let at_least_one = |count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN);
    (at_least_one(size.rows), at_least_one(size.columns))
}

impl Sink for Emulator {
    const GATHER: Duration = Duration::from_millis(600);

    fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.parser.process(bytes);
        std::mem::take(&mut self.parser.callbacks_mut().unsent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_shows_the_last_state_of_an_overwritten_line() {
        let screen = Emulator::replay(TerminalSize::DEFAULT, b"first\n10%\r99%\nlast");
        assert_eq!(screen, "first\n99%\nlast");
    }

    #[test]
    fn a_question_about_the_cursor_is_answered_once() {
        let mut emulator = Emulator::new(TerminalSize::DEFAULT);
        assert_eq!(emulator.feed(b"ab\x1b[6n"), b"\x1b[1;3R");
        assert_eq!(emulator.feed(b"c"), b"");
    }
}
