//! Edits the text of an answer, a message or guidance.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::action::{Action, Verb};
use crate::model::text::printable;

pub struct Composer {
    pub action: Action,
    /// A byte offset in the action's text.
    cursor: usize,
}

impl Composer {
    pub fn new(action: Action) -> Self {
        Self {
            cursor: action.text.len(),
            action,
        }
    }

    /// The text before the cursor, and after it.
    pub fn halves(&self) -> (&str, &str) {
        self.action.text.split_at(self.cursor)
    }

    pub fn options(&self) -> &[String] {
        if let Verb::Answer(question) = &self.action.verb {
            &question.options
        } else {
            &[]
        }
    }

    pub fn choose(&mut self, option: usize) {
        if let Some(text) = self.options().get(option).cloned() {
            (self.cursor, self.action.text) = (text.len(), text);
        }
    }

    pub fn paste(&mut self, text: &str) {
        // Terminals send a pasted line break as a carriage return.
        self.insert(&printable(&text.replace("\r\n", "\n").replace('\r', "\n")));
    }

    pub fn press(&mut self, key: KeyEvent) {
        let (before, after) = self.halves();
        let previous = self.cursor - before.chars().next_back().map_or(0, char::len_utf8);
        let next = self.cursor + after.chars().next().map_or(0, char::len_utf8);
        let word = before
            .trim_end()
            .trim_end_matches(|c: char| !c.is_whitespace())
            .len();
        let end = self.action.text.len();
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Left, _) => self.cursor = previous,
            (KeyCode::Right, _) => self.cursor = next,
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => self.cursor = 0,
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => self.cursor = end,
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => {
                self.delete(previous, self.cursor)
            }
            (KeyCode::Delete, _) => self.delete(self.cursor, next),
            (KeyCode::Char('w'), true) => self.delete(word, self.cursor),
            (KeyCode::Char('u'), true) => self.delete(0, self.cursor),
            (KeyCode::Char('k'), true) => self.delete(self.cursor, end),
            (KeyCode::Char('j'), true) => self.insert("\n"),
            (KeyCode::Up | KeyCode::Down, _) => self.cycle_options(key.code == KeyCode::Down),
            (KeyCode::Char(_), _) if key.modifiers.contains(KeyModifiers::ALT) => {}
            (KeyCode::Char(typed), false) => self.insert(typed.encode_utf8(&mut [0; 4])),
            _ => {}
        }
    }

    /// Leaves the user's own words alone.
    fn cycle_options(&mut self, forwards: bool) {
        let count = self.options().len();
        match self
            .options()
            .iter()
            .position(|option| *option == self.action.text)
        {
            Some(at) => self.choose((at + if forwards { 1 } else { count - 1 }) % count),
            None if self.action.text.is_empty() => {
                self.choose(if forwards { 0 } else { count.saturating_sub(1) })
            }
            None => {}
        }
    }

    fn insert(&mut self, text: &str) {
        self.action.text.insert_str(self.cursor, text);
        self.cursor += text.len();
    }

    fn delete(&mut self, from: usize, to: usize) {
        self.action.text.replace_range(from..to, "");
        self.cursor = from;
    }
}
