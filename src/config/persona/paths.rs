//! The fields of a persona that name a file to be written: `output` and `memory`.

use std::path::{Component, PathBuf};

use crate::config::document::Node;
use crate::config::fields::{FromNode, Reader, fields, value};
use crate::model::text::quoted;
use crate::model::words::words;

words! {
    /// Whether a persona remembers for one project, or for all of the user's.
    MemoryScope { Project = "project", User = "user" }
}

fields! {
    MemoryFields {
        scope: MemoryScope = "scope",
        path: String = "path",
    }
}

/// A persona's `memory`.
#[derive(Debug, Clone)]
pub struct MemoryChoice {
    pub scope: MemoryScope,
    /// A folder below `agent-memory`.
    pub path: PathBuf,
}

pub(super) fn read_memory(node: &Node, key: &str, reader: &mut Reader) -> Option<MemoryChoice> {
    let fields = MemoryFields::read(node, key, reader)?;
    let (Some(scope), Some(path)) = (value(&fields.scope), fields.path) else {
        reader
            .problem(
                node.line,
                format!("{} needs a scope and a path", quoted(key)),
            )
            .hint("write memory: {scope: project, path: reviewer}");
        return None;
    };
    let path = inner_path(&path.value, "memory.path", path.line, reader)?;
    Some(MemoryChoice { scope, path })
}

/// Reads a relative path that cannot lead out of the folder that it starts from.
pub(super) fn read_inner_path(node: &Node, key: &str, reader: &mut Reader) -> Option<PathBuf> {
    inner_path(&String::read(node, key, reader)?, key, node.line, reader)
}

fn inner_path(written: &str, key: &str, line: usize, reader: &mut Reader) -> Option<PathBuf> {
    let whole = PathBuf::from(written.trim());
    let path: PathBuf = whole
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect();
    let is_plain = |part| matches!(part, Component::Normal(name) if name != "~" && name != ".git");
    if path.components().all(is_plain) && path.file_name().is_some() && !written.contains('\0') {
        return Some(path);
    }
    let message = format!(
        "{} must stay inside its folder, and {} does not",
        quoted(key),
        quoted(written)
    );
    reader
        .problem(line, message)
        .hint("write a relative path with no `..` in it");
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_stays_inside_is_taken() {
        let read = |written| inner_path(written, "path", 1, &mut Reader::strict("a.md"));
        assert_eq!(read(" ./team/reviewer/ "), Some("team/reviewer".into()));
        for written in ["", ".", "..", "a/../../b", "/etc", "~/notes", ".git/hooks"] {
            assert_eq!(read(written), None, "{written}");
        }
    }
}
