//! Reads an agent's own settings, which are JSON with comments.

use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use serde_json::Value;

use crate::model::error::{Code, Error, Result};
use crate::store::files;

/// `None` unless `text` is an object.
pub fn parse(text: &str) -> Option<Value> {
    let settings = jsonc_parser::parse_to_serde_value(text, &ParseOptions::default());
    settings.ok().filter(Value::is_object)
}

/// A file that is missing or cannot be read sets nothing. The agent tells the user of a broken one.
pub fn read(path: &Path) -> Value {
    let text = files::read_text(path).ok().flatten();
    text.as_deref().and_then(parse).unwrap_or_default()
}

/// Fails, and names the file, if the settings at one of `paths` would keep the agent from calling our hooks.
pub fn check_hooks_are_on<'a>(
    paths: impl IntoIterator<Item = &'a PathBuf>,
    turns_them_off: fn(&Value) -> bool,
) -> Result<()> {
    let mut paths = paths.into_iter();
    let Some(path) = paths.find(|path| turns_them_off(&read(path))) else {
        return Ok(());
    };
    let message = format!(
        "{} turns off hooks, and the task needs ours",
        path.display()
    );
    Err(Error::new(Code::InvalidInput, message)
        .hint("turn them on there, or choose another runner"))
}
