//! The colours of statuses.

use console::{Style, StyledObject};

use crate::model::run::RunStatus;
use crate::model::task::TaskStatus;

pub fn task_style(status: TaskStatus) -> Style {
    match status {
        TaskStatus::Completed => Style::new().green(),
        TaskStatus::Failed => Style::new().red(),
        TaskStatus::Running => Style::new().cyan(),
        TaskStatus::Blocked => Style::new().yellow().bold(),
        TaskStatus::Queued | TaskStatus::Cancelled | TaskStatus::Skipped => Style::new().dim(),
    }
}

pub fn run_status(status: RunStatus) -> StyledObject<RunStatus> {
    let style = match status {
        RunStatus::Completed => Style::new().green(),
        RunStatus::Failed => Style::new().red(),
        RunStatus::Running => Style::new().cyan(),
        RunStatus::Partial | RunStatus::Interrupted => Style::new().yellow(),
        RunStatus::Cancelled => Style::new().dim(),
    };
    style.apply_to(status)
}
