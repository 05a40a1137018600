//! What a run is made from, as its author gave it.

use std::path::{Path, PathBuf};

use super::Context;
use crate::config::document::{self, Node};
use crate::model::error::Result;
use crate::model::limits;
use crate::script::library::{self, Workflow};

pub struct Source {
    /// For messages.
    pub(super) name: String,
    /// What paths in it are relative to, if not the current folder.
    pub(super) folder: Option<PathBuf>,
    pub(super) label: Option<String>,
    pub(super) content: Content,
}

pub(super) enum Content {
    Tasks {
        document: Node,
        has_placeholders: bool,
    },
    /// Only a script that the user chose is trusted with commands.
    Script { text: String, trusted: bool },
}

impl Source {
    pub fn file(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let text = document::read_file(path, limits::TASK_FILE)?;
        let is_script = path.extension().is_some_and(|extension| {
            extension.eq_ignore_ascii_case("js") || extension.eq_ignore_ascii_case("mjs")
        });
        let source = if is_script {
            Self::script(&name, &text, true)
        } else {
            Self::text(&name, &text)?
        };
        let label = path
            .file_stem()
            .map(|stem| stem.to_string_lossy().into_owned());
        Ok(Self {
            folder: path.parent().map(Path::to_owned),
            label,
            ..source
        })
    }

    pub fn text(name: &str, text: &str) -> Result<Self> {
        Ok(Self::new(
            name,
            Content::Tasks {
                document: document::parse(name, text)?,
                has_placeholders: true,
            },
        ))
    }

    /// One task. With no other task to name, braces in it are placeholders only if there are arguments.
    pub fn prompt(prompt: &str, agent: Option<&str>, has_placeholders: bool) -> Self {
        let document = Node::from_json(&serde_json::json!({ "prompt": prompt, "agent": agent }), 1);
        Self::new(
            "--prompt",
            Content::Tasks {
                document,
                has_placeholders,
            },
        )
    }

    /// A script that an agent supplied through a tool.
    pub fn inline_script(text: &str) -> Self {
        Self::script("script", text, false)
    }

    pub fn workflow(context: &Context, name: &str) -> Result<Self> {
        match library::find(&context.project, name)? {
            Workflow::File(path) => Self::file(&path),
            Workflow::BuiltIn(text) => Ok(Self {
                label: Some(name.into()),
                ..Self::script(&format!("{name}.js"), text, true)
            }),
        }
    }

    fn script(name: &str, text: &str, trusted: bool) -> Self {
        Self::new(
            name,
            Content::Script {
                text: without_fence(text),
                trusted,
            },
        )
    }

    fn new(name: &str, content: Content) -> Self {
        Self {
            name: name.into(),
            folder: None,
            label: None,
            content,
        }
    }
}

/// Scripts are often pasted with the Markdown fence that they were written in. Their lines keep their numbers.
fn without_fence(text: &str) -> String {
    let fenced = text
        .trim_start()
        .strip_prefix("```")
        .and_then(|rest| rest.trim_end().strip_suffix("```")?.split_once('\n'));
    let blank_lines = text[..text.len() - text.trim_start().len()]
        .matches('\n')
        .count();
    fenced.map_or(text.into(), |(_, body)| "\n".repeat(blank_lines + 1) + body)
}
