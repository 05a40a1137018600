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
    /// Adds a task to the selected run.
    Add,
    /// Pauses the selected run, or lets it go on.
    TogglePause,
    /// Runs the selected task again, or all of a run that did not complete.
    Retry,
    Copy,
    Reload,
    Help,
    /// Sends what was typed, or agrees to what is to be confirmed.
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
    ("Tab d v", "view, diff, prompt"),
    ("PgUp PgDn", "scroll a page"),
    ("K J", "scroll a line"),
    ("Home End", "top, bottom"),
    ("z y", "zoom, copy view"),
    ("Ctrl-L", "reload"),
    ("Enter f", "focus its pane"),
    ("a 1-9", "answer"),
    ("s", "steer"),
    ("r c", "redo, continue"),
    ("o O", "open agent, shell"),
    ("A R", "add a task, retry"),
    ("p", "pause, resume run"),
    ("L", "land the run"),
    ("x", "stop task or run"),
    ("q Ctrl-C", "quit; runs go on"),
];

impl UiCommand {
    /// True if it acts on a whole run, whichever of the run's rows is selected.
    pub fn is_for_whole_run(self) -> bool {
        matches!(self, Self::Land | Self::Add | Self::TogglePause)
    }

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
            KeyCode::Char('A') => Self::Add,
            KeyCode::Char('p') => Self::TogglePause,
            KeyCode::Char('R') => Self::Retry,
            KeyCode::Char('x') => Self::Stop,
            KeyCode::Char('y') => Self::Copy,
            KeyCode::Char('?') => Self::Help,
            KeyCode::Esc => Self::Dismiss,
            KeyCode::Char('q') => Self::Quit,
            _ => return None,
        })
    }
}
