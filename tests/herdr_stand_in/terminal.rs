//! A process on a pseudo-terminal. Dropping it closes the terminal and ends the process's session.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::UNIX_EPOCH;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::screen::Screen;
use crate::teardown::SessionLeader;

pub struct Terminal {
    pub id: String,
    size: (u16, u16),
    screen: Arc<Mutex<Screen>>,
    master: Arc<File>,
    input: Sender<String>,
    /// Closing this wakes the reading thread, which then lets go of `master`.
    _open: UnixStream,
    /// Last, so that it is dropped after the terminal has hung up.
    pub leader: SessionLeader,
}

impl Terminal {
    pub fn start(mut command: Command, (rows, columns): (u16, u16)) -> io::Result<Self> {
        let pty = nix::pty::openpty(None, None)?;
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        set_size(&pty.master, rows, columns)?;
        command
            .stdin(pty.slave.try_clone()?)
            .stdout(pty.slave.try_clone()?)
            .stderr(pty.slave.try_clone()?);
        lead_new_session(&mut command, pty.slave.into());
        let leader = SessionLeader::new(command.spawn()?);

        let master = Arc::new(File::from(pty.master));
        let screen = Arc::new(Mutex::new(Screen::new(rows, columns)));
        let (input, typed) = mpsc::channel::<String>();
        let (open, closed) = UnixStream::pair()?;
        thread::spawn({
            let master = master.clone();
            let screen = screen.clone();
            let input = input.clone();
            move || draw_output(&master, &closed, &screen, &input)
        });
        // Its own thread, because a program that does not read would block the server.
        thread::spawn({
            let master = master.clone();
            move || {
                for text in typed {
                    if (&*master).write_all(text.as_bytes()).is_err() {
                        break;
                    }
                }
            }
        });
        Ok(Self {
            id: new_id(&leader),
            size: (rows, columns),
            screen,
            master,
            input,
            _open: open,
            leader,
        })
    }

    /// A live handoff keeps the terminal and its processes, under a new id.
    pub fn renew_id(&mut self) {
        self.id = new_id(&self.leader);
    }

    pub fn screen(&self) -> MutexGuard<'_, Screen> {
        self.screen.lock().expect("drawing has not panicked")
    }

    pub fn type_text(&self, text: String) {
        self.input.send(text).ok();
    }

    pub fn resize(&mut self, (rows, columns): (u16, u16)) {
        if std::mem::replace(&mut self.size, (rows, columns)) != (rows, columns) {
            self.screen().resize(rows, columns);
            set_size(&self.master, rows, columns).ok();
        }
    }
}

fn new_id(leader: &SessionLeader) -> String {
    let micros = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    format!("term_{micros:x}{:x}", leader.pid().as_raw())
}

fn set_size(master: impl AsFd, rows: u16, columns: u16) -> io::Result<()> {
    let size = Winsize {
        ws_row: rows.max(2),
        ws_col: columns.max(2),
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    Ok(tcsetwinsize(master, size)?)
}

#[allow(unsafe_code)]
fn lead_new_session(command: &mut Command, terminal: File) {
    // SAFETY: between fork and exec the closure makes only async-signal-safe system calls and does not
    // allocate. It installs no handler, only the default action.
    unsafe {
        command.pre_exec(move || {
            // Whatever the server blocks or was started ignoring must not reach the pane.
            SigSet::empty().thread_set_mask()?;
            for inherited in [
                Signal::SIGHUP,
                Signal::SIGINT,
                Signal::SIGQUIT,
                Signal::SIGTERM,
            ] {
                signal(inherited, SigHandler::SigDfl)?;
            }
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(&terminal)?)
        });
    }
}

fn draw_output(
    mut master: &File,
    closed: &UnixStream,
    screen: &Mutex<Screen>,
    input: &Sender<String>,
) {
    let mut buffer = [0; 16384];
    loop {
        let mut watched =
            [master.as_fd(), closed.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        if poll(&mut watched, PollTimeout::NONE).is_err() {
            continue;
        }
        if watched[1].any() != Some(false) {
            return;
        }
        let Ok(length @ 1..) = master.read(&mut buffer) else {
            return;
        };
        let answers = screen
            .lock()
            .expect("drawing has not panicked")
            .feed(&buffer[..length]);
        if !answers.is_empty() {
            input.send(answers).ok();
        }
    }
}
