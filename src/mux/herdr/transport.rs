//! The two ways to reach Herdr. Its binary can do all that we need; its socket, where we may use it, saves
//! a process for each call and can start a pane with no shell.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::error::{Error, Result};
use crate::mux::{CALL_DEADLINE, refused, unavailable};
use crate::process::call::{call_into, no_answer, text};
use crate::process::environment;

pub const PANE_NOT_FOUND: &str = "pane_not_found";

/// A `connect` that takes longer than this gave our processor to someone else.
const UNDISTURBED_CONNECT: Duration = Duration::from_micros(150);
const RECONNECTS: usize = 4;
/// These change nothing, so one that has not been answered promptly is put again.
const QUESTIONS: [&str; 4] = ["pane.get", "pane.list", "pane.layout", "pane.read"];
const QUESTION_PATIENCE: [Duration; 3] = [
    Duration::from_millis(12),
    Duration::from_millis(24),
    CALL_DEADLINE,
];

pub struct Transport {
    pub program: PathBuf,
    pub socket: Option<PathBuf>,
}

/// Herdr answered with an error.
#[derive(Debug, Deserialize)]
pub struct Refusal {
    pub code: String,
    message: String,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refused("Herdr", refusal.message)
    }
}

/// The outer error means that Herdr did not answer.
pub type Answer<T> = Result<Result<T, Refusal>>;

impl Transport {
    /// The result of one request, put to the socket as `method` or else to the binary as `args`.
    pub fn call(&self, method: &str, params: Value, args: &[&str]) -> Answer<Value> {
        match self.ask(method, params)? {
            Some(answer) => Ok(answer),
            None => Ok(self
                .run_into(args, Stdio::piped(), CALL_DEADLINE)?
                .map(|reply| result_of(&reply))),
        }
    }

    /// What the binary printed.
    pub fn run(&self, args: &[&str]) -> Result<String> {
        Ok(self.run_into(args, Stdio::piped(), CALL_DEADLINE)??)
    }

    pub fn run_into(&self, args: &[&str], stdout: Stdio, deadline: Duration) -> Answer<String> {
        let mut command = Command::new(&self.program);
        command.args(args).envs(
            self.socket
                .iter()
                .map(|socket| ("HERDR_SOCKET_PATH", socket)),
        );
        environment::leave_attempt(&mut command);
        let output = call_into(&mut command, stdout, deadline)
            .map_err(|cause| unavailable("Herdr", cause))?;
        if output.status.success() {
            return Ok(Ok(text(&output.stdout)));
        }
        let reply: Value = serde_json::from_slice(&output.stderr).unwrap_or_default();
        match Refusal::deserialize(&reply["error"]) {
            Ok(refusal) if refusal.code == "server_not_running" => {
                Err(unavailable("Herdr", refusal.message))
            }
            Ok(refusal) => Ok(Err(refusal)),
            Err(_) if output.status.code() == Some(2) => Ok(Err(Refusal {
                code: "usage".into(),
                message: text(&output.stderr),
            })),
            Err(_) => Err(unavailable("Herdr", text(&output.stderr))),
        }
    }

    /// Asks over the socket. `None` leaves it to the binary, which speaks its server's protocol whatever the version.
    pub fn ask(&self, method: &str, params: Value) -> Result<Option<Result<Value, Refusal>>> {
        let started = Instant::now();
        let request = json!({ "id": "herdr-subagents", "method": method, "params": params });
        let deadlines = if QUESTIONS.contains(&method) {
            &QUESTION_PATIENCE[..]
        } else {
            &[CALL_DEADLINE]
        };
        let mut tries = deadlines
            .iter()
            .map(|deadline| self.exchange(&request, *deadline));
        let Some(reply) = tries.find(|reply| !reply.as_ref().is_err_and(is_timeout)) else {
            return Err(unavailable("Herdr", no_answer(CALL_DEADLINE)));
        };
        tracing::debug!(method, took = ?started.elapsed(), fault = ?reply.as_ref().err(), "asked Herdr's socket");
        match reply {
            Ok(mut reply) if reply.get("result").is_some() => Ok(Some(Ok(reply["result"].take()))),
            Ok(reply) => Ok(Refusal::deserialize(&reply["error"])
                .ok()
                .filter(|no| no.code == PANE_NOT_FOUND)
                .map(Err)),
            Err(_) => Ok(None),
        }
    }

    fn exchange(&self, request: &Value, deadline: Duration) -> io::Result<Value> {
        let mut line = format!("{request}\n");
        let mut stream = self.connect()?;
        // First, since macOS refuses it once Herdr has answered and hung up.
        stream.set_read_timeout(Some(deadline))?;
        // It cannot block: a new connection has room for far more than any request of ours.
        stream.write_all(line.as_bytes())?;
        line.clear();
        BufReader::new(stream).read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// Herdr looks for a request as it accepts a connection, and then only every 100 ms. On a busy machine it
    /// often looks before we can write, and then an unused connection is cheaper than the wait.
    fn connect(&self) -> io::Result<UnixStream> {
        let socket = self.socket.as_ref().ok_or(io::ErrorKind::NotFound)?;
        for _ in 0..RECONNECTS {
            let started = Instant::now();
            let stream = UnixStream::connect(socket)?;
            if started.elapsed() < UNDISTURBED_CONNECT {
                return Ok(stream);
            }
        }
        UnixStream::connect(socket)
    }
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock
    )
}

/// Some successes print nothing.
pub fn result_of(reply: &str) -> Value {
    serde_json::from_str::<Value>(reply)
        .ok()
        .and_then(|reply| reply.get("result").cloned())
        .unwrap_or_default()
}
