//! Calls to Herdr: its binary can do all that we need. Its socket, where we may use it, starts panes with no
//! shell and takes our many calls to place them ten times as fast.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::layout::TabLayout;
use crate::model::error::{Error, Result};
use crate::model::pane::Server;
use crate::mux::{CALL_DEADLINE, refused, unavailable};
use crate::process::call::{call_into, text};
use crate::process::environment;

pub struct Client {
    program: PathBuf,
    socket: Option<PathBuf>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct HerdrPane {
    pub pane_id: String,
    pub tab_id: String,
    pub workspace_id: String,
    pub terminal_id: String,
    #[serde(default)]
    pub focused: bool,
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

impl Client {
    pub fn new(program: &Path, socket: Option<&Path>) -> Self {
        Self { program: program.to_owned(), socket: socket.map(Path::to_owned) }
    }

    pub fn server(&self) -> Server {
        Server::Herdr { program: self.program.clone(), socket: self.socket.clone() }
    }

    /// The outer error means that Herdr did not answer.
    pub fn run_within(&self, args: &[&str], deadline: Duration) -> Result<Result<String, Refusal>> {
        self.run_into(args, Stdio::piped(), deadline)
    }

    pub fn run_into(
        &self,
        args: &[&str],
        stdout: Stdio,
        deadline: Duration,
    ) -> Result<Result<String, Refusal>> {
        let mut command = Command::new(&self.program);
        command.args(args).envs(self.socket.iter().map(|socket| ("HERDR_SOCKET_PATH", socket)));
        environment::leave_attempt(&mut command);
        let output =
            call_into(&mut command, stdout, deadline).map_err(|cause| unavailable("Herdr", cause))?;
        if output.status.success() {
            return Ok(Ok(text(&output.stdout)));
        }
        let reply: Value = serde_json::from_slice(&output.stderr).unwrap_or_default();
        match Refusal::deserialize(&reply["error"]) {
            Ok(refusal) if refusal.code == "server_not_running" => Err(unavailable("Herdr", refusal.message)),
            Ok(refusal) => Ok(Err(refusal)),
            Err(_) if output.status.code() == Some(2) => {
                Ok(Err(Refusal { code: "usage".into(), message: text(&output.stderr) }))
            }
            Err(_) => Err(unavailable("Herdr", text(&output.stderr))),
        }
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        Ok(self.run_within(args, CALL_DEADLINE)??)
    }

    /// Runs a command and reads the part of its result at the JSON `pointer`.
    pub fn query<T: DeserializeOwned>(&self, args: &[&str], pointer: &str) -> Result<T> {
        extract(&self.run(args)?, pointer)
    }

    /// Asks over the socket. `None` means that the binary should be asked instead, which also words any error.
    pub fn ask<T: DeserializeOwned>(&self, method: &str, params: Value, pointer: &str) -> Result<Option<T>> {
        match self.request(method, params) {
            Ok(result) => Ok(result.pointer(pointer).and_then(|part| T::deserialize(part).ok())),
            Err(error) if matches!(error.kind(), io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock) => {
                Err(unavailable(
                    "Herdr",
                    format_args!("no answer within {}", humantime::format_duration(CALL_DEADLINE)),
                ))
            }
            Err(error) => {
                tracing::debug!(%error, method, "the socket did not help");
                Ok(None)
            }
        }
    }

    pub fn panes(&self, workspace: &str) -> Result<Vec<HerdrPane>> {
        let listed = self.ask("pane.list", json!({ "workspace_id": workspace }), "/panes")?;
        listed.map_or_else(|| self.query(&["pane", "list", "--workspace", workspace], "/panes"), Ok)
    }

    pub fn layout(&self, pane: &str) -> Result<TabLayout> {
        let layout = self.ask("pane.layout", json!({ "pane_id": pane }), "/layout")?;
        layout.map_or_else(|| self.query(&["pane", "layout", "--pane", pane], "/layout"), Ok)
    }

    /// Moves `pane` into the room of `target`, and says whether Herdr did.
    pub fn move_beside(&self, pane: &str, tab: &str, target: &str, split: &str) -> Result<bool> {
        let destination = json!({ "type": "tab", "tab_id": tab, "target_pane_id": target, "split": split });
        let params = json!({ "pane_id": pane, "destination": destination, "focus": false });
        let args =
            ["pane", "move", pane, "--tab", tab, "--split", split, "--target-pane", target, "--no-focus"];
        self.ask("pane.move", params, "/move_result/changed")?
            .map_or_else(|| self.query(&args, "/move_result/changed"), Ok)
    }

    pub fn resize(&self, pane: &str, direction: &str, amount: f64) -> Result<()> {
        let params = json!({ "pane_id": pane, "direction": direction, "amount": amount });
        if self.ask::<Value>("pane.resize", params, "")?.is_none() {
            self.run(&[
                "pane",
                "resize",
                "--pane",
                pane,
                "--direction",
                direction,
                "--amount",
                &format!("{amount:.4}"),
            ])?;
        }
        Ok(())
    }

    pub fn pane(&self, id: &str) -> Result<Option<HerdrPane>> {
        if let Some(pane) = self.ask("pane.get", json!({ "pane_id": id }), "/pane")? {
            return Ok(Some(pane));
        }
        match self.run_within(&["pane", "get", id], CALL_DEADLINE)? {
            Err(refusal) if refusal.code == "pane_not_found" => Ok(None),
            reply => extract(&reply?, "/pane").map(Some),
        }
    }

    fn request(&self, method: &str, params: Value) -> io::Result<Value> {
        // Written right after connecting: Herdr looks for a request once, and then only every 100 ms.
        let request = format!("{}\n", json!({ "id": "herdr-subagents", "method": method, "params": params }));
        let mut stream = UnixStream::connect(self.socket.as_ref().ok_or(io::ErrorKind::NotFound)?)?;
        stream.set_write_timeout(Some(CALL_DEADLINE))?;
        stream.write_all(request.as_bytes())?;
        stream.set_read_timeout(Some(CALL_DEADLINE))?;
        let mut line = String::new();
        BufReader::new(stream).read_line(&mut line)?;
        let reply: Value = serde_json::from_str(&line)?;
        reply.get("result").cloned().ok_or_else(|| io::Error::other(reply["error"].to_string()))
    }
}

fn extract<T: DeserializeOwned>(reply: &str, pointer: &str) -> Result<T> {
    let reply: Value = serde_json::from_str(reply).unwrap_or_default();
    T::deserialize(reply["result"].pointer(pointer).unwrap_or(&Value::Null))
        .map_err(|cause| refused("Herdr", format_args!("unexpected reply: {cause}")))
}
