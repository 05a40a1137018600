//! A run's progress on stderr: one line for each event, and on a terminal a live line for each active task.

use std::io::IsTerminal;
use std::time::Duration;

use console::Style;

use super::live_area::LiveArea;
use super::output::Output;
use super::render;
use crate::model::event::{Event, EventKind};
use crate::model::task::TaskStatus;
use crate::model::text::{one_line, printable};
use crate::model::time::{Millis, now};
use crate::model::view::{RunView, TaskView, address};

const FRAME: Duration = Duration::from_millis(250);
const SPINNER: [&str; 4] = ["◐", "◓", "◑", "◒"];

pub struct Progress {
    out: Output,
    live: Option<LiveArea>,
}

impl Progress {
    pub fn new(out: Output) -> Self {
        let is_live = !out.quiet
            && std::io::stderr().is_terminal()
            && !console::is_dumb()
            && !tracing::enabled!(tracing::Level::DEBUG);
        Self {
            out,
            live: if is_live { Some(LiveArea) } else { None },
        }
    }

    /// For one who only looks on, so that Ctrl-C ends the looking and not the run.
    pub fn of_onlooker(out: Output, run: &RunView) -> Self {
        let progress = Self::new(out);
        let last_words = format!(
            "stopped waiting; `herdr-subagents cancel {}` stops the run",
            run.summary.id.short()
        );
        progress
            .live
            .as_ref()
            .inspect(|live| live.erase_on_interrupt(last_words));
        progress
    }

    pub fn pace(&self) -> Option<Duration> {
        self.live.as_ref().map(|_| FRAME)
    }

    pub fn show(&self, run: &RunView, events: &[Event]) {
        let lines = events
            .iter()
            .filter_map(|event| Some((&event.kind, self.line(run, event)?)));
        if let Some(live) = &self.live {
            return live.draw(
                &lines.map(|(_, line)| line).collect::<Vec<_>>(),
                &live_lines(run),
            );
        }
        for (kind, line) in lines {
            match kind {
                // Nothing goes on until these are seen, so they are no mere progress.
                EventKind::Asked { .. } | EventKind::Attention { .. } => self.out.aside(&line),
                _ => self.out.progress(&line),
            }
        }
    }

    fn line(&self, run: &RunView, event: &Event) -> Option<String> {
        let paint = |style: Style, text: &str| style.for_stderr().apply_to(text).to_string();
        let Some(task) = &event.task else {
            return match &event.kind {
                EventKind::Notice { text } => Some(format!(
                    "{} {}",
                    paint(Style::new().yellow(), "note:"),
                    printable(text)
                )),
                EventKind::Log { text } => Some(printable(text)),
                EventKind::Emitted { value } => Some(printable(&value.to_string())),
                _ => None,
            };
        };
        let address = address(&run.summary.id, &task.name, task.order);
        let (status, text) = match &event.kind {
            // The live lines show these.
            EventKind::Started { .. } | EventKind::Waiting { .. } | EventKind::Progress { .. }
                if self.live.is_some() =>
            {
                return None;
            }
            EventKind::Started { attempt, pane_id } => {
                let pane = pane_id
                    .as_ref()
                    .map(|pane| format!(" in pane {pane}"))
                    .unwrap_or_default();
                (
                    TaskStatus::Running,
                    if *attempt > 1 {
                        format!("started attempt {attempt}{pane}")
                    } else {
                        format!("started{pane}")
                    },
                )
            }
            EventKind::Waiting { reason } => (TaskStatus::Queued, format!("waiting for {reason}")),
            EventKind::Progress { text } => (TaskStatus::Running, text.clone()),
            EventKind::Attention {
                reason,
                pane_id: Some(pane),
            } => (
                TaskStatus::Blocked,
                format!("needs you in pane {pane}: {reason} (herdr-subagents focus {address})"),
            ),
            EventKind::Attention {
                reason,
                pane_id: None,
            } => (TaskStatus::Blocked, format!("needs you: {reason}")),
            EventKind::Stalled => (
                TaskStatus::Blocked,
                "warning: it has been silent for a long time, and may have stalled".into(),
            ),
            EventKind::Asked { question } => (
                TaskStatus::Blocked,
                render::question_text(&question.text, &question.options, &address),
            ),
            EventKind::Answered { text } => (
                TaskStatus::Running,
                format!("was answered: {}", one_line(text, 200)),
            ),
            EventKind::Requeued { reason } => (TaskStatus::Queued, reason.clone()),
            EventKind::Settled { status, detail } => (*status, format!("{status}: {detail}")),
            _ => return None,
        };
        let title = run
            .tasks
            .binary_search_by_key(&task.order, |view| view.order)
            .map_or(task.name.as_str(), |at| run.tasks[at].title());
        let name = render::pad_like(title, run.tasks.iter().map(TaskView::title));
        let text = printable(&text).replace('\n', if self.live.is_some() { "\n    " } else { " " });
        Some(format!(
            "{} {name}  {text}",
            paint(render::task_style(status), status.symbol())
        ))
    }
}

fn live_lines(run: &RunView) -> Vec<String> {
    let (rows, columns) = console::Term::stderr().size();
    let frame = SPINNER[(now().timestamp_subsec_millis() as usize / 250) % SPINNER.len()];
    let waits_on_others = |task: &TaskView| {
        task.waiting_for
            .as_ref()
            .is_some_and(|reason| !reason.starts_with('"'))
    };
    let active = run.tasks.iter().filter(|task| {
        !task.status.is_settled() && (task.status != TaskStatus::Queued || waits_on_others(task))
    });
    let row = |task: &TaskView| {
        let status = if task.needs_a_person() {
            TaskStatus::Blocked
        } else {
            task.status
        };
        let symbol =
            render::task_style(status)
                .for_stderr()
                .apply_to(if status == TaskStatus::Running {
                    frame
                } else {
                    status.symbol()
                });
        let time = task.elapsed(now()).map(Millis::brief).unwrap_or_default();
        let usage = task
            .usage
            .map(|usage| usage.to_string())
            .unwrap_or_default();
        vec![
            format!("{symbol} {}", render::name_cell(task)),
            one_line(task.agent.as_deref().unwrap_or("command"), 16),
            time,
            usage,
            one_line(&task.headline(), 200),
        ]
    };
    let mut lines = render::table(
        &active
            .take(usize::from(rows).saturating_sub(3))
            .map(row)
            .collect::<Vec<_>>(),
    );
    lines.push(
        Style::new()
            .dim()
            .for_stderr()
            .apply_to(render::totals(run))
            .to_string(),
    );
    lines
        .iter()
        .map(|line| {
            console::truncate_str(line, usize::from(columns).saturating_sub(1), "…").into_owned()
        })
        .collect()
}
