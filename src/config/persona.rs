//! Personas: Markdown files whose frontmatter tunes an agent and whose body instructs it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Serialize;

use super::document::{self, Node, Value};
use super::fields::{At, FromNode, Names, Reader, fields, value};
use crate::model::error::{Problem, Result};
use crate::model::limits;
use crate::model::spec::{Access, Thinking};
use crate::model::time::Millis;
use crate::store::{Project, files};

const BUILT_IN: [(&str, &str); 4] = [
    ("analyst", include_str!("../../agents/analyst.md")),
    ("explorer", include_str!("../../agents/explorer.md")),
    ("reviewer", include_str!("../../agents/reviewer.md")),
    ("worker", include_str!("../../agents/worker.md")),
];

fields! {
    Frontmatter {
        name: String = "name",
        description: String = "description",
        access: Access = "access",
        runner: String = "runner",
        model: String = "model",
        thinking: Thinking = "thinking",
        tools: Names = "tools",
        exclude_tools: Names = "excludeTools",
        skills: Names = "skills",
        extensions: Names = "extensions",
        timeout: Millis = "timeout",
        fallback_models: Names = "fallbackModels",
    }
}

/// What both a persona file and settings may say of an agent.
#[derive(Debug, Clone, Default, Serialize)]
pub struct AgentOptions {
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub skills: Option<Vec<String>>,
    pub extensions: Option<Vec<String>>,
    /// The folder of the file that it was read from, which relative paths start from.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
}

impl AgentOptions {
    /// These options, with their gaps filled from `weaker`.
    pub fn over(self, weaker: Self) -> Self {
        Self {
            model: self.model.or(weaker.model),
            thinking: self.thinking.or(weaker.thinking),
            skills: self.skills.or(weaker.skills),
            extensions: self.extensions.or(weaker.extensions),
            folder: self.folder,
        }
    }
}

/// A kind of agent: its instructions, and the defaults that it gives a task.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Persona {
    pub name: String,
    pub description: String,
    pub access: Access,
    pub runner: Option<String>,
    #[serde(flatten)]
    pub tuning: AgentOptions,
    pub tools: Option<Vec<String>>,
    pub exclude_tools: Vec<String>,
    pub fallback_models: Vec<String>,
    #[serde(rename = "timeoutMs")]
    pub timeout: Option<Millis>,
    /// Its file, or `built-in`.
    pub source: String,
    /// The keys of its frontmatter that have no effect here.
    pub ignored_fields: Vec<String>,
    #[serde(skip)]
    pub warnings: Vec<Problem>,
    /// The body of its file, which is added to the agent's system prompt.
    #[serde(skip)]
    pub prompt: String,
}

/// Every persona by name. A broken file keeps its place, so that a task never silently gets a weaker namesake.
pub struct Personas(pub BTreeMap<String, Result<Persona>>);

impl Personas {
    /// Reads the project's personas, the user's and the built-in ones.
    pub fn load(project: &Project) -> Self {
        let mut found = BTreeMap::new();
        for (folder, dialect) in persona_folders(project) {
            for (name, persona) in read_folder(&folder, dialect) {
                found.entry(name).or_insert(persona);
            }
        }
        for (name, text) in BUILT_IN {
            found
                .entry(name.into())
                .or_insert_with(|| parse(name, "built-in", None, text, Dialect::Ours));
        }
        Self(found)
    }
}

/// Where personas are looked for. Of two with one name, the one in the earlier folder counts.
fn persona_folders(project: &Project) -> Vec<(PathBuf, Dialect)> {
    let user = super::user_folder();
    let mut folders = vec![(project.home().join("agents"), Dialect::Ours)];
    if let Some(user) = &user {
        folders.push((user.join("herdr-subagents/agents"), Dialect::Ours));
    }
    folders.push((project.root().join(".pi/agents"), Dialect::PiSubagents));
    if let Some(user) = &user {
        folders.push((user.join("agents"), Dialect::PiSubagents));
    }
    folders
}

/// Which program a persona's file was written for.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Ours,
    /// Written for the Pi extension pi-subagents. What we cannot use of it is listed, and is no mistake.
    PiSubagents,
}

fn read_folder(folder: &Path, dialect: Dialect) -> BTreeMap<String, Result<Persona>> {
    let mut found = BTreeMap::<String, Result<Persona>>::new();
    for path in files::list(folder).unwrap_or_default() {
        let extension = path.extension().unwrap_or_default();
        if !extension.eq_ignore_ascii_case("md") {
            continue;
        }
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let source = path.display().to_string();
        let mut persona = match document::read_file(&path, limits::PROMPT) {
            Ok(text) => parse(&stem, &source, Some(folder), &text, dialect),
            Err(problem) => Err(problem.into()),
        };
        let name = match &persona {
            Ok(persona) => persona.name.clone(),
            Err(_) => stem.into_owned(),
        };
        if let Some(Ok(namesake)) = found.get(&name) {
            let message = format!("its name is also that of {}", namesake.source);
            persona = Err(Problem::new(&source, Some(1), message).into());
        }
        found.insert(name, persona);
    }
    found
}

/// Parses a persona's file. `stem` is its name unless the frontmatter gives one, and `source` names it in problems.
fn parse(
    stem: &str,
    source: &str,
    folder: Option<&Path>,
    text: &str,
    dialect: Dialect,
) -> Result<Persona> {
    if text.trim().is_empty() {
        // It would be a writer with no instructions, in place of the persona that was meant.
        return Err(Problem::new(source, Some(1), "the persona's file is empty").into());
    }
    let Some((yaml, body)) = split_frontmatter(&text.replace("\r\n", "\n")) else {
        return Err(
            Problem::new(source, Some(1), "the frontmatter has no closing `---` line").into(),
        );
    };
    let node = document::parse_yaml(source, &yaml)?;
    let mut reader = Reader::tolerant(source);
    let head = match node.value {
        Value::Null => Frontmatter::default(),
        _ => Frontmatter::read(&node, "the frontmatter", &mut reader).unwrap_or_default(),
    };
    let mut ignored_fields = match dialect {
        Dialect::Ours => Vec::new(),
        Dialect::PiSubagents => take_unusable_keys(&node, &mut reader),
    };
    reader.check()?;
    let mut warnings = Vec::new();
    for (key, warning) in reader.unknown {
        ignored_fields.push(key);
        warnings.push(warning);
    }

    let tools = names(&head.tools);
    Ok(Persona {
        name: value(&head.name).map_or(stem.into(), |name| name.trim().to_owned()),
        description: value(&head.description).unwrap_or_default().trim().into(),
        access: value(&head.access).unwrap_or(default_access(dialect, tools.as_deref())),
        runner: value(&head.runner),
        tuning: AgentOptions {
            model: value(&head.model),
            thinking: value(&head.thinking),
            skills: names(&head.skills),
            extensions: names(&head.extensions),
            folder: folder.map(Path::to_owned),
        },
        tools,
        exclude_tools: names(&head.exclude_tools).unwrap_or_default(),
        fallback_models: names(&head.fallback_models).unwrap_or_default(),
        timeout: value(&head.timeout),
        source: source.into(),
        ignored_fields,
        warnings,
        prompt: body.trim().into(),
    })
}

fn names(field: &Option<At<Names>>) -> Option<Vec<String>> {
    value(field).map(|names| names.0)
}

/// Clears the reader's problems and warnings, and returns the keys that they were about.
fn take_unusable_keys(frontmatter: &Node, reader: &mut Reader) -> Vec<String> {
    let Value::Map(members) = &frontmatter.value else {
        return Vec::new();
    };
    let warnings = reader.unknown.drain(..).map(|(_, warning)| warning);
    let complaints = reader.problems.drain(..).chain(warnings);
    let lines: Vec<usize> = complaints.filter_map(|problem| problem.line).collect();
    members
        .iter()
        .filter(|member| lines.contains(&member.line) || lines.contains(&member.node.line))
        .map(|member| member.key.clone())
        .collect()
}

/// pi-subagents has no `access`; there, a persona that is given no tool to write with is a reader.
fn default_access(dialect: Dialect, tools: Option<&[String]>) -> Access {
    let can_write =
        tools.is_none_or(|tools| tools.iter().any(|tool| tool == "edit" || tool == "write"));
    if dialect == Dialect::PiSubagents && !can_write {
        Access::Read
    } else {
        Access::Write
    }
}

/// The frontmatter, on its original lines, and the body. `None` if the frontmatter never ends.
fn split_frontmatter(text: &str) -> Option<(String, String)> {
    let lines: Vec<&str> = text.lines().collect();
    let is_rule = |line: &&str| line.trim_end() == "---";
    let blank_lines = lines
        .iter()
        .take_while(|line| line.trim().is_empty())
        .count();
    if !lines.get(blank_lines).is_some_and(is_rule) {
        return Some((String::new(), text.into()));
    }
    let start = blank_lines + 1;
    let end = start + lines[start..].iter().position(is_rule)?;
    let yaml = lines[start..end]
        .iter()
        .map(|line| quote_prose(line))
        .join("\n");
    let body = lines[end + 1..].join("\n");
    Some(("\n".repeat(start) + &yaml, body))
}

/// `description: Use when: tests fail` is not YAML, but it is how people write.
fn quote_prose(line: &str) -> String {
    let Some((key, prose)) = line.split_once(": ") else {
        return line.into();
    };
    let is_unquoted = !prose.trim_start().starts_with(['"', '\'', '|', '>']);
    if key.eq_ignore_ascii_case("description") && is_unquoted && prose.contains(": ") {
        return format!("{key}: '{}'", prose.trim().replace('\'', "''"));
    }
    line.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn persona(text: &str, dialect: Dialect) -> Result<Persona> {
        parse("stem", "p.md", None, text, dialect)
    }

    #[test]
    fn a_description_may_hold_colons_and_the_body_may_hold_rules() {
        let text = "\n---\r\ndescription: Use when: it's red\r\n---\r\nOne\n---\nTwo\n";
        let persona = persona(text, Dialect::Ours).unwrap();
        assert_eq!(persona.name, "stem");
        assert_eq!(persona.description, "Use when: it's red");
        assert_eq!(persona.prompt, "One\n---\nTwo");
    }

    #[test]
    fn a_bad_value_is_a_problem_in_our_files_and_is_listed_in_those_of_pi_subagents() {
        let text = "---\ntools: read, grep\nthinking: deeply\ncolour: red\n---\nLook.";
        let error = persona(text, Dialect::Ours).unwrap_err();
        assert_eq!(error.problems[0].line, Some(3));
        let borrowed = persona(text, Dialect::PiSubagents).unwrap();
        assert_eq!(borrowed.ignored_fields, ["thinking", "colour"]);
        assert_eq!(borrowed.access, Access::Read);
    }

    #[test]
    fn an_empty_file_or_an_endless_frontmatter_is_refused() {
        assert!(persona(" \n", Dialect::Ours).is_err());
        assert!(persona("---\nname: a\nLook.", Dialect::Ours).is_err());
    }
}
