//! Pseudo-terminals.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use rustix::termios::{self, OptionalActions, OutputModes, Winsize};

/// The size of a terminal.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TerminalSize {
    pub columns: u16,
    pub rows: u16,
}

impl TerminalSize {
    pub const DEFAULT: Self = Self {
        columns: 120,
        rows: 40,
    };

    /// The terminal's size, or the default if it has none that a program could use.
    pub fn of(terminal: impl AsFd) -> Self {
        match termios::tcgetwinsize(terminal) {
            Ok(size) if size.ws_col > 1 && size.ws_row > 1 => Self {
                columns: size.ws_col,
                rows: size.ws_row,
            },
            _ => Self::DEFAULT,
        }
    }

    pub fn apply(self, terminal: impl AsFd) -> io::Result<()> {
        let size = Winsize {
            ws_row: self.rows,
            ws_col: self.columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        Ok(termios::tcsetwinsize(terminal, size)?)
    }
}

/// Both ends of a pseudo-terminal. A child inherits neither unless it is given one.
pub struct Pty {
    pub master: File,
    pub slave: OwnedFd,
}

impl Pty {
    pub fn open(size: TerminalSize) -> io::Result<Self> {
        let pair = nix::pty::openpty(None, None)?;
        for end in [&pair.master, &pair.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        size.apply(&pair.master)?;
        Ok(Self {
            master: pair.master.into(),
            slave: pair.slave,
        })
    }

    /// Lets output through byte for byte, with no carriage returns added.
    pub fn verbatim(self) -> io::Result<Self> {
        let mut modes = termios::tcgetattr(&self.slave)?;
        modes.output_modes.remove(OutputModes::OPOST);
        termios::tcsetattr(&self.slave, OptionalActions::Now, &modes)?;
        Ok(self)
    }
}
