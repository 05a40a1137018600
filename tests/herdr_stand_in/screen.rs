//! What a pane's terminal shows.

use std::num::NonZeroU16;

const SCROLLBACK_ROWS: usize = 1000;

pub struct Screen(vt100::Parser<Signals>);

/// What the program told or asked its terminal, beyond drawing.
#[derive(Default)]
struct Signals {
    title: String,
    title_changes: u64,
    answers: String,
}

impl vt100::Callbacks for Signals {
    fn set_window_title(&mut self, _: &mut vt100::Screen, title: &[u8]) {
        let title = String::from_utf8_lossy(title);
        self.title_changes += u64::from(self.title != title);
        self.title = title.into_owned();
    }

    // Full-screen programs and some shells wait for these two answers at start-up.
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, params, action) {
            (None, _, 'c') => self.answers += "\x1b[?62;22c",
            (None, [[6]], 'n') => self.answers += &format!("\x1b[{};{}R", row + 1, column + 1),
            _ => {}
        }
    }
}

impl Screen {
    pub fn new(rows: u16, columns: u16) -> Self {
        Self(vt100::Parser::new_with_callbacks(
            usable(rows),
            usable(columns),
            SCROLLBACK_ROWS,
            Signals::default(),
        ))
    }

    /// Draws the output and returns the terminal's answers to any queries in it.
    pub fn feed(&mut self, output: &[u8]) -> String {
        self.0.process(output);
        std::mem::take(&mut self.0.callbacks_mut().answers)
    }

    pub fn resize(&mut self, rows: u16, columns: u16) {
        // vt100 drops the bottom rows; a terminal scrolls instead, to keep the cursor's line.
        let excess = (self.0.screen().cursor_position().0 + 1).saturating_sub(usable(rows).get());
        if excess > 0 {
            self.0
                .process(format!("\x1b[{excess}S\x1b[{excess}A").as_bytes());
        }
        self.0.set_size(usable(rows), usable(columns));
    }

    pub fn title(&self) -> Option<String> {
        Some(self.0.callbacks().title.clone()).filter(|title| !title.is_empty())
    }

    pub fn title_changes(&self) -> u64 {
        self.0.callbacks().title_changes
    }

    pub fn rows(&self) -> u16 {
        self.0.screen().size().0.get()
    }

    pub fn scrollback_rows(&self) -> usize {
        self.0.screen().scrollback_len()
    }

    pub fn wants_bracketed_paste(&self) -> bool {
        self.0.screen().bracketed_paste()
    }

    /// The text for `pane read --source SOURCE --lines LIMIT`.
    pub fn text(&mut self, source: &str, limit: Option<usize>) -> String {
        let (history, default_limit) = if source == "visible" {
            (0, usize::MAX)
        } else {
            (self.scrollback_rows(), 80)
        };
        let mut rows = Vec::new();
        for offset in (0..=history).rev() {
            self.0.screen_mut().set_scrollback(offset);
            let screen = self.0.screen();
            let shown = screen.rows(0, screen.size().1.get()).zip(0..);
            // Each step back reveals one more row at the top.
            let unseen = shown.take(if offset == 0 { usize::MAX } else { 1 });
            rows.extend(unseen.map(|(text, row)| (text, screen.row_wrapped(row))));
        }
        let drop_blank_tail = |rows: &mut Vec<(String, bool)>| {
            while rows.pop_if(|(text, _)| text.trim().is_empty()).is_some() {}
        };
        // For the recent sources the blank rows under the cursor count, so a small limit can yield nothing.
        if source == "visible" {
            drop_blank_tail(&mut rows);
        }
        rows.drain(..rows.len().saturating_sub(limit.unwrap_or(default_limit)));
        drop_blank_tail(&mut rows);
        let unwraps = source == "recent-unwrapped";
        let line = |(text, wraps): (String, bool)| {
            if wraps && unwraps {
                text
            } else {
                format!("{}\n", text.trim_end())
            }
        };
        let text: String = rows.into_iter().map(line).collect();
        if unwraps {
            text.trim_end().to_owned()
        } else {
            text
        }
    }
}

/// A pane can be squeezed to nothing, but the emulator needs room for a wide character.
fn usable(length: u16) -> NonZeroU16 {
    NonZeroU16::new(length.max(2)).expect("at least two")
}
