//! Turns keys, clicks and pastes into commands, by what is on the screen.

use std::time::{Duration, Instant};

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Position;

use super::{App, InputMode};
use crate::dashboard::command::UiCommand;

const DOUBLE_CLICK: Duration = Duration::from_millis(400);
const WHEEL_ROWS: isize = 3;

impl App {
    /// `None` for input that means nothing, or that went into the text being typed.
    pub(super) fn command_for(&mut self, input: Event) -> Option<UiCommand> {
        match (input, &mut self.mode) {
            (Event::Key(key), _) => self.command_for_key(key),
            (Event::Mouse(mouse), _) => self.command_for_mouse(mouse),
            (Event::Paste(text), InputMode::Composing(composer)) => {
                composer.paste(&text);
                None
            }
            _ => None,
        }
    }

    fn command_for_key(&mut self, key: KeyEvent) -> Option<UiCommand> {
        match (&mut self.mode, key.code) {
            (_, KeyCode::Char('c')) if key.modifiers == KeyModifiers::CONTROL => {
                Some(UiCommand::Quit)
            }
            (InputMode::Browsing, _) => UiCommand::of(key),
            (InputMode::Composing(_), KeyCode::Enter)
            | (InputMode::Confirming(_), KeyCode::Char('y' | 'Y')) => Some(UiCommand::Accept),
            (InputMode::Composing(_), KeyCode::Tab) => Some(UiCommand::ToggleSteerMode),
            (InputMode::Composing(_), KeyCode::PageUp | KeyCode::PageDown) => UiCommand::of(key),
            (InputMode::Composing(composer), code) if code != KeyCode::Esc => {
                composer.press(key);
                None
            }
            _ => Some(UiCommand::Dismiss),
        }
    }

    fn command_for_mouse(&mut self, mouse: MouseEvent) -> Option<UiCommand> {
        let position = Position::new(mouse.column, mouse.row);
        let is_over_tree = self.tree_area.contains(position);
        match mouse.kind {
            MouseEventKind::ScrollUp if is_over_tree => Some(UiCommand::Move(-1)),
            MouseEventKind::ScrollDown if is_over_tree => Some(UiCommand::Move(1)),
            MouseEventKind::ScrollUp => Some(UiCommand::Scroll(-WHEEL_ROWS)),
            MouseEventKind::ScrollDown => Some(UiCommand::Scroll(WHEEL_ROWS)),
            MouseEventKind::Down(_) if matches!(self.mode, InputMode::Help) => {
                Some(UiCommand::Dismiss)
            }
            MouseEventKind::Down(MouseButton::Left) => self.command_for_click(position),
            _ => None,
        }
    }

    /// The command of the button that was clicked. A double click on a row opens it.
    fn command_for_click(&mut self, position: Position) -> Option<UiCommand> {
        let mut buttons = self.buttons.iter();
        let (_, command) = *buttons.find(|(area, _)| area.contains(position))?;
        let is_repeated = self
            .last_click
            .is_some_and(|(when, last)| last == command && when.elapsed() < DOUBLE_CLICK);
        self.last_click = Some((Instant::now(), command));
        if is_repeated && command == UiCommand::Select(self.tree.selected) {
            return Some(UiCommand::Open);
        }
        Some(command)
    }
}
