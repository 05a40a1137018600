//! Any other program, started from an argv template in the settings.

use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::Value;

use super::transcript::TranscriptLine;
use super::{Feature, Invocation, InvocationContext, Runner, RunnerFacts, Style};
use crate::model::error::Result;
use crate::model::spec::RunnerMode;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

/// What may stand in a runner's `command`.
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

impl RunnerFacts for Custom<'_> {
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
}

impl Runner for Custom<'_> {
    fn style(&self) -> Style {
        match self.mode {
            RunnerMode::OneShot => Style::OneShot,
            RunnerMode::Interactive => Style::Plain,
        }
    }

    fn invocation(&self, attempt: &InvocationContext<'_>) -> Result<Invocation> {
        let InvocationContext { dir, agent, .. } = *attempt;
        let prompt_file = if self.takes("{systemPromptFile}") {
            dir.prompt_path()
        } else {
            write_joined_prompt(dir)?
        };
        let values = [
            Some(prompt_file.display().to_string()),
            Some(dir.system_prompt_path().display().to_string()),
            agent.model.clone(),
            agent.thinking.map(|level| level.to_string()),
        ];
        let templates = self.command.get(1..).unwrap_or_default();
        let mut invocation = Invocation {
            args: fill_all(templates, &values),
            ..Invocation::default()
        };
        if self.mode == RunnerMode::OneShot {
            invocation.stdin = Some(prompt_file);
        }
        Ok(invocation)
    }

    fn read_line(&self, _line: &Value) -> TranscriptLine {
        TranscriptLine::default()
    }
}

/// The value of each of [`PLACEHOLDERS`], in their order.
type PlaceholderValues = [Option<String>; PLACEHOLDERS.len()];

/// For a program with no place for a system prompt, writes a file that has it in front of the task.
fn write_joined_prompt(dir: &AttemptDir) -> Result<PathBuf> {
    let system_prompt = files::read_text(&dir.system_prompt_path())?.unwrap_or_default();
    let task = files::read_text(&dir.prompt_path())?.unwrap_or_default();
    let joined = format!("{system_prompt}\n---\n\n{task}");
    files::write(&dir.input_path(), joined.as_bytes(), Durability::Cached)?;
    Ok(dir.input_path())
}

/// Fills in each argument, and leaves out those whose value is missing.
fn fill_all(templates: &[String], values: &PlaceholderValues) -> Vec<OsString> {
    let mut args: Vec<OsString> = Vec::new();
    for template in templates {
        if let Some(filled) = fill(template, values) {
            args.push(filled.into());
        } else if PLACEHOLDERS.contains(&template.as_str()) {
            // In `--model {model}` with no model, the flag goes too.
            args.pop_if(|flag| flag.as_encoded_bytes().starts_with(b"-"));
        }
    }
    args
}

/// Fills `template` in one pass, so that a value which looks like a placeholder stays as it is.
/// Returns `None` if it needs a value that is missing.
fn fill(template: &str, values: &PlaceholderValues) -> Option<String> {
    let mut filled = String::new();
    let mut rest = template;
    while let Some(next) = rest.chars().next() {
        if let Some(index) = PLACEHOLDERS.iter().position(|name| rest.starts_with(name)) {
            filled.push_str(values[index].as_ref()?);
            rest = &rest[PLACEHOLDERS[index].len()..];
        } else {
            filled.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    Some(filled)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::spec::RunnerSpec;
    use crate::runner::samples::SampleAttempt;

    fn attempt(command: &str, mode: RunnerMode) -> SampleAttempt {
        let command = command.split(' ').map(str::to_owned).collect();
        SampleAttempt::new(RunnerSpec::Custom {
            name: "own".into(),
            command,
            mode,
        })
    }

    #[test]
    fn an_argument_without_a_value_is_left_out_with_its_flag() {
        let command = "own -v --level={thinking} --model {model} go {model}";
        assert_eq!(
            attempt(command, RunnerMode::OneShot).invocation().args,
            ["-v", "go"]
        );
    }

    #[test]
    fn a_value_is_not_filled_in_again() {
        let mut attempt = attempt("own é{model}/{model}", RunnerMode::OneShot);
        attempt.agent().model = Some("{thinking}".into());
        assert_eq!(attempt.invocation().args, ["é{thinking}/{thinking}"]);
    }

    #[test]
    fn the_system_prompt_goes_in_front_unless_it_has_a_place() {
        let cases = [
            ("own", "Be brief.\n---\n\nLook around."),
            ("own {systemPromptFile}", "Look around."),
        ];
        for (command, expected) in cases {
            let attempt = attempt(command, RunnerMode::OneShot);
            let input = std::fs::read_to_string(attempt.invocation().stdin.unwrap());
            assert_eq!(input.unwrap(), expected);
        }
    }
}
