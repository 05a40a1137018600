//! Turns keys, clicks and pastes into commands, by what is on the screen.

use std::time::{Duration, Instant};

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Position;

use super::{App, Mode};
use crate::dashboard::command::Command;

const DOUBLE_CLICK: Duration = Duration::from_millis(400);
const WHEEL_ROWS: isize = 3;

impl App {
    /// `None` for input that means nothing, or that went into the text being typed.
    pub(super) fn interpret(&mut self, input: Event) -> Option<Command> {
        match (input, &mut self.mode) {
            (Event::Key(key), _) => self.press(key),
            (Event::Mouse(mouse), _) => self.point(mouse),
            (Event::Paste(text), Mode::Composing(composer)) => {
                composer.paste(&text);
                None
            }
            _ => None,
        }
    }

    fn press(&mut self, key: KeyEvent) -> Option<Command> {
        match (&mut self.mode, key.code) {
            (_, KeyCode::Char('c')) if key.modifiers == KeyModifiers::CONTROL => {
                Some(Command::Quit)
            }
            (Mode::Browsing, _) => Command::of(key),
            (Mode::Composing(_), KeyCode::Enter)
            | (Mode::Confirming(_), KeyCode::Char('y' | 'Y')) => Some(Command::Accept),
            (Mode::Composing(_), KeyCode::Tab) => Some(Command::ToggleSteerMode),
            (Mode::Composing(_), KeyCode::PageUp | KeyCode::PageDown) => Command::of(key),
            (Mode::Composing(composer), code) if code != KeyCode::Esc => {
                composer.press(key);
                None
            }
            _ => Some(Command::Dismiss),
        }
    }

    fn point(&mut self, mouse: MouseEvent) -> Option<Command> {
        let at = Position::new(mouse.column, mouse.row);
        let is_over_roster = self.roster_area.contains(at);
        let wheel = |step| {
            if is_over_roster {
                Command::Move(step)
            } else {
                Command::Scroll(step * WHEEL_ROWS)
            }
        };
        match mouse.kind {
            MouseEventKind::ScrollUp => Some(wheel(-1)),
            MouseEventKind::ScrollDown => Some(wheel(1)),
            MouseEventKind::Down(_) if matches!(self.mode, Mode::Help) => Some(Command::Dismiss),
            MouseEventKind::Down(MouseButton::Left) => {
                let (_, command) = *self.buttons.iter().find(|(area, _)| area.contains(at))?;
                let last = self.last_click.replace((Instant::now(), command));
                let is_double = command == Command::Select(self.roster.selected)
                    && last.is_some_and(|(when, same)| {
                        same == command && when.elapsed() < DOUBLE_CLICK
                    });
                Some(if is_double { Command::Open } else { command })
            }
            _ => None,
        }
    }
}
