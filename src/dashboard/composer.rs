//! Edits the text of an answer, a message or guidance.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tui_input::backend::crossterm::to_input_request;
use tui_input::{Input, InputRequest};

use super::action::{ActionKind, ActionTarget, UserAction};
use crate::model::text::printable;

/// An action whose text is still being typed.
pub struct Composer {
    pub kind: ActionKind,
    pub target: ActionTarget,
    input: Input,
}

impl Composer {
    /// Begins with the action's text, and the cursor at its end.
    pub fn new(action: UserAction) -> Self {
        Self {
            kind: action.kind,
            target: action.target,
            input: Input::new(action.text),
        }
    }

    /// The action with the text as it stands. `None` while that is blank.
    pub fn to_action(&self) -> Option<UserAction> {
        let text = self.input.value();
        if text.trim().is_empty() {
            return None;
        }
        Some(UserAction {
            kind: self.kind.clone(),
            target: self.target.clone(),
            text: text.to_owned(),
        })
    }

    /// The text before the cursor, and after it.
    pub fn split_at_cursor(&self) -> (&str, &str) {
        let text = self.input.value();
        // The input counts its cursor in characters.
        match text.char_indices().nth(self.input.cursor()) {
            Some((offset, _)) => text.split_at(offset),
            None => (text, ""),
        }
    }

    /// The likely answers, if this answers a question.
    pub fn options(&self) -> &[String] {
        match &self.kind {
            ActionKind::Answer(question) => &question.options,
            _ => &[],
        }
    }

    /// Replaces the text with one of the [`Self::options`], if there is one at this index.
    pub fn choose(&mut self, index: usize) {
        if let Some(option) = self.options().get(index) {
            self.input = Input::new(option.clone());
        }
    }

    pub fn paste(&mut self, text: &str) {
        // Terminals send a pasted line break as a carriage return.
        let pasted = printable(&text.replace("\r\n", "\n").replace('\r', "\n"));
        // The text is rebuilt once, since inserting a long paste character by character would be slow.
        let (before, after) = self.split_at_cursor();
        let cursor = self.input.cursor() + pasted.chars().count();
        self.input = Input::new(format!("{before}{pasted}{after}")).with_cursor(cursor);
    }

    pub fn press(&mut self, key: KeyEvent) {
        let has_control = key.modifiers == KeyModifiers::CONTROL;
        let request = match key.code {
            KeyCode::Up => return self.cycle_options(false),
            KeyCode::Down => return self.cycle_options(true),
            KeyCode::Char('j') if has_control => Some(InputRequest::InsertChar('\n')),
            // The library's own binding would delete the text after the cursor too.
            KeyCode::Char('u') if has_control => Some(InputRequest::DeleteFromStart),
            _ => to_input_request(&Event::Key(key)),
        };
        if let Some(request) = request {
            self.input.handle(request);
        }
    }

    /// Moves on to the next or the previous option. Text that the user wrote is left alone.
    fn cycle_options(&mut self, forwards: bool) {
        let count = self.options().len();
        let text = self.input.value();
        let current = self.options().iter().position(|option| option == text);
        let next = match current {
            Some(index) if forwards => (index + 1) % count,
            Some(index) => (index + count - 1) % count,
            None if !text.is_empty() => return,
            None if forwards => 0,
            None => count.saturating_sub(1),
        };
        self.choose(next);
    }
}
