//! The baseline: an interactive Pi on a terminal, with nothing of ours around it.

use std::fs::File;
use std::io::{Read, Write};
use std::time::Instant;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::Signal;

use crate::support::model::Step;
use crate::support::process;
use crate::support::sandbox::Sandbox;

const ANSWER: &str = "TURN-IS-OVER";
/// Pi asks what its terminal is. Left without an answer, it might wait, which would make our figure look better than it is.
const TERMINAL_QUERY: &str = "\x1b[c";
const TERMINAL_REPLY: &str = "\x1b[?62c";

/// The least that lets a Pi hand in a result: an extension with one tool, which writes a file.
const REPORTER: &str = include_str!("reporter.ts");

/// Runs Pi until it shows an answer in prose, and returns the seconds until its request.
pub fn answering(sandbox: &Sandbox) -> f64 {
    one_step(sandbox, Step::say(ANSWER), &[])
}

pub fn install_reporter(sandbox: &Sandbox) -> String {
    sandbox
        .write(sandbox.root().join("reporter.ts"), REPORTER)
        .to_str()
        .unwrap()
        .into()
}

/// Runs Pi until it shows that its report is in.
pub fn reporting(sandbox: &Sandbox, reporter: &str) {
    one_step(sandbox, super::report(), &["--extension", reporter]);
}

fn one_step(sandbox: &Sandbox, step: Step, args: &[&str]) -> f64 {
    let prompt = format!("BARE-{}", uuid::Uuid::new_v4());
    sandbox.model.script(&prompt, [step]);
    let size = Winsize {
        ws_row: 40,
        ws_col: 120,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    let terminal = openpty(&size, None).unwrap();
    for end in [&terminal.master, &terminal.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
    }
    let end = || terminal.slave.try_clone().unwrap();
    let started = Instant::now();
    // Told that it is in tmux, Pi would spend time on asking tmux questions.
    let mut pi = sandbox
        .program("pi")
        .env_remove("TMUX")
        .arg("--no-extensions")
        .args(args)
        .arg(&prompt)
        .stdin(end())
        .stdout(end())
        .stderr(end())
        .spawn()
        .unwrap();
    drop(terminal.slave);

    let mut master = File::from(terminal.master);
    read_until_answered(&mut master);
    process::send(pi.id(), Signal::SIGTERM);
    // Its last output must be read, or it could not finish writing it.
    std::thread::spawn(move || std::io::copy(&mut master, &mut std::io::sink()));
    pi.wait().unwrap();
    (sandbox.wait_for_request(&prompt, 1).at - started).as_secs_f64()
}

fn read_until_answered(master: &mut File) {
    let mut shown = String::new();
    let mut chunk = [0; 16 * 1024];
    let mut replies = 0;
    while !shown.contains(ANSWER) {
        let length = master.read(&mut chunk).unwrap_or(0);
        assert!(
            length > 0,
            "Pi ended before it answered:\n{}",
            shown.escape_debug()
        );
        shown += &String::from_utf8_lossy(&chunk[..length]);
        let queries = shown.matches(TERMINAL_QUERY).count();
        master
            .write_all(TERMINAL_REPLY.repeat(queries - replies).as_bytes())
            .unwrap();
        replies = queries;
    }
}
