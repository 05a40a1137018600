//! Makes users' and agents' text safe and short enough to show.

use std::collections::BTreeMap;

use itertools::Itertools;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;

/// How alike two names must be, from 0 to 1, for one to be taken as a slip for the other.
const LEAST_LIKENESS: f64 = 0.75;

/// Removes escape sequences, and lines' earlier drafts that a carriage return wrote over.
/// Every other byte stays, valid UTF-8 or not.
pub fn strip_escapes(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(bytes.len());
    let mut line_start = 0;
    let mut follows_return = false;
    let mut rest = bytes;
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        match byte {
            ESC => rest = &rest[escape_length(rest)..],
            b'\r' if rest.first() != Some(&b'\n') => follows_return = true,
            _ => {
                let ends_line = matches!(byte, b'\r' | b'\n');
                if follows_return && !ends_line {
                    plain.truncate(line_start);
                }
                follows_return = false;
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
    match bytes.first() {
        // A control sequence, such as a colour.
        Some(b'[') => length_through(bytes, 1, |byte| byte >= 0x40),
        // A string, such as a title or a link.
        Some(b']' | b'P' | b'_' | b'^' | b'X') => {
            length_through(bytes, 1, |byte| matches!(byte, BEL | ESC))
        }
        // A short sequence, such as a choice of character set.
        Some(0x20..0x7f) => length_through(bytes, 0, |byte| byte >= 0x30),
        _ => 0,
    }
}

/// The length up to and including the first byte from `start` on that `is_last`. A line break or another ESC is not
/// included, since it has a meaning of its own.
fn length_through(bytes: &[u8], start: usize, is_last: fn(u8) -> bool) -> usize {
    for (position, &byte) in bytes.iter().enumerate().skip(start) {
        if byte == b'\n' || (byte == ESC && is_last(byte)) {
            return position;
        }
        if is_last(byte) {
            return position + 1;
        }
    }
    bytes.len()
}

/// Text that cannot drive a terminal. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    let stripped = strip_escapes(text.replace('\r', "").as_bytes());
    String::from_utf8_lossy(&stripped).replace(drives_a_terminal, "")
}

/// The same JSON, with escapes for the control characters that JSON itself lets through.
pub fn printable_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if drives_a_terminal(c) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

fn drives_a_terminal(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && !matches!(c, '\n' | '\t'))
}

/// Printable text on one line of at most `width` columns.
pub fn one_line(text: &str, width: usize) -> String {
    // The text may be huge. This much fills the line even if most of it is escapes or spaces.
    let enough = text.floor_char_boundary(width.saturating_mul(64));
    let line = printable(&text[..enough]).split_whitespace().join(" ");
    clip(&line, width)
}

/// At most `width` columns, ending in an ellipsis if anything was cut.
pub fn clip(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut clipped = String::new();
    let mut used = 0;
    for c in text.chars() {
        used += c.width().unwrap_or(0);
        if used >= width {
            break;
        }
        clipped.push(c);
    }
    if width > 0 {
        clipped.push('…');
    }
    clipped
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
    let joined = words.take(max_chars).join("-");
    let joined: String = joined.chars().take(max_chars).collect();
    joined.trim_end_matches('-').to_owned()
}

/// The candidate that `given` is most likely a slip for.
pub fn nearest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let comparable = |name: &str| one_line(name, 100).to_lowercase();
    let given = comparable(given);
    let mut best = None;
    let mut best_likeness = LEAST_LIKENESS;
    for candidate in candidates {
        let likeness = strsim::jaro_winkler(&given, &comparable(candidate));
        if likeness > LEAST_LIKENESS && likeness >= best_likeness {
            best = Some(candidate);
            best_likeness = likeness;
        }
    }
    best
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
    let mut counts = BTreeMap::<T, usize>::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts
        .iter()
        .map(|(item, count)| format!("{count} {item}"))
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
    fn a_slug_keeps_letters_of_any_script_and_never_ends_in_a_dash() {
        assert_eq!(slug("  Fix: the/révue_2 ", 40), "Fix-the-révue_2");
        assert_eq!(slug("ab cd", 3), "ab");
    }

    #[test]
    fn only_a_near_miss_is_suggested() {
        assert_eq!(nearest("Reviwer", ["worker", "reviewer"]), Some("reviewer"));
        assert_eq!(nearest("zzz", ["worker", "reviewer"]), None);
    }

    #[test]
    fn a_shell_word_is_quoted_only_if_it_must_be() {
        assert_eq!(shell_word("src/a.rs"), "src/a.rs");
        assert_eq!(shell_word("it's $x"), r"'it'\''s $x'");
        assert_eq!(shell_word(""), "''");
    }

    #[test]
    fn wide_characters_are_clipped_by_columns() {
        assert_eq!(pad("日本語のテスト", 6), "日本… ");
        assert_eq!(one_line("two\n  lines", 20), "two lines");
    }
}
