//! Passes an interactive agent's output on to its pane.

use std::fs::File;
use std::io::{self, Write};

use rustix::termios::{self, InputModes, LocalModes, OptionalActions, OutputModes, Termios};

use super::Sink;

/// Copies what an agent writes to its tap, and the modes that it sets there, to its pane.
pub struct Relay {
    pane: File,
    tap: File,
    /// The tap's modes when they were last looked at.
    modes: (InputModes, OutputModes, LocalModes),
}

impl Relay {
    /// `tap` is the master of the terminal that the agent writes to.
    pub fn new(pane: File, tap: File) -> io::Result<Self> {
        let modes = flags_of(&termios::tcgetattr(&tap)?);
        Ok(Self { pane, tap, modes })
    }

    /// Programs that use curses set the keyboard's modes through their output, and then draw.
    fn copy_changed_modes(&mut self) -> io::Result<()> {
        let mut wanted = termios::tcgetattr(&self.tap)?;
        if flags_of(&wanted) == self.modes {
            return Ok(());
        }
        self.modes = flags_of(&wanted);
        // Output is processed in the pane, and so never in the tap.
        let present = termios::tcgetattr(&self.pane)?;
        wanted.output_modes |= present.output_modes & OutputModes::OPOST;
        termios::tcsetattr(&self.pane, OptionalActions::Now, &wanted)?;
        Ok(())
    }
}

impl Sink for Relay {
    fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        // A pane that has closed takes neither, and its hang-up ends the attempt.
        let _ = self.copy_changed_modes();
        let _ = self.pane.write_all(bytes);
        Vec::new()
    }
}

fn flags_of(modes: &Termios) -> (InputModes, OutputModes, LocalModes) {
    (modes.input_modes, modes.output_modes, modes.local_modes)
}
