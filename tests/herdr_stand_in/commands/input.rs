//! Typing into a pane.

use super::ok;
use crate::failure::{Failure, Reply};
use crate::grammar::Command;
use crate::session::Session;

pub fn run(session: &Session, command: &Command) -> Reply {
    let terminal = session.terminal(command.target())?;
    let line = command.text();
    let is_pasted = terminal.screen().wants_bracketed_paste();
    terminal.type_text(if is_pasted {
        format!("\x1b[200~{line}\x1b[201~\r")
    } else {
        format!("{line}\r")
    });
    ok()
}

pub fn send_text(session: &Session, command: &Command) -> Reply {
    session
        .terminal(command.target())?
        .type_text(command.text());
    ok()
}

pub fn send_keys(session: &Session, command: &Command) -> Reply {
    let terminal = session.terminal(command.target())?;
    let keys = command.words[1..].iter().map(|key| {
        encode(key).ok_or_else(|| Failure::new("invalid_key", format!("unsupported key {key}")))
    });
    terminal.type_text(keys.collect::<Result<_, _>>()?);
    ok()
}

fn encode(key: &str) -> Option<String> {
    let name = key.to_lowercase();
    if let Some(&[letter @ b'a'..=b'z']) = name.strip_prefix("ctrl+").map(str::as_bytes) {
        return Some(char::from(letter - b'a' + 1).to_string());
    }
    let bytes = match name.as_str() {
        "enter" | "return" => "\r",
        "esc" | "escape" => "\x1b",
        "tab" => "\t",
        "space" => " ",
        "backspace" => "\x7f",
        "up" => "\x1b[A",
        "down" => "\x1b[B",
        "right" => "\x1b[C",
        "left" => "\x1b[D",
        "c-c" => "\x03",
        _ if key.chars().count() == 1 => key,
        _ => return None,
    };
    Some(bytes.to_owned())
}
