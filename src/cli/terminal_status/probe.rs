//! Asks the user's terminal whether it reads status reports.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex};

use crate::process::program_status::{INTRODUCER, QUERY};

/// "What are you?" Every terminal answers this, so its answer shows that none to our query will come.
const IDENTITY_QUERY: &str = "\x1b[c";
const IDENTITY_REPLY_START: &str = "\x1b[?";
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// The modes of a terminal from which no program is reading single keys.
const LINE_MODES: LocalModes = LocalModes::ICANON.union(LocalModes::ECHO);

/// The terminal is asked at most once, and not at all if its reply could disturb anyone.
pub fn terminal_reads_reports() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| {
        let may_ask = io::stderr().is_terminal() && !console::is_dumb() && !is_in_a_pipeline();
        may_ask && ask().unwrap_or(false)
    })
}

/// The next program in a pipeline may be a pager, which would take the reply for keys.
fn is_in_a_pipeline() -> bool {
    let stdout = io::stdout().as_fd().try_clone_to_owned().map(File::from);
    let metadata = stdout.and_then(|stdout| stdout.metadata());
    metadata.is_ok_and(|metadata| metadata.file_type().is_fifo())
}

fn ask() -> io::Result<bool> {
    let keyboard = File::open("/dev/tty")?;
    let usual = termios::tcgetattr(&keyboard)?;
    // A job in the background would be stopped for changing the terminal's modes.
    let is_in_foreground = termios::tcgetpgrp(&keyboard)? == rustix::process::getpgrp();
    if !is_in_foreground || !usual.local_modes.contains(LINE_MODES) {
        return Ok(false);
    }
    let mut unbuffered = usual.clone();
    unbuffered.local_modes.remove(LINE_MODES);
    // A read then gives up after a tenth of a second.
    unbuffered.special_codes[SpecialCodeIndex::VMIN] = 0;
    unbuffered.special_codes[SpecialCodeIndex::VTIME] = 1;
    termios::tcsetattr(&keyboard, OptionalActions::Now, &unbuffered)?;
    let replies = exchange(&keyboard);
    termios::tcsetattr(&keyboard, OptionalActions::Now, &usual)?;
    Ok(replies?.contains(&format!("{INTRODUCER}?")))
}

/// Sends both queries, and returns what came back.
fn exchange(mut keyboard: &File) -> io::Result<String> {
    let mut replies = String::new();
    // What the user has typed ahead stands in front of any reply, and belongs to their shell.
    if rustix::io::ioctl_fionread(keyboard)? > 0 {
        return Ok(replies);
    }
    io::stderr().write_all(format!("{QUERY}{IDENTITY_QUERY}").as_bytes())?;
    let deadline = Instant::now() + LONGEST_WAIT;
    while !ends_with_identity(&replies) && Instant::now() < deadline {
        // One byte at a time, so that nothing which follows the replies is taken.
        let mut byte = [0];
        if keyboard.read(&mut byte)? == 1 {
            replies.push(char::from(byte[0]));
        }
    }
    Ok(replies)
}

fn ends_with_identity(replies: &str) -> bool {
    replies.ends_with('c') && replies.contains(IDENTITY_REPLY_START)
}
