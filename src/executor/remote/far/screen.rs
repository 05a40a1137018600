//! The terminal of an attempt that runs for another machine.
//!
//! The screen is kept in memory, and a viewer is sent what it takes to draw it as it is now. So a slow or lost link
//! never holds up the agent, and a viewer that comes back sees the whole screen.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::attempt::wrapper::{Emulator, Sink};
use crate::model::error::{IoContext, Result};
use crate::mux::ScreenRequest;
use crate::process::background;
use crate::process::pty::{Pty, TerminalSize};

const FRAME_INTERVAL: Duration = Duration::from_millis(20);

pub struct HostedScreen {
    master: File,
    drawn: Mutex<DrawnScreen>,
    changed: Condvar,
}

struct DrawnScreen {
    emulator: Emulator,
    /// Grows with every change.
    version: u64,
}

impl HostedScreen {
    /// Opens the terminal and serves it at `socket` for the rest of the process. Returns the end that programs get.
    pub fn start(socket: &Path) -> Result<OwnedFd> {
        let pty = Pty::open(TerminalSize::DEFAULT).during("open a terminal")?;
        let listener = UnixListener::bind(socket).at("listen on", socket)?;
        let screen = Arc::new(Self {
            master: pty.master,
            drawn: Mutex::new(DrawnScreen {
                emulator: Emulator::new(TerminalSize::DEFAULT),
                version: 1,
            }),
            changed: Condvar::new(),
        });
        let reader = screen.clone();
        background(move || reader.read_output())?;
        background(move || {
            for client in listener.incoming().map_while(io::Result::ok) {
                let screen = screen.clone();
                let _ = background(move || _ = screen.serve(&client));
            }
        })?;
        Ok(pty.slave)
    }

    fn drawn(&self) -> MutexGuard<'_, DrawnScreen> {
        self.drawn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Emulator) -> T) -> T {
        let mut drawn = self.drawn();
        drawn.version += 1;
        self.changed.notify_all();
        change(&mut drawn.emulator)
    }

    fn read_output(&self) {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = (&self.master).read(&mut buffer) {
            let reply = self.change(|emulator| emulator.feed(&buffer[..length]));
            let _ = (&self.master).write_all(&reply);
        }
    }

    fn serve(self: Arc<Self>, mut client: &UnixStream) -> io::Result<()> {
        let mut is_watching = false;
        for line in BufReader::new(client).lines() {
            match serde_json::from_str(&line?)? {
                ScreenRequest::Text => {
                    let text = self.drawn().emulator.text();
                    return client.write_all(text.as_bytes());
                }
                ScreenRequest::Keys(keys) => (&self.master).write_all(&keys)?,
                ScreenRequest::Watch { columns, rows } => {
                    let size = TerminalSize { columns, rows };
                    self.change(|emulator| emulator.resize(size));
                    size.apply(&self.master)?;
                    if !is_watching {
                        is_watching = true;
                        let viewer = client.try_clone()?;
                        let screen = self.clone();
                        let _ = background(move || _ = screen.draw_for(viewer));
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns at the first change after the viewer has gone.
    fn draw_for(&self, mut viewer: UnixStream) -> io::Result<()> {
        let mut shown: Option<vt100::Screen> = None;
        let mut version = 0;
        loop {
            let is_shown = |drawn: &mut DrawnScreen| drawn.version == version;
            let drawn = self.changed.wait_while(self.drawn(), is_shown);
            let drawn = drawn.unwrap_or_else(PoisonError::into_inner);
            version = drawn.version;
            let screen = drawn.emulator.screen().clone();
            drop(drawn);
            let drawing = match &shown {
                Some(shown) if shown.size() == screen.size() => screen.state_diff(shown),
                _ => screen.state_formatted(),
            };
            viewer.write_all(drawing.as_bytes())?;
            shown = Some(screen);
            std::thread::sleep(FRAME_INTERVAL);
        }
    }
}
