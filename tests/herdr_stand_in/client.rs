//! The command line: sends one command to the server and prints the reply.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use serde_json::{Value, json};

use crate::failure::Failure;
use crate::grammar::Command;
use crate::{paths, server};

const SILENT_ON_SUCCESS: &[&str] = &[
    "server stop",
    "pane run",
    "pane send-text",
    "pane send-keys",
    "pane report-agent",
    "pane release-agent",
    "pane report-metadata",
];

pub fn run(args: &[String]) -> io::Result<ExitCode> {
    let command = match Command::parse(args, std::env::var("HERDR_PANE_ID").ok()) {
        Ok(command) => command,
        Err(problem) => {
            eprintln!("{problem}");
            return Ok(ExitCode::from(2));
        }
    };
    let is_silent = SILENT_ON_SUCCESS.contains(&command.name.as_str());
    let id = if is_silent {
        "cli:request".into()
    } else {
        format!("cli:{}", command.name.replace(' ', ":"))
    };
    let reply = send(&id, &command)?;
    if reply.get("error").is_some() {
        eprintln!("{reply}");
        return Ok(ExitCode::FAILURE);
    }
    if let Some(text) = reply["result"]["read"]["text"].as_str() {
        write!(io::stdout(), "{text}")?;
    } else if !is_silent {
        writeln!(io::stdout(), "{reply}")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn send(id: &str, command: &Command) -> io::Result<Value> {
    let socket = paths::socket();
    let Ok(mut stream) = UnixStream::connect(&socket) else {
        let message = format!(
            "no herdr server is running at {}; run `herdr` to start or attach it",
            socket.display()
        );
        return Ok(json!({"id": id, "error": Failure::new("server_not_running", message)}));
    };
    let request = json!({"id": id, "method": server::COMMAND_METHOD, "params": command});
    stream.write_all(format!("{request}\n").as_bytes())?;
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    let mut reply: Value = serde_json::from_str(&line)?;
    reply.sort_all_objects();
    Ok(reply)
}
