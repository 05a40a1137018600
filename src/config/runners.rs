//! The `runners` setting: other programs, and extra arguments for Claude Code and Codex.

use std::collections::BTreeMap;

use super::fields::{At, Reader, fields, value};
use crate::model::spec::{RunnerMode, RunnerSpec};
use crate::model::text::quoted;
use crate::runner::PLACEHOLDERS;

fields! {
    RunnerFields {
        command: Vec<String> = "command" | "argv",
        mode: RunnerMode = "mode",
        args: Vec<String> = "args",
    }
}

pub fn built_in() -> BTreeMap<String, RunnerSpec> {
    let runners = [
        RunnerSpec::Pi,
        RunnerSpec::Claude { args: Vec::new() },
        RunnerSpec::Codex { args: Vec::new() },
    ];
    runners
        .into_iter()
        .map(|runner| (runner.name().to_owned(), runner))
        .collect()
}

pub fn define(
    name: &str,
    At {
        value: fields,
        line,
    }: &At<RunnerFields>,
    reader: &mut Reader,
) -> Option<RunnerSpec> {
    let mut refuse = |complaint: &str, hint: &str| {
        reader
            .problem(*line, format!("the runner {} {complaint}", quoted(name)))
            .hint(hint);
        None
    };
    let args = value(&fields.args).unwrap_or_default();
    let (command, mode) = match (name, value(&fields.command), value(&fields.mode)) {
        ("claude", None, None) => return Some(RunnerSpec::Claude { args }),
        ("codex", None, None) => return Some(RunnerSpec::Codex { args }),
        ("pi" | "claude" | "codex", ..) => {
            return refuse(
                "is built in",
                "give yours another name; claude and codex take only \"args\"",
            );
        }
        (_, command, mode) => (
            command.unwrap_or_default(),
            mode.unwrap_or(RunnerMode::Interactive),
        ),
    };
    // Task files write placeholders with two braces, so people will here too.
    let one_brace = |item: String| {
        PLACEHOLDERS.iter().fold(item, |item, name| {
            item.replace(&format!("{{{name}}}"), name)
        })
    };
    let command: Vec<String> = command.into_iter().chain(args).map(one_brace).collect();
    if command
        .first()
        .is_none_or(|program| program.trim().is_empty())
    {
        refuse(
            "has no command",
            r#"give it "command": ["program", "{promptFile}"]"#,
        )
    } else if mode == RunnerMode::Interactive
        && !command.iter().any(|item| item.contains("{promptFile}"))
    {
        refuse(
            "would never get its prompt",
            r#"put {promptFile} in its command, or make it "mode": "one-shot""#,
        )
    } else {
        Some(RunnerSpec::Custom {
            name: name.into(),
            command,
            mode,
        })
    }
}
