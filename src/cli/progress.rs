//! A run's progress on stderr: one line for each event, and on a terminal a live line for each active task.

use std::cell::Cell;
use std::io::IsTerminal;
use std::time::Duration;

use console::Style;

use super::live_area::LiveArea;
use super::output::Output;
use super::render;
use super::terminal_status::TerminalStatus;
use crate::model::event::{Event, EventKind};
use crate::model::task::TaskStatus;
use crate::model::text::{count, one_line, printable};
use crate::model::time::{Millis, now};
use crate::model::view::{RunView, TaskView, address};
use crate::process::program_status::CLEAR;

const FRAME: Duration = Duration::from_millis(250);
const SPINNER: [&str; 4] = ["◐", "◓", "◑", "◒"];
const UNATTENDED_HINT: &str = "hint: a task waits for a person, and there is no terminal; a run that is started with \
    --unattended never waits";

/// Shows a run's events as they come.
pub struct ProgressDisplay {
    out: Output,
    /// `None` where lines cannot be redrawn, or are not wanted.
    live: Option<LiveArea>,
    /// `None` unless the terminal reads status reports.
    status: Option<TerminalStatus>,
    /// True where nobody may be watching, until `--unattended` has been mentioned.
    owes_unattended_hint: Cell<bool>,
}

impl ProgressDisplay {
    pub fn new(out: Output) -> Self {
        let is_live = !out.quiet
            && std::io::stderr().is_terminal()
            && !console::is_dumb()
            && !tracing::enabled!(tracing::Level::DEBUG);
        // A `LiveArea` writes to the terminal when it is dropped, so none is made unless it is needed.
        let live = if is_live { Some(LiveArea) } else { None };
        Self {
            live,
            ..Self::line_by_line(out)
        }
    }

    /// A display that redraws nothing.
    pub fn line_by_line(out: Output) -> Self {
        Self {
            out,
            live: None,
            status: TerminalStatus::if_supported(),
            owes_unattended_hint: Cell::new(!std::io::stderr().is_terminal()),
        }
    }

    /// For a process that only waits for the run, so that Ctrl-C ends the waiting and not the run.
    pub fn of_onlooker(out: Output, run: &RunView) -> Self {
        let display = Self::new(out);
        if let Some(live) = &display.live {
            let id = run.summary.id.short();
            let clear = if display.status.is_some() { CLEAR } else { "" };
            live.erase_on_interrupt(format!(
                "{clear}stopped waiting; `herdr-subagents cancel {id}` stops the run"
            ));
        }
        display
    }

    /// How often [`Self::show`] should be called when nothing happens. `None` if there is no need.
    pub fn pace(&self) -> Option<Duration> {
        self.live.is_some().then_some(FRAME)
    }

    /// Prints these new events, and redraws the live lines.
    pub fn show(&self, run: &RunView, events: &[Event]) {
        if let Some(status) = &self.status {
            status.show(run);
        }
        if let Some(live) = &self.live {
            let lasting: Vec<_> = events
                .iter()
                .filter_map(|event| self.line(run, event))
                .collect();
            return live.draw(&lasting, &live_lines(run));
        }
        for event in events {
            let Some(line) = self.line(run, event) else {
                continue;
            };
            if !waits_for_a_person(&event.kind) {
                self.out.progress(&line);
                continue;
            }
            // Nothing goes on until this is seen, so even `--quiet` prints it.
            self.out.aside(&line);
            if self.owes_unattended_hint.take() {
                self.out.aside(UNATTENDED_HINT);
            }
        }
    }

    /// `None` for an event that gets no line.
    fn line(&self, run: &RunView, event: &Event) -> Option<String> {
        let Some(task) = &event.task else {
            return run_event_line(&event.kind);
        };
        let is_in_live_lines = matches!(
            event.kind,
            EventKind::Started { .. } | EventKind::Waiting { .. } | EventKind::Progress { .. }
        );
        if is_in_live_lines && self.live.is_some() {
            return None;
        }
        let address = address(&run.summary.id, &task.name, task.order);
        let (status, mut text) = describe_task_event(&event.kind, &address)?;
        let place = run
            .tasks
            .binary_search_by_key(&task.order, |view| view.order);
        let view = place.ok().map(|index| &run.tasks[index]);
        let title = view.map_or(task.name.as_str(), TaskView::title);
        let mut symbol = paint(render::task_style(status), status.symbol());
        if status == TaskStatus::Completed && view.is_some_and(TaskView::is_blocked_by_verdict) {
            symbol = paint(Style::new().red().bold(), TaskView::BLOCKED_SYMBOL);
            text += " (verdict: blocked)";
        }
        let name = render::pad_like(title, run.tasks.iter().map(TaskView::title));
        // In a pipe or a file, each event keeps to one line.
        let line_break = if self.live.is_some() { "\n    " } else { " " };
        let text = printable(&text).replace('\n', line_break);
        Some(format!("{symbol} {name}  {text}"))
    }
}

/// Any event in one line, as `logs` lists it. `address` names its task on the command line.
pub fn event_words(kind: &EventKind, address: &str) -> String {
    let words = match kind {
        EventKind::Admitted { count: tasks } => Some(format!("added {}", count(*tasks, "task"))),
        EventKind::Finished { status } => Some(format!("the run ended: {status}")),
        _ => describe_task_event(kind, address).map(|(_, text)| text),
    };
    let words = words.or_else(|| run_event_line(kind));
    let words = words.unwrap_or_else(|| serde_json::json!(kind).to_string());
    printable(&words).replace('\n', " ")
}

/// A question in an unattended run has its answer from the start.
fn waits_for_a_person(kind: &EventKind) -> bool {
    match kind {
        EventKind::Asked { question } => question.answer.is_none(),
        EventKind::Attention { .. } => true,
        _ => false,
    }
}

fn run_event_line(kind: &EventKind) -> Option<String> {
    match kind {
        EventKind::Notice { text } => {
            let label = paint(Style::new().yellow(), "note:");
            Some(format!("{label} {}", printable(text)))
        }
        EventKind::Paused => Some("paused: nothing more starts until `resume`".into()),
        EventKind::Resumed => Some("resumed".into()),
        EventKind::Refused { reason } => Some(format!("refused: {}", printable(reason))),
        EventKind::Log { text } => Some(printable(text)),
        EventKind::Emitted { value } => Some(printable(&value.to_string())),
        _ => None,
    }
}

/// The status whose symbol marks a task's event, and the words for it.
fn describe_task_event(kind: &EventKind, address: &str) -> Option<(TaskStatus, String)> {
    let described = match kind {
        EventKind::Started { attempt, pane_id } => {
            let mut text = "started".to_owned();
            if *attempt > 1 {
                text += &format!(" attempt {attempt}");
            }
            if let Some(pane) = pane_id {
                text += &format!(" in pane {pane}");
            }
            (TaskStatus::Running, text)
        }
        EventKind::Waiting { reason } => (TaskStatus::Queued, format!("waiting for {reason}")),
        EventKind::Progress { text } => (TaskStatus::Running, text.clone()),
        EventKind::Attention { reason, pane_id } => {
            let text = match pane_id {
                Some(pane) => {
                    format!("needs you in pane {pane}: {reason} (herdr-subagents focus {address})")
                }
                None => format!("needs you: {reason}"),
            };
            (TaskStatus::Blocked, text)
        }
        EventKind::Stalled => {
            let text = "warning: it has been silent for a long time, and may have stalled";
            (TaskStatus::Blocked, text.to_owned())
        }
        EventKind::Asked { question } if question.answer.is_some() => {
            (TaskStatus::Running, format!("asks: {}", question.text))
        }
        EventKind::Asked { question } => {
            let text = render::question_text(&question.shown_text(), &question.options, address);
            (TaskStatus::Blocked, text)
        }
        EventKind::Answered { text } => {
            let answer = one_line(text, 200);
            (TaskStatus::Running, format!("was answered: {answer}"))
        }
        EventKind::Refused { reason } => (TaskStatus::Running, format!("was refused: {reason}")),
        EventKind::Requeued { reason } => (TaskStatus::Queued, reason.clone()),
        EventKind::Settled { status, detail } => (*status, format!("{status}: {detail}")),
        _ => return None,
    };
    Some(described)
}

/// A line for each active task that fits on the terminal, and one of totals.
fn live_lines(run: &RunView) -> Vec<String> {
    let (height, width) = console::Term::stderr().size();
    let max_rows = usize::from(height).saturating_sub(3);
    let max_width = usize::from(width).saturating_sub(1);
    let active = run.tasks.iter().filter(|task| has_live_line(task));
    let rows: Vec<_> = active.take(max_rows).map(live_row).collect();
    let mut lines = render::table(&rows);
    lines.push(paint(Style::new().dim(), &render::totals(run)));
    lines
        .iter()
        .map(|line| console::truncate_str(line, max_width, "…").into_owned())
        .collect()
}

/// A queued task has one only while it waits for something outside its run.
fn has_live_line(task: &TaskView) -> bool {
    if task.status != TaskStatus::Queued {
        return !task.status.is_settled();
    }
    // A reason that begins with a quoted name is another task of this run.
    let reason = task.waiting_for.as_ref();
    reason.is_some_and(|reason| !reason.starts_with('"'))
}

fn live_row(task: &TaskView) -> Vec<String> {
    let status = if task.needs_a_person() {
        TaskStatus::Blocked
    } else {
        task.status
    };
    let symbol = if status == TaskStatus::Running {
        spinner()
    } else {
        status.symbol()
    };
    let symbol = paint(render::task_style(status), symbol);
    vec![
        format!("{symbol} {}", render::name_cell(task)),
        one_line(task.agent.as_deref().unwrap_or("command"), 16),
        task.elapsed(now()).map(Millis::brief).unwrap_or_default(),
        task.usage
            .map(|usage| usage.to_string())
            .unwrap_or_default(),
        one_line(&task.headline(), 200),
    ]
}

fn spinner() -> &'static str {
    let frame = u128::from(now().timestamp_subsec_millis()) / FRAME.as_millis();
    SPINNER[frame as usize % SPINNER.len()]
}

fn paint(style: Style, text: &str) -> String {
    style.for_stderr().apply_to(text).to_string()
}
