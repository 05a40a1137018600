//! The list of runs and tasks. Only the rows in view are built.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::{Canvas, columns, elapsed};
use crate::dashboard::app::App;
use crate::dashboard::command::Command;
use crate::dashboard::roster::Row;
use crate::dashboard::theme::{
    ACTIVE, BAD, CHOSEN, PLAIN, QUIET, STRONG, URGENT, WARNING, run_style, task_mark,
};
use crate::model::text::{one_line, pad};
use crate::model::time::Time;
use crate::model::usage::Usage;
use crate::model::view::TaskView;
use crate::ops::run_list::ListedRun;

/// Beside the detail it `is_tall`: it has a whole border, and two lines for each task.
pub fn draw(canvas: &mut Canvas, app: &mut App, area: Rect, is_tall: bool) {
    // Above the detail, that panel's upper border stands in for this one's lower border.
    let inside = canvas.frame(Rect {
        height: area.height + u16::from(!is_tall),
        ..area
    });
    let height_of = |row: &Row| if is_tall && row.task.is_some() { 2 } else { 1 };
    let roster = &mut app.roster;
    let top_to_show = |last: usize| {
        let mut used = 0;
        let fitting = roster.rows[..=last].iter().rev().take_while(|row| {
            used += height_of(row);
            used <= inside.height
        });
        last + 1 - fitting.count().max(1)
    };
    let highest = roster
        .selected
        .saturating_sub(1)
        .min(top_to_show(roster.rows.len() - 1));
    roster.top = roster.top.min(highest).max(top_to_show(roster.selected));

    let in_view = || {
        roster
            .rows
            .iter()
            .enumerate()
            .skip(roster.top)
            .take(inside.height.into())
    };
    let tasks = || in_view().filter_map(|(_, row)| row.resolve(&app.run_list)?.1);
    let widest =
        |cell: fn(&TaskView) -> String| tasks().map(|task| cell(task).width()).max().unwrap_or(0);
    let widths = Widths {
        name: widest(|task| one_line(task.title(), 64)),
        agent: widest(agent_and_model),
    };
    let (mut y, mut shown) = (inside.y, 0);
    for (at, row) in in_view() {
        let place = Rect {
            y,
            height: height_of(row),
            ..inside
        }
        .intersection(inside);
        let Some((run, task)) = row.resolve(&app.run_list).filter(|_| !place.is_empty()) else {
            break;
        };
        let is_selected = at == roster.selected;
        let text = Rect {
            x: place.x + 1,
            width: place.width.saturating_sub(2),
            ..place
        };
        match task {
            Some(task) => {
                let lines = task_lines(task, is_selected, text, &widths, is_tall, canvas.now);
                canvas.lines(text, lines);
            }
            None => draw_run(canvas, run, text, roster.is_unfolded(run), is_selected),
        }
        if is_selected {
            canvas.lines(
                Rect { width: 1, ..place },
                std::iter::repeat(Line::styled("▌", ACTIVE)),
            );
        }
        canvas.buttons.push((place, Command::Select(at)));
        (y, shown) = (y + place.height, shown + 1);
    }
    let edge = Rect {
        x: area.x + 2,
        width: area.width.saturating_sub(4),
        height: 1,
        ..area
    };
    canvas.lines(edge, [Line::from(Span::styled(" Runs ", STRONG.not_dim()))]);
    if shown < roster.rows.len() {
        let place = format!(" {}/{} ", roster.selected + 1, roster.rows.len());
        canvas.lines(edge, [Line::from(place).right_aligned()]);
    }
}

struct Widths {
    name: usize,
    agent: usize,
}

fn draw_run(canvas: &mut Canvas, run: &ListedRun, row: Rect, is_unfolded: bool, is_selected: bool) {
    let (label, standing) = match run.view() {
        Err(_) => ("", vec![Span::styled("damaged", BAD)]),
        Ok(view) => {
            let summary = &view.summary;
            let size = match summary.status.is_settled() {
                true => summary
                    .started_at
                    .with_timezone(&chrono::Local)
                    .format(clock(summary.started_at, canvas.now))
                    .to_string(),
                false => {
                    let ended = view
                        .tasks
                        .iter()
                        .filter(|task| task.status.is_settled())
                        .count();
                    format!("{ended}/{}", summary.task_count)
                }
            };
            let status = match !is_unfolded && view.tasks.iter().any(TaskView::needs_a_person) {
                true => Span::styled("needs you", URGENT),
                false => Span::styled(summary.status.to_string(), run_style(summary.status)),
            };
            (
                summary.label.as_str(),
                vec![status, Span::styled(format!(" {size:>6}"), QUIET)],
            )
        }
    };
    let title = |room: usize| {
        let id = one_line(run.dir.short_id(), 8);
        let (label, id) = if label.is_empty() {
            (id, String::new())
        } else {
            (one_line(label, room.saturating_sub(11)), id)
        };
        Line::from(vec![
            Span::styled(if is_unfolded { "▾ " } else { "▸ " }, QUIET),
            Span::styled(label, if is_selected { CHOSEN } else { STRONG }),
            Span::styled(format!(" {id}"), QUIET),
        ])
    };
    canvas.spread(row, title, standing.into());
}

/// The time of day for a run of the last day, else the date.
fn clock(started: Time, now: Time) -> &'static str {
    if (now - started).num_hours() < 24 {
        "%H:%M"
    } else {
        "%b %d"
    }
}

fn task_lines(
    task: &TaskView,
    is_selected: bool,
    area: Rect,
    widths: &Widths,
    is_tall: bool,
    now: Time,
) -> Vec<Line<'static>> {
    let (symbol, style) = task_mark(task);
    let unknown = if task.agent.is_some() && task.attempts > 0 {
        "–"
    } else {
        ""
    };
    let figures = format!(
        " {:>5} {:>6}",
        elapsed(task, now),
        task.usage.map_or(unknown.into(), Usage::brief_tokens)
    );
    let room = usize::from(area.width).saturating_sub(4 + figures.width());
    // On one line, a third of the room is kept for the headline.
    let for_names = if is_tall { room } else { room * 2 / 3 };
    let name_width = widths.name.min(
        for_names
            .saturating_sub(widths.agent + 1)
            .max(for_names / 2),
    );
    let agent_width = widths.agent.min(for_names.saturating_sub(name_width + 1));
    let name = one_line(task.title(), name_width);
    let gap = " ".repeat(name_width.saturating_sub(name.width()) + 1);
    let rest = room.saturating_sub(name_width + agent_width + 1);
    let headline = |width: u16| {
        let text = Some(task.headline())
            .filter(|text| !text.is_empty())
            .unwrap_or(task.status.to_string());
        pad(&one_line(&text, width.into()), width.into())
    };
    let beside = if is_tall || rest < 2 {
        " ".repeat(rest)
    } else {
        format!(" {}", headline(columns(rest - 1)))
    };
    let first = Line::from(vec![
        Span::styled(format!("  {symbol} "), style),
        Span::styled(name, if is_selected { CHOSEN } else { PLAIN }),
        Span::styled(gap + &pad(&agent_and_model(task), agent_width), QUIET),
        Span::styled(beside, headline_style(task, style)),
        Span::raw(figures),
    ]);
    let second = format!("    {}", headline(area.width.saturating_sub(4)));
    vec![first, Line::styled(second, headline_style(task, style))]
}

fn headline_style(task: &TaskView, own: Style) -> Style {
    match task {
        _ if task.needs_a_person() || task.error.is_some() => own.not_bold(),
        TaskView {
            warning: Some(_), ..
        } => WARNING,
        _ => QUIET,
    }
}

/// The model without its provider, which the detail gives.
fn agent_and_model(task: &TaskView) -> String {
    let model = task
        .model
        .as_deref()
        .and_then(|model| model.rsplit('/').next())
        .unwrap_or_default();
    one_line(
        &format!("{} {model}", task.agent.as_deref().unwrap_or("command")),
        64,
    )
}
