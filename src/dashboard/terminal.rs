//! Takes the terminal over, and gives it back as it was however the dashboard ends.

use std::io::{BufWriter, Stdout, stdout};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{
    EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};

use super::theme;
use crate::model::error::{IoContext, Result};

/// Buttons and the wheel only. Crossterm's own command also asks for every movement of the pointer.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

/// True from [`DashboardTerminal::enter`] until the terminal has been restored, which must happen only once.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// The terminal in raw mode, on its alternate screen. Dropping this restores it.
pub struct DashboardTerminal {
    /// Never dropped: its `Drop` panics when the terminal has been closed.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    is_colourless: bool,
}

impl DashboardTerminal {
    pub fn enter() -> Result<Self> {
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::new(stdout())));
        let screen = Self {
            terminal: ManuallyDrop::new(terminal.during("open the terminal")?),
            is_colourless: std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()),
        };
        // A panic's message is printed before anything is dropped, and would go with the alternate screen.
        let report = std::panic::take_hook();
        let drawing_thread = std::thread::current().id();
        std::panic::set_hook(Box::new(move |panic| {
            if std::thread::current().id() == drawing_thread {
                restore();
            }
            report(panic);
        }));
        IS_TAKEN.store(true, Ordering::SeqCst);
        enable_raw_mode().during("set the terminal up")?;
        execute!(
            stdout(),
            EnterAlternateScreen,
            EnableBracketedPaste,
            Print(MOUSE_ON)
        )
        .during("set the terminal up")?;
        Ok(screen)
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut Frame)) -> Result<()> {
        let drawn = self.terminal.draw(|frame| {
            paint(frame);
            if self.is_colourless {
                theme::remove_colour(frame.buffer_mut());
            }
        });
        drawn.during("draw on the terminal")?;
        Ok(())
    }

    /// Makes the next frame write every cell.
    pub fn repaint(&mut self) -> Result<()> {
        let size = self.terminal.size().during("measure the terminal")?;
        self.terminal
            .resize(size.into())
            .during("clear the terminal")
    }

    /// Asks the terminal to put `text` on the clipboard.
    pub fn copy(&self, text: &str) -> Result<()> {
        execute!(stdout(), CopyToClipboard::to_clipboard_from(text)).during("write to the terminal")
    }
}

impl Drop for DashboardTerminal {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(
            stdout(),
            Print(MOUSE_OFF),
            DisableBracketedPaste,
            LeaveAlternateScreen,
            cursor::Show
        );
        let _ = disable_raw_mode();
    }
}
