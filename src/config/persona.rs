//! Personas: Markdown files whose frontmatter tunes an agent and whose body instructs it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::document::{self, Member, Value};
use super::fields::{FromNode, Names, Reader, fields, value};
use crate::model::error::{Error, Problem, Result};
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
    /// Of the file that it was read from.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
}

impl AgentOptions {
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
    pub ignored_fields: Vec<String>,
    #[serde(skip)]
    pub warnings: Vec<Problem>,
    #[serde(skip)]
    pub prompt: String,
}

/// Every persona by name. A broken file keeps its place, so that a task never silently gets a weaker namesake.
pub struct Personas(pub BTreeMap<String, Result<Persona>>);

impl Personas {
    pub fn load(project: &Project) -> Self {
        let user = super::user_folder();
        let mut found = BTreeMap::new();
        let folders = [
            (Some(project.home().join("agents")), Dialect::Ours),
            (
                user.as_ref()
                    .map(|user| user.join("herdr-subagents/agents")),
                Dialect::Ours,
            ),
            (
                Some(project.root().join(".pi/agents")),
                Dialect::PiSubagents,
            ),
            (user.map(|user| user.join("agents")), Dialect::PiSubagents),
        ];
        for (name, persona) in folders
            .into_iter()
            .filter_map(|(folder, dialect)| Some(read_folder(&folder?, dialect)))
            .flatten()
        {
            found.entry(name).or_insert(persona);
        }
        for (name, text) in BUILT_IN {
            found
                .entry(name.into())
                .or_insert_with(|| parse(name, "built-in", None, text, Dialect::Ours));
        }
        Self(found)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Ours,
    /// Written for the Pi extension pi-subagents. What we cannot use of it is listed, and is no mistake.
    PiSubagents,
}

fn read_folder(folder: &Path, dialect: Dialect) -> BTreeMap<String, Result<Persona>> {
    let mut found = BTreeMap::<String, Result<Persona>>::new();
    let is_markdown = |path: &PathBuf| {
        path.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
    };
    for path in files::list(folder)
        .unwrap_or_default()
        .into_iter()
        .filter(is_markdown)
    {
        let (stem, source) = (
            path.file_stem().unwrap_or_default().to_string_lossy(),
            path.display().to_string(),
        );
        let text = document::read_file(&path, limits::PROMPT).map_err(Error::from);
        let mut persona = text.and_then(|text| parse(&stem, &source, Some(folder), &text, dialect));
        let name = persona
            .as_ref()
            .map_or(stem.into_owned(), |persona| persona.name.clone());
        if let Some(Ok(twin)) = found.get(&name) {
            persona = Err(Problem::new(
                &source,
                Some(1),
                format!("its name is also that of {}", twin.source),
            )
            .into());
        }
        found.insert(name, persona);
    }
    found
}

fn parse(
    stem: &str,
    source: &str,
    folder: Option<&Path>,
    text: &str,
    dialect: Dialect,
) -> Result<Persona> {
    let text = text.replace("\r\n", "\n");
    if text.trim().is_empty() {
        // It would be a writer with no instructions, in place of the persona that was meant.
        return Err(Problem::new(source, Some(1), "the persona's file is empty").into());
    }
    let (head, body) = split(&text).ok_or_else(|| {
        Problem::new(source, Some(1), "the frontmatter has no closing `---` line")
    })?;
    let node = document::parse_yaml(source, &head)?;
    let mut reader = Reader::tolerant(source);
    let head = if node.value == Value::Null {
        None
    } else {
        Frontmatter::read(&node, "the frontmatter", &mut reader)
    };
    let mut ignored_fields = Vec::new();
    if let (Dialect::PiSubagents, Value::Map(members)) = (dialect, &node.value) {
        let unusable = std::mem::take(&mut reader.problems)
            .into_iter()
            .chain(reader.unknown.drain(..).map(|(_, problem)| problem));
        let lines: Vec<usize> = unusable.filter_map(|problem| problem.line).collect();
        let is_ignored =
            |member: &&Member| lines.contains(&member.line) || lines.contains(&member.node.line);
        ignored_fields.extend(
            members
                .iter()
                .filter(is_ignored)
                .map(|member| member.key.clone()),
        );
    }
    reader.check()?;
    let head = head.unwrap_or_default();
    let list = |field| value::<Names>(field).map(|names| names.0);
    let (unknown_fields, warnings): (Vec<_>, _) = reader.unknown.into_iter().unzip();
    ignored_fields.extend(unknown_fields);
    // pi-subagents has no `access`; there, a persona that is given no tool to write with is a reader.
    let is_reader = dialect == Dialect::PiSubagents
        && list(&head.tools)
            .is_some_and(|tools| !tools.iter().any(|tool| tool == "edit" || tool == "write"));
    Ok(Persona {
        name: value(&head.name).map_or(stem.into(), |name| name.trim().to_owned()),
        description: value(&head.description).unwrap_or_default().trim().into(),
        access: value(&head.access).unwrap_or(if is_reader {
            Access::Read
        } else {
            Access::Write
        }),
        runner: value(&head.runner),
        tuning: AgentOptions {
            model: value(&head.model),
            thinking: value(&head.thinking),
            skills: list(&head.skills),
            extensions: list(&head.extensions),
            folder: folder.map(Path::to_owned),
        },
        tools: list(&head.tools),
        exclude_tools: list(&head.exclude_tools).unwrap_or_default(),
        fallback_models: list(&head.fallback_models).unwrap_or_default(),
        timeout: value(&head.timeout),
        source: source.into(),
        ignored_fields,
        warnings,
        prompt: body.trim().into(),
    })
}

/// The frontmatter, on its original lines, and the body. `None` if the frontmatter never ends.
fn split(text: &str) -> Option<(String, String)> {
    let lines: Vec<&str> = text.lines().collect();
    let is_rule = |line: &&str| line.trim_end() == "---";
    let Some(open) = lines
        .iter()
        .position(|line| !line.trim().is_empty())
        .filter(|first| is_rule(&lines[*first]))
    else {
        return Some((String::new(), text.into()));
    };
    let close = open + 1 + lines[open + 1..].iter().position(is_rule)?;
    let head: Vec<String> = lines[open + 1..close]
        .iter()
        .map(|line| quote_prose(line))
        .collect();
    Some((
        "\n".repeat(open + 1) + &head.join("\n"),
        lines[close + 1..].join("\n"),
    ))
}

/// `description: Use when: tests fail` is not YAML, but it is how people write.
fn quote_prose(line: &str) -> String {
    match line.split_once(": ") {
        Some((key, prose))
            if key.eq_ignore_ascii_case("description")
                && prose.contains(": ")
                && !prose.trim_start().starts_with(['"', '\'', '|', '>']) =>
        {
            format!("{key}: '{}'", prose.trim().replace('\'', "''"))
        }
        _ => line.into(),
    }
}
