//! From bytes as editors and chat windows leave them to plain text.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use super::Fault;
use crate::model::error::Problem;
use crate::model::limits;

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

/// Reads UTF-8 or UTF-16 text, and no more than `limit` bytes of it.
pub fn read_limited(name: &str, source: impl Read, limit: usize) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    source
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| unreadable(name, &cause))?;
    if bytes.len() > limit {
        return Err(too_large(name, limit));
    }
    decode(bytes).map_err(|line| {
        let mut problem = Problem::new(name, Some(line), "this is not UTF-8 or UTF-16 text");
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

/// Fails with the line of the first byte that makes no sense.
fn decode(bytes: Vec<u8>) -> Result<String, usize> {
    let text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..0x80, 0, _, 0, ..] => utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..0x80, 0, ..] => utf16(&bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            1 + error.as_bytes()[..error.utf8_error().valid_up_to()]
                .iter()
                .filter(|byte| **byte == b'\n')
                .count()
        })?,
    };
    let text = if text.starts_with('\u{feff}') {
        text.trim_start_matches('\u{feff}').into()
    } else {
        text
    };
    // Lines that end in CR alone would be taken for one, and a leading comment would swallow them all.
    Ok(if text.contains('\n') {
        text
    } else {
        text.replace('\r', "\n")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, usize> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::new();
    let is_whole = char::decode_utf16(pairs.iter().copied().map(unit))
        .all(|decoded| decoded.map(|c| text.push(c)).is_ok());
    if is_whole && odd_byte.is_empty() {
        Ok(text)
    } else {
        Err(1 + text.matches('\n').count())
    }
}

/// Keeps only what is inside a Markdown fence, if there is one, on its original lines.
/// A fence inside a prompt is never at the start of a line: JSON quotes it and YAML indents it.
pub(super) fn unfence(text: &str, may_be_yaml: bool) -> Result<Cow<'_, str>, Fault> {
    let is_fence = |line: &str| {
        let line = if may_be_yaml { line } else { line.trim_start() };
        line.starts_with("```") || line.starts_with("~~~")
    };
    let fences: Vec<usize> = text
        .lines()
        .enumerate()
        .filter(|(_, line)| is_fence(line))
        .map(|(index, _)| index)
        .take(3)
        .collect();
    let (open, close) = match fences[..] {
        [] => return Ok(Cow::Borrowed(text)),
        [open] => (open, usize::MAX),
        [open, close] => (open, close),
        [.., another] => {
            return Err(Fault(
                another + 1,
                "a second fenced block; keep only the one to use".into(),
            ));
        }
    };
    let lines = text.split_inclusive('\n').take(close).enumerate();
    Ok(Cow::Owned(
        lines
            .map(|(index, line)| if index > open { line } else { "\n" })
            .collect(),
    ))
}
