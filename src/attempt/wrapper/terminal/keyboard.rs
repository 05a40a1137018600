//! Types in the child's terminal, for an agent that can be woken in no other way.

use std::time::Duration;

use super::emulator::Emulator;
use super::pump::Pump;
use crate::model::pane::Pane;
use crate::mux;
use crate::process::poll;

/// An input box is among this many of the screen's last lines with text.
const BOTTOM_LINES: usize = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(200);
const PASTE_START: &str = "\x1b[200~";
const PASTE_END: &str = "\x1b[201~";

/// A way to type in the child's terminal from another thread.
pub enum Keyboard {
    Pane(Pane),
    Headless(Pump<Emulator>),
    Closed,
}

impl Keyboard {
    /// Types `line` and Enter into an input box that shows `empty_input`, so that it neither joins a person's
    /// draft nor answers a dialog. It blocks, and an error says why nothing was sent.
    pub fn send_line(&self, line: &str, empty_input: &str) -> Result<(), &'static str> {
        let is_empty = || self.screen().is_some_and(|it| ends_near(&it, empty_input));
        if !poll::until(LONGEST_WAIT, PAUSE, is_empty) {
            return Err("its input box is not empty");
        }
        // Left to guess where a paste ends, a busy agent would take the Enter for a part of it.
        self.send(&format!("{PASTE_START}{line}{PASTE_END}"));
        if !poll::until(LONGEST_WAIT, PAUSE, || !is_empty()) {
            return Err("its terminal takes no keys");
        }
        std::thread::sleep(PAUSE);
        self.send("\r");
        Ok(())
    }

    fn screen(&self) -> Option<String> {
        match self {
            Self::Pane(pane) => mux::connect(&pane.server).read_screen(pane).ok(),
            Self::Headless(pump) => Some(pump.sink().text()),
            Self::Closed => None,
        }
    }

    fn send(&self, keys: &str) {
        match self {
            // The screen tells whether the keys have arrived.
            Self::Pane(pane) => drop(mux::connect(&pane.server).send_input(pane, keys)),
            Self::Headless(pump) => pump.send_input(keys),
            Self::Closed => {}
        }
    }
}

/// True if `words` are in one of the last lines of `screen`.
fn ends_near(screen: &str, words: &str) -> bool {
    let lines = screen.lines().rev().filter(|line| !line.trim().is_empty());
    lines.take(BOTTOM_LINES).any(|line| line.contains(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_in_the_conversation_are_not_taken_for_the_input_box() {
        assert!(ends_near(
            &format!("> Type here\nfooter{}", "\n".repeat(30)),
            "Type here"
        ));
        assert!(!ends_near(
            &format!("Type here\n{}", "a dialog\n".repeat(9)),
            "Type here"
        ));
    }
}
