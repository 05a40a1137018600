//! Runs a stay in a new pane.
//!
//! The pane's process connects to a private socket, is sent the plan and the caller's environment,
//! and answers once: the agent or the shell has started, or why it has not. So the environment
//! touches no file, argv or screen.

use std::io::{BufRead, BufReader, Write, stdin};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::stay::Stay;
use super::{OpenMode, OpenPlan, Opened, StayOutcome};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::pane::{Pane, Server};
use crate::model::text::one_line;
use crate::model::time::Millis;
use crate::mux::{self, Mux, PaneGroup, PaneRequest};
use crate::process::environment::Environment;
use crate::process::own_program;

const ACCEPT_POLL: Duration = Duration::from_millis(10);
/// A shell that is slow to start may swallow the launch line, which is then typed again.
const RESEND_AFTER: Duration = Duration::from_secs(3);

/// What the pane's process is sent.
#[derive(Serialize, Deserialize)]
struct PaneHandOver {
    plan: OpenPlan,
    pane: Pane,
    environment: Vec<u8>,
    /// The launch line was typed more than once, so copies may be waiting on the terminal.
    resent: bool,
}

/// Opens the pane, brings it into view, and returns once the agent or the shell has started in it.
pub(super) fn open(
    plan: OpenPlan,
    server: &Server,
    group: &PaneGroup,
    timeout: Millis,
) -> Result<Pane> {
    let folder = private_folder()?;
    let socket = folder.path().join("s");
    let listener = UnixListener::bind(&socket).at("listen on", &socket)?;
    // Through this link the launch line stays short and plain, wherever we are installed.
    let link = folder.path().join("herdr-subagents");
    std::os::unix::fs::symlink(own_program()?, &link).at("create", &link)?;
    let kind = match plan.mode {
        OpenMode::Agent => "open",
        OpenMode::Shell => "shell",
    };
    let request = PaneRequest {
        title: format!("{kind} · {}", one_line(plan.spec.task.title(), 60)),
        cwd: plan.spec.project.clone(),
        argv: vec![
            link.display().to_string(),
            "internal".into(),
            "open".into(),
            socket.display().to_string(),
        ],
        standby: false,
        room: None,
        receipt: folder.path().join("receipt"),
    };
    let mut mux = mux::connect(server);
    let pane = mux.open(group, &request, &|_| {})?;
    let accepted = accept(&listener, &mut *mux, &pane, &request, timeout);
    let (stream, resent) = accepted.inspect_err(|_| _ = mux.close(&pane))?;
    // The pane is of use even if it cannot be brought into view.
    let _ = mux.focus(&pane);
    let hand_over = PaneHandOver {
        plan,
        pane: pane.clone(),
        environment: Environment::of_caller().to_bytes(),
        resent,
    };
    send(&stream, &hand_over)?;
    let answer: Option<Result<()>> = receive(&stream)?;
    let closed = || Error::new(Code::WrongState, "the pane was closed before it was ready");
    answer.ok_or_else(closed)??;
    Ok(pane)
}

/// In `/tmp` whatever TMPDIR says, since a socket's path must be short and this one is typed into a shell.
fn private_folder() -> Result<TempDir> {
    let base = Path::new("/tmp");
    tempfile::Builder::new()
        .prefix("subagents-open-")
        .permissions(std::fs::Permissions::from_mode(0o700))
        .tempdir_in(base)
        .at("create a folder in", base)
}

/// Waits for the pane's process. Also returns whether the launch line had to be typed again.
fn accept(
    listener: &UnixListener,
    mux: &mut dyn Mux,
    pane: &Pane,
    request: &PaneRequest,
    timeout: Millis,
) -> Result<(UnixStream, bool)> {
    listener.set_nonblocking(true).during("wait for the pane")?;
    let began = Instant::now();
    let mut last_sent = began;
    let mut resent = false;
    while began.elapsed() < timeout.duration() {
        if let Ok((stream, _)) = listener.accept() {
            stream.set_nonblocking(false).during("talk to the pane")?;
            return Ok((stream, resent));
        }
        if last_sent.elapsed() >= RESEND_AFTER {
            resent |= mux.resend(pane, request)?;
            last_sent = Instant::now();
        }
        std::thread::sleep(ACCEPT_POLL);
    }
    let message = format!("the new pane did not start within {timeout}");
    Err(Error::new(Code::Unresponsive, message).hint("`herdr-subagents doctor` checks the set-up"))
}

/// The body of the pane's process. `tell` shows a line in the pane.
pub fn run_in_pane(socket: &Path, tell: &dyn Fn(&str)) -> Result<()> {
    let stream = UnixStream::connect(socket).at("reach `open` at", socket)?;
    let Some(hand_over) = receive::<PaneHandOver>(&stream)? else {
        return Ok(());
    };
    if hand_over.resent {
        let _ = rustix::termios::tcflush(stdin(), rustix::termios::QueueSelector::IFlush);
    }
    let title = hand_over.plan.spec.task.title().to_owned();
    let environment = Environment::from_bytes(&hand_over.environment).in_this_pane();
    // The caller may have gone, which is no reason to stop.
    let mut on_ready = || _ = send(&stream, &Ok::<(), Error>(()));
    let outcome = Stay::run(hand_over.plan, environment, tell, &mut on_ready);

    let mux = mux::connect(&hand_over.pane.server);
    match outcome {
        Ok(StayOutcome { warnings, .. }) if !warnings.is_empty() => {
            wait_until_read(&warnings.join("\n"), tell);
        }
        Ok(outcome) if outcome.branch.is_some() => {
            let _ = mux.notify("herdr-subagents", &Opened::Left(outcome).describe(&title));
        }
        Ok(_) => {}
        Err(error) => {
            let _ = send(&stream, &Err::<(), _>(&error));
            let hint = error.hint.as_deref().unwrap_or_default();
            wait_until_read(&format!("{}\n{hint}", error.message), tell);
        }
    }
    mux.leave(&hand_over.pane)
}

/// Keeps the pane open, since its text goes with it.
fn wait_until_read(text: &str, tell: &dyn Fn(&str)) {
    tell(&format!("{}\nPress Enter to close.", text.trim_end()));
    let _ = stdin().read_line(&mut String::new());
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> Result<()> {
    let line = serde_json::to_string(message).during("talk to the pane")? + "\n";
    stream.write_all(line.as_bytes()).during("talk to the pane")
}

/// `None` if the other side hung up first.
fn receive<T: DeserializeOwned>(stream: &UnixStream) -> Result<Option<T>> {
    let mut line = String::new();
    let read = BufReader::new(stream).read_line(&mut line);
    if read.during("talk to the pane")? == 0 {
        return Ok(None);
    }
    serde_json::from_str(&line)
        .map(Some)
        .during("talk to the pane")
}
