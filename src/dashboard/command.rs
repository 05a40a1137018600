//! What keys and clicks ask for.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::detail::Tab;
use crate::ops::open::OpenMode;

/// What the user asked for, whether with a key or with the mouse.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum UiCommand {
    /// Moves the selection down by this many rows.
    Move(isize),
    /// Selects a row of the run tree as it was last drawn.
    Select(usize),
    NextQuestion,
    Fold,
    Unfold,
    ToggleFold,
    Scroll(isize),
    ScrollPages(isize),
    Show(Tab),
    CycleTab(isize),
    CyclePromptView,
    Zoom,
    /// Goes to a task's pane, or folds or unfolds a run.
    Open,
    /// Begins an answer, with this option of the question filled in.
    Answer(Option<usize>),
    Steer,
    Redo,
    Continue,
    /// Does what the `open` command does.
    Reopen(OpenMode),
    Stop,
    /// Lands the selected run, or the run of the selected task.
    Land,
    Copy,
    Reload,
    Help,
    /// Sends what was typed, or agrees to a stop or a landing.
    Accept,
    ToggleSteerMode,
    Dismiss,
    Quit,
}

/// The keys and their meanings, as the help lists them.
pub const HELP: &[(&str, &str)] = &[
    ("↑ ↓ j k", "select"),
    ("g G", "first, last row"),
    ("n", "next question"),
    ("← → Space", "fold, unfold run"),
    ("Tab d", "next view, diff"),
    ("v", "part of prompt"),
    ("PgUp PgDn", "scroll a page"),
    ("K J", "scroll a line"),
    ("Home End", "top, bottom"),
    ("z", "zoom the view"),
    ("Enter f", "focus its pane"),
    ("a 1-9", "answer"),
    ("s", "steer"),
    ("r c", "redo, continue"),
    ("o O", "open agent, shell"),
    ("L", "land the run"),
    ("x", "stop task or run"),
    ("y", "copy the view"),
    ("Ctrl-L", "reload"),
    ("q Ctrl-C", "quit; runs go on"),
];

impl UiCommand {
    /// What a key means while nothing is being typed or confirmed.
    pub fn of(key: KeyEvent) -> Option<Self> {
        if key
            .modifiers
            .intersects(KeyModifiers::CONTROL | KeyModifiers::ALT)
        {
            return (key.code == KeyCode::Char('l')).then_some(Self::Reload);
        }
        Some(match key.code {
            KeyCode::Up | KeyCode::Char('k') => Self::Move(-1),
            KeyCode::Down | KeyCode::Char('j') => Self::Move(1),
            KeyCode::Char('g') => Self::Move(isize::MIN),
            KeyCode::Char('G') => Self::Move(isize::MAX),
            KeyCode::Char('n') => Self::NextQuestion,
            KeyCode::Left | KeyCode::Char('h') => Self::Fold,
            KeyCode::Right | KeyCode::Char('l') => Self::Unfold,
            KeyCode::Char(' ') => Self::ToggleFold,
            KeyCode::Char('K') => Self::Scroll(-1),
            KeyCode::Char('J') => Self::Scroll(1),
            KeyCode::PageUp => Self::ScrollPages(-1),
            KeyCode::PageDown => Self::ScrollPages(1),
            KeyCode::Home => Self::Scroll(isize::MIN),
            KeyCode::End => Self::Scroll(isize::MAX),
            KeyCode::Tab => Self::CycleTab(1),
            KeyCode::BackTab => Self::CycleTab(-1),
            KeyCode::Char('v') => Self::CyclePromptView,
            KeyCode::Char('z') => Self::Zoom,
            KeyCode::Enter | KeyCode::Char('f') => Self::Open,
            KeyCode::Char('a') => Self::Answer(None),
            KeyCode::Char(digit @ '1'..='9') => Self::Answer(Some(digit as usize - '1' as usize)),
            KeyCode::Char('s') => Self::Steer,
            KeyCode::Char('r') => Self::Redo,
            KeyCode::Char('c') => Self::Continue,
            KeyCode::Char('o') => Self::Reopen(OpenMode::Agent),
            KeyCode::Char('O') => Self::Reopen(OpenMode::Shell),
            KeyCode::Char('d') => Self::Show(Tab::Diff),
            KeyCode::Char('L') => Self::Land,
            KeyCode::Char('x') => Self::Stop,
            KeyCode::Char('y') => Self::Copy,
            KeyCode::Char('?') => Self::Help,
            KeyCode::Esc => Self::Dismiss,
            KeyCode::Char('q') => Self::Quit,
            _ => return None,
        })
    }
}
