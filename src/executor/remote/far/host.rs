//! The process that stands in for a supervisor and a pane, for one attempt. It needs no link.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::mpsc;

use super::outcome;
use super::places::AttemptPlace;
use super::screen::HostedScreen;
use crate::attempt::handshake::{GO, READY, Welcome};
use crate::attempt::report;
use crate::model::attempt::{AttemptSpec, Ending};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::pane::{Pane, Server};
use crate::process::environment::Environment;
use crate::process::lock::Lock;
use crate::process::{background, own_program, private_socket_folder, take_stdin};
use crate::store::files::{self, Durability};
use crate::workspace::Workspace;
use crate::workspace::branch::Position;

/// Runs the attempt at `place` and records its outcome. Its standard input is the place's lock.
pub fn run(place: &Path) -> Result<()> {
    let _ = nix::unistd::setsid();
    let _lock = Lock::inherited(take_stdin()?.into());
    let place = AttemptPlace::at(place.to_owned());
    let spec = place.dir().spec()?;
    if let Err(error) = run_wrapper(&place, &spec) {
        report::seal(&place.dir(), &spec, Ending::Failed(error.into()))?;
    }
    outcome::conclude(&place)
}

fn run_wrapper(place: &AttemptPlace, spec: &AttemptSpec) -> Result<()> {
    let dir = place.dir();
    if let Some(worktree) = &spec.task.worktree {
        let position = place.sent_code()?.position;
        // A worktree makes its own branch, unless that is to start elsewhere than at its base.
        if position != Position::at(&worktree.base) {
            Workspace::of(worktree).create_branch_at(&position)?;
        }
    }
    let sockets = private_socket_folder("subagents-host-")?;
    let screen_socket = sockets.path().join("screen");
    let terminal = HostedScreen::start(&screen_socket)?;
    let pane = Pane {
        server: Server::Hosted {
            socket: screen_socket,
        },
        id: "hosted".into(),
        identity: String::new(),
    };
    files::write_json(&dir.pane_path(), &pane, Durability::Cached)?;

    let socket = sockets.path().join("s");
    let listener = UnixListener::bind(&socket).at("listen on", &socket)?;
    let environment = Environment::of_caller();
    let share = || terminal.try_clone().during("share the terminal");
    let wrapper = Command::new(own_program()?)
        .args(["internal", "pane"])
        .arg(&socket)
        .arg("hosted")
        .env_clear()
        .envs(environment.iter())
        .envs([("TERM", "xterm-256color"), ("COLORTERM", "truecolor")])
        .stdin(share()?)
        .stdout(share()?)
        .stderr(share()?)
        .spawn()
        .during("start a wrapper")?;
    let welcome = Welcome {
        attempt_dir: dir.path().to_owned(),
        attempt_id: spec.id.clone(),
        program: own_program()?,
        pane,
        resent: false,
        standby: false,
        gate_only: false,
        environment: environment.to_bytes(),
    };
    let stream = wait_for_connection(listener, wrapper)?;
    // A wrapper that dies in this exchange is found out when the attempt is finalized.
    let _ = talk_to_wrapper(&stream, &welcome);
    Ok(())
}

fn wait_for_connection(listener: UnixListener, mut wrapper: Child) -> Result<UnixStream> {
    let (sender, first) = mpsc::channel();
    let on_exit = sender.clone();
    background(move || _ = sender.send(listener.accept().ok()))?;
    background(move || {
        let _ = wrapper.wait();
        let _ = on_exit.send(None);
    })?;
    match first.recv() {
        Ok(Some((stream, _))) => Ok(stream),
        _ => Err(Error::new(Code::Io, "its wrapper left as it started")),
    }
}

/// The go was given at home, so it follows as soon as the wrapper is ready. Returns when the wrapper hangs up.
fn talk_to_wrapper(mut stream: &UnixStream, welcome: &Welcome) -> std::io::Result<()> {
    writeln!(stream, "{}", serde_json::to_string(welcome)?)?;
    for line in BufReader::new(stream).lines() {
        if line? == READY.trim_end() {
            stream.write_all(GO.as_bytes())?;
        }
    }
    Ok(())
}
