//! The list of runs and tasks. Only the rows in view are built.

use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::{FrameWriter, elapsed, worker_name};
use crate::dashboard::app::App;
use crate::dashboard::command::UiCommand;
use crate::dashboard::run_tree::{RunTree, TreeRow};
use crate::dashboard::theme::{
    ACTIVE, BAD, CHOSEN, PLAIN, QUIET, STRONG, URGENT, WARNING, run_state, task_mark,
};
use crate::model::text::{one_line, pad};
use crate::model::time::Time;
use crate::model::view::{RunView, TaskView};
use crate::ops::projects::ProjectScope;
use crate::ops::run_list::ListedRun;

/// The columns before a task's name, which hold its status symbol.
const TASK_INDENT: usize = 4;
const LONGEST_NAME: usize = 64;
const LONGEST_PROJECT_NAME: usize = 14;

/// What the tasks in view have in common, so that their columns line up.
struct TaskColumns {
    widest_name: usize,
    widest_agent: usize,
    /// Whether the headline has a line of its own.
    is_tall: bool,
}

/// Beside the detail, the tree `is_tall`: it has a whole border, and two lines for each task.
/// The tree must have a row.
pub fn draw(writer: &mut FrameWriter, app: &mut App, area: Rect, is_tall: bool) {
    // Above the detail, that panel's upper border stands in for this one's lower border.
    let height = if is_tall {
        area.height
    } else {
        area.height + 1
    };
    let inside = writer.panel(Rect { height, ..area });
    scroll_to_selection(&mut app.tree, inside.height, is_tall);
    let rows_shown = draw_rows(writer, app, inside, is_tall);

    let border = Rect { height: 1, ..area }.inner(Margin::new(2, 0));
    let title = Span::styled(" Runs ", STRONG.not_dim());
    writer.lines(border, [Line::from(title)]);
    if rows_shown < app.tree.rows.len() {
        let position = format!(" {}/{} ", app.tree.selected + 1, app.tree.rows.len());
        writer.lines(border, [Line::from(position).right_aligned()]);
    }
}

fn row_height(row: &TreeRow, is_tall: bool) -> u16 {
    if is_tall && row.task.is_some() { 2 } else { 1 }
}

/// Scrolls as little as it takes to show the selection and the row above it, with no empty space at the end.
fn scroll_to_selection(tree: &mut RunTree, height: u16, is_tall: bool) {
    let top_for_end = first_row_in_view(&tree.rows, height, is_tall);
    let top_for_selection = first_row_in_view(&tree.rows[..=tree.selected], height, is_tall);
    let latest_top = tree.selected.saturating_sub(1).min(top_for_end);
    tree.top = tree.top.min(latest_top).max(top_for_selection);
}

/// The index of the first of `rows` that is in view when the last is at the bottom.
fn first_row_in_view(rows: &[TreeRow], height: u16, is_tall: bool) -> usize {
    let mut used = 0;
    for (index, row) in rows.iter().enumerate().rev() {
        used += row_height(row, is_tall);
        if used > height {
            // The last row is shown even if it does not fit.
            return (index + 1).min(rows.len() - 1);
        }
    }
    0
}

/// Returns how many rows were drawn.
fn draw_rows(writer: &mut FrameWriter, app: &App, area: Rect, is_tall: bool) -> usize {
    let tree = &app.tree;
    let columns = measure_columns(app, area.height, is_tall);
    let mut y = area.y;
    let mut rows_shown = 0;
    for (index, row) in tree.rows.iter().enumerate().skip(tree.top) {
        let height = row_height(row, is_tall);
        let row_area = Rect { y, height, ..area }.intersection(area);
        if row_area.is_empty() {
            break;
        }
        let Some((run, task)) = row.resolve(&app.run_list) else {
            break;
        };
        let is_selected = index == tree.selected;
        let text_area = row_area.inner(Margin::new(1, 0));
        match task {
            Some(task) => draw_task(writer, task, text_area, &columns, is_selected),
            None => draw_run(writer, app, run, text_area, is_selected),
        }
        if is_selected {
            let margin = Rect {
                width: 1,
                ..row_area
            };
            writer.lines(margin, std::iter::repeat(Line::styled("▌", ACTIVE)));
        }
        writer.buttons.push((row_area, UiCommand::Select(index)));
        y += row_area.height;
        rows_shown += 1;
    }
    rows_shown
}

fn measure_columns(app: &App, height: u16, is_tall: bool) -> TaskColumns {
    let mut widest_name = 0;
    let mut widest_agent = 0;
    for row in app.tree.rows.iter().skip(app.tree.top).take(height.into()) {
        if let Some((_, Some(task))) = row.resolve(&app.run_list) {
            widest_name = widest_name.max(one_line(task.title(), LONGEST_NAME).width());
            widest_agent = widest_agent.max(agent_and_model(task).width());
        }
    }
    TaskColumns {
        widest_name,
        widest_agent,
        is_tall,
    }
}

fn draw_run(writer: &mut FrameWriter, app: &App, run: &ListedRun, row: Rect, is_selected: bool) {
    let is_unfolded = app.tree.is_unfolded(run);
    let mut label = run.view().map_or("", |view| &view.summary.label).to_owned();
    if app.run_list.scope() == ProjectScope::All {
        let project = one_line(&run.dir.project().name(), LONGEST_PROJECT_NAME);
        label = format!("{project}: {label}");
    }
    let title = |width: usize| {
        let arrow = if is_unfolded { "▾ " } else { "▸ " };
        let style = if is_selected { CHOSEN } else { STRONG };
        let id = one_line(run.dir.short_id(), 8);
        let mut title = Line::from(Span::styled(arrow, QUIET));
        if label.is_empty() {
            title.push_span(Span::styled(id, style));
        } else {
            title.push_span(Span::styled(
                one_line(&label, width.saturating_sub(11)),
                style,
            ));
            title.push_span(Span::styled(format!(" {id}"), QUIET));
        }
        title
    };
    let status = match run.view() {
        Ok(view) => run_status(view, is_unfolded, writer.now),
        Err(_) => Span::styled("damaged", BAD).into(),
    };
    writer.left_and_right(row, title, status);
}

/// The run's status, followed by how many tasks have ended or, once all is over, by when it started.
fn run_status(view: &RunView, is_unfolded: bool, now: Time) -> Line<'static> {
    let summary = &view.summary;
    let status = if !is_unfolded && view.tasks.iter().any(TaskView::needs_a_person) {
        Span::styled("needs you", URGENT)
    } else {
        run_state(summary)
    };
    let figure = if summary.status.is_settled() {
        time_or_date(summary.started_at, now)
    } else {
        let ended = view.tasks.iter().filter(|task| task.status.is_settled());
        format!("{}/{}", ended.count(), summary.task_count)
    };
    Line::from(vec![status, Span::styled(format!(" {figure:>6}"), QUIET)])
}

/// The time of day for a moment in the last day, and else the date.
fn time_or_date(moment: Time, now: Time) -> String {
    let is_recent = (now - moment).num_hours() < 24;
    let format = if is_recent { "%H:%M" } else { "%b %d" };
    moment
        .with_timezone(&chrono::Local)
        .format(format)
        .to_string()
}

fn draw_task(
    writer: &mut FrameWriter,
    task: &TaskView,
    area: Rect,
    columns: &TaskColumns,
    is_selected: bool,
) {
    let width = usize::from(area.width);
    let figures = format!(" {:>5} {:>6}", elapsed(task, writer.now), tokens(task));
    let text_width = width.saturating_sub(TASK_INDENT + figures.width());
    // On one line, a third of the width is kept for the headline.
    let names_width = if columns.is_tall {
        text_width
    } else {
        text_width * 2 / 3
    };
    // The name gets what the agent leaves, but no less than half.
    let left_by_agent = names_width.saturating_sub(columns.widest_agent + 1);
    let name_width = columns.widest_name.min(left_by_agent.max(names_width / 2));
    let agent_width = columns
        .widest_agent
        .min(names_width.saturating_sub(name_width + 1));
    let rest_width = text_width.saturating_sub(name_width + agent_width + 1);

    let name = one_line(task.title(), name_width);
    let gap = " ".repeat(name_width.saturating_sub(name.width()) + 1);
    let rest = if columns.is_tall || rest_width < 2 {
        " ".repeat(rest_width)
    } else {
        format!(" {}", headline(task, rest_width - 1))
    };
    let (symbol, status_style) = task_mark(task);
    let headline_style = headline_style(task, status_style);
    let first = Line::from(vec![
        Span::styled(format!("  {symbol} "), status_style),
        Span::styled(name, if is_selected { CHOSEN } else { PLAIN }),
        Span::styled(gap + &pad(&agent_and_model(task), agent_width), QUIET),
        Span::styled(rest, headline_style),
        Span::raw(figures),
    ]);
    // The second line is drawn only where the row is tall enough for it.
    let second = " ".repeat(TASK_INDENT) + &headline(task, width.saturating_sub(TASK_INDENT));
    writer.lines(area, [first, Line::styled(second, headline_style)]);
}

/// The tokens that the task has used, or a dash for an agent that has run and not told.
fn tokens(task: &TaskView) -> String {
    match task.usage {
        Some(usage) => usage.brief_tokens(),
        None if task.agent.is_some() && task.attempts > 0 => "–".to_owned(),
        None => String::new(),
    }
}

/// The task's headline, or else its status, in exactly `width` columns. A verdict comes first, so that it is not cut off.
fn headline(task: &TaskView, width: usize) -> String {
    let mut text = task.headline();
    if text.is_empty() {
        text = task.status.to_string();
    }
    if let Some(judgement) = task.judgement() {
        text = format!("{judgement} · {text}");
    }
    pad(&one_line(&text, width), width)
}

fn headline_style(task: &TaskView, status_style: Style) -> Style {
    if task.needs_a_person() || task.error.is_some() || task.is_blocked_by_verdict() {
        status_style.not_bold()
    } else if task.warning.is_some() {
        WARNING
    } else {
        QUIET
    }
}

/// The agent, and the model without its provider, which the detail gives.
fn agent_and_model(task: &TaskView) -> String {
    let agent = worker_name(task);
    let full_model = task.model.as_deref().unwrap_or_default();
    let model = full_model.rsplit('/').next().unwrap_or_default();
    one_line(&format!("{agent} {model}"), LONGEST_NAME)
}
