//! The foot of the screen: what is being typed or confirmed, what came of it, and the keys that apply now.

use ratatui::layout::{Margin, Position, Rect};
use ratatui::text::{Line, Span};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Canvas, columns, paragraph};
use crate::dashboard::action::{Action, Verb, verb_for};
use crate::dashboard::app::{App, Mode};
use crate::dashboard::command::Command;
use crate::dashboard::composer::Composer;
use crate::dashboard::detail::Tab;
use crate::dashboard::theme::{ACTIVE, QUIET, STRONG, URGENT};
use crate::model::mail::SteerMode;
use crate::model::text::{clip, one_line, printable, quoted, tail};

type Hint = (&'static str, &'static str, Command);

/// Returns the room that is left above, and where the cursor goes.
pub fn draw(canvas: &mut Canvas, app: &App, area: Rect) -> (Rect, Option<Position>) {
    let inside = area.inner(Margin::new(1, 0));
    let mut lines = Vec::new();
    if let Some(notice) = &app.notice {
        lines.extend(paragraph(&notice.text, notice.style, inside.width, 3));
    }
    let pending: Vec<_> = app.pending.iter().map(Action::in_progress).collect();
    lines.extend(paragraph(&pending.join(" "), ACTIVE, inside.width, 1));
    let mut cursor_column = None;
    match &app.mode {
        Mode::Composing(composer) => {
            let (input, column) = input(composer, inside.width.into());
            lines.extend(paragraph(
                &purpose(&composer.action),
                URGENT,
                inside.width,
                1,
            ));
            lines.push(input);
            cursor_column = Some(inside.x + column);
        }
        Mode::Confirming(action) => {
            lines.extend(paragraph(&purpose(action), URGENT, inside.width, 2))
        }
        Mode::Browsing | Mode::Help => {}
    }
    let height = area.height.saturating_sub(columns(lines.len()) + 1);
    let keys = Rect {
        y: area.bottom() - 1,
        height: 1,
        ..inside
    };
    canvas.lines(
        Rect {
            y: area.y + height,
            height: area.height - height,
            ..inside
        },
        lines,
    );
    draw_hints(canvas, keys, hints(app));
    (
        Rect { height, ..area },
        cursor_column.map(|x| Position::new(x, keys.y - 1)),
    )
}

fn purpose(Action { verb, target, .. }: &Action) -> String {
    let title = quoted(&one_line(&target.title, 24));
    match verb {
        Verb::Answer(_) => format!("Answer {title}"),
        Verb::Steer(SteerMode::Steer) => format!("Steer {title} after its current step"),
        Verb::Steer(SteerMode::FollowUp) => {
            format!("Follow up with {title} after its current work")
        }
        Verb::Redo => format!("Start {title} over with this guidance"),
        Verb::Continue => format!("Continue {title} in a new run"),
        Verb::Stop if target.task.is_none() => format!("Stop the run {title} and all its tasks?"),
        Verb::Stop => format!("Stop the task {title}?"),
        Verb::Focus => format!("Go to {title}"),
    }
}

/// The part of the text around the cursor, and the cursor's column.
fn input(composer: &Composer, width: usize) -> (Line<'static>, u16) {
    let flat = |text: &str| printable(text).replace('\n', "↵").replace('\t', " ");
    let (before, after) = composer.halves();
    let (before, after) = (
        flat(tail(before, 4096)),
        flat(&after[..after.floor_char_boundary(4096)]),
    );
    let (room, mut used) = (width.saturating_sub(3 + after.width().min(8)), 0);
    let hidden = before.trim_end_matches(|c: char| {
        used += c.width().unwrap_or(0);
        used <= room
    });
    let (prompt, before) = (
        if hidden.is_empty() { "› " } else { "… " },
        &before[hidden.len()..],
    );
    let column = 2 + before.width();
    let text = format!("{before}{}", clip(&after, width.saturating_sub(column)));
    (
        Line::from(vec![Span::styled(prompt, ACTIVE), Span::raw(text)]),
        columns(column),
    )
}

fn hints(app: &App) -> Vec<Hint> {
    match &app.mode {
        Mode::Help => vec![("any key", "back", Command::Dismiss)],
        Mode::Confirming(_) => vec![
            ("y", "stop it", Command::Accept),
            ("n", "leave it", Command::Dismiss),
        ],
        Mode::Composing(composer) => {
            let extra = match composer.action.verb {
                Verb::Steer(SteerMode::Steer) => {
                    Some(("Tab", "follow up instead", Command::ToggleSteerMode))
                }
                Verb::Steer(SteerMode::FollowUp) => {
                    Some(("Tab", "steer instead", Command::ToggleSteerMode))
                }
                _ => (!composer.options().is_empty()).then_some((
                    "↑↓",
                    "options",
                    Command::Answer(Some(0)),
                )),
            };
            [
                ("Enter", "send", Command::Accept),
                ("Esc", "cancel", Command::Dismiss),
            ]
            .into_iter()
            .chain(extra)
            .collect()
        }
        Mode::Browsing => {
            let mut hints = selection_hints(app);
            hints.extend([("?", "help", Command::Help), ("q", "quit", Command::Quit)]);
            hints
        }
    }
}

fn selection_hints(app: &App) -> Vec<Hint> {
    let Some((run, task)) = app.roster.selection(&app.run_list) else {
        return Vec::new();
    };
    let mut hints = vec![
        ("a", "answer", Command::Answer(None)),
        ("f", "focus", Command::Open),
        ("s", "steer", Command::Steer),
        ("c", "continue", Command::Continue),
        ("r", "redo", Command::Redo),
        ("x", "stop", Command::Stop),
    ];
    hints.retain(|(.., command)| verb_for(*command, run, task).is_ok());
    match task {
        Some(task) => {
            // A task's pane usually closes when it ends.
            hints.retain(|(.., command)| *command != Command::Open || !task.status.is_settled());
            hints.extend((app.detail.tab == Tab::Prompt).then_some((
                "v",
                "part",
                Command::CyclePromptView,
            )));
            hints.extend([
                ("Tab", "view", Command::CycleTab(1)),
                ("y", "copy", Command::Copy),
            ]);
            hints.push((
                "z",
                if app.is_zoomed { "unzoom" } else { "zoom" },
                Command::Zoom,
            ));
        }
        None => {
            let fold = if app.roster.is_unfolded(run) {
                "fold"
            } else {
                "unfold"
            };
            hints.extend([
                ("Space", fold, Command::ToggleFold),
                ("y", "copy id", Command::Copy),
            ]);
        }
    }
    hints
}

/// Where they do not all fit, the later ones give way, except for help and quit.
fn draw_hints(canvas: &mut Canvas, mut row: Rect, mut hints: Vec<Hint>) {
    let width = |hints: &[Hint]| {
        hints
            .iter()
            .map(|(key, label, _)| key.width() + label.width() + 3)
            .sum::<usize>()
    };
    while hints.len() > 2 && width(&hints) > usize::from(row.width) + 2 {
        let keeps_help = hints.iter().any(|(.., command)| *command == Command::Help);
        hints.remove(hints.len() - if keeps_help { 3 } else { 1 });
    }
    for (key, label, command) in hints {
        let label = Line::from(vec![
            Span::styled(key, STRONG),
            Span::styled(format!(" {label}  "), QUIET),
        ]);
        canvas.button(&mut row, label, command);
    }
}
