//! The child's terminal: the pane's own, or headless one that the wrapper makes.
//!
//! An agent gets that terminal as it is. A command reads from it too, but writes through a tap.
//! Either way the child stays in the terminal's foreground group, which is where Herdr looks for agents.

mod emulator;
mod pump;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::termios::{self, OptionalActions, QueueSelector, Termios};
use tokio::process::Command;

use self::emulator::Emulator;
use self::pump::Pump;
pub use self::pump::Sink;
use super::capture::Capture;
use crate::model::error::{IoContext, Result};
use crate::model::pane::{Pane, Server};
use crate::model::text::printable;
use crate::mux;
use crate::process::environment::Environment;
use crate::process::pty::{Pty, TerminalSize};
use crate::process::within;

/// A stuck multiplexer must not keep us from ending the attempt.
const PATIENCE: Duration = Duration::from_millis(1500);
/// Long enough for a line that the multiplexer has accepted to reach the terminal.
const SPARE_LINE_LAG: Duration = Duration::from_millis(300);

pub struct Terminal {
    device: OwnedFd,
    modes: Option<Termios>,
    place: Place,
    tap_device: Option<OwnedFd>,
    output_bytes: Arc<AtomicUsize>,
    output_bytes_seen: usize,
}

enum Place {
    Pane(Pane),
    Headless(Pump<Emulator>),
    Closed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Streams {
    Stdout,
    Both,
}

pub type Tap = Pump<Capture>;

impl Terminal {
    pub fn open(pane: &Pane, has_spare_lines: bool) -> Result<Self> {
        let open = || -> io::Result<(OwnedFd, Place)> {
            if pane.server != Server::Headless {
                return Ok((
                    io::stdin().as_fd().try_clone_to_owned()?,
                    Place::Pane(pane.clone()),
                ));
            }
            let pty = Pty::open(TerminalSize::DEFAULT)?;
            rustix::process::ioctl_tiocsctty(&pty.slave)?;
            Ok((
                pty.slave,
                Place::Headless(Pump::start(
                    pty.master,
                    Emulator::new(TerminalSize::DEFAULT),
                    |_| {},
                )?),
            ))
        };
        let (device, place) = open().during("open a terminal")?;
        if has_spare_lines {
            std::thread::sleep(SPARE_LINE_LAG);
            let _ = termios::tcflush(&device, QueueSelector::IFlush);
        }
        Ok(Self {
            modes: termios::tcgetattr(&device).ok(),
            device,
            place,
            tap_device: None,
            output_bytes: Arc::default(),
            output_bytes_seen: 0,
        })
    }

    pub fn describe_in(&self, mut environment: Environment) -> Environment {
        if let Place::Headless(_) = self.place {
            environment.set("TERM", "xterm-256color");
            return environment;
        }
        environment.in_this_pane()
    }

    pub fn attach(&self, command: &mut Command) -> Result<()> {
        let device = || self.device.try_clone().during("share the terminal");
        command.stdin(device()?).stdout(device()?).stderr(device()?);
        Ok(())
    }

    /// Sends the command's output through `capture` on its way to the pane.
    pub fn tap(
        &mut self,
        capture: Capture,
        command: &mut Command,
        streams: Streams,
    ) -> Result<Tap> {
        let open = || -> io::Result<(Tap, OwnedFd)> {
            let pty = Pty::open(TerminalSize::of(&self.device))?.verbatim()?;
            command.stdout(pty.slave.try_clone()?);
            if streams == Streams::Both {
                command.stderr(pty.slave.try_clone()?);
            }
            let (mut pane, counter) = (self.writer(), self.output_counter());
            let relay = move |bytes: &[u8]| {
                counter.fetch_add(bytes.len(), Ordering::Relaxed);
                let _ = pane.as_mut().map(|pane| pane.write_all(bytes));
            };
            Ok((Pump::start(pty.master, capture, relay)?, pty.slave))
        };
        let (tap, device) = open().during("open a terminal")?;
        self.tap_device = Some(device);
        Ok(tap)
    }

    /// Call once the command's processes are gone. Returns all that was kept.
    pub fn close_tap(&mut self, tap: Tap) -> Result<Vec<u8>> {
        let (output, unshown) = tap.drained(Capture::finish);
        self.tap_device = None;
        self.write(unshown);
        output
    }

    /// Gives a tapped command the pane's new size. Says whether there is one.
    pub fn pass_on_size(&self) -> bool {
        self.tap_device
            .as_ref()
            .is_some_and(|tap| TerminalSize::of(&self.device).apply(tap).is_ok())
    }

    pub fn output_counter(&self) -> Arc<AtomicUsize> {
        self.output_bytes.clone()
    }

    pub fn has_new_output(&mut self) -> bool {
        let total = self.output_bytes.load(Ordering::Relaxed);
        std::mem::replace(&mut self.output_bytes_seen, total) != total
    }

    pub fn screen(&self) -> Option<String> {
        match &self.place {
            Place::Pane(pane) => ask_about(pane, |mux, pane| mux.read_screen(pane).ok()),
            Place::Headless(pump) => Some(pump.drained(|emulator| emulator.text()).0),
            Place::Closed => None,
        }
    }

    /// The screen that a command's output leaves.
    pub fn render(&self, output: &[u8]) -> String {
        Emulator::replay(TerminalSize::of(&self.device), output)
    }

    pub fn is_open_pane(&self) -> bool {
        matches!(self.place, Place::Pane(_))
    }

    pub fn is_focused(&self) -> bool {
        let Place::Pane(pane) = &self.place else {
            return false;
        };
        ask_about(pane, |mux, pane| mux.inspect(pane).ok()?).is_some_and(|info| info.focused)
    }

    pub fn hung_up(&mut self) {
        if self.is_open_pane() {
            self.place = Place::Closed;
        }
    }

    /// Undoes the raw mode that a killed child leaves behind.
    pub fn restore(&self) {
        if let Some(modes) = &self.modes {
            let _ = termios::tcsetattr(&self.device, OptionalActions::Now, modes);
        }
    }

    pub fn say(&self, text: &str) {
        self.write(format!("\n\x1b[0;2m{}\x1b[0m\n", printable(text)).into_bytes());
    }

    pub fn write(&self, bytes: Vec<u8>) {
        if let Some(mut pane) = self.writer().filter(|_| !bytes.is_empty()) {
            within(Instant::now() + PATIENCE, move || pane.write_all(&bytes));
        }
    }

    pub fn writer(&self) -> Option<File> {
        self.is_open_pane()
            .then(|| self.device.try_clone().ok().map(File::from))
            .flatten()
    }
}

fn ask_about<T: Send + 'static>(
    pane: &Pane,
    question: fn(&dyn mux::Mux, &Pane) -> Option<T>,
) -> Option<T> {
    let pane = pane.clone();
    within(Instant::now() + PATIENCE, move || {
        question(&*mux::connect(&pane.server), &pane)
    })
    .flatten()
}
