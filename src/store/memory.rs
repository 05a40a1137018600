//! Reads a persona's memory, and adds notes to it.

use std::fs::{self, File};
use std::io::Write;

use chrono::Local;
use itertools::Itertools;

use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::limits;
use crate::model::memory::{self, BYTES_SHOWN, LINES_SHOWN, Memory};
use crate::store::files;

/// The lines that an agent is shown. They are empty while there is no file.
pub fn recall(memory: &Memory) -> Result<String> {
    let mut text = read(memory)?.lines().take(LINES_SHOWN).join("\n");
    text.truncate(text.floor_char_boundary(BYTES_SHOWN));
    Ok(text)
}

/// Appends the notes that are new. Returns whether the file is now longer than what agents are shown.
pub fn add_notes(memory: &Memory, notes: &[String]) -> Result<bool> {
    check_has_no_link(memory)?;
    let path = memory.path();
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).at("create", folder)?;
    }
    let opened = File::options().create(true).append(true).open(&path);
    let mut file = opened.at("write", &path)?;
    file.lock().at("lock", &path)?;
    let existing = read(memory)?;
    let today = Local::now().date_naive().to_string();
    let added = memory::addition(&existing, notes, &today);
    file.write_all(added.as_bytes()).at("write", &path)?;
    file.sync_all().at("write", &path)?;
    let whole = existing + &added;
    Ok(whole.lines().count() > LINES_SHOWN || whole.len() > BYTES_SHOWN)
}

fn read(memory: &Memory) -> Result<String> {
    check_has_no_link(memory)?;
    let path = memory.path();
    if !path.exists() {
        return Ok(String::new());
    }
    let Some(bytes) = files::read_plain(&path, limits::RESULT)? else {
        let limit = limits::size(limits::RESULT);
        let message = format!("{} is over the limit of {limit}", path.display());
        return Err(Error::new(Code::InvalidInput, message));
    };
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// A repository can hold a link to any file of the user's, which would then be sent to a model and written to.
fn check_has_no_link(memory: &Memory) -> Result<()> {
    let mut paths = memory
        .file
        .ancestors()
        .filter(|part| part.file_name().is_some());
    let Some(link) = paths.find(|part| memory.root.join(part).is_symlink()) else {
        return Ok(());
    };
    let link = memory.root.join(link);
    let message = format!(
        "{} is a symbolic link, which could lead anywhere",
        link.display()
    );
    Err(Error::new(Code::Forbidden, message))
}
