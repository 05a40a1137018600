//! Lines at the bottom of a terminal that are redrawn in place.
//!
//! Between frames the cursor rests on the first of them. A terminal that changes width wraps its rows anew,
//! so counting rows back up from the last one would go wrong whenever a pane opens beside ours.

use std::io::Write;

use nix::sys::signal::{SigSet, Signal, raise};

use crate::process::background;

/// From the second column first: tmux copies the screen to its history when it is erased from its very first cell.
const ERASE: &str = "\r \x1b[J\r";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

/// The redrawn lines on stderr. Dropping this erases them.
pub struct LiveArea;

impl LiveArea {
    /// Prints `lasting` for good, and `live` below it until the next call.
    pub fn draw(&self, lasting: &[String], live: &[String]) {
        let lasting: String = lasting.iter().flat_map(|line| [line, "\n"]).collect();
        let back_up = "\x1b[A".repeat(live.len().saturating_sub(1));
        write(&format!(
            "{ERASE}{lasting}{WRAP_OFF}{}{WRAP_ON}\r{back_up}",
            live.join("\n")
        ));
    }

    /// For a process that Ctrl-C ends at once: leaves `message` in place of the lines. Call it before starting threads.
    pub fn erase_on_interrupt(&self, message: String) {
        let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
        let listen = move || {
            let Ok(signal) = signals.wait() else { return };
            // Held to the end, so that no frame comes after.
            let _stderr = std::io::stderr().lock();
            write(&format!("{ERASE}{message}\n"));
            // The signal is raised again, unblocked, so that the process ends as it would have.
            if signals.thread_unblock().is_ok() {
                let _ = raise(signal);
            }
        };
        if signals.thread_block().is_ok() && background(listen).is_err() {
            let _ = signals.thread_unblock();
        }
    }
}

impl Drop for LiveArea {
    fn drop(&mut self) {
        write(ERASE);
    }
}

fn write(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}
