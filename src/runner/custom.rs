//! Any other program, started from an argv template in the settings.

pub mod template;

use std::path::PathBuf;

use serde_json::{Value, json};

use self::template::{CommandTemplate, RunnerPlaceholder};
use super::transcript::TranscriptLine;
use super::{
    Feature, Invocation, InvocationContext, Runner, RunnerFacts, Style, TOOL_SERVER,
    TOOL_TIMEOUT_SECONDS,
};
use crate::model::error::{Code, Error, Result};
use crate::model::spec::RunnerMode;
use crate::model::{limits, vars};
use crate::store::files::{self, Durability};

/// Linux starts no program with an argument of this many bytes or more.
const ARGUMENT_LIMIT: usize = 128 * 1024;
/// What to do about a text that cannot be an argument.
pub const USE_FILES_HINT: &str = "give the runner {promptFile} and {systemPromptFile}, or put the material in a file and name it in the prompt";

pub struct Custom<'a> {
    pub command: &'a [String],
    pub mode: RunnerMode,
}

impl Custom<'_> {
    fn takes(&self, placeholder: RunnerPlaceholder) -> bool {
        CommandTemplate::new(self.command).takes(placeholder)
    }

    /// True if a prompt goes into its arguments as text.
    pub fn takes_text(&self) -> bool {
        self.takes(RunnerPlaceholder::Prompt) || self.takes(RunnerPlaceholder::SystemPrompt)
    }

    fn has_place_for_system_prompt(&self) -> bool {
        self.takes(RunnerPlaceholder::SystemPrompt)
            || self.takes(RunnerPlaceholder::SystemPromptFile)
    }

    /// What the program gets as its prompt. If the system prompt has no place, it goes in front.
    fn whole_prompt(&self, system_prompt: &str, task: &str) -> String {
        if self.has_place_for_system_prompt() {
            return task.to_owned();
        }
        format!("{system_prompt}\n---\n\n{task}")
    }

    /// Why these texts cannot be passed as the command asks, in words that follow "the runner".
    pub fn argument_fault(&self, system_prompt: &str, task: &str) -> Option<String> {
        let prompt = self.whole_prompt(system_prompt, task);
        let value_of = |placeholder| match placeholder {
            RunnerPlaceholder::Prompt => Some(prompt.clone()),
            RunnerPlaceholder::SystemPrompt => Some(system_prompt.to_owned()),
            _ => Some(String::new()),
        };
        fault_in(&CommandTemplate::new(self.command).fill(value_of))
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
            Feature::Model => self.takes(RunnerPlaceholder::Model),
            Feature::Thinking(_) => self.takes(RunnerPlaceholder::Thinking),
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

    fn has_our_tools(&self) -> bool {
        self.takes(RunnerPlaceholder::McpConfigFile)
    }

    fn invocation(&self, attempt: &InvocationContext<'_>) -> Result<Invocation> {
        let InvocationContext { dir, agent, .. } = *attempt;
        let system_prompt = files::read_text(&dir.system_prompt_path())?.unwrap_or_default();
        let task = files::read_text(&dir.prompt_path())?.unwrap_or_default();
        let prompt = self.whole_prompt(&system_prompt, &task);
        let mut prompt_file = dir.prompt_path();
        if !self.has_place_for_system_prompt() {
            prompt_file = dir.input_path();
            files::write(&prompt_file, prompt.as_bytes(), Durability::Cached)?;
        }
        let mut mcp_config_file = PathBuf::new();
        if self.has_our_tools() {
            mcp_config_file = write_mcp_config(attempt)?;
        }

        let args = CommandTemplate::new(self.command).fill(|placeholder| match placeholder {
            RunnerPlaceholder::Prompt => Some(prompt.clone()),
            RunnerPlaceholder::PromptFile => Some(prompt_file.display().to_string()),
            RunnerPlaceholder::SystemPrompt => Some(system_prompt.clone()),
            RunnerPlaceholder::SystemPromptFile => {
                Some(dir.system_prompt_path().display().to_string())
            }
            RunnerPlaceholder::McpConfigFile => Some(mcp_config_file.display().to_string()),
            RunnerPlaceholder::Model => agent.model.clone(),
            RunnerPlaceholder::Thinking => agent.thinking.map(|level| level.to_string()),
        });
        // The results of other tasks can make a prompt too long after the run has been checked.
        if let Some(fault) = fault_in(&args) {
            let message = format!("the runner {fault}; {USE_FILES_HINT}");
            return Err(Error::new(Code::InvalidInput, message));
        }

        let mut invocation = Invocation {
            args: args.into_iter().map(Into::into).collect(),
            ..Invocation::default()
        };
        match self.mode {
            // Agents add what they find on stdin to the prompt in their arguments.
            RunnerMode::OneShot if self.takes(RunnerPlaceholder::Prompt) => {
                invocation.stdin = Some("/dev/null".into());
            }
            RunnerMode::OneShot => invocation.stdin = Some(prompt_file),
            RunnerMode::Interactive => {}
        }
        Ok(invocation)
    }

    fn read_line(&self, _line: &Value) -> TranscriptLine {
        TranscriptLine::default()
    }
}

/// Why no program can be started with `args`, in words that follow "the runner".
fn fault_in(args: &[String]) -> Option<String> {
    if let Some(long) = args.iter().find(|arg| arg.len() >= ARGUMENT_LIMIT) {
        let size = long.len();
        let limit = limits::size(ARGUMENT_LIMIT);
        return Some(format!(
            "would get {size} bytes of text in one argument, which must be under the limit of {limit}"
        ));
    }
    if args.iter().any(|arg| arg.contains('\0')) {
        return Some("would get a NUL character in an argument, which cannot hold one".into());
    }
    None
}

/// Writes the server of our tools in the form that most MCP clients read, and returns the file's path.
fn write_mcp_config(attempt: &InvocationContext<'_>) -> Result<PathBuf> {
    // Many clients give a server little of their own environment.
    let mut env = json!({ vars::ATTEMPT_DIR: attempt.dir.path().to_string_lossy() });
    if let Some(lineage) = attempt.spec.task.env.get(vars::LINEAGE) {
        env[vars::LINEAGE] = json!(lineage);
    }
    let server = json!({
        "command": attempt.own_program.to_string_lossy(),
        "args": ["internal", "tools"],
        "env": env,
        "timeout": TOOL_TIMEOUT_SECONDS * 1000,
        // Without this, Qwen Code leaves its model to search for the tools.
        "alwaysLoadTools": true,
    });
    let path = attempt.dir.path().join("mcp-config.json");
    let config = json!({ "mcpServers": { TOOL_SERVER: server } });
    files::write_json(&path, &config, Durability::Cached)?;
    Ok(path)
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

    #[test]
    fn prompts_go_in_arguments_and_then_not_on_stdin() {
        let joined = attempt("own {prompt}", RunnerMode::OneShot).invocation();
        assert_eq!(joined.args, ["Be brief.\n---\n\nLook around."]);
        assert_eq!(joined.stdin, Some("/dev/null".into()));
        let apart = attempt("own {systemPrompt} {prompt}", RunnerMode::Interactive).invocation();
        assert_eq!(apart.args, ["Be brief.", "Look around."]);
        assert_eq!(apart.stdin, None);
    }

    #[test]
    fn text_that_no_argument_can_hold_is_a_fault_only_in_an_argument() {
        let fault = |command: [&str; 3], task: &str| {
            let runner = Custom {
                command: &command.map(str::to_owned),
                mode: RunnerMode::OneShot,
            };
            runner.argument_fault("", task)
        };
        let as_text = ["own", "{systemPromptFile}", "{prompt}"];
        let longest = "x".repeat(ARGUMENT_LIMIT - 1);
        let too_long = "x".repeat(ARGUMENT_LIMIT);
        assert_eq!(fault(as_text, &longest), None);
        assert!(fault(as_text, &too_long).unwrap().contains("128 KiB"));
        assert!(fault(as_text, "a\0b").unwrap().contains("NUL"));
        assert_eq!(
            fault(["own", "{systemPrompt}", "{promptFile}"], &too_long),
            None
        );
    }
}
