//! Text that is made printable, wrapped once for each width, and scrolled.

use std::borrow::Cow;

use itertools::Itertools;
use ratatui::style::Style;
use ratatui::text::Line;
use textwrap::core::Word;
use textwrap::{Options, WordSeparator, WordSplitter, WrapAlgorithm};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::text::printable;

/// What a transcript's lines may begin with, before their text.
const LEADING_MARKS: &str = " >●└";

/// Styled lines, and the part of them that is in view.
#[derive(Default)]
pub struct Page {
    lines: Vec<(String, Style)>,
    /// The first `lines_wrapped` lines, wrapped at `width`.
    rows: Vec<Line<'static>>,
    lines_wrapped: usize,
    width: usize,
    height: usize,
    /// The first row in view.
    top: usize,
    /// Whether its end stays in view as it grows, when the user has not scrolled back.
    follows_end: bool,
    is_scrolled_back: bool,
}

impl Page {
    /// A page that keeps its end in view as lines are added.
    pub fn growing() -> Self {
        Self {
            follows_end: true,
            ..Self::default()
        }
    }

    /// Adds anyone's text, as one or more lines.
    pub fn push(&mut self, text: &str, style: Style) {
        for line in printable(text).trim_end().split('\n') {
            self.lines.push((line.to_owned(), style));
        }
    }

    /// Adds an empty line, unless it would be the first.
    pub fn gap(&mut self) {
        if !self.is_empty() {
            self.push("", Style::new());
        }
    }

    /// Removes the text, but keeps the place that it is scrolled to.
    pub fn clear(&mut self) {
        self.lines.clear();
        self.forget_wrapping();
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether the user has scrolled away from the end of a growing page.
    pub fn is_scrolled_back(&self) -> bool {
        self.is_scrolled_back
    }

    /// All of its text, not wrapped.
    pub fn text(&self) -> String {
        self.lines.iter().map(|(line, _)| line).join("\n")
    }

    /// Scrolls down, or up if `rows` is negative, as far as there is text.
    pub fn scroll(&mut self, rows: isize) {
        self.top = self.top.saturating_add_signed(rows).min(self.last_top());
        self.is_scrolled_back = self.follows_end && self.top < self.last_top();
    }

    pub fn scroll_pages(&mut self, pages: isize) {
        // One row stays in view, for the eye to go on from.
        let rows_per_page = self.height.saturating_sub(1).max(1);
        self.scroll(pages * rows_per_page.cast_signed());
    }

    /// How many rows come after those in view.
    pub fn rows_below(&self) -> usize {
        self.last_top().saturating_sub(self.top)
    }

    /// The rows in view at this size, which later scrolling goes by.
    pub fn visible(&mut self, width: usize, height: usize) -> &[Line<'static>] {
        if width != self.width {
            self.forget_wrapping();
        }
        self.width = width;
        self.height = height;
        for (line, style) in &self.lines[self.lines_wrapped..] {
            for row in wrap(line, width) {
                self.rows.push(Line::styled(row, *style));
            }
        }
        self.lines_wrapped = self.lines.len();
        if self.follows_end && !self.is_scrolled_back {
            self.scroll(isize::MAX);
        } else {
            // The text may have shrunk, which leaves the view past its end.
            self.scroll(0);
        }
        let bottom = self.rows.len().min(self.top + height);
        &self.rows[self.top..bottom]
    }

    fn forget_wrapping(&mut self) {
        self.rows.clear();
        self.lines_wrapped = 0;
    }

    fn last_top(&self) -> usize {
        self.rows.len().saturating_sub(self.height)
    }
}

/// Breaks a printable line at spaces where it can. Later rows are indented past its leading marks.
pub fn wrap(line: &str, width: usize) -> Vec<String> {
    let line = line.replace('\t', "    ");
    if line.width() <= width {
        return vec![line];
    }
    let marks: String = line
        .chars()
        .take_while(|mark| LEADING_MARKS.contains(*mark))
        .take(width / 2)
        .collect();
    let indent = " ".repeat(marks.width());
    let options = Options::new(width)
        .initial_indent(&marks)
        .subsequent_indent(&indent)
        .word_separator(WordSeparator::Custom(find_words))
        .word_splitter(WordSplitter::NoHyphenation)
        .wrap_algorithm(WrapAlgorithm::FirstFit);
    let rows = textwrap::wrap(&line[marks.len()..], options);
    rows.into_iter().map(Cow::into_owned).collect()
}

/// Splits at spaces, and after each wide character, since the scripts that use them have no spaces.
fn find_words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let mut words = Vec::new();
    let mut start = 0;
    for ((_, previous), (offset, next)) in line.char_indices().tuple_windows() {
        let may_end_word = previous == ' ' || previous.width() == Some(2);
        // Spaces, and characters that combine with the one before, stay with their word.
        let may_begin_word = next != ' ' && next.width() != Some(0);
        if may_end_word && may_begin_word {
            words.push(Word::from(&line[start..offset]));
            start = offset;
        }
    }
    words.push(Word::from(&line[start..]));
    Box::new(words.into_iter())
}
