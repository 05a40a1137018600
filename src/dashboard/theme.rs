//! The terminal's own colours, so that light and dark themes both work. Colour alone never carries meaning.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};

use crate::model::run::RunStatus;
use crate::model::task::TaskStatus;
use crate::model::view::TaskView;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const QUIET: Style = Style::new().dim();
pub const ACTIVE: Style = Style::new().cyan();
pub const GOOD: Style = Style::new().green();
pub const BAD: Style = Style::new().red();
pub const WARNING: Style = Style::new().yellow();
pub const URGENT: Style = WARNING.bold();
pub const CHOSEN: Style = STRONG.reversed();

/// The symbol for a task's status, and its style.
pub fn task_mark(task: &TaskView) -> (&'static str, Style) {
    let style = match task.status {
        TaskStatus::Running if task.needs_a_person() => return ("!", URGENT),
        TaskStatus::Blocked => URGENT,
        TaskStatus::Running => ACTIVE,
        TaskStatus::Completed => GOOD,
        TaskStatus::Failed => BAD,
        _ => QUIET,
    };
    (task.status.symbol(), style)
}

pub fn run_style(status: RunStatus) -> Style {
    match status {
        RunStatus::Running => ACTIVE,
        RunStatus::Interrupted | RunStatus::Partial => WARNING,
        RunStatus::Completed => GOOD,
        RunStatus::Failed => BAD,
        RunStatus::Cancelled => QUIET,
    }
}

pub fn remove_colour(buffer: &mut Buffer) {
    buffer.set_style(buffer.area, Style::new().fg(Color::Reset).bg(Color::Reset));
}
