//! From bytes as editors and chat windows leave them to plain text.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use itertools::Itertools;

use super::Fault;
use crate::model::error::Problem;
use crate::model::limits;

/// Reads a text file of at most `limit` bytes, as [`read_limited`] does.
pub fn read_file(path: &Path, limit: usize) -> Result<String, Problem> {
    let name = path.display().to_string();
    let file = std::fs::File::open(path).map_err(|cause| unreadable(&name, &cause))?;
    if file
        .metadata()
        .is_ok_and(|metadata| metadata.len() > limit as u64)
    {
        return Err(too_large(&name, limit));
    }
    read_limited(&name, file, limit)
}

/// Reads at most `limit` bytes of text: UTF-8, or UTF-16 that starts with a byte order mark.
pub fn read_limited(name: &str, source: impl Read, limit: usize) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    source
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| unreadable(name, &cause))?;
    if bytes.len() > limit {
        return Err(too_large(name, limit));
    }
    decode(&bytes).map_err(|fault| {
        let mut problem = fault.in_file(name);
        problem.hint("save the file as UTF-8");
        problem
    })
}

fn unreadable(name: &str, cause: &std::io::Error) -> Problem {
    let mut problem = Problem::new(name, None, format!("cannot be read: {cause}"));
    problem.hint("check the path");
    problem
}

fn too_large(name: &str, limit: usize) -> Problem {
    Problem::new(
        name,
        None,
        format!("is larger than the limit of {}", limits::size(limit)),
    )
}

fn decode(bytes: &[u8]) -> Result<String, Fault> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let line_at = |position: usize| 1 + text[..position].matches('\n').count();
    if let Some(position) = text.find('\0') {
        let message =
            "this is not UTF-8 text: it holds a NUL byte, as UTF-16 without a byte order mark does";
        return Err(Fault::new(line_at(position), message));
    }
    if is_malformed {
        let position = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        return Err(Fault::new(
            line_at(position),
            format!("this is not {} text", encoding.name()),
        ));
    }
    // Lines that end in CR alone would be taken for one, and a leading comment would swallow them all.
    if !text.contains('\n') {
        return Ok(text.replace('\r', "\n"));
    }
    Ok(text.into_owned())
}

/// Keeps only what is inside a Markdown fence, if there is one, on its original lines.
/// A fence inside a prompt is never at the start of a line: JSON quotes it and YAML indents it.
pub(super) fn unfence(text: &str, may_be_yaml: bool) -> Result<Cow<'_, str>, Fault> {
    let is_fence = |line: &str| {
        let line = if may_be_yaml { line } else { line.trim_start() };
        line.starts_with("```") || line.starts_with("~~~")
    };
    let fences: Vec<usize> = text.lines().positions(is_fence).take(3).collect();
    let inside = match fences[..] {
        [] => return Ok(Cow::Borrowed(text)),
        [open] => open + 1..usize::MAX,
        [open, close] => open + 1..close,
        [.., third] => {
            return Err(Fault::new(
                third + 1,
                "a second fenced block; keep only the one to use",
            ));
        }
    };
    let mut kept = "\n".repeat(inside.start);
    kept.extend(
        text.split_inclusive('\n')
            .take(inside.end)
            .skip(inside.start),
    );
    Ok(Cow::Owned(kept))
}
