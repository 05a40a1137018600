//! Empties a pseudo-terminal into a sink, so that its writer never blocks.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::status_listener::StatusListener;

/// More than a terminal can hold, so one round empties it unless someone is still writing.
const MOST_AT_ONCE: u64 = 256 * 1024;
/// Less than this at once cannot have filled a terminal, so its writer was not kept waiting.
const TRICKLE: usize = if cfg!(target_os = "linux") { 8192 } else { 768 };
const FIRST_PAUSE: Duration = Duration::from_millis(5);

/// Where a terminal's output goes.
pub trait Sink: Send + 'static {
    /// How long, at most, to let a trickle of output gather, such as an agent's spinner that nobody watches.
    const GATHER: Duration = Duration::ZERO;

    /// Takes output, and returns what the terminal replies to the program, if anything.
    fn feed(&mut self, bytes: &[u8]) -> Vec<u8>;
}

/// Reads a pseudo-terminal on a thread of its own, until its last writer is gone.
pub struct Pump<S> {
    master: Arc<File>,
    sink: Arc<Mutex<S>>,
    /// It is locked only while the sink is.
    listener: Arc<Mutex<StatusListener>>,
}

impl<S> Clone for Pump<S> {
    fn clone(&self) -> Self {
        Self {
            master: self.master.clone(),
            sink: self.sink.clone(),
            listener: self.listener.clone(),
        }
    }
}

impl<S: Sink> Pump<S> {
    /// All that the thread reads goes to `listener`, to `sink`, and then to `relay`.
    pub fn start(
        master: File,
        listener: StatusListener,
        sink: S,
        relay: impl FnMut(&[u8]) + Send + 'static,
    ) -> io::Result<Self> {
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let pump = Self {
            master: Arc::new(master),
            sink: Arc::new(Mutex::new(sink)),
            listener: Arc::new(Mutex::new(listener)),
        };
        let for_thread = pump.clone();
        std::thread::Builder::new().spawn(move || for_thread.run(relay))?;
        Ok(pump)
    }

    /// Moves all the output that is waiting into the sink, and returns it.
    pub fn drain(&self) -> Vec<u8> {
        // The lock is taken before the read, so that two readers cannot change the output's order.
        let mut sink = self.sink();
        let mut master = &*self.master;
        // An empty buffer would grow in small steps, with a read for each.
        let mut bytes = Vec::with_capacity(TRICKLE);
        // The read ends in an error either way: nothing more for now, or nothing more ever.
        let _ = master.take(MOST_AT_ONCE).read_to_end(&mut bytes);
        let mut listener = self.listener.lock().unwrap_or_else(PoisonError::into_inner);
        listener.listen(&mut bytes);
        let reply = sink.feed(&bytes);
        let _ = master.write_all(&reply);
        bytes
    }

    /// Puts `text` in the terminal's input, unless that is full.
    pub fn send_input(&self, text: &str) {
        let _ = (&*self.master).write_all(text.as_bytes());
    }

    pub fn sink(&self) -> MutexGuard<'_, S> {
        self.sink.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self, mut relay: impl FnMut(&[u8])) {
        let mut pause = Duration::ZERO;
        loop {
            let has_hung_up = self.wait_for_output();
            let bytes = self.drain();
            // This is outside the lock: a pane that takes nothing must not keep the wrapper from the output.
            relay(&bytes);
            if bytes.is_empty() && has_hung_up {
                return;
            }
            // The pause grows as a trickle lasts, so an agent that asks its terminal something as it
            // starts is answered at once.
            pause = if bytes.len() < TRICKLE {
                (pause * 5 / 4 + FIRST_PAUSE).min(S::GATHER)
            } else {
                Duration::ZERO
            };
            std::thread::sleep(pause);
        }
    }

    /// Returns true if the terminal has no writer any more.
    fn wait_for_output(&self) -> bool {
        let mut watched = [PollFd::new(self.master.as_fd(), PollFlags::POLLIN)];
        let _ = poll(&mut watched, PollTimeout::NONE);
        let events = watched[0].revents().unwrap_or(PollFlags::empty());
        !events.difference(PollFlags::POLLIN).is_empty()
    }
}
