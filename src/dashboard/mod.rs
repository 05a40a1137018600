//! `watch`: a tree of runs and tasks beside the selected task's transcript, result, prompt or diff.

mod action;
mod app;
mod command;
mod composer;
mod detail;
mod diff_view;
mod events;
mod page;
mod run_tree;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod view;

use std::time::{Duration, Instant};

use self::app::{App, DashboardEffect};
use self::events::{DashboardEvent, DashboardEvents};
use self::terminal::DashboardTerminal;
use crate::model::error::Result;
use crate::model::text::printable;
use crate::model::time::now;
use crate::ops::Context;
use crate::ops::run_list::RunList;

/// How often the runs are read while one of them is live.
const LIVE_INTERVAL: Duration = Duration::from_millis(250);
/// With nothing live, this look at the runs' folders only covers what their watcher misses.
const IDLE_INTERVAL: Duration = Duration::from_secs(2);
/// A run list that is slow to read is read less often: the pause is this many times as long as the read.
const REST_FACTOR: u32 = 20;

/// Shows the dashboard until the user leaves it. `tell` prints a line once the terminal is restored.
pub fn run(context: &Context, run_list: RunList, tell: impl Fn(&str)) -> Result<()> {
    let mut events = DashboardEvents::listen()?;
    let mut app = App::new(run_list);
    let shown = show(context, &mut app, &mut events, &tell);
    finish_pending_actions(&mut app, &events, tell);
    shown
}

/// Waits for the actions that are under way, since leaving now could leave a run half made. A signal ends the wait.
fn finish_pending_actions(app: &mut App, events: &DashboardEvents, tell: impl Fn(&str)) {
    for action in &app.pending {
        tell(&printable(&action.in_progress()));
    }
    while !app.pending.is_empty() {
        match events.next(IDLE_INTERVAL) {
            Some(DashboardEvent::Finished(action, outcome)) => {
                app.finish(*action, outcome);
                if let Some(notice) = &app.notice {
                    tell(&printable(&notice.text));
                }
            }
            Some(DashboardEvent::Interrupted) => break,
            _ => {}
        }
    }
}

/// The event loop: reads the runs when that is due, draws if anything changed, and sleeps until an event comes.
fn show(
    context: &Context,
    app: &mut App,
    events: &mut DashboardEvents,
    tell: &dyn Fn(&str),
) -> Result<()> {
    let mut terminal = DashboardTerminal::enter()?;
    events.read_terminal()?;
    let mut next_refresh = Instant::now();
    let mut needs_drawing = true;
    loop {
        let began = Instant::now();
        let refreshes = began >= next_refresh;
        if refreshes {
            events.watch(app.run_list.folders());
            needs_drawing |= app.refresh();
        }
        if needs_drawing {
            app.read_selected();
            terminal.draw(|frame| view::draw(frame, app, now()))?;
            needs_drawing = false;
        }
        if let Some(task) = app.detail.diff_reads.start(Instant::now()) {
            events.read_patch(context.clone(), task);
        }
        if refreshes {
            next_refresh = Instant::now() + pause_after_refresh(app, began.elapsed());
        }
        // All that has piled up is handled before the next frame, so a held key never lags.
        let mut timeout = next_refresh.saturating_duration_since(Instant::now());
        while let Some(event) = events.next(timeout) {
            timeout = Duration::ZERO;
            needs_drawing = true;
            match event {
                DashboardEvent::Interrupted | DashboardEvent::HungUp => return Ok(()),
                DashboardEvent::InputPaused(pause) => drop(pause),
                DashboardEvent::PatchRead(task, patch) => app.show_patch(&task, patch),
                DashboardEvent::RunsChanged => {
                    app.run_list.forget_listing();
                    next_refresh = next_refresh.min(Instant::now() + LIVE_INTERVAL);
                }
                DashboardEvent::Finished(action, outcome) => {
                    app.finish(*action, outcome);
                    next_refresh = Instant::now();
                }
                DashboardEvent::Input(input) => match app.handle(input) {
                    Some(DashboardEffect::Quit) => return Ok(()),
                    Some(DashboardEffect::Perform(action)) => {
                        let Some(request) = action.terminal_request(context) else {
                            events.perform(context.clone(), *action);
                            continue;
                        };
                        drop(terminal);
                        let outcome = action.open(request, &|line| tell(&printable(line)));
                        terminal = DashboardTerminal::enter()?;
                        app.finish(*action, outcome);
                        next_refresh = Instant::now();
                    }
                    Some(DashboardEffect::Copy(text)) => terminal.copy(&text)?,
                    Some(DashboardEffect::Repaint) => {
                        terminal.repaint()?;
                        next_refresh = Instant::now();
                    }
                    None => {}
                },
            }
        }
    }
}

fn pause_after_refresh(app: &App, took: Duration) -> Duration {
    if app.run_list.is_live() {
        (took * REST_FACTOR).clamp(LIVE_INTERVAL, IDLE_INTERVAL)
    } else {
        IDLE_INTERVAL
    }
}
