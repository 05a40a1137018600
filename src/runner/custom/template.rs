//! The placeholders in a custom runner's `command`: where they stand, and how they are filled in.

use std::ops::Range;

use crate::model::text::nearest;
use crate::model::words::{Word, words};

words! {
    /// What may stand in braces in a runner's `command`.
    RunnerPlaceholder {
        Prompt = "prompt",
        PromptFile = "promptFile",
        SystemPrompt = "systemPrompt",
        SystemPromptFile = "systemPromptFile",
        McpConfigFile = "mcpConfigFile",
        Model = "model",
        Thinking = "thinking",
    }
}

/// The flags after which shells and interpreters take the text of a program.
const SCRIPT_FLAGS: [&str; 7] = ["-c", "-lc", "-ic", "-ec", "-euc", "-e", "--eval"];

impl RunnerPlaceholder {
    /// True if it stands for a whole prompt, which may hold any text at all.
    fn is_text(self) -> bool {
        matches!(self, Self::Prompt | Self::SystemPrompt)
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.word() == name)
    }
}

/// A runner's `command`, read for its placeholders.
pub struct CommandTemplate<'a> {
    arguments: Vec<ArgumentTemplate<'a>>,
}

/// One of the arguments that follow the program.
struct ArgumentTemplate<'a> {
    text: &'a str,
    /// True if the argument is the text of a script.
    is_script: bool,
    names: Vec<BracedName<'a>>,
}

/// A name in one or two pairs of braces.
struct BracedName<'a> {
    /// Where it stands in its argument, with the braces.
    span: Range<usize>,
    name: &'a str,
    /// A shell would take it for one of its variables.
    follows_dollar: bool,
}

/// Something that looks like a placeholder, and is passed on as it is.
#[derive(Debug, PartialEq)]
pub enum UnfilledName<'a> {
    Unknown(&'a str),
    /// A prompt that was put into a script would be run as code.
    TextInScript(RunnerPlaceholder),
}

impl<'a> CommandTemplate<'a> {
    /// `command` starts with the program, in which nothing is filled in.
    pub fn new(command: &'a [String]) -> Self {
        let arguments = command
            .windows(2)
            .map(|pair| ArgumentTemplate::new(&pair[0], &pair[1]))
            .collect();
        Self { arguments }
    }

    pub fn takes(&self, wanted: RunnerPlaceholder) -> bool {
        self.arguments
            .iter()
            .flat_map(ArgumentTemplate::placeholders)
            .any(|(_, placeholder)| placeholder == wanted)
    }

    /// All that the user may have expected to be filled in, and that is not.
    pub fn unfilled_names(&self) -> Vec<UnfilledName<'a>> {
        let mut unfilled = Vec::new();
        for argument in &self.arguments {
            for braced in &argument.names {
                if braced.follows_dollar || argument.placeholder(braced).is_some() {
                    continue;
                }
                if let Some(placeholder) = RunnerPlaceholder::named(braced.name) {
                    unfilled.push(UnfilledName::TextInScript(placeholder));
                } else if !argument.is_script || nearest_placeholder(braced.name).is_some() {
                    // A script has braces of its own, so there only a near miss counts.
                    unfilled.push(UnfilledName::Unknown(braced.name));
                }
            }
        }
        unfilled
    }

    /// Fills in each argument, and leaves out those for which `value_of` has no value.
    pub fn fill(&self, value_of: impl Fn(RunnerPlaceholder) -> Option<String>) -> Vec<String> {
        let mut filled: Vec<String> = Vec::new();
        for argument in &self.arguments {
            if let Some(text) = argument.fill(&value_of) {
                filled.push(text);
            } else if argument.is_one_name() {
                // In `--model {model}` with no model, the flag goes too.
                filled.pop_if(|flag| flag.starts_with('-'));
            }
        }
        filled
    }
}

impl<'a> ArgumentTemplate<'a> {
    fn new(previous: &str, text: &'a str) -> Self {
        let names = braced_names(text);
        // Some programs take a setting after `-c`, as in `-c instructions={systemPrompt}`.
        let is_a_value = matches!(&names[..], [only] if only.span.end == text.len()
            && is_empty_or_key(&text[..only.span.start]));
        Self {
            text,
            is_script: SCRIPT_FLAGS.contains(&previous) && !is_a_value,
            names,
        }
    }

    /// The placeholder that `braced` is, if it is one that gets filled in here.
    fn placeholder(&self, braced: &BracedName<'_>) -> Option<RunnerPlaceholder> {
        let placeholder = RunnerPlaceholder::named(braced.name)?;
        let is_code = self.is_script || braced.follows_dollar;
        if placeholder.is_text() && is_code {
            return None;
        }
        Some(placeholder)
    }

    fn placeholders(&self) -> impl Iterator<Item = (Range<usize>, RunnerPlaceholder)> {
        let names = self.names.iter();
        names.filter_map(|braced| Some((braced.span.clone(), self.placeholder(braced)?)))
    }

    fn is_one_name(&self) -> bool {
        matches!(&self.names[..], [only] if only.span.len() == self.text.len())
    }

    /// Fills it in one pass, so that a value which looks like a placeholder stays as it is.
    /// Returns `None` if it needs a value that is missing.
    fn fill(&self, value_of: impl Fn(RunnerPlaceholder) -> Option<String>) -> Option<String> {
        let mut filled = String::new();
        let mut copied = 0;
        for (span, placeholder) in self.placeholders() {
            filled += &self.text[copied..span.start];
            let value = value_of(placeholder)?;
            // The program would take an argument that starts with a dash for one of its flags.
            if placeholder.is_text() && filled.is_empty() && value.starts_with('-') {
                filled.push('\n');
            }
            filled += &value;
            copied = span.end;
        }
        Some(filled + &self.text[copied..])
    }
}

/// The placeholder that `name` may be a misspelling of.
pub fn nearest_placeholder(name: &str) -> Option<RunnerPlaceholder> {
    let words = RunnerPlaceholder::ALL.iter().map(|it| it.word());
    RunnerPlaceholder::named(nearest(name, words)?)
}

/// Task files write placeholders with two braces, so people will here too.
fn braced_names(text: &str) -> Vec<BracedName<'_>> {
    let mut found = Vec::new();
    for (open, _) in text.match_indices('{') {
        let rest = &text[open + 1..];
        let (name, after) = rest.split_at(rest.find(|c| !is_in_names(c)).unwrap_or(rest.len()));
        if !name.starts_with(char::is_alphabetic) || !after.starts_with('}') {
            continue;
        }
        let mut span = open..open + name.len() + 2;
        if text[..open].ends_with('{') && after.starts_with("}}") {
            span = span.start - 1..span.end + 1;
        }
        found.push(BracedName {
            follows_dollar: text[..span.start].ends_with('$'),
            span,
            name,
        });
    }
    found
}

fn is_in_names(character: char) -> bool {
    character.is_alphanumeric() || "_-.".contains(character)
}

/// True for nothing at all, and for `some.key=`.
fn is_empty_or_key(text: &str) -> bool {
    match text.strip_suffix('=') {
        Some(key) => key.chars().all(is_in_names),
        None => text.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::RunnerPlaceholder::{Model, Prompt, PromptFile};
    use super::*;

    /// The arguments are parted by `|`.
    fn command(line: &str) -> Vec<String> {
        line.split('|').map(str::to_owned).collect()
    }

    fn filled(line: &str, prompt: &str) -> String {
        let value_of = |placeholder| match placeholder {
            Prompt => Some(prompt.to_owned()),
            PromptFile => Some("/file".to_owned()),
            _ => None,
        };
        let command = command(line);
        CommandTemplate::new(&command).fill(value_of).join("|")
    }

    #[test]
    fn a_prompt_is_filled_in_once_with_one_brace_or_two() {
        assert_eq!(
            filled("own|{{prompt}}|é {prompt}!|-c|a.b={prompt}", "{promptFile}"),
            "{promptFile}|é {promptFile}!|-c|a.b={promptFile}"
        );
    }

    #[test]
    fn a_prompt_never_becomes_code_or_a_flag() {
        assert_eq!(
            filled("sh|-c|echo '{prompt}' {promptFile}|${prompt}", "x"),
            "-c|echo '{prompt}' /file|${prompt}"
        );
        assert_eq!(
            filled("own|{prompt}|--text={prompt}", "--yolo"),
            "\n--yolo|--text=--yolo"
        );
    }

    #[test]
    fn only_what_looks_like_a_placeholder_is_named() {
        let command = command(
            r#"own|{cwd}|{{task.port}}|{}|{"a":{"b":1}}|a{1}|${HOME}|{model}|-c|awk '{x}' {modle} {prompt}"#,
        );
        let template = CommandTemplate::new(&command);
        assert_eq!(
            template.unfilled_names(),
            [
                UnfilledName::Unknown("cwd"),
                UnfilledName::Unknown("task.port"),
                UnfilledName::Unknown("modle"),
                UnfilledName::TextInScript(Prompt),
            ]
        );
        assert!(template.takes(Model));
        assert!(!template.takes(Prompt));
    }
}
