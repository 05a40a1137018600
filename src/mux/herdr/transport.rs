//! The two ways to reach Herdr. Its binary can do all that we need; its socket, where we may use it, saves
//! a process for each call and can start a pane with no shell.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::error::{Error, Result};
use crate::model::pane::Server;
use crate::mux::{CALL_DEADLINE, current_program, denied, refused, unavailable};
use crate::process::call::{call_into, no_answer, text};
use crate::process::environment;

pub const PANE_NOT_FOUND: &str = "pane_not_found";
/// The error codes which say that no server took the request.
const NO_SERVER: [&str; 2] = ["server_not_running", "server_unavailable"];
const USAGE_EXIT_CODE: i32 = 2;

/// If `connect` takes longer than this, the process was probably descheduled during it.
const UNDISTURBED_CONNECT: Duration = Duration::from_micros(150);
const RECONNECTS: usize = 4;
/// These methods change nothing, so a request that is not answered promptly is sent again.
const QUERIES: [&str; 5] = [
    "pane.get",
    "pane.list",
    "pane.layout",
    "pane.process_info",
    "pane.read",
];
/// How long each try at a query may take.
const QUERY_DEADLINES: [Duration; 3] = [
    Duration::from_millis(12),
    Duration::from_millis(24),
    CALL_DEADLINE,
];

/// In a live upgrade nobody listens for a moment. A server that stays away for this long has stopped.
const UPGRADE_GRACE: Duration = Duration::from_secs(3);
const UPGRADE_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Carries requests to one Herdr server.
pub struct Transport {
    program: PathBuf,
    socket: Option<PathBuf>,
    /// True while the server answers. Only the first request to find it gone waits for its successor.
    is_connected: AtomicBool,
}

/// An error that Herdr answered with.
#[derive(Debug, Deserialize)]
pub struct HerdrRefusal {
    pub code: String,
    message: String,
}

impl From<HerdrRefusal> for Error {
    fn from(refusal: HerdrRefusal) -> Self {
        refused("Herdr", refusal.message)
    }
}

/// What Herdr answered. Functions wrap it in a second `Result`, whose error means that it did not answer.
pub type HerdrReply<T> = Result<T, HerdrRefusal>;

impl Transport {
    pub fn new(program: &Path, socket: Option<&Path>) -> Self {
        Self {
            program: program.to_owned(),
            socket: socket.map(Path::to_owned),
            is_connected: AtomicBool::new(false),
        }
    }

    pub fn server(&self) -> Server {
        Server::Herdr {
            program: self.program.clone(),
            socket: self.socket.clone(),
        }
    }

    /// Sends one request, to the socket as `method` or else to the binary as `args`.
    pub fn call(&self, method: &str, params: Value, args: &[&str]) -> Result<HerdrReply<Value>> {
        if let Some(reply) = self.call_socket(method, params)? {
            return Ok(reply);
        }
        let reply = self.call_binary(args, None, CALL_DEADLINE)?;
        Ok(reply.map(|printed| result_of(&printed)))
    }

    /// Runs the binary and returns what it printed. A refusal is an error like any other.
    pub fn run(&self, args: &[&str]) -> Result<String> {
        let reply = self.call_binary(args, None, CALL_DEADLINE)?;
        Ok(reply?)
    }

    /// Runs the binary, and returns what it printed unless that went into the file `stdout`.
    /// If the server has only just gone, the call is repeated until an upgraded one has had time to take over.
    pub fn call_binary(
        &self,
        args: &[&str],
        stdout: Option<&File>,
        deadline: Duration,
    ) -> Result<HerdrReply<String>> {
        let mut give_up_at = None;
        loop {
            let output = self
                .run_binary_once(args, stdout, deadline)
                .map_err(|cause| unavailable("Herdr", cause))?;
            let complaint = match read_reply(&output) {
                Ok(reply) => {
                    self.is_connected.store(true, Ordering::Relaxed);
                    return Ok(reply);
                }
                Err(complaint) => complaint,
            };
            if let Some(error) = self.denial() {
                return Err(error);
            }
            if self.is_connected.swap(false, Ordering::Relaxed) {
                give_up_at = Some(Instant::now() + UPGRADE_GRACE);
            }
            if give_up_at.is_none_or(|limit| Instant::now() >= limit) {
                return Err(unavailable("Herdr", complaint));
            }
            std::thread::sleep(UPGRADE_POLL_INTERVAL);
        }
    }

    fn run_binary_once(
        &self,
        args: &[&str],
        stdout: Option<&File>,
        deadline: Duration,
    ) -> io::Result<Output> {
        let mut command = Command::new(current_program(&self.program, "herdr"));
        command.args(args);
        if let Some(socket) = &self.socket {
            command.env("HERDR_SOCKET_PATH", socket);
        }
        environment::leave_attempt(&mut command);
        let stdout = match stdout {
            Some(file) => file.try_clone()?.into(),
            None => Stdio::piped(),
        };
        call_into(&mut command, stdout, deadline)
    }

    /// The error to report if this process may not open the socket, which the binary does not say clearly.
    fn denial(&self) -> Option<Error> {
        let socket = self.socket.as_ref()?;
        let cause = UnixStream::connect(socket).err()?;
        if cause.kind() != io::ErrorKind::PermissionDenied {
            return None;
        }
        let detail = format!("{}: {cause}", socket.display());
        Some(denied("Herdr", detail))
    }

    /// Sends a request over the socket. `None` leaves it to the binary, which speaks its server's protocol
    /// whatever the version.
    pub fn call_socket(&self, method: &str, params: Value) -> Result<Option<HerdrReply<Value>>> {
        let started = Instant::now();
        let request = json!({ "id": "herdr-subagents", "method": method, "params": params });
        let deadlines: &[Duration] = if QUERIES.contains(&method) {
            &QUERY_DEADLINES
        } else {
            &[CALL_DEADLINE]
        };
        for deadline in deadlines {
            let exchanged = self.exchange(&request, *deadline);
            let fault = exchanged.as_ref().err();
            tracing::debug!(method, took = ?started.elapsed(), ?fault, "asked Herdr's socket");
            match exchanged {
                Ok(response) => {
                    self.is_connected.store(true, Ordering::Relaxed);
                    return Ok(read_response(response));
                }
                Err(error) if is_timeout(&error) => {}
                Err(_) => return Ok(None),
            }
        }
        Err(unavailable("Herdr", no_answer(CALL_DEADLINE)))
    }

    fn exchange(&self, request: &Value, deadline: Duration) -> io::Result<Value> {
        // The text is made first, so that it can be written the moment that the connection is open.
        let request = format!("{request}\n");
        let mut stream = self.connect()?;
        // This comes before the write, since macOS refuses it once Herdr has answered and hung up.
        stream.set_read_timeout(Some(deadline))?;
        // The write cannot block: a new connection buffers far more than any request of ours.
        stream.write_all(request.as_bytes())?;
        let mut response = String::new();
        BufReader::new(stream).read_line(&mut response)?;
        Ok(serde_json::from_str(&response)?)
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

/// Reads what the binary left. The error is its complaint about not reaching a server.
fn read_reply(output: &Output) -> Result<HerdrReply<String>, String> {
    if output.status.success() {
        return Ok(Ok(text(&output.stdout)));
    }
    let response: Value = serde_json::from_slice(&output.stderr).unwrap_or_default();
    match HerdrRefusal::deserialize(&response["error"]) {
        Ok(refusal) if NO_SERVER.contains(&refusal.code.as_str()) => Err(refusal.message),
        Ok(refusal) => Ok(Err(refusal)),
        Err(_) if output.status.code() == Some(USAGE_EXIT_CODE) => Ok(Err(HerdrRefusal {
            code: "usage".into(),
            message: text(&output.stderr),
        })),
        Err(_) => Err(text(&output.stderr)),
    }
}

/// Reads the socket's response. Any refusal but a missing pane may come from a change of protocol, and gives `None`.
fn read_response(mut response: Value) -> Option<HerdrReply<Value>> {
    if let Some(result) = response.get_mut("result") {
        return Some(Ok(result.take()));
    }
    match HerdrRefusal::deserialize(&response["error"]) {
        Ok(refusal) if refusal.code == PANE_NOT_FOUND => Some(Err(refusal)),
        _ => None,
    }
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock
    )
}

/// The `result` in what the binary printed. It is null for the successes that print nothing.
pub fn result_of(printed: &str) -> Value {
    let response: Value = serde_json::from_str(printed).unwrap_or_default();
    response["result"].clone()
}
