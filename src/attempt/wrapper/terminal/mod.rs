//! The child's terminal: the pane's own, or a headless one that the wrapper makes.
//!
//! A child reads its keys from that terminal, and stays in its foreground group, which is where Herdr
//! looks for agents. In a pane it writes through a tap: a second terminal, whose output the wrapper
//! reads for status reports and passes on. An agent that forwards its reports needs none. A command,
//! whose output is kept, has a tap when headless too.

mod emulator;
mod keyboard;
mod pump;
mod relay;
mod status_board;
mod status_listener;
mod status_scanner;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use rustix::termios::{self, OptionalActions, QueueSelector, Termios};
use tokio::process::Command;

pub use self::emulator::Emulator;
use self::keyboard::Keyboard;
use self::pump::Pump;
pub use self::pump::Sink;
use self::relay::Relay;
use self::status_board::StatusBoard;
use self::status_listener::StatusListener;
use super::capture::Capture;
use crate::model::error::{IoContext, Result};
use crate::model::pane::{Pane, Server};
use crate::model::text::printable;
use crate::mux;
use crate::process::environment::Environment;
use crate::process::program_status::{ProgramStatus, QUERY, StatusReport};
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
    /// The tap for the output of a running command that is kept.
    tap_device: Option<OwnedFd>,
    /// The tap for the output of a running child that is only shown.
    relay: Option<RelayTap>,
    status: Arc<StatusBoard>,
    output_bytes: Arc<AtomicUsize>,
    output_bytes_seen: usize,
}

struct RelayTap {
    device: OwnedFd,
    pump: Pump<Relay>,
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
    /// discarded, so that the child does not read them. `on_status` is called, on another thread,
    /// when [`Self::program_status`] may have changed.
    pub fn open(
        pane: &Pane,
        has_spare_lines: bool,
        on_status: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        let status = Arc::new(StatusBoard::new(on_status));
        let (device, place) = open_device(pane, &status).during("open a terminal")?;
        if has_spare_lines {
            std::thread::sleep(SPARE_LINE_LAG);
            let _ = termios::tcflush(&device, QueueSelector::IFlush);
        }
        Ok(Self {
            modes: termios::tcgetattr(&device).ok(),
            device,
            place,
            tap_device: None,
            relay: None,
            status,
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

    /// Lets the wrapper hear an interactive agent's status reports. Headless, it hears them anyway.
    pub fn listen_to(&mut self, command: &mut Command) -> Result<()> {
        if let Some(tap) = self.start_relay().during("open a terminal")? {
            command.stdout(tap.try_clone().during("open a terminal")?);
            command.stderr(tap);
        }
        Ok(())
    }

    /// Opens a tap whose output goes on to the pane. `None` if there is no pane.
    fn start_relay(&mut self) -> io::Result<Option<OwnedFd>> {
        let Some(pane) = self.writer() else {
            return Ok(None);
        };
        let pty = self.open_tap()?;
        let relay = Relay::new(pane, pty.master.try_clone()?)?;
        self.relay = Some(RelayTap {
            device: pty.slave.try_clone()?,
            pump: Pump::start(pty.master, self.listener(), relay, |_| {})?,
        });
        Ok(Some(pty.slave))
    }

    /// Makes sure that the pane has been sent all that the child has written so far.
    fn flush_relay(&self) {
        if let Some(relay) = &self.relay {
            let pump = relay.pump.clone();
            within(Instant::now() + PANE_TIMEOUT, move || pump.drain());
        }
    }

    fn listener(&self) -> StatusListener {
        let board = self.status.clone();
        match &self.place {
            TerminalPlace::Pane(pane) => {
                let pane = pane.clone();
                // Only the multiplexer can put something in a pane's input.
                StatusListener::new(board, move || {
                    ask_about(&pane, |mux, pane| mux.send_input(pane, QUERY).ok());
                })
            }
            TerminalPlace::Headless(pump) => {
                let pump = pump.clone();
                StatusListener::new(board, move || pump.send_input(QUERY))
            }
            TerminalPlace::Closed => StatusListener::new(board, || {}),
        }
    }

    /// Takes the body of a status report from an agent that has no tap. Headless, it has been heard already.
    pub fn hear_forwarded(&self, report: &str) {
        if self.is_open_pane()
            && let Some(report) = StatusReport::parse(report)
        {
            self.status.post(report);
        }
    }

    /// What the running child has last reported of itself, if anything.
    pub fn program_status(&self) -> Option<ProgramStatus> {
        self.status.read()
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
        let tap = Pump::start(pty.master, self.listener(), capture, relay);
        self.tap_device = Some(pty.slave);
        tap.during("open a terminal")
    }

    /// A pipe whose output goes to `capture` alone. A program prints no colours on it, as it might on a terminal.
    pub fn tap_pipe(&self, capture: Capture) -> io::Result<(Tap, io::PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let reader = File::from(OwnedFd::from(reader));
        let tap = Pump::start(reader, self.listener(), capture, |_| {})?;
        Ok((tap, writer))
    }

    /// A terminal of this one's size and modes, which leaves the processing of output to this one.
    fn open_tap(&self) -> io::Result<Pty> {
        let pty = Pty::open(TerminalSize::of(&self.device))?;
        if let Some(modes) = &self.modes {
            termios::tcsetattr(&pty.slave, OptionalActions::Now, modes)?;
        }
        pty.verbatim()
    }

    fn open_tap_for(&mut self, command: &mut Command, streams: Streams) -> io::Result<Pty> {
        let pty = self.open_tap()?;
        command.stdout(pty.slave.try_clone()?);
        if streams == Streams::Both {
            command.stderr(pty.slave.try_clone()?);
        } else if let Some(tap) = self.start_relay()? {
            command.stderr(tap);
        }
        Ok(pty)
    }

    /// Call once the command's processes are gone. Returns all that was kept.
    pub fn close_tap(&mut self, tap: Tap) -> Result<Vec<u8>> {
        let unshown = tap.drain();
        let output = tap.sink().finish();
        self.tap_device = None;
        self.status.clear();
        self.write(unshown);
        output
    }

    /// Gives the child's taps the pane's size. Returns true if that changed any of them.
    pub fn pass_on_size(&self) -> bool {
        let size = TerminalSize::of(&self.device);
        let mut has_changed = false;
        let relay_device = self.relay.as_ref().map(|relay| &relay.device);
        for tap in self.tap_device.iter().chain(relay_device) {
            if TerminalSize::of(tap) != size {
                has_changed |= size.apply(tap).is_ok();
            }
        }
        has_changed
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
        self.flush_relay();
        match &self.place {
            TerminalPlace::Pane(pane) => ask_about(pane, |mux, pane| mux.read_screen(pane).ok()),
            TerminalPlace::Headless(pump) => {
                pump.drain();
                Some(pump.sink().text())
            }
            TerminalPlace::Closed => None,
        }
    }

    pub fn keyboard(&self) -> Keyboard {
        match &self.place {
            TerminalPlace::Pane(pane) => Keyboard::Pane(pane.clone()),
            TerminalPlace::Headless(pump) => Keyboard::Headless(pump.clone()),
            TerminalPlace::Closed => Keyboard::Closed,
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

    /// The wrapper's last act: closes its pane if that would not close by itself.
    ///
    /// A pane that is being closed is left alone. Herdr answers no call until the processes of such a pane have gone,
    /// so a call from here would freeze it until it killed us, half a second later.
    pub fn leave_pane(&self) {
        // Reading a terminal's settings fails once its pane is closed, which may be before we have handled SIGHUP.
        let is_hung_up = termios::tcgetattr(&self.device).is_err();
        if let TerminalPlace::Pane(pane) = &self.place
            && !is_hung_up
        {
            let _ = mux::connect(&pane.server).leave(pane);
        }
    }

    /// Call once the child's processes are gone. Shows the last of their output, forgets their status,
    /// and undoes the raw mode that a killed child leaves behind.
    pub fn restore(&mut self) {
        self.flush_relay();
        self.relay = None;
        if let TerminalPlace::Headless(pump) = &self.place {
            pump.drain();
        }
        self.status.clear();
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
fn open_device(pane: &Pane, status: &Arc<StatusBoard>) -> io::Result<(OwnedFd, TerminalPlace)> {
    if pane.server != Server::Headless {
        let device = io::stdin().as_fd().try_clone_to_owned()?;
        // A multiplexer does this for its panes.
        if let Server::Hosted { .. } = pane.server {
            rustix::process::ioctl_tiocsctty(&device)?;
        }
        return Ok((device, TerminalPlace::Pane(pane.clone())));
    }
    let pty = Pty::open(TerminalSize::DEFAULT)?;
    rustix::process::ioctl_tiocsctty(&pty.slave)?;
    let mut keyboard = pty.master.try_clone()?;
    let listener = StatusListener::new(status.clone(), move || {
        let _ = keyboard.write_all(QUERY.as_bytes());
    });
    let emulator = Emulator::never_shown(TerminalSize::DEFAULT);
    let pump = Pump::start(pty.master, listener, emulator, |_| {})?;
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
