//! Text that is made printable, wrapped once for each width, and scrolled.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::model::text::printable;

#[derive(Default)]
pub struct Page {
    lines: Vec<(String, Style)>,
    /// The first `wrapped` lines at `width`.
    rows: Vec<Line<'static>>,
    wrapped: usize,
    width: usize,
    height: usize,
    top: usize,
    /// Whether its end stays in view as it grows, when the user has not scrolled back.
    grows: bool,
    is_scrolled_back: bool,
}

impl Page {
    pub fn growing() -> Self {
        Self {
            grows: true,
            ..Self::default()
        }
    }

    pub fn push(&mut self, text: &str, style: Style) {
        self.lines.extend(
            printable(text)
                .trim_end()
                .split('\n')
                .map(|line| (line.to_owned(), style)),
        );
    }

    /// An empty line, unless it would be the first.
    pub fn gap(&mut self) {
        if !self.is_empty() {
            self.push("", Style::new());
        }
    }

    /// Keeps the place that it is scrolled to.
    pub fn clear(&mut self) {
        (self.lines, self.rows, self.wrapped) = Default::default();
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn is_scrolled_back(&self) -> bool {
        self.is_scrolled_back
    }

    pub fn text(&self) -> String {
        self.lines
            .iter()
            .map(|(line, _)| line.as_str())
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub fn scroll(&mut self, rows: isize) {
        self.top = self.top.saturating_add_signed(rows).min(self.last_top());
        self.is_scrolled_back = self.grows && self.top < self.last_top();
    }

    pub fn scroll_pages(&mut self, pages: isize) {
        self.scroll(pages * self.height.saturating_sub(1).max(1).cast_signed());
    }

    pub fn rows_below(&self) -> usize {
        self.last_top().saturating_sub(self.top)
    }

    pub fn visible(&mut self, width: usize, height: usize) -> &[Line<'static>] {
        if width != self.width {
            (self.rows, self.wrapped) = Default::default();
        }
        for (line, style) in &self.lines[self.wrapped..] {
            self.rows.extend(
                wrap(line, width)
                    .into_iter()
                    .map(|row| Line::styled(row, *style)),
            );
        }
        (self.wrapped, self.width, self.height) = (self.lines.len(), width, height);
        self.scroll(if self.grows && !self.is_scrolled_back {
            isize::MAX
        } else {
            0
        });
        &self.rows[self.top..self.rows.len().min(self.top + height)]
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
    let indent = line
        .chars()
        .take_while(|c| " >●└".contains(*c))
        .count()
        .min(width / 2);
    let (mut rows, mut row, mut used, mut last_space) = (Vec::new(), String::new(), 0, None);
    for grapheme in Span::raw(&line)
        .styled_graphemes(Style::new())
        .map(|grapheme| grapheme.symbol)
    {
        let is_space = grapheme == " ";
        if used + grapheme.width() > width && used > indent {
            let carried =
                row.split_off(last_space.take().filter(|_| !is_space).unwrap_or(row.len()));
            rows.push(std::mem::replace(&mut row, " ".repeat(indent) + &carried));
            used = row.width();
            if is_space {
                continue;
            }
        }
        row.push_str(grapheme);
        used += grapheme.width();
        // Scripts with wide characters have no spaces, and may break after any of them.
        if (is_space || grapheme.width() > 1) && used > indent + 2 {
            last_space = Some(row.len());
        }
    }
    rows.push(row);
    rows
}
