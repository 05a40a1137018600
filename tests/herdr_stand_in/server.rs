//! The socket: one JSON line in and one out per connection.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitCode;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::commands::{self, agents};
use crate::failure::{Failure, Reply};
use crate::grammar::Command;
use crate::session::Session;
use crate::{VERSION, methods, paths};

/// How the stand-in's own command line reaches its server. Herdr has no such method.
pub const COMMAND_METHOD: &str = "stand_in.command";
const TICK: Duration = Duration::from_millis(10);

#[derive(Deserialize)]
struct Request {
    id: String,
    method: String,
    params: Value,
}

struct Server {
    /// One lock for everything, so that closing a stubborn pane stalls all callers, as in Herdr.
    session: Mutex<Session>,
    changed: Condvar,
}

pub fn serve() -> io::Result<ExitCode> {
    // Blocked before any thread starts, so that only the wait below receives them.
    let stop_signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
    stop_signals.thread_block()?;
    let listener = listen()?;
    let server = Server {
        session: Mutex::new(Session::restore()?),
        changed: Condvar::new(),
    };
    let server: &Server = Box::leak(Box::new(server));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || server.converse(&stream));
        }
    });
    thread::spawn(move || {
        loop {
            thread::sleep(TICK);
            server.lock().remove_exited_panes();
        }
    });

    stop_signals.wait()?;
    let mut session = server.lock();
    fs::remove_file(paths::socket()).ok();
    session.terminals.clear();
    // Leaves with the lock held: no thread may act on panes that have lost their terminals.
    std::process::exit(0)
}

fn listen() -> io::Result<UnixListener> {
    let socket = paths::socket();
    if UnixStream::connect(&socket).is_ok() {
        return Err(io::Error::other("herdr server is already running"));
    }
    fs::create_dir_all(paths::config_dir())?;
    // A killed server leaves its socket behind.
    fs::remove_file(&socket).ok();
    UnixListener::bind(socket)
}

impl Server {
    fn lock(&self) -> MutexGuard<'_, Session> {
        self.session.lock().expect("no request has panicked")
    }

    fn converse(&self, mut stream: &UnixStream) -> io::Result<()> {
        let mut line = String::new();
        BufReader::new(stream).read_line(&mut line)?;
        let (id, outcome) = match serde_json::from_str::<Request>(&line) {
            Ok(request) => (request.id, self.answer(&request.method, request.params)),
            Err(error) => (String::new(), Err(Failure::new("invalid_request", error))),
        };
        let reply = match outcome {
            Ok(result) => json!({"id": id, "result": result}),
            Err(failure) => json!({"id": id, "error": failure}),
        };
        stream.write_all(format!("{reply}\n").as_bytes())?;
        // Only now, or the server could be gone before its reply.
        if reply["result"]["type"] == "stopping" {
            kill(Pid::this(), Signal::SIGTERM)?;
        }
        Ok(())
    }

    fn answer(&self, method: &str, params: Value) -> Reply {
        match method {
            "ping" => Ok(json!({
                "type": "pong",
                "version": VERSION,
                "protocol": 20,
                "capabilities": {"live_handoff": true, "detached_server_daemon": true},
            })),
            "layout.apply" => {
                self.change(|session| commands::tabs::apply_layout(session, decode(params)?))
            }
            "pane.focus" => {
                let pane: String = decode(params["pane_id"].clone())?;
                self.change(|session| commands::panes::focus(session, &pane))
            }
            COMMAND_METHOD => {
                let command: Command = decode(params)?;
                match command.name.as_str() {
                    "server stop" => Ok(json!({"type": "stopping"})),
                    "agent wait" => self.wait_for_agent(&command),
                    _ => self.change(|session| commands::run(session, &command)),
                }
            }
            _ => {
                let command = methods::as_command(method, params)?;
                self.change(|session| commands::run(session, &command))
            }
        }
    }

    fn change(&self, action: impl FnOnce(&mut Session) -> Reply) -> Reply {
        let mut session = self.lock();
        let reply = action(&mut session);
        session.settle();
        self.changed.notify_all();
        reply
    }

    fn wait_for_agent(&self, command: &Command) -> Reply {
        let started = Instant::now();
        let timeout = command
            .number("--timeout")
            .map_or(Duration::MAX, Duration::from_millis);
        let mut session = self.lock();
        let pane = agents::find(&session, command.target())?;
        loop {
            if let Some(reply) = agents::wait_outcome(&session, &pane, command) {
                return reply;
            }
            if started.elapsed() >= timeout {
                return Err(Failure::new(
                    "timeout",
                    "timed out waiting for agent status",
                ));
            }
            session = self
                .changed
                .wait_timeout(session, TICK)
                .expect("no request has panicked")
                .0;
        }
    }
}

fn decode<T: serde::de::DeserializeOwned>(params: Value) -> Result<T, Failure> {
    serde_json::from_value(params).map_err(|error| Failure::new("invalid_request", error))
}
