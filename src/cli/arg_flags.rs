//! The flags that give a run its arguments.

use serde_json::Value;

use crate::model::error::{Code, Error, Result};
use crate::model::template::Args;
use crate::model::text::quoted;

#[derive(clap::Args)]
pub struct ArgFlags {
    /// A text for {{args.KEY}}, or for a script's `args`
    #[arg(long = "arg", value_name = "KEY=VALUE")]
    texts: Vec<String>,
    /// Like --arg, for any JSON value
    #[arg(long = "arg-json", value_name = "KEY=JSON")]
    json_values: Vec<String>,
}

impl ArgFlags {
    pub fn parse(&self) -> Result<Args> {
        let mut args = Args::new();
        for pair in &self.texts {
            let (key, text) = split("--arg", pair)?;
            insert(&mut args, key, text.into())?;
        }
        for pair in &self.json_values {
            let (key, json) = split("--arg-json", pair)?;
            let value = serde_json::from_str(json).map_err(|fault| {
                let message = format!("--arg-json {} is not JSON: {fault}", quoted(key));
                Error::new(Code::Usage, message).hint("for plain text, use `--arg`")
            })?;
            insert(&mut args, key, value)?;
        }
        Ok(args)
    }
}

fn split<'a>(flag: &str, pair: &'a str) -> Result<(&'a str, &'a str)> {
    let parts = pair.split_once('=').filter(|(key, _)| !key.is_empty());
    parts.ok_or_else(|| {
        let message = format!("{flag} {} has no key and value", quoted(pair));
        Error::new(Code::Usage, message).hint(format!("write `{flag} KEY=VALUE`"))
    })
}

fn insert(args: &mut Args, key: &str, value: Value) -> Result<()> {
    if args.insert(key.to_owned(), value).is_none() {
        return Ok(());
    }
    let message = format!("--arg {} is given twice", quoted(key));
    Err(Error::new(Code::Usage, message).hint("keep one of them"))
}
