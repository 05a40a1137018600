//! Makes users' and agents' text safe and short enough to show.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Removes escape sequences, and lines' earlier drafts that a carriage return wrote over.
/// Every other byte stays, valid UTF-8 or not.
pub fn strip_escapes(bytes: &[u8]) -> Vec<u8> {
    const ESC: u8 = 0x1b;
    let mut plain = Vec::with_capacity(bytes.len());
    let (mut line_start, mut overwriting) = (0, false);
    let mut rest = bytes;
    while let [byte, tail @ ..] = rest {
        rest = tail;
        match *byte {
            ESC => rest = &rest[escape_length(rest)..],
            b'\r' if rest.first() != Some(&b'\n') => overwriting = true,
            byte => {
                if std::mem::take(&mut overwriting) && !matches!(byte, b'\r' | b'\n') {
                    plain.truncate(line_start);
                }
                plain.push(byte);
                if byte == b'\n' {
                    line_start = plain.len();
                }
            }
        }
    }
    plain
}

/// How many of the bytes after an ESC belong to its sequence. An unfinished one ends with its line.
fn escape_length(bytes: &[u8]) -> usize {
    let ending_at = |from: usize, is_last: fn(u8) -> bool| {
        let found = bytes
            .iter()
            .enumerate()
            .skip(from)
            .find(|(_, byte)| is_last(**byte) || **byte == b'\n');
        found.map_or(bytes.len(), |(at, byte)| {
            at + usize::from(!matches!(byte, b'\n' | 0x1b))
        })
    };
    match bytes.first() {
        Some(b'[') => ending_at(1, |byte| byte >= 0x40),
        Some(b']' | b'P' | b'_' | b'^' | b'X') => ending_at(1, |byte| matches!(byte, 0x07 | 0x1b)),
        Some(0x20..0x7f) => ending_at(0, |byte| byte >= 0x30),
        _ => 0,
    }
}

/// Text that cannot drive a terminal. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    String::from_utf8_lossy(&strip_escapes(text.replace('\r', "").as_bytes()))
        .chars()
        .filter(|&c| !drives_a_terminal(c))
        .collect()
}

/// The same JSON, with escapes for the control characters that JSON itself lets through.
pub fn printable_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match drives_a_terminal(c) {
            true => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => escaped.push(c),
        }
    }
    escaped
}

fn drives_a_terminal(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || c.is_control() && !matches!(c, '\n' | '\t')
}

/// Printable text on one line of at most `width` columns.
pub fn one_line(text: &str, width: usize) -> String {
    let head = &text[..text.floor_char_boundary(width.saturating_mul(64))];
    clip(
        &printable(head)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
        width,
    )
}

/// At most `width` columns, ending in an ellipsis if anything was cut.
pub fn clip(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars()
        .take_while(fits)
        .chain((width > 0).then_some('…'))
        .collect()
}

/// Exactly `width` columns.
pub fn pad(text: &str, width: usize) -> String {
    let clipped = clip(text, width);
    let spaces = " ".repeat(width.saturating_sub(clipped.width()));
    clipped + &spaces
}

/// The last `count` lines that hold anything.
pub fn last_lines(text: &str, count: usize) -> String {
    let mut lines: Vec<_> = text
        .lines()
        .rev()
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
        .take(count)
        .collect();
    lines.reverse();
    lines.join("\n")
}

/// At most the last `bytes` bytes.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// Letters and digits of any script joined by dashes: fit for a name, a folder and a Git branch.
pub fn slug(text: &str, max_chars: usize) -> String {
    let words = text
        .split(|c: char| !(c.is_alphanumeric() || c == '_'))
        .filter(|word| !word.is_empty());
    let joined: String = words
        .take(max_chars)
        .collect::<Vec<_>>()
        .join("-")
        .chars()
        .take(max_chars)
        .collect();
    joined.trim_end_matches('-').to_owned()
}

/// The candidate that `given` is most likely a slip for.
pub fn nearest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = one_line(given, 100).to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| {
            (
                strsim::jaro_winkler(&given, &one_line(candidate, 100).to_lowercase()),
                candidate,
            )
        })
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// `did you mean "x"? ` when there is a near miss, ready to stand before the rest of a hint.
pub fn did_you_mean<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(given, candidates)
        .map(|name| format!("did you mean {}? ", quoted(name)))
        .unwrap_or_default()
}

/// A name inside a message.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", one_line(name, 80))
}

/// A word as it must be typed in a shell, for commands that we suggest.
pub fn shell_word(word: &str) -> String {
    let plain = !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_alphanumeric() || "-_./:=@%+".contains(c));
    if plain {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// `1 task`, `2 tasks`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `2 completed, 1 failed`.
pub fn tally<T: Ord + std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut counts = std::collections::BTreeMap::<T, usize>::new();
    items
        .into_iter()
        .for_each(|item| *counts.entry(item).or_default() += 1);
    counts
        .iter()
        .map(|(item, count)| format!("{count} {item}"))
        .collect::<Vec<_>>()
        .join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_titles_and_overwritten_drafts_are_stripped() {
        let raw = b"\x1b[1;31mred\x1b[0m\x1b]0;title\x07\x1b]8;;url\x1b\\\n10%\r\x1b[K100%\r\ncaf\xe9\x1b(B";
        assert_eq!(strip_escapes(raw), b"red\n100%\r\ncaf\xe9");
    }

    #[test]
    fn an_unfinished_sequence_swallows_only_its_line() {
        assert_eq!(strip_escapes(b"a\x1b]0;never ends\nb\x1b"), b"a\nb");
    }

    #[test]
    fn nothing_that_drives_a_terminal_is_printable() {
        assert_eq!(printable("a\x1b[2J\u{9b}\x07\u{202e}b\tc\r\n"), "ab\tc\n");
    }

    #[test]
    fn wide_characters_are_clipped_by_columns() {
        assert_eq!(pad("日本語のテスト", 6), "日本… ");
        assert_eq!(one_line("two\n  lines", 20), "two lines");
    }
}
