//! What a run is made from, as its author gave it.

use std::path::{Path, PathBuf};

use super::Context;
use crate::config::document::{self, Node};
use crate::model::error::{IoContext, Result};
use crate::model::limits;
use crate::script::library::{self, Workflow};

/// A task file or a script, read and not yet resolved.
pub struct Source {
    /// For messages.
    pub(super) name: String,
    /// What paths in it are relative to, if not the current folder.
    pub(super) folder: Option<PathBuf>,
    pub(super) label: Option<String>,
    pub(super) content: Content,
    /// A named workflow is the user's, whoever asks for it.
    pub(super) is_saved: bool,
}

/// Whether a run's tasks are listed, or come from a script.
pub(super) enum Content {
    Tasks {
        document: Node,
        has_placeholders: bool,
    },
    /// Only a script that the user chose is trusted with commands.
    Script { text: String, trusted: bool },
}

impl Source {
    /// A `.js` or `.mjs` file is a script, and any other is a task file.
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
        // The tasks may be for a run of another project, whose context has a folder of its own.
        let absolute = std::path::absolute(path).at("find", path)?;
        Ok(Self {
            folder: absolute.parent().map(Path::to_owned),
            label,
            ..source
        })
    }

    /// The text of a task file. Messages call it `name`.
    pub fn text(name: &str, text: &str) -> Result<Self> {
        let content = Content::Tasks {
            document: document::parse(name, text)?,
            has_placeholders: true,
        };
        Ok(Self::new(name, content))
    }

    /// One task. With no other task to name, braces in it are placeholders only if there are arguments.
    pub fn prompt(prompt: &str, agent: Option<&str>, has_placeholders: bool) -> Self {
        let fields = serde_json::json!({ "prompt": prompt, "agent": agent });
        Self::one_task(&fields, has_placeholders)
    }

    /// One task with these fields, which came as flags.
    pub fn one_task(fields: &serde_json::Value, has_placeholders: bool) -> Self {
        let content = Content::Tasks {
            document: Node::from_json(fields, 1),
            has_placeholders,
        };
        Self::new("--prompt", content)
    }

    /// A script that an agent supplied through a tool.
    pub fn inline_script(text: &str) -> Self {
        Self::script("script", text, false)
    }

    /// The saved or built-in workflow called `name`.
    pub fn workflow(context: &Context, name: &str) -> Result<Self> {
        let source = match library::find(&context.project, name)? {
            Workflow::File(path) => Self::file(&path)?,
            Workflow::BuiltIn(text) => Self {
                label: Some(name.into()),
                ..Self::script(&format!("{name}.js"), text, true)
            },
        };
        Ok(Self {
            is_saved: true,
            ..source
        })
    }

    fn script(name: &str, text: &str, trusted: bool) -> Self {
        let text = without_fence(text);
        Self::new(name, Content::Script { text, trusted })
    }

    fn new(name: &str, content: Content) -> Self {
        Self {
            name: name.into(),
            folder: None,
            label: None,
            content,
            is_saved: false,
        }
    }
}

/// Scripts are often pasted with the Markdown fence that they were written in. Their lines keep their numbers.
fn without_fence(text: &str) -> String {
    let trimmed = text.trim();
    let inside = trimmed
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    let Some((_language, body)) = inside.and_then(|inside| inside.split_once('\n')) else {
        return text.to_owned();
    };
    let leading_space = &text[..text.len() - text.trim_start().len()];
    let lines_before_body = leading_space.matches('\n').count() + 1;
    "\n".repeat(lines_before_body) + body
}
