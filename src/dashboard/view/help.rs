//! The keys, in two columns so that they fit a small terminal.

use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};

use super::{FrameWriter, cells};
use crate::dashboard::command::HELP;
use crate::dashboard::theme::{ACTIVE, QUIET, STRONG};
use crate::model::text::pad;

const MOUSE: &str = "Click a row, tab, option or key; double-click to focus.";

pub fn draw(writer: &mut FrameWriter, body: Rect) {
    let rows = HELP.len().div_ceil(2);
    let area = body.centered(Constraint::Max(60), Constraint::Max(cells(rows) + 4));
    let inside = writer.panel(area).inner(Margin::new(1, 0));
    writer.lines(
        area.inner(Margin::new(2, 0)),
        [Span::styled(" Keys ", STRONG.not_dim()).into()],
    );
    let halves: [Rect; 2] = Layout::horizontal([Constraint::Fill(1); 2])
        .spacing(1)
        .areas(inside);
    for (keys, half) in HELP.chunks(rows).zip(halves) {
        let line = |(key, meaning): &(&str, &'static str)| {
            Line::from(vec![
                Span::styled(pad(key, 10), ACTIVE.bold()),
                Span::raw(*meaning),
            ])
        };
        writer.lines(half, keys.iter().map(line));
    }
    if let Some(last) = inside.rows().skip(rows).last() {
        writer.lines(last, [Line::styled(MOUSE, QUIET)]);
    }
}
