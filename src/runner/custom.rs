//! Any other program, started from an argv template in the settings.

use std::ffi::OsString;

use serde_json::Value;

use super::transcript::Record;
use super::{Feature, Invocation, InvocationContext, Runner, Style};
use crate::model::error::Result;
use crate::model::spec::RunnerMode;
use crate::store::files::{self, Durability};

pub const PLACEHOLDERS: [&str; 4] = [
    "{promptFile}",
    "{systemPromptFile}",
    "{model}",
    "{thinking}",
];

pub struct Custom<'a> {
    pub command: &'a [String],
    pub mode: RunnerMode,
}

impl Custom<'_> {
    fn takes(&self, placeholder: &str) -> bool {
        self.command.iter().any(|item| item.contains(placeholder))
    }
}

impl Runner for Custom<'_> {
    fn program(&self) -> &str {
        self.command.first().map_or("", String::as_str)
    }

    fn install_hint(&self) -> String {
        "install it, or correct its entry under `runners` in the settings".into()
    }

    fn supports(&self, feature: Feature) -> bool {
        match feature {
            Feature::Model => self.takes("{model}"),
            Feature::Thinking(_) => self.takes("{thinking}"),
            _ => false,
        }
    }

    fn style(&self) -> Style {
        if self.mode == RunnerMode::OneShot {
            Style::OneShot
        } else {
            Style::Plain
        }
    }

    fn invocation(
        &self,
        &InvocationContext { dir, agent, .. }: &InvocationContext<'_>,
    ) -> Result<Invocation> {
        let mut prompt = dir.prompt_path();
        if !self.takes("{systemPromptFile}") {
            // With no place for a system prompt, the persona goes in front of the task.
            let [system, task] =
                [dir.system_prompt_path(), prompt].map(|path| files::read_text(&path));
            prompt = dir.input_path();
            let joined = format!(
                "{}\n---\n\n{}",
                system?.unwrap_or_default(),
                task?.unwrap_or_default()
            );
            files::write(&prompt, joined.as_bytes(), Durability::Cached)?;
        }
        let paths =
            [&prompt, &dir.system_prompt_path()].map(|path| Some(path.display().to_string()));
        let values: Vec<_> = paths
            .into_iter()
            .chain([
                agent.model.clone(),
                agent.thinking.map(|level| level.to_string()),
            ])
            .collect();
        let mut args: Vec<OsString> = Vec::new();
        for item in self.command.iter().skip(1) {
            match fill(item, &values) {
                Some(filled) => args.push(filled.into()),
                // `--model {model}` with no model: the flag goes too.
                None if PLACEHOLDERS.contains(&item.as_str()) => {
                    _ = args.pop_if(|flag| flag.as_encoded_bytes().starts_with(b"-"))
                }
                None => {}
            }
        }
        Ok(Invocation {
            args,
            env: Vec::new(),
            stdin: (self.mode == RunnerMode::OneShot).then_some(prompt),
        })
    }

    fn read_line(&self, _line: &Value) -> Record {
        Record::default()
    }
}

/// Fills `item` in one pass. `None` if it needs a value that there is not.
fn fill(item: &str, values: &[Option<String>]) -> Option<String> {
    let found = PLACEHOLDERS
        .iter()
        .zip(values)
        .filter_map(|(name, value)| Some((item.find(name)?, name, value)));
    let Some((at, name, value)) = found.min() else {
        return Some(item.into());
    };
    Some(format!(
        "{}{}{}",
        &item[..at],
        value.as_ref()?,
        fill(&item[at + name.len()..], values)?
    ))
}
