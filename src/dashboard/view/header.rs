//! The top row: whose runs are shown, and their totals.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{FrameWriter, SIDE_BY_SIDE, join_with_dots};
use crate::dashboard::command::UiCommand;
use crate::dashboard::theme::{ACTIVE, PLAIN, QUIET, STRONG, URGENT};
use crate::model::task::TaskStatus;
use crate::model::text::{clip, one_line};
use crate::model::usage::Usage;
use crate::model::view::TaskView;
use crate::ops::projects::ProjectScope;
use crate::ops::run_list::{ListedRun, RunList};

const PROGRAM: &str = "herdr-subagents";
/// On a narrower screen the cost gives way to the counts.
const NARROWEST_WITH_COST: u16 = 70;

pub fn draw(writer: &mut FrameWriter, run_list: &RunList, row: Rect) {
    let subject = match run_list.scope() {
        ProjectScope::Current => run_list.project().name(),
        ProjectScope::All => "all projects".to_owned(),
    };
    let title = |width: usize| {
        let subject = one_line(&subject, width.saturating_sub(PROGRAM.len() + 3));
        Line::from(vec![
            Span::styled(clip(PROGRAM, width), STRONG),
            Span::styled(format!("  {subject}"), QUIET),
        ])
    };
    let mut totals = task_counts(run_list);
    if row.width >= NARROWEST_WITH_COST || totals.len() < 2 {
        totals.extend(usage_of_all(run_list, row.width >= SIDE_BY_SIDE).map(Span::raw));
    }
    writer.left_and_right(row, title, join_with_dots(totals));
    writer.buttons.push((row, UiCommand::NextQuestion));
}

/// How many tasks of the live runs need a person, are at work, and wait.
fn task_counts(run_list: &RunList) -> Vec<Span<'static>> {
    let live_runs = run_list.runs.iter().filter(|run| run.is_live());
    let mut tasks: Vec<&TaskView> = live_runs.flat_map(ListedRun::tasks).collect();
    // A group does no work of its own, and its members are counted.
    tasks.retain(|task| task.stands_for.is_none() || task.needs_a_person());
    let mut counts = Vec::new();
    match tasks.iter().filter(|task| task.needs_a_person()).count() {
        0 => {}
        1 => counts.push(Span::styled("1 needs you", URGENT)),
        count => counts.push(Span::styled(format!("{count} need you"), URGENT)),
    }
    for (status, style) in [(TaskStatus::Running, ACTIVE), (TaskStatus::Queued, PLAIN)] {
        let count = tasks
            .iter()
            .filter(|task| task.status == status && !task.needs_a_person())
            .count();
        if count > 0 {
            counts.push(Span::styled(format!("{count} {status}"), style));
        }
    }
    if !run_list.is_live() {
        counts.push(Span::styled("nothing is running", QUIET));
    }
    counts
}

/// What all the listed runs have used. A run of unknown cost does not hide that of the others, and adds a `+`.
fn usage_of_all(run_list: &RunList, shows_tokens: bool) -> Option<String> {
    let mut total = Usage::total(run_list.usage())?;
    let known_costs = run_list.usage().filter_map(|usage| usage?.cost);
    let known_cost = known_costs.reduce(|a, b| a + b);
    let is_partial = total.cost.is_none() && known_cost.is_some();
    total.cost = known_cost;
    let text = if shows_tokens {
        total.to_string()
    } else {
        total.brief_cost()
    };
    Some(if is_partial { text + "+" } else { text })
}
