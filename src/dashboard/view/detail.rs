//! The selection's panel: its tabs, its facts, its page, and below them whatever needs a person.

use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{FrameWriter, cells, elapsed, join_with_dots, paragraph, worker_name};
use crate::dashboard::app::App;
use crate::dashboard::command::UiCommand;
use crate::dashboard::detail::Tab;
use crate::dashboard::theme::{
    BAD, CHOSEN, PLAIN, QUIET, STRONG, URGENT, WARNING, run_state, task_mark,
};
use crate::model::attempt::Delivery;
use crate::model::task::TaskStatus;
use crate::model::text::one_line;
use crate::model::time::Time;
use crate::model::view::TaskView;
use crate::model::words::Word;
use crate::ops::run_list::ListedRun;

const UNDELIVERED_MESSAGES_SHOWN: usize = 2;

/// A line below the page, which stays in view however that is scrolled.
struct AlertLine {
    line: Line<'static>,
    on_click: Option<UiCommand>,
}

/// Draws the panel. Without `shows_facts`, a task's page gets their rows too.
pub fn draw(writer: &mut FrameWriter, app: &mut App, area: Rect, shows_facts: bool) {
    let Some((run, task)) = app.tree.selection(&app.run_list) else {
        return;
    };
    let inside = writer.panel(area).inner(Margin::new(1, 0));
    let is_below_tree = area.y == app.tree_area.bottom() && !app.tree_area.is_empty();
    if is_below_tree {
        let shared_border = "─".repeat(usize::from(area.width).saturating_sub(2));
        writer.lines(area, [Line::styled(format!("├{shared_border}┤"), QUIET)]);
    }
    let border = Rect { height: 1, ..area }.inner(Margin::new(2, 0));
    match task {
        Some(_) => draw_tabs(writer, border, app.detail.tab),
        None => writer.lines(border, [Span::styled(" Run ", STRONG.not_dim()).into()]),
    }

    let facts = match task {
        Some(task) if shows_facts => task_facts(task, inside, writer.now),
        Some(_) => Vec::new(),
        None => run_facts(run, inside),
    };
    let alerts = task.map(|task| alerts(task, inside)).unwrap_or_default();
    let alerts_height = cells(alerts.len()).min(inside.height);
    let facts_height = cells(facts.len()).min(inside.height - alerts_height);
    let [facts_area, page_area, alerts_area] = Layout::vertical([
        Constraint::Length(facts_height),
        Constraint::Fill(1),
        Constraint::Length(alerts_height),
    ])
    .areas(inside);
    writer.lines(facts_area, facts);
    for (alert, row) in alerts.into_iter().zip(alerts_area.rows()) {
        writer.lines(row, [alert.line]);
        if let Some(command) = alert.on_click {
            writer.buttons.push((row, command));
        }
    }

    let page = &mut app.detail.page;
    let rows = page.visible(page_area.width.into(), page_area.height.into());
    writer.lines(page_area, rows.iter().cloned());
    if let Some(task) = task
        && page.is_empty()
    {
        let reason = why_empty(task, app.detail.tab);
        writer.lines(page_area, [Line::styled(reason, QUIET)]);
    }
    match page.rows_below() {
        0 => {}
        more if page.is_scrolled_back() => {
            writer.footnote(area, &format!("↓ {more} more · End follows"))
        }
        more => writer.footnote(area, &format!("↓ {more} more")),
    }
}

fn draw_tabs(writer: &mut FrameWriter, mut row: Rect, current: Tab) {
    for &tab in Tab::ALL {
        let label = if tab == current {
            Span::styled(format!("[{tab}]"), CHOSEN.not_dim())
        } else {
            Span::raw(format!(" {tab} "))
        };
        writer.button(&mut row, label.into(), UiCommand::Show(tab));
    }
}

fn why_empty(task: &TaskView, tab: Tab) -> &'static str {
    match (tab, task.status.is_settled()) {
        (Tab::Transcript, _) if task.stands_for.is_some() => {
            "Its work is done by the tasks that are named after it."
        }
        _ if task.status == TaskStatus::Queued => "It has not started yet.",
        (Tab::Transcript, false) => "Nothing yet.",
        (Tab::Transcript, true) => "It left no transcript.",
        (Tab::Result, false) => "No result yet.",
        (Tab::Result, true) => "It left no result.",
        (Tab::Diff, _) => "Reading its changes…",
        (Tab::Prompt, _) => "Nothing was added to it.",
    }
}

fn run_facts(run: &ListedRun, area: Rect) -> Vec<Line<'static>> {
    let Ok(view) = run.view() else {
        return Vec::new();
    };
    let label = one_line(
        &view.summary.label,
        usize::from(area.width).saturating_sub(14),
    );
    let title = join_with_dots([Span::styled(label, STRONG), run_state(&view.summary)]);
    vec![title, rule(area)]
}

fn task_facts(task: &TaskView, area: Rect, now: Time) -> Vec<Line<'static>> {
    let mut lines = vec![title_line(task, area.width.into(), now)];
    if let Some(judgement) = task.judgement() {
        let (_, status_style) = task_mark(task);
        lines.extend(paragraph(&judgement, status_style, area.width, 1));
    }
    let mut agent_facts = vec![worker_name(task).to_owned()];
    if let Some(model) = &task.model {
        agent_facts.push(model.clone());
    }
    if let Some(machine) = &task.machine {
        agent_facts.push(format!("on {machine}"));
    }
    if let Some(usage) = task.usage {
        agent_facts.push(usage.to_string());
    } else if task.agent.is_some() && task.attempts > 0 {
        agent_facts.push("usage unknown".to_owned());
    }
    lines.extend(paragraph(&agent_facts.join(" · "), QUIET, area.width, 2));
    if area.height >= 12 {
        lines.push(rule(area));
    }
    lines
}

/// The task's title, in the columns that its status, time, attempt and phase leave.
fn title_line(task: &TaskView, width: usize, now: Time) -> Line<'static> {
    let (_, status_style) = task_mark(task);
    let mut facts = vec![
        Span::styled(task.status.to_string(), status_style),
        Span::raw(elapsed(task, now)),
    ];
    if task.attempts > 1 {
        facts.push(Span::raw(format!("attempt {}", task.attempts)));
    }
    if let Some(phase) = &task.phase {
        facts.push(Span::raw(one_line(phase, 16)));
    }
    facts.retain(|fact| fact.width() > 0);
    // Each fact comes after a dot with a space on either side.
    let facts_width: usize = facts.iter().map(|fact| fact.width() + 3).sum();
    let title = one_line(task.title(), width.saturating_sub(facts_width));
    facts.insert(0, Span::styled(title, STRONG));
    join_with_dots(facts)
}

/// The task's question, error or warning, and the latest messages that it has not read.
fn alerts(task: &TaskView, area: Rect) -> Vec<AlertLine> {
    let height = usize::from(area.height);
    let mut lines = if let Some(question) = &task.question {
        // The page shows what would be launched, which is the rest of an approval's text.
        let whole = question.shown_text();
        let text = match whole.split_once('\n') {
            Some((first_line, _)) if task.needs_approval => first_line,
            _ => &whole,
        };
        question_lines(text, &question.options, area)
    } else if task.error.is_some() {
        let style = if task.status == TaskStatus::Failed {
            BAD
        } else {
            WARNING
        };
        alert_paragraph(&task.headline(), style, area, height / 3)
    } else if task.attention.is_some() {
        alert_paragraph(&task.headline(), URGENT, area, 2)
    } else if task.waiting_for.is_some() || task.warning.is_some() {
        alert_paragraph(&task.headline(), WARNING, area, 2)
    } else {
        Vec::new()
    };
    let newest_first = task.messages.iter().rev();
    let undelivered = newest_first.filter(|message| message.delivery != Delivery::Delivered);
    for message in undelivered.take(UNDELIVERED_MESSAGES_SHOWN) {
        let text = format!("message {}: {}", message.delivery, message.preview);
        lines.extend(alert_paragraph(&text, WARNING, area, 1));
    }
    let has_row_to_spare = lines.len() + 4 < height;
    if !lines.is_empty() && has_row_to_spare {
        let divider = AlertLine {
            line: rule(area),
            on_click: None,
        };
        lines.insert(0, divider);
    }
    lines
}

fn alert_paragraph(text: &str, style: Style, area: Rect, max_rows: usize) -> Vec<AlertLine> {
    let lines = paragraph(text, style, area.width, max_rows).into_iter();
    lines
        .map(|line| AlertLine {
            line,
            on_click: None,
        })
        .collect()
}

/// The question's text, and then as many of its options as fit. A click on any of them begins an answer.
fn question_lines(text: &str, options: &[String], area: Rect) -> Vec<AlertLine> {
    let answering = |line, option| AlertLine {
        line,
        on_click: Some(UiCommand::Answer(option)),
    };
    let height = usize::from(area.height);
    // Three rows are left to the page, unless that would give the question fewer than five.
    let rows = height.saturating_sub(3).max(height.min(5));
    let text_rows = rows.saturating_sub(options.len()).max(rows / 2).max(1);
    let mut lines = Vec::new();
    for line in paragraph(&format!("? {text}"), URGENT, area.width, text_rows) {
        lines.push(answering(line, None));
    }
    let rows_left = rows.saturating_sub(lines.len());
    // If they do not all fit, the last row says how many are missing.
    let shown = if options.len() > rows_left {
        rows_left.saturating_sub(1)
    } else {
        options.len()
    };
    for (index, option) in options.iter().enumerate().take(shown) {
        let option = one_line(option, usize::from(area.width).saturating_sub(5));
        let line = Line::from(vec![
            Span::styled(format!("{:>3} ", index + 1), URGENT),
            Span::styled(option, PLAIN),
        ]);
        lines.push(answering(line, Some(index)));
    }
    if options.len() > shown {
        let more = format!("    … {} more: a, then ↑ ↓", options.len() - shown);
        lines.push(answering(Line::styled(more, QUIET), None));
    }
    lines
}

fn rule(area: Rect) -> Line<'static> {
    Line::styled("─".repeat(area.width.into()), QUIET)
}
