//! What runs in the pane of an attempt on another machine: it starts the follower, and then shows the attempt's screen
//! and passes keys on. Closing it leaves the attempt running.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Child;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use super::follower;
use super::progress::RemoteProgress;
use crate::attempt::handshake::{self, Welcome};
use crate::attempt::wrapper::ending_screen::{self, HIDE_CURSOR, RESET};
use crate::executor::remote::channel::Channel;
use crate::executor::remote::link::start_job;
use crate::executor::remote::protocol::{AttemptAddress, Job};
use crate::model::attempt::AttemptSpec;
use crate::model::error::{IoContext, Result};
use crate::model::pane::Server;
use crate::model::text::{one_line, quoted};
use crate::mux::{self, ScreenRequest};
use crate::process::environment::Environment;
use crate::process::pty::TerminalSize;
use crate::process::watch::Watcher;
use crate::process::{background, runtime};
use crate::store::AttemptDir;

const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const FOCUS_POLL: Duration = Duration::from_millis(700);

enum PaneWake {
    Keys(Vec<u8>),
    Records,
    /// The stream that drew the screen has ended.
    ViewLost,
    FollowerExited,
}

struct RemotePane {
    dir: AttemptDir,
    spec: AttemptSpec,
    progress: RemoteProgress,
    view: Option<Channel>,
    /// The line of our own that is on the screen.
    status: Option<String>,
    wakes: mpsc::UnboundedSender<PaneWake>,
}

/// Fetches an attempt from the supervisor at `socket`, and returns when its pane may close.
pub fn run(socket: &Path, token: &str) -> Result<()> {
    let Some((supervisor, _, welcome)) = handshake::greet(socket, token)? else {
        return Ok(());
    };
    let dir = AttemptDir::at(welcome.attempt_dir.clone());
    let spec = dir.spec()?;
    let follower = follower::command(dir.path(), Some(&welcome.attempt_id))?
        .env_clear()
        .envs(Environment::from_bytes(&welcome.environment).iter())
        .stdin(OwnedFd::from(supervisor))
        .spawn()
        .during("follow a task on another machine")?;
    if welcome.pane.server == Server::Headless {
        return Ok(());
    }
    crossterm::terminal::enable_raw_mode().during("take the terminal")?;
    let shown = runtime()?.block_on(show(dir, spec, follower, &welcome));
    let _ = crossterm::terminal::disable_raw_mode();
    let _ = mux::connect(&welcome.pane.server).leave(&welcome.pane);
    shown
}

async fn show(
    dir: AttemptDir,
    spec: AttemptSpec,
    mut follower: Child,
    welcome: &Welcome,
) -> Result<()> {
    let (sender, mut wakes) = mpsc::unbounded_channel();
    let mut resizes = signal(SignalKind::window_change()).during("listen for signals")?;
    let from_files = sender.clone();
    let mut watcher = Watcher::new(move |_| _ = from_files.send(PaneWake::Records));
    watcher.watch(dir.path());
    let from_follower = sender.clone();
    background(move || {
        let _ = follower.wait();
        let _ = from_follower.send(PaneWake::FollowerExited);
    })?;
    if welcome.resent {
        // Copies of the launch line must not reach the agent as keys.
        let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    }
    let from_keyboard = sender.clone();
    background(move || forward_keys(&from_keyboard))?;

    let mut pane = RemotePane {
        progress: RemoteProgress::of(&dir),
        view: None,
        status: None,
        wakes: sender,
        dir,
        spec,
    };
    let mut has_lost_its_follower = false;
    while !pane.is_over(has_lost_its_follower) {
        pane.update();
        let interval = match pane.view {
            Some(_) => watcher.fallback_interval(),
            None => RETRY_INTERVAL,
        };
        tokio::select! {
            _ = resizes.recv() => pane.send_size(),
            () = tokio::time::sleep(interval) => {}
            Some(wake) = wakes.recv() => match wake {
                PaneWake::Keys(keys) => pane.send(&ScreenRequest::Keys(keys)),
                PaneWake::ViewLost => pane.view = None,
                PaneWake::FollowerExited => has_lost_its_follower = true,
                PaneWake::Records => {}
            },
        }
    }
    if let Some(view) = pane.view.take() {
        view.close();
    }
    pane.linger(welcome, &mut wakes).await;
    Ok(())
}

fn forward_keys(wakes: &mpsc::UnboundedSender<PaneWake>) {
    let mut buffer = [0; 4096];
    while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
        let _ = wakes.send(PaneWake::Keys(buffer[..length].to_vec()));
    }
}

fn draw(bytes: &[u8]) {
    let mut screen = io::stdout().lock();
    // A pane that has closed ends this process with its hang-up.
    let _ = screen.write_all(bytes).and_then(|()| screen.flush());
}

impl RemotePane {
    /// An attempt that is away gets another follower if its first is killed.
    fn is_over(&self, has_lost_its_follower: bool) -> bool {
        let never_left = has_lost_its_follower && !self.progress.has_departed();
        never_left || self.dir.state().closed || !self.dir.path().exists()
    }

    fn update(&mut self) {
        let machine = self.spec.task.remote_machine();
        let machine = quoted(machine.map_or("", |machine| &machine.name));
        if let Some(cause) = self.dir.state().out_of_reach {
            let status = format!("{machine} is out of reach, and keys are dropped: {cause}");
            return self.show_status(status);
        }
        if !self.progress.was_acknowledged() {
            return self.show_status(format!("Sending the task to {machine}."));
        }
        if self.view.is_none() {
            self.view = self.open_view();
            self.status = None;
            self.send_size();
        }
    }

    fn show_status(&mut self, status: String) {
        if let Some(view) = self.view.take() {
            view.close();
        }
        if self.status.as_ref() != Some(&status) {
            let width = TerminalSize::of(io::stdin()).columns;
            let line = one_line(&status, usize::from(width) - 1);
            draw(format!("\x1b[H\x1b[0;7m{line}\x1b[0m\x1b[K").as_bytes());
            self.status = Some(status);
        }
    }

    fn open_view(&self) -> Option<Channel> {
        let job = Job::View(AttemptAddress::of(&self.spec));
        let view = start_job(&self.progress.link_socket()?, &job).ok()?;
        let drawing = view.clone();
        let wakes = self.wakes.clone();
        background(move || {
            let mut buffer = [0; 16 * 1024];
            while let Ok(length @ 1..) = drawing.stream().read(&mut buffer) {
                draw(&buffer[..length]);
            }
            // The attempt's terminal may not be there yet, or no longer.
            std::thread::sleep(RETRY_INTERVAL);
            let _ = wakes.send(PaneWake::ViewLost);
        })
        .ok()?;
        Some(view)
    }

    fn send_size(&self) {
        let TerminalSize { columns, rows } = TerminalSize::of(io::stdin());
        self.send(&ScreenRequest::Watch { columns, rows });
    }

    /// A stream that is lost is noticed by the thread that reads it.
    fn send(&self, request: &ScreenRequest) {
        if let Some(view) = &self.view {
            let _ = request.write_to(view.stream());
        }
    }

    /// Keeps the pane for someone who is looking, as a wrapper does.
    async fn linger(&self, welcome: &Welcome, wakes: &mut mpsc::UnboundedReceiver<PaneWake>) {
        let (true, Ok(Some(arrival))) = (self.dir.state().lingering, self.progress.arrival())
        else {
            return;
        };
        let conversation = ending_screen::conversation(&self.dir, &self.spec).unwrap_or_default();
        let words = ending_screen::closing_words(&self.spec, &arrival.ending);
        let text = format!("{conversation}{RESET}{HIDE_CURSOR}\n\x1b[0;2m{words}\x1b[0m\n");
        draw(text.replace('\n', "\r\n").as_bytes());
        let mux = mux::connect(&welcome.pane.server);
        let is_focused = || matches!(mux.inspect(&welcome.pane), Ok(Some(info)) if info.focused);
        while self.dir.path().exists() && (self.spec.keep_pane || is_focused()) {
            let wake = tokio::time::timeout(FOCUS_POLL, wakes.recv()).await;
            // These are Enter and Ctrl-C.
            if let Ok(Some(PaneWake::Keys(keys))) = wake
                && keys.iter().any(|key| b"\r\n\x03".contains(key))
            {
                return;
            }
        }
    }
}
