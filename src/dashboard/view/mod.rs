//! Draws a frame from the dashboard's state. It reads no files.

mod detail;
mod footer;
mod header;
mod help;
mod run_tree;

use itertools::Itertools;
use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};

use super::app::{App, InputMode};
use super::command::UiCommand;
use super::page::wrap;
use super::theme::{ACTIVE, PLAIN, QUIET, STRONG};
use crate::model::text::{clip, printable};
use crate::model::time::Time;
use crate::model::view::TaskView;

const MIN_WIDTH: u16 = 40;
const MIN_HEIGHT: u16 = 10;
/// No more of a text than this is wrapped, which is far more than fits in a panel.
const PARAGRAPH_BYTES: usize = 16 << 10;
/// Any narrower, and the run tree goes above the detail.
const SIDE_BY_SIDE: u16 = 90;

/// The frame being drawn, and the places in it that can be clicked.
struct FrameWriter<'a> {
    buffer: &'a mut Buffer,
    buttons: Vec<(Rect, UiCommand)>,
    now: Time,
}

impl FrameWriter<'_> {
    /// Draws one line on each row of `area`, for as many as fit.
    fn lines<'a>(&mut self, area: Rect, lines: impl IntoIterator<Item = Line<'a>>) {
        for (line, row) in lines.into_iter().zip(area.rows()) {
            line.render(row, self.buffer);
        }
    }

    /// Draws at both ends of a row. `right` gets its columns first, and `left` is told how many remain.
    fn left_and_right<'a>(&mut self, row: Rect, left: impl FnOnce(usize) -> Line<'a>, right: Line) {
        let remaining = usize::from(row.width).saturating_sub(right.width() + 1);
        self.lines(row, [left(remaining)]);
        self.lines(row, [right.right_aligned()]);
    }

    /// Draws a label that can be clicked at the start of `row`, and shrinks `row` to what remains.
    fn button(&mut self, row: &mut Rect, label: Line, command: UiCommand) {
        let width = cells(label.width()).min(row.width);
        let area = Rect { width, ..*row };
        self.lines(area, [label]);
        self.buttons.push((area, command));
        row.x += width;
        row.width -= width;
    }

    /// Draws a panel's border, and returns its inside.
    fn panel(&mut self, area: Rect) -> Rect {
        Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(QUIET)
            .render(area, self.buffer);
        area.inner(Margin::new(1, 1))
    }

    /// Writes on the right of a panel's lower border.
    fn footnote(&mut self, panel: Rect, text: &str) {
        let border = Rect {
            y: panel.bottom().saturating_sub(1),
            height: 1,
            ..panel
        };
        let note = Line::from(format!(" {text} ")).right_aligned();
        self.lines(border.inner(Margin::new(2, 0)), [note]);
    }
}

/// Draws the whole screen, and notes in `app` where things were put, for the mouse.
pub fn draw(frame: &mut Frame, app: &mut App, now: Time) {
    let area = frame.area();
    let mut writer = FrameWriter {
        buffer: frame.buffer_mut(),
        buttons: Vec::new(),
        now,
    };
    app.buttons.clear();
    app.tree_area = Rect::ZERO;
    if area.width < MIN_WIDTH || area.height < MIN_HEIGHT {
        let message = format!("The dashboard needs {MIN_WIDTH}x{MIN_HEIGHT} or more. q quits.");
        return writer.lines(area, paragraph(&message, PLAIN, area.width, usize::MAX));
    }
    let (above_footer, cursor) = footer::draw(&mut writer, app, area);
    let [top_row, body] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(above_footer);
    header::draw(&mut writer, &app.run_list, top_row.inner(Margin::new(1, 0)));
    if matches!(app.mode, InputMode::Help) {
        help::draw(&mut writer, body);
    } else if app.tree.rows.is_empty() {
        draw_welcome(&mut writer, body);
    } else {
        draw_panels(&mut writer, app, body);
    }
    app.buttons = writer.buttons;
    if let Some(cursor) = cursor {
        frame.set_cursor_position(cursor);
    }
}

fn draw_panels(writer: &mut FrameWriter, app: &mut App, body: Rect) {
    let is_wide = body.width >= SIDE_BY_SIDE;
    // On a small screen, the run tree gives way while the user types or confirms.
    let height_for_both = match app.mode {
        InputMode::Browsing => 0,
        InputMode::Composing(_) => 16,
        InputMode::Confirming(_) | InputMode::Help => 10,
    };
    if app.is_zoomed || (!is_wide && body.height < height_for_both) {
        return detail::draw(writer, app, body, true);
    }
    let layout = if is_wide {
        let tree_width = (body.width.min(160) * 9 / 20).max(44);
        Layout::horizontal([Constraint::Length(tree_width), Constraint::Fill(1)])
    } else {
        let tree_height = cells(app.tree.rows.len() + 1).min(body.height * 2 / 5);
        Layout::vertical([Constraint::Length(tree_height), Constraint::Fill(1)])
    };
    let [tree_area, detail_area] = layout.areas(body);
    app.tree_area = tree_area;
    run_tree::draw(writer, app, tree_area, is_wide);
    let shows_facts = is_wide || detail_area.height >= 12;
    detail::draw(writer, app, detail_area, shows_facts);
}

fn draw_welcome(writer: &mut FrameWriter, body: Rect) {
    let lines = [
        Line::styled("No runs yet", STRONG),
        Line::styled("They appear here as they start.", QUIET),
        Line::default(),
        Line::styled("herdr-subagents run --prompt '…'", ACTIVE),
    ];
    let inside = writer.panel(body);
    writer.lines(
        inside.centered_vertically(Constraint::Length(4)),
        lines.map(Line::centered),
    );
}

fn join_with_dots<'a>(facts: impl IntoIterator<Item = Span<'a>>) -> Line<'a> {
    Itertools::intersperse(facts.into_iter(), Span::styled(" · ", QUIET)).collect()
}

/// Anyone's text, wrapped. If it takes more than `max_rows`, the last row ends in an ellipsis.
fn paragraph(text: &str, style: Style, width: u16, max_rows: usize) -> Vec<Line<'static>> {
    let width = usize::from(width);
    let text = printable(&text[..text.floor_char_boundary(PARAGRAPH_BYTES)]);
    let lines = text.trim_end().lines();
    let mut rows: Vec<String> = lines.flat_map(|line| wrap(line, width)).collect();
    if rows.len() > max_rows {
        rows.truncate(max_rows);
        if let Some(last) = rows.last_mut() {
            *last = clip(&format!("{}…", last.trim_end()), width);
        }
    }
    rows.into_iter()
        .map(|row| Line::styled(row, style))
        .collect()
}

/// How long the task has run. While it still runs this is in whole seconds, since tenths would only flicker.
fn elapsed(task: &TaskView, now: Time) -> String {
    let Some(elapsed) = task.elapsed(now) else {
        return String::new();
    };
    let seconds = elapsed.duration().as_secs();
    if seconds < 10 && task.completed_at.is_none() {
        format!("{seconds}s")
    } else {
        elapsed.brief()
    }
}

/// A number of columns or rows, in the type that a [`Rect`] takes.
fn cells(count: usize) -> u16 {
    u16::try_from(count).unwrap_or(u16::MAX)
}

/// Who does the task's work: its persona, a command, or the members of its group.
fn worker_name(task: &TaskView) -> &str {
    match &task.agent {
        Some(persona) => persona,
        None if task.stands_for.is_some() => "group",
        None => "command",
    }
}
