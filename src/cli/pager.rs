//! Shows long text through the user's pager, as Git does.

use std::io::Write;
use std::process::{Command, Stdio};

use nix::sys::signal::{SigSet, Signal};

use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::text::quoted;

/// What Git gives pagers unless the user has set it. With these, `less` shows colours and leaves at
/// once if the text fits on the screen.
const DEFAULTS: [(&str, &str); 2] = [("LESS", "FRX"), ("LV", "-c")];

/// A shell's exit codes for a program that it cannot run or cannot find.
const NOT_STARTED: [i32; 2] = [126, 127];

/// Feeds `text` to the shell line `pager`, and returns once the user has left it.
/// Fails if it could not be started, in which case nothing was shown.
pub fn show(pager: &str, text: &str) -> Result<()> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", pager]).stdin(Stdio::piped());
    for (name, value) in DEFAULTS {
        if std::env::var_os(name).is_none() {
            command.env(name, value);
        }
    }
    let mut child = command.spawn().during("start the pager")?;
    // Ctrl-C is the pager's to handle. If it ended us, the shell and the pager would share the terminal.
    let _ = SigSet::from(Signal::SIGINT).thread_block();
    if let Some(mut input) = child.stdin.take() {
        // The user may leave before the end.
        let _ = input.write_all(text.as_bytes());
    }
    let status = child.wait().during("wait for the pager")?;
    if status
        .code()
        .is_some_and(|code| NOT_STARTED.contains(&code))
    {
        let message = format!("cannot start Git's pager, {}", quoted(pager));
        return Err(Error::new(Code::ProgramMissing, message));
    }
    Ok(())
}
