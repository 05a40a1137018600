//! The foot of the screen: what is being typed or confirmed, what came of it, and the keys that apply now.

use itertools::Itertools;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::text::{Line, Span};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{FrameWriter, cells, paragraph};
use crate::dashboard::action::{ActionKind, ActionTarget, UserAction, action_kind_for};
use crate::dashboard::app::{App, InputMode};
use crate::dashboard::command::UiCommand;
use crate::dashboard::composer::Composer;
use crate::dashboard::detail::Tab;
use crate::dashboard::theme::{ACTIVE, QUIET, STRONG, URGENT};
use crate::model::mail::SteerMode;
use crate::model::text::{clip, one_line, printable, quoted, tail};
use crate::ops::open::OpenMode;
use crate::ops::run_list::ListedRun;

/// No more of the text on each side of the cursor is looked at, which is far more than fits in a row.
const INPUT_BYTES: usize = 4096;
/// So many columns of the text after the cursor stay in view.
const LOOKAHEAD: usize = 8;
const PROMPT_WIDTH: usize = 2;
const HINT_GAP: &str = "  ";

/// A key that applies now, and what it does. It can be clicked too.
struct KeyHint {
    key: &'static str,
    label: &'static str,
    command: UiCommand,
}

fn hint(key: &'static str, label: &'static str, command: UiCommand) -> KeyHint {
    KeyHint {
        key,
        label,
        command,
    }
}

impl KeyHint {
    /// Its width, with the gap that follows it.
    fn width(&self) -> usize {
        self.key.width() + 1 + self.label.width() + HINT_GAP.len()
    }
}

/// Draws at the bottom of `area`. Returns what is left above, and where the cursor goes.
pub fn draw(writer: &mut FrameWriter, app: &App, area: Rect) -> (Rect, Option<Position>) {
    let inside = area.inner(Margin::new(1, 0));
    let hints_row = Rect {
        y: area.bottom() - 1,
        height: 1,
        ..inside
    };
    let mut lines = Vec::new();
    if let Some(notice) = &app.notice {
        lines.extend(paragraph(&notice.text, notice.style, inside.width, 3));
    }
    let pending = app.pending.iter().map(UserAction::in_progress).join(" ");
    lines.extend(paragraph(&pending, ACTIVE, inside.width, 1));
    let mut cursor = None;
    match &app.mode {
        InputMode::Composing(composer) => {
            let heading = heading(&composer.kind, &composer.target);
            lines.extend(paragraph(&heading, URGENT, inside.width, 1));
            let (input, column) = input_line(composer, inside.width.into());
            lines.push(input);
            cursor = Some(Position::new(inside.x + column, hints_row.y - 1));
        }
        InputMode::Confirming(action) => {
            let heading = heading(&action.kind, &action.target);
            lines.extend(paragraph(&heading, URGENT, inside.width, 2));
        }
        InputMode::Browsing | InputMode::Help => {}
    }
    let above = Rect {
        height: area.height.saturating_sub(cells(lines.len()) + 1),
        ..area
    };
    let footer = Rect {
        y: above.bottom(),
        height: area.height - above.height,
        ..inside
    };
    writer.lines(footer, lines);
    draw_hints(writer, hints_row, hints(app));
    (above, cursor)
}

/// Says what the text is for, or what is to be confirmed.
fn heading(kind: &ActionKind, target: &ActionTarget) -> String {
    let title = quoted(&one_line(&target.title, 24));
    match kind {
        ActionKind::Answer(_) => format!("Answer {title}"),
        ActionKind::Steer(SteerMode::Steer) => format!("Steer {title} after its current step"),
        ActionKind::Steer(SteerMode::FollowUp) => {
            format!("Follow up with {title} after its current work")
        }
        ActionKind::Redo => format!("Start {title} over with this guidance"),
        ActionKind::Continue => format!("Continue {title} in a new run"),
        ActionKind::Stop if target.task.is_none() => {
            format!("Stop the run {title} and all its tasks?")
        }
        ActionKind::Stop => format!("Stop the task {title}?"),
        ActionKind::Reopen(_) => format!("Open {title}"),
        ActionKind::Land => format!("Land the run {title} on your current branch?"),
        ActionKind::Add => format!("Add a task with this prompt to the run {title}"),
        ActionKind::Retry if target.task.is_none() => {
            format!("Retry what did not complete of {title}, in a new run?")
        }
        ActionKind::Retry => format!("Retry the task {title} in a new run?"),
        ActionKind::Pause => format!("Pause {title}"),
        ActionKind::Resume => format!("Resume {title}"),
        ActionKind::Focus => format!("Go to {title}"),
    }
}

/// The part of the text around the cursor, and the cursor's column.
fn input_line(composer: &Composer, width: usize) -> (Line<'static>, u16) {
    let (before, after) = composer.split_at_cursor();
    let before = on_one_row(tail(before, INPUT_BYTES));
    let after = on_one_row(&after[..after.floor_char_boundary(INPUT_BYTES)]);
    // The cursor takes a column of its own.
    let reserved = PROMPT_WIDTH + 1 + after.width().min(LOOKAHEAD);
    let shown = last_columns(&before, width.saturating_sub(reserved));
    let prompt = if shown.len() == before.len() {
        "› "
    } else {
        "… "
    };
    let column = PROMPT_WIDTH + shown.width();
    let text = format!("{shown}{}", clip(&after, width.saturating_sub(column)));
    let line = Line::from(vec![Span::styled(prompt, ACTIVE), Span::raw(text)]);
    (line, cells(column))
}

fn on_one_row(text: &str) -> String {
    printable(text).replace('\n', "↵").replace('\t', " ")
}

/// The longest end of `text` that fits in `width` columns.
fn last_columns(text: &str, width: usize) -> &str {
    let mut used = 0;
    for (offset, character) in text.char_indices().rev() {
        used += character.width().unwrap_or(0);
        if used > width {
            return &text[offset + character.len_utf8()..];
        }
    }
    text
}

fn hints(app: &App) -> Vec<KeyHint> {
    match &app.mode {
        InputMode::Help => vec![hint("any key", "back", UiCommand::Dismiss)],
        InputMode::Confirming(action) => {
            let label = match action.kind {
                ActionKind::Land => "land it",
                ActionKind::Retry => "retry it",
                _ => "stop it",
            };
            vec![
                hint("y", label, UiCommand::Accept),
                hint("n", "leave it", UiCommand::Dismiss),
            ]
        }
        InputMode::Composing(composer) => composer_hints(composer),
        InputMode::Browsing => {
            let mut hints = selection_hints(app);
            hints.push(hint("?", "help", UiCommand::Help));
            hints.push(hint("q", "quit", UiCommand::Quit));
            hints
        }
    }
}

fn composer_hints(composer: &Composer) -> Vec<KeyHint> {
    let mut hints = vec![
        hint("Enter", "send", UiCommand::Accept),
        hint("Esc", "cancel", UiCommand::Dismiss),
    ];
    if let ActionKind::Steer(mode) = composer.kind {
        let label = match mode {
            SteerMode::Steer => "follow up instead",
            SteerMode::FollowUp => "steer instead",
        };
        hints.push(hint("Tab", label, UiCommand::ToggleSteerMode));
    }
    if !composer.options().is_empty() {
        hints.push(hint("↑↓", "options", UiCommand::Answer(Some(0))));
    }
    hints
}

fn selection_hints(app: &App) -> Vec<KeyHint> {
    let Some((run, task)) = app.tree.selection(&app.run_list) else {
        return Vec::new();
    };
    let mut hints = vec![
        hint("a", "answer", UiCommand::Answer(None)),
        hint("f", "focus", UiCommand::Open),
        hint("s", "steer", UiCommand::Steer),
        hint("R", "retry", UiCommand::Retry),
        hint("c", "continue", UiCommand::Continue),
        hint("r", "redo", UiCommand::Redo),
        hint("o", "open", UiCommand::Reopen(OpenMode::Agent)),
        hint("O", "shell", UiCommand::Reopen(OpenMode::Shell)),
        hint("x", "stop", UiCommand::Stop),
    ];
    hints.retain(|hint| action_kind_for(hint.command, run, task).is_ok());
    let Some(task) = task else {
        hints.extend(live_run_hints(run));
        let has_branches = run.tasks().iter().any(|task| task.branch.is_some());
        if has_branches && action_kind_for(UiCommand::Land, run, None).is_ok() {
            hints.push(hint("L", "land", UiCommand::Land));
        }
        let label = if app.tree.is_unfolded(run) {
            "fold"
        } else {
            "unfold"
        };
        hints.push(hint("Space", label, UiCommand::ToggleFold));
        hints.push(hint("y", "copy id", UiCommand::Copy));
        return hints;
    };
    if task.status.is_settled() {
        // A task's pane usually closes when it ends.
        hints.retain(|hint| hint.command != UiCommand::Open);
    }
    if app.detail.tab == Tab::Prompt {
        hints.push(hint("v", "part", UiCommand::CyclePromptView));
    }
    hints.push(hint("Tab", "view", UiCommand::CycleTab(1)));
    hints.push(hint("y", "copy", UiCommand::Copy));
    let label = if app.is_zoomed { "unzoom" } else { "zoom" };
    hints.push(hint("z", label, UiCommand::Zoom));
    hints.extend(live_run_hints(run));
    hints
}

fn live_run_hints(run: &ListedRun) -> Vec<KeyHint> {
    let label = match action_kind_for(UiCommand::TogglePause, run, None) {
        Ok(ActionKind::Pause) => "pause",
        Ok(_) => "resume",
        Err(_) => return Vec::new(),
    };
    vec![
        hint("p", label, UiCommand::TogglePause),
        hint("A", "add", UiCommand::Add),
    ]
}

/// Where they do not all fit, the later ones give way, except for help and quit.
fn draw_hints(writer: &mut FrameWriter, mut row: Rect, mut hints: Vec<KeyHint>) {
    // The gap after the last hint may be cut off.
    let available = usize::from(row.width) + HINT_GAP.len();
    let ends_in_help_and_quit = hints.iter().any(|hint| hint.command == UiCommand::Help);
    let kept_at_end = if ends_in_help_and_quit { 2 } else { 0 };
    while hints.len() > 2 && hints.iter().map(KeyHint::width).sum::<usize>() > available {
        hints.remove(hints.len() - 1 - kept_at_end);
    }
    for hint in hints {
        let label = Line::from(vec![
            Span::styled(hint.key, STRONG),
            Span::styled(format!(" {}{HINT_GAP}", hint.label), QUIET),
        ]);
        writer.button(&mut row, label, hint.command);
    }
}
