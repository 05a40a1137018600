//! The `runners` setting: other programs, and extra arguments for the built-in runners.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::fields::{At, Reader, fields, value};
use crate::model::error::Problem;
use crate::model::runners::{BUILT_IN, BuiltInRunner};
use crate::model::spec::{RunnerMode, RunnerSpec};
use crate::model::text::quoted;
use crate::model::words::Word;
use crate::runner;
use crate::runner::custom::template::{
    CommandTemplate, RunnerPlaceholder, UnfilledName, nearest_placeholder,
};

fields! {
    RunnerFields {
        command: Vec<String> = "command" | "argv",
        mode: RunnerMode = "mode",
        args: Vec<String> = "args",
    }
}

/// The runners that exist with no settings, by name.
pub fn built_in() -> BTreeMap<String, RunnerSpec> {
    BUILT_IN
        .iter()
        .map(|runner| (runner.name.to_owned(), (runner.spec)(Vec::new())))
        .collect()
}

/// Reads one entry of the setting. If it is wrong, the problem goes to `reader` and `None` is returned.
pub fn define(name: &str, entry: &At<RunnerFields>, reader: &mut Reader) -> Option<RunnerSpec> {
    let defined = match BuiltInRunner::named(name) {
        Some(runner) if runner.can_be_replaced && is_custom(name, &entry.value) => {
            define_custom(name, &entry.value)
        }
        Some(runner) => extend_built_in(runner, &entry.value),
        None => define_custom(name, &entry.value),
    };
    match defined {
        Ok(runner) => Some(runner),
        Err(fault) => {
            let message = format!("the runner {} {}", quoted(name), fault.complaint);
            reader.problem(entry.line, message).hint(&fault.hint);
            None
        }
    }
}

/// A warning for each thing in a runner's command that looks like a placeholder and is not filled in.
/// The runner is defined at `line` of `file`.
pub fn placeholder_warnings(runner: &RunnerSpec, file: &str, line: usize) -> Vec<Problem> {
    let RunnerSpec::Custom { name, command, .. } = runner else {
        return Vec::new();
    };
    let mut warnings = Vec::new();
    for unfilled in CommandTemplate::new(command).unfilled_names() {
        let fault = describe_unfilled(&unfilled);
        let message = format!("the runner {} {}", quoted(name), fault.complaint);
        if warnings
            .iter()
            .all(|known: &Problem| known.message != message)
        {
            let warning = warnings.push_mut(Problem::new(file, Some(line), message));
            warning.hint(fault.hint);
        }
    }
    warnings
}

fn describe_unfilled(unfilled: &UnfilledName<'_>) -> RunnerFault {
    match unfilled {
        UnfilledName::Unknown(name) => {
            let all = RunnerPlaceholder::ALL.iter();
            let all = all.map(|known| format!("{{{known}}}")).join(", ");
            let guess = nearest_placeholder(name).map(|near| format!("did you mean {{{near}}}? "));
            RunnerFault {
                complaint: format!(
                    "gets {} as it is, since that is no placeholder",
                    quoted(&format!("{{{name}}}"))
                ),
                hint: format!("{}the placeholders are: {all}", guess.unwrap_or_default()),
            }
        }
        UnfilledName::TextInScript(placeholder) => RunnerFault {
            complaint: format!(
                "has {{{placeholder}}} in a script, where it is not filled in, since the text would run as code"
            ),
            hint: format!(
                r#"pass it after the script, as in ["sh", "-c", "agent \"$1\"", "sh", "{{{placeholder}}}"]"#
            ),
        },
    }
}

/// What is wrong with an entry. The complaint follows the runner's name in a sentence.
struct RunnerFault {
    complaint: String,
    hint: String,
}

/// True if the entry describes a program of its own. One with only `args` does if they hold the place of a prompt.
fn is_custom(name: &str, fields: &RunnerFields) -> bool {
    fields.command.is_some() || fields.mode.is_some() || define_custom(name, fields).is_ok()
}

fn extend_built_in(
    runner: &BuiltInRunner,
    fields: &RunnerFields,
) -> Result<RunnerSpec, RunnerFault> {
    if runner.takes_args && fields.command.is_none() && fields.mode.is_none() {
        let spec = (runner.spec)(value(&fields.args).unwrap_or_default());
        let Some(argument) = runner::of(&spec).conflicting_argument() else {
            return Ok(spec);
        };
        return Err(RunnerFault {
            complaint: format!("cannot take {}, which would displace the hooks or tools that a task needs", quoted(&argument)),
            hint: "remove it from \"args\"; hooks and MCP servers in the program's own settings work beside ours".into(),
        });
    }
    let taking_args: Vec<_> = BUILT_IN
        .iter()
        .filter(|runner| runner.takes_args && !runner.can_be_replaced)
        .map(|runner| runner.name)
        .collect();
    Err(RunnerFault {
        complaint: "is built in".into(),
        hint: format!(
            "give yours another name; {} take only \"args\"",
            taking_args.join(" and ")
        ),
    })
}

fn define_custom(name: &str, fields: &RunnerFields) -> Result<RunnerSpec, RunnerFault> {
    let mode = value(&fields.mode).unwrap_or(RunnerMode::Interactive);
    let mut command = value(&fields.command).unwrap_or_default();
    command.extend(value(&fields.args).unwrap_or_default());

    let has_program = command
        .first()
        .is_some_and(|program| !program.trim().is_empty());
    if !has_program {
        return Err(RunnerFault {
            complaint: "has no command".into(),
            hint: r#"give it "command": ["program", "{promptFile}"]"#.into(),
        });
    }
    let template = CommandTemplate::new(&command);
    let takes_prompt =
        template.takes(RunnerPlaceholder::Prompt) || template.takes(RunnerPlaceholder::PromptFile);
    if mode == RunnerMode::Interactive && !takes_prompt {
        let in_script = UnfilledName::TextInScript(RunnerPlaceholder::Prompt);
        if template.unfilled_names().contains(&in_script) {
            return Err(describe_unfilled(&in_script));
        }
        return Err(RunnerFault {
            complaint: "would never get its prompt".into(),
            hint: r#"put {promptFile} or {prompt} in its command, or make it "mode": "one-shot""#
                .into(),
        });
    }
    Ok(RunnerSpec::Custom {
        name: name.into(),
        command,
        mode,
    })
}
