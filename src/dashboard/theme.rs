//! The terminal's own colours, so that light and dark themes both work. Colour alone never carries meaning.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};
use ratatui::text::Span;

use crate::model::run::RunStatus;
use crate::model::task::TaskStatus;
use crate::model::view::{RunSummary, TaskView};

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
        TaskStatus::Completed if task.is_blocked_by_verdict() => WARNING,
        TaskStatus::Blocked => URGENT,
        TaskStatus::Running => ACTIVE,
        TaskStatus::Completed => GOOD,
        TaskStatus::Failed => BAD,
        _ => QUIET,
    };
    (task.symbol(), style)
}

/// The word for where a run stands, in its style.
pub fn run_state(run: &RunSummary) -> Span<'static> {
    if run.paused && run.status == RunStatus::Running {
        return Span::styled("paused", WARNING);
    }
    Span::styled(run.status.to_string(), run_style(run.status))
}

fn run_style(status: RunStatus) -> Style {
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
