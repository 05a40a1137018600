//! Draws a frame from the dashboard's state. It reads no files.

mod detail;
mod footer;
mod help;
mod roster;

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};

use super::app::{App, Mode};
use super::command::Command;
use super::page::wrap;
use super::theme::{ACTIVE, PLAIN, QUIET, STRONG, URGENT};
use crate::model::task::TaskStatus;
use crate::model::text::{clip, one_line, printable};
use crate::model::time::{Millis, Time};
use crate::model::usage::Usage;
use crate::model::view::TaskView;
use crate::ops::run_list::{ListedRun, RunList};

const SMALLEST: (u16, u16) = (40, 10);
/// Any narrower, and the roster goes above the detail.
const SIDE_BY_SIDE: u16 = 90;

/// The frame being drawn, and the places in it that can be clicked.
struct Canvas<'a> {
    buffer: &'a mut Buffer,
    buttons: Vec<(Rect, Command)>,
    now: Time,
}

impl Canvas<'_> {
    fn lines<'a>(&mut self, area: Rect, lines: impl IntoIterator<Item = Line<'a>>) {
        lines
            .into_iter()
            .zip(area.rows())
            .for_each(|(line, row)| line.render(row, self.buffer));
    }

    /// `right` gets its room first; `left` is told how much remains.
    fn spread<'a>(&mut self, row: Rect, left: impl FnOnce(usize) -> Line<'a>, right: Line) {
        let room = usize::from(row.width).saturating_sub(right.width() + 1);
        self.lines(row, [left(room)]);
        self.lines(row, [right.right_aligned()]);
    }

    /// Draws at the start of `row`, which is left with what remains.
    fn button(&mut self, row: &mut Rect, label: Line, command: Command) {
        let width = columns(label.width()).min(row.width);
        let area = Rect { width, ..*row };
        self.lines(area, [label]);
        self.buttons.push((area, command));
        (row.x, row.width) = (row.x + width, row.width - width);
    }

    /// Draws a border, and returns its inside.
    fn frame(&mut self, area: Rect) -> Rect {
        Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(QUIET)
            .render(area, self.buffer);
        area.inner(Margin::new(1, 1))
    }

    /// Writes on the right of a frame's lower border.
    fn footnote(&mut self, frame: Rect, text: &str) {
        let edge = Rect {
            y: frame.bottom().saturating_sub(1),
            height: 1,
            ..frame
        }
        .inner(Margin::new(2, 0));
        self.lines(edge, [Line::from(format!(" {text} ")).right_aligned()]);
    }
}

pub fn draw(frame: &mut Frame, app: &mut App, now: Time) {
    let area = frame.area();
    let mut canvas = Canvas {
        buffer: frame.buffer_mut(),
        buttons: Vec::new(),
        now,
    };
    (app.buttons, app.roster_area) = Default::default();
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        let plea = format!(
            "The dashboard needs {}x{} or more. q quits.",
            SMALLEST.0, SMALLEST.1
        );
        return canvas.lines(area, paragraph(&plea, PLAIN, area.width, usize::MAX));
    }
    let (above, cursor) = footer::draw(&mut canvas, app, area);
    let [top, body] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(above);
    draw_header(&mut canvas, &app.run_list, top.inner(Margin::new(1, 0)));
    if matches!(app.mode, Mode::Help) {
        help::draw(&mut canvas, body);
    } else if app.roster.rows.is_empty() {
        draw_welcome(&mut canvas, body);
    } else {
        draw_panels(&mut canvas, app, body);
    }
    app.buttons = canvas.buttons;
    cursor
        .into_iter()
        .for_each(|cursor| frame.set_cursor_position(cursor));
}

fn draw_panels(canvas: &mut Canvas, app: &mut App, body: Rect) {
    let is_wide = body.width >= SIDE_BY_SIDE;
    let is_cramped = !is_wide
        && (body.height < 10 || body.height < 16 && matches!(app.mode, Mode::Composing(_)));
    if app.is_zoomed || is_cramped && !matches!(app.mode, Mode::Browsing) {
        return detail::draw(canvas, app, body, true);
    }
    let [roster, detail] = if is_wide {
        Layout::horizontal([
            Constraint::Length((body.width.min(160) * 9 / 20).max(44)),
            Constraint::Fill(1),
        ])
        .areas(body)
    } else {
        let height = columns(app.roster.rows.len() + 1).min(body.height * 2 / 5);
        Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(body)
    };
    app.roster_area = roster;
    roster::draw(canvas, app, roster, is_wide);
    detail::draw(canvas, app, detail, is_wide || detail.height >= 12);
}

fn draw_header(canvas: &mut Canvas, run_list: &RunList, row: Rect) {
    let live = || {
        run_list
            .runs
            .iter()
            .filter(|run| run.is_live())
            .flat_map(ListedRun::tasks)
    };
    let with = |status| {
        live()
            .filter(|task| task.status == status && !task.needs_a_person())
            .count()
    };
    let waiting = live().filter(|task| task.needs_a_person()).count();
    let counts = [
        (
            waiting,
            if waiting == 1 {
                "needs you"
            } else {
                "need you"
            },
            URGENT,
        ),
        (with(TaskStatus::Running), "running", ACTIVE),
        (with(TaskStatus::Queued), "queued", PLAIN),
    ];
    let counts = counts.into_iter().filter(|(count, ..)| *count > 0);
    let mut facts: Vec<_> = counts
        .map(|(count, what, style)| Span::styled(format!("{count} {what}"), style))
        .collect();
    if !run_list.is_live() {
        facts.push(Span::styled("nothing is running", QUIET));
    } else if row.width >= SIDE_BY_SIDE {
        let usage = Usage::total(
            live()
                .filter(|task| task.carried_from.is_none())
                .map(|task| task.usage),
        );
        facts.extend(usage.map(|usage| Span::raw(usage.to_string())));
    }
    let project = run_list
        .project()
        .root()
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let title = |room: usize| {
        let name = clip("herdr-subagents", room);
        let project = Span::styled(
            format!("  {}", one_line(&project, room.saturating_sub(18))),
            QUIET,
        );
        Line::from(vec![Span::styled(name, STRONG), project])
    };
    canvas.spread(row, title, dotted(facts));
    canvas.buttons.push((row, Command::NextQuestion));
}

fn draw_welcome(canvas: &mut Canvas, body: Rect) {
    let lines = [
        Line::styled("No runs yet", STRONG),
        Line::styled("They appear here as they start.", QUIET),
        Line::default(),
        Line::styled("herdr-subagents run --prompt '…'", ACTIVE),
    ];
    let inside = canvas.frame(body);
    canvas.lines(
        inside.centered_vertically(Constraint::Length(4)),
        lines.map(Line::centered),
    );
}

fn dotted<'a>(facts: impl IntoIterator<Item = Span<'a>>) -> Line<'a> {
    facts
        .into_iter()
        .flat_map(|fact| [Span::styled(" · ", QUIET), fact])
        .skip(1)
        .collect()
}

/// Anyone's text, wrapped to at most `most` rows.
fn paragraph(text: &str, style: Style, width: u16, most: usize) -> Vec<Line<'static>> {
    let (width, text) = (
        usize::from(width),
        printable(&text[..text.floor_char_boundary(16 << 10)]),
    );
    let mut rows: Vec<_> = text
        .trim_end()
        .lines()
        .flat_map(|line| wrap(line, width))
        .collect();
    if rows.len() > most {
        rows.truncate(most);
        rows.last_mut()
            .into_iter()
            .for_each(|last| *last = clip(&format!("{}…", last.trim_end()), width));
    }
    rows.into_iter()
        .map(|row| Line::styled(row, style))
        .collect()
}

/// Whole seconds for what still runs, since tenths would only flicker.
fn elapsed(task: &TaskView, now: Time) -> String {
    let text = |elapsed: Millis| match elapsed.duration().as_secs() {
        seconds @ 0..10 if task.completed_at.is_none() => format!("{seconds}s"),
        _ => elapsed.brief(),
    };
    task.elapsed(now).map(text).unwrap_or_default()
}

fn columns(count: usize) -> u16 {
    u16::try_from(count).unwrap_or(u16::MAX)
}
