//! A stand-in for Herdr 0.8.2, for testing where the real one is not installed.
//!
//! It runs real processes on real terminals and answers as Herdr does, but only the commands listed in
//! `grammar`; anything else is an error. It differs on purpose in five ways:
//! - agents are known only through `pane report-agent`, never detected;
//! - terminals follow the layout, as they do in Herdr only while a client is attached;
//! - the layout is saved at once, where Herdr waits five seconds;
//! - a live handoff renews the terminals' ids, but the same process goes on serving;
//! - notifications are appended to `$HOME/notifications.jsonl`.

mod agent;
mod client;
mod commands;
mod failure;
mod grammar;
mod launch;
mod layout;
mod lifecycle;
mod methods;
mod paths;
mod screen;
mod server;
mod session;
mod teardown;
mod terminal;
mod views;

use std::process::ExitCode;

const VERSION: &str = "0.8.2";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match args.as_slice() {
        [only] if only == "--version" => {
            println!("herdr {VERSION}");
            Ok(ExitCode::SUCCESS)
        }
        [only] if only == "server" => server::serve(),
        _ => client::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
