//! A screen that nobody sees, for headless children and for saved output.

use std::num::NonZeroU16;
use std::time::Duration;

use super::Sink;
use crate::process::pty::TerminalSize;

const REPLAYED_BYTES: usize = 64 * 1024;

pub struct Emulator(vt100::Parser<Answers>);

/// Some agents wait for their terminal to say what it is and where its cursor stands.
#[derive(Default)]
struct Answers(Vec<u8>);

impl vt100::Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, params, action) {
            (None, [[6]], 'n') => self
                .0
                .extend(format!("\x1b[{};{}R", row + 1, column + 1).bytes()),
            (None, [] | [[0]], 'c') => self.0.extend(b"\x1b[?62c"),
            _ => {}
        }
    }
}

impl Emulator {
    pub fn new(size: TerminalSize) -> Self {
        let side = |cells| NonZeroU16::new(cells).unwrap_or(NonZeroU16::MIN);
        Self(vt100::Parser::new_with_callbacks(
            side(size.rows),
            side(size.columns),
            0,
            Answers::default(),
        ))
    }

    /// The screen after `output`, which has no carriage returns added yet.
    pub fn replay(size: TerminalSize, output: &[u8]) -> String {
        let mut emulator = Self::new(size);
        for (index, line) in output[output.len().saturating_sub(REPLAYED_BYTES)..]
            .split(|byte| *byte == b'\n')
            .enumerate()
        {
            emulator.0.process(if index > 0 { b"\r\n" } else { b"" });
            emulator.0.process(line);
        }
        emulator.text()
    }

    pub fn text(&self) -> String {
        self.0.screen().contents()
    }
}

impl Sink for Emulator {
    const GATHER: Duration = Duration::from_millis(600);

    fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.0.process(bytes);
        std::mem::take(&mut self.0.callbacks_mut().0)
    }
}
