//! `notification show`, written to a file for tests to read.

use std::fs::File;
use std::io::Write;

use serde_json::json;

use crate::failure::{Failure, Reply};
use crate::grammar::Command;
use crate::paths;

pub fn show(command: &Command) -> Reply {
    let body = command.value("--body");
    let sound = command.value("--sound");
    let entry = json!({"title": command.target(), "body": body, "sound": sound});
    let log = File::options()
        .create(true)
        .append(true)
        .open(paths::notifications());
    log.and_then(|mut log| log.write_all(format!("{entry}\n").as_bytes()))
        .map_err(|error| Failure::new("stand_in_failed", error))?;
    // What Herdr answers with its default settings.
    Ok(json!({"type": "notification_show", "shown": false, "reason": "disabled"}))
}
