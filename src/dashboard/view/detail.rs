//! The selection's panel: its tabs, its facts, its page, and pinned below them whatever needs a person.

use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};

use super::{Canvas, columns, dotted, elapsed, paragraph};
use crate::dashboard::app::App;
use crate::dashboard::command::Command;
use crate::dashboard::detail::Tab;
use crate::dashboard::theme::{
    BAD, CHOSEN, PLAIN, QUIET, STRONG, URGENT, WARNING, run_style, task_mark,
};
use crate::model::attempt::{Delivery, Question};
use crate::model::task::TaskStatus;
use crate::model::text::one_line;
use crate::model::time::Time;
use crate::model::view::TaskView;
use crate::model::words::Word;

type Pinned = Vec<(Line<'static>, Option<Command>)>;

pub fn draw(canvas: &mut Canvas, app: &mut App, area: Rect, has_room_for_facts: bool) {
    let Some((run, task)) = app.roster.selection(&app.run_list) else {
        return;
    };
    let inside = canvas.frame(area).inner(Margin::new(1, 0));
    if area.y == app.roster_area.bottom() && !app.roster_area.is_empty() {
        let joint = format!(
            "├{}┤",
            "─".repeat(usize::from(area.width).saturating_sub(2))
        );
        canvas.lines(area, [Line::styled(joint, QUIET)]);
    }
    let mut edge = Rect { height: 1, ..area }.inner(Margin::new(2, 0));
    let (facts, pinned) = match task {
        Some(task) => {
            for &tab in Tab::ALL {
                let label = match tab == app.detail.tab {
                    true => Span::styled(format!("[{tab}]"), CHOSEN.not_dim()),
                    false => Span::raw(format!(" {tab} ")),
                };
                canvas.button(&mut edge, label.into(), Command::Show(tab));
            }
            (
                if has_room_for_facts {
                    facts(task, inside, canvas.now)
                } else {
                    Vec::new()
                },
                pinned(task, inside),
            )
        }
        None => {
            canvas.lines(edge, [Span::styled(" Run ", STRONG.not_dim()).into()]);
            let title = run.view().map(|view| {
                let label = one_line(
                    &view.summary.label,
                    usize::from(inside.width).saturating_sub(14),
                );
                let status = view.summary.status;
                dotted([
                    Span::styled(label, STRONG),
                    Span::styled(status.to_string(), run_style(status)),
                ])
            });
            (
                title
                    .into_iter()
                    .flat_map(|title| [title, rule(inside)])
                    .collect(),
                Vec::new(),
            )
        }
    };
    let pinned_height = columns(pinned.len()).min(inside.height);
    let facts_height = columns(facts.len()).min(inside.height - pinned_height);
    let [head, body, foot] = Layout::vertical([
        Constraint::Length(facts_height),
        Constraint::Fill(1),
        Constraint::Length(pinned_height),
    ])
    .areas(inside);
    canvas.lines(head, facts);
    for ((line, command), row) in pinned.into_iter().zip(foot.rows()) {
        canvas.lines(row, [line]);
        canvas.buttons.extend(command.map(|command| (row, command)));
    }
    let page = &mut app.detail.page;
    canvas.lines(
        body,
        page.visible(body.width.into(), body.height.into())
            .iter()
            .cloned(),
    );
    if let Some(task) = task.filter(|_| page.is_empty()) {
        canvas.lines(body, [Line::styled(why_empty(task, app.detail.tab), QUIET)]);
    }
    match page.rows_below() {
        0 => {}
        more if page.is_scrolled_back() => {
            canvas.footnote(area, &format!("↓ {more} more · End follows"))
        }
        more => canvas.footnote(area, &format!("↓ {more} more")),
    }
}

fn why_empty(task: &TaskView, tab: Tab) -> &'static str {
    match (tab, task.status.is_settled()) {
        _ if task.status == TaskStatus::Queued => "It has not started yet.",
        (Tab::Transcript, false) => "Nothing yet.",
        (Tab::Transcript, true) => "It left no transcript.",
        (Tab::Result, false) => "No result yet.",
        (Tab::Result, true) => "It left no result.",
        (Tab::Prompt, _) => "Nothing was added to it.",
    }
}

fn facts(task: &TaskView, area: Rect, now: Time) -> Vec<Line<'static>> {
    let width = usize::from(area.width);
    let standing = [
        Span::styled(task.status.to_string(), task_mark(task).1),
        Span::raw(elapsed(task, now)),
        Span::raw(if task.attempts > 1 {
            format!("attempt {}", task.attempts)
        } else {
            String::new()
        }),
        Span::raw(one_line(task.phase.as_deref().unwrap_or_default(), 16)),
    ];
    let standing: Vec<_> = standing
        .into_iter()
        .filter(|fact| fact.width() > 0)
        .collect();
    let room = width.saturating_sub(standing.iter().map(|fact| fact.width() + 3).sum());
    let title = Span::styled(one_line(task.title(), room), STRONG);
    let unknown = (task.agent.is_some() && task.attempts > 0).then(|| "usage unknown".into());
    let means = [
        task.agent.clone().or(Some("command".into())),
        task.model.clone(),
        task.usage.map(|usage| usage.to_string()).or(unknown),
    ];
    let means = means.into_iter().flatten().collect::<Vec<_>>().join(" · ");
    let mut lines = vec![dotted([title].into_iter().chain(standing))];
    lines.extend(paragraph(&means, QUIET, area.width, 2));
    lines.extend((area.height >= 12).then(|| rule(area)));
    lines
}

fn pinned(task: &TaskView, area: Rect) -> Pinned {
    let height = usize::from(area.height);
    let say = |text: &str, style, most| {
        paragraph(text, style, area.width, most)
            .into_iter()
            .map(|line| (line, None))
    };
    let mut lines: Pinned = match &task.question {
        Some(question) => ask(question, area),
        None if task.error.is_some() => say(
            &task.headline(),
            if task.status == TaskStatus::Failed {
                BAD
            } else {
                WARNING
            },
            height / 3,
        )
        .collect(),
        None if task.attention.is_some() => say(&task.headline(), URGENT, 2).collect(),
        None if task.waiting_for.is_some() || task.warning.is_some() => {
            say(&task.headline(), WARNING, 2).collect()
        }
        None => Vec::new(),
    };
    for message in task
        .messages
        .iter()
        .rev()
        .filter(|message| message.delivery != Delivery::Delivered)
        .take(2)
    {
        lines.extend(say(
            &format!("message {}: {}", message.delivery, message.preview),
            WARNING,
            1,
        ));
    }
    if !lines.is_empty() && lines.len() + 4 < height {
        lines.insert(0, (rule(area), None));
    }
    lines
}

/// The question's text comes first; its options share what room is left.
fn ask(question: &Question, area: Rect) -> Pinned {
    let room = usize::from(area.height)
        .saturating_sub(3)
        .max(usize::from(area.height).min(5));
    let most = room
        .saturating_sub(question.options.len())
        .max(room / 2)
        .max(1);
    let text = paragraph(&format!("? {}", question.text), URGENT, area.width, most);
    let mut lines: Pinned = text
        .into_iter()
        .map(|line| (line, Some(Command::Answer(None))))
        .collect();
    let left = room.saturating_sub(lines.len());
    let shown = if question.options.len() > left {
        left.saturating_sub(1)
    } else {
        left
    };
    for (at, option) in question.options.iter().enumerate().take(shown) {
        let option = one_line(option, usize::from(area.width).saturating_sub(5));
        let line = Line::from(vec![
            Span::styled(format!("{:>3} ", at + 1), URGENT),
            Span::styled(option, PLAIN),
        ]);
        lines.push((line, Some(Command::Answer(Some(at)))));
    }
    if question.options.len() > shown {
        let more = format!("    … {} more: a, then ↑ ↓", question.options.len() - shown);
        lines.push((Line::styled(more, QUIET), Some(Command::Answer(None))));
    }
    lines
}

fn rule(area: Rect) -> Line<'static> {
    Line::styled("─".repeat(area.width.into()), QUIET)
}
