//! The child's terminal: the pane's own, or a headless one that the wrapper makes.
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
use std::time::{Duration, Instant, SystemTime};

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
const PANE_TIMEOUT: Duration = Duration::from_millis(1500);
/// Long enough for a line that the multiplexer has accepted to reach the terminal.
const SPARE_LINE_LAG: Duration = Duration::from_millis(300);
/// Linux moves a terminal's access time only once in each step of this many seconds, so that it does
/// not give away the rhythm of someone's typing.
const ACCESS_TIME_STEP: u64 = if cfg!(target_os = "linux") { 8 } else { 1 };

/// The terminal on which the wrapper runs the child, its set-up and its gate.
pub struct Terminal {
    device: OwnedFd,
    /// The modes that it had before any child changed them.
    modes: Option<Termios>,
    place: TerminalPlace,
    /// The terminal that a running command writes to.
    tap_device: Option<OwnedFd>,
    output_bytes: Arc<AtomicUsize>,
    output_bytes_seen: usize,
}

enum TerminalPlace {
    Pane(Pane),
    Headless(Pump<Emulator>),
    Closed,
}

/// Which of a command's output is kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Streams {
    Stdout,
    Both,
}

/// A terminal between a command and its pane, which keeps what passes through.
pub type Tap = Pump<Capture>;

impl Terminal {
    /// `has_spare_lines` says that the launch line was typed more than once. The copies are then
    /// discarded, so that the child does not read them.
    pub fn open(pane: &Pane, has_spare_lines: bool) -> Result<Self> {
        let (device, place) = open_device(pane).during("open a terminal")?;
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

    /// Adds the variables that describe this terminal to a child's environment.
    pub fn describe_in(&self, mut environment: Environment) -> Environment {
        if let TerminalPlace::Headless(_) = self.place {
            environment.set("TERM", "xterm-256color");
            return environment;
        }
        environment.in_this_pane()
    }

    /// Makes this terminal the command's stdin, stdout and stderr.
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
        let pty = self
            .open_tap_for(command, streams)
            .during("open a terminal")?;
        let mut pane = self.writer();
        let counter = self.output_counter();
        let relay = move |bytes: &[u8]| {
            counter.fetch_add(bytes.len(), Ordering::Relaxed);
            if let Some(pane) = &mut pane {
                let _ = pane.write_all(bytes);
            }
        };
        let tap = Pump::start(pty.master, capture, relay).during("open a terminal")?;
        self.tap_device = Some(pty.slave);
        Ok(tap)
    }

    fn open_tap_for(&self, command: &mut Command, streams: Streams) -> io::Result<Pty> {
        let pty = Pty::open(TerminalSize::of(&self.device))?.verbatim()?;
        command.stdout(pty.slave.try_clone()?);
        if streams == Streams::Both {
            command.stderr(pty.slave.try_clone()?);
        }
        Ok(pty)
    }

    /// Call once the command's processes are gone. Returns all that was kept.
    pub fn close_tap(&mut self, tap: Tap) -> Result<Vec<u8>> {
        let unshown = tap.drain();
        let output = tap.sink().finish();
        self.tap_device = None;
        self.write(unshown);
        output
    }

    /// Gives a tapped command the pane's new size. Returns false if there is no such command.
    pub fn pass_on_size(&self) -> bool {
        let Some(tap) = &self.tap_device else {
            return false;
        };
        TerminalSize::of(&self.device).apply(tap).is_ok()
    }

    /// Counts the bytes that tapped commands have written.
    pub fn output_counter(&self) -> Arc<AtomicUsize> {
        self.output_bytes.clone()
    }

    /// True if a tapped command has written something since the last call.
    pub fn has_new_output(&mut self) -> bool {
        let total = self.output_bytes.load(Ordering::Relaxed);
        let is_new = total != self.output_bytes_seen;
        self.output_bytes_seen = total;
        is_new
    }

    /// The latest moment at which a key may have been pressed in the pane. The time at which the child
    /// last read its terminal tells this, so the keys themselves never pass through us.
    pub fn last_key_press(&self) -> Option<Instant> {
        let accessed = self.writer()?.metadata().ok()?.accessed().ok()?;
        Instant::now().checked_sub(time_since_key_press(accessed, SystemTime::now())?)
    }

    /// Stops the pane from showing what is typed, now that no child reads it.
    pub fn hide_typing(&self) {
        if let Ok(mut modes) = termios::tcgetattr(&self.device) {
            modes.local_modes.remove(termios::LocalModes::ECHO);
            let _ = termios::tcsetattr(&self.device, OptionalActions::Now, &modes);
        }
    }

    /// The text on the screen now, if it can be read.
    pub fn screen(&self) -> Option<String> {
        match &self.place {
            TerminalPlace::Pane(pane) => ask_about(pane, |mux, pane| mux.read_screen(pane).ok()),
            TerminalPlace::Headless(pump) => {
                pump.drain();
                Some(pump.sink().text())
            }
            TerminalPlace::Closed => None,
        }
    }

    /// The screen that a command's output leaves.
    pub fn render(&self, output: &[u8]) -> String {
        Emulator::replay(TerminalSize::of(&self.device), output)
    }

    pub fn is_open_pane(&self) -> bool {
        matches!(self.place, TerminalPlace::Pane(_))
    }

    pub fn is_focused(&self) -> bool {
        let TerminalPlace::Pane(pane) = &self.place else {
            return false;
        };
        ask_about(pane, |mux, pane| mux.inspect(pane).ok()?).is_some_and(|info| info.focused)
    }

    /// The pane was closed, so nothing more is written to it or asked about it.
    pub fn hung_up(&mut self) {
        if self.is_open_pane() {
            self.place = TerminalPlace::Closed;
        }
    }

    /// Undoes the raw mode that a killed child leaves behind.
    pub fn restore(&self) {
        if let Some(modes) = &self.modes {
            let _ = termios::tcsetattr(&self.device, OptionalActions::Now, modes);
        }
    }

    /// Shows a dimmed line of our own in the pane.
    pub fn say(&self, text: &str) {
        self.write(format!("\n\x1b[0;2m{}\x1b[0m\n", printable(text)).into_bytes());
    }

    /// Writes to the pane, if there is one. It gives up on a pane that takes nothing.
    pub fn write(&self, bytes: Vec<u8>) {
        if !bytes.is_empty()
            && let Some(mut pane) = self.writer()
        {
            within(Instant::now() + PANE_TIMEOUT, move || {
                pane.write_all(&bytes)
            });
        }
    }

    /// The pane's terminal as a file. `None` if the child is headless or its pane is closed.
    pub fn writer(&self) -> Option<File> {
        if !self.is_open_pane() {
            return None;
        }
        self.device.try_clone().ok().map(File::from)
    }
}

/// The least time that can have passed since the last key, for a terminal with this access time.
fn time_since_key_press(accessed: SystemTime, now: SystemTime) -> Option<Duration> {
    let seconds = accessed
        .duration_since(SystemTime::UNIX_EPOCH)
        .ok()?
        .as_secs();
    let step_end = Duration::from_secs((seconds / ACCESS_TIME_STEP + 1) * ACCESS_TIME_STEP);
    let now = now.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Some(now.saturating_sub(step_end))
}

/// In a pane the terminal is our stdin. Headless, we make one and take it as our controlling terminal.
fn open_device(pane: &Pane) -> io::Result<(OwnedFd, TerminalPlace)> {
    if pane.server != Server::Headless {
        let device = io::stdin().as_fd().try_clone_to_owned()?;
        return Ok((device, TerminalPlace::Pane(pane.clone())));
    }
    let pty = Pty::open(TerminalSize::DEFAULT)?;
    rustix::process::ioctl_tiocsctty(&pty.slave)?;
    let pump = Pump::start(pty.master, Emulator::new(TerminalSize::DEFAULT), |_| {})?;
    Ok((pty.slave, TerminalPlace::Headless(pump)))
}

/// Asks the multiplexer about a pane. `None` if no answer comes in time.
fn ask_about<T: Send + 'static>(
    pane: &Pane,
    question: fn(&dyn mux::Mux, &Pane) -> Option<T>,
) -> Option<T> {
    let pane = pane.clone();
    within(Instant::now() + PANE_TIMEOUT, move || {
        question(&*mux::connect(&pane.server), &pane)
    })
    .flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_may_have_come_as_late_as_the_end_of_the_access_times_step() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        assert_eq!(time_since_key_press(at(800), at(800)), Some(Duration::ZERO));
        let later = at(800 + ACCESS_TIME_STEP + 5);
        assert_eq!(
            time_since_key_press(at(800), later),
            Some(Duration::from_secs(5))
        );
    }
}
