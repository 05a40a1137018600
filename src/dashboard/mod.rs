//! `watch`: a roster of runs and tasks beside the selected task's transcript, result or prompt.

mod action;
mod app;
mod command;
mod composer;
mod detail;
mod events;
mod page;
mod roster;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod view;

use std::time::{Duration, Instant};

use self::app::{App, Effect};
use self::events::{Event, Events};
use self::terminal::Screen;
use crate::model::error::Result;
use crate::model::text::printable;
use crate::model::time::now;
use crate::ops::Context;
use crate::ops::run_list::RunList;

const LIVE_PACE: Duration = Duration::from_millis(250);
/// With nothing live, this look at the runs' folder only covers what its watcher misses.
const IDLE_PACE: Duration = Duration::from_secs(2);
/// A run list that is slow to read is read less often: for one part of the time in this many.
const REST_FACTOR: u32 = 20;

/// Shows the dashboard until the user leaves it. `tell` prints a line once the terminal is restored.
pub fn run(context: &Context, run_list: RunList, tell: impl Fn(&str)) -> Result<()> {
    let mut events = Events::listen(context.project.runs_folder())?;
    let mut app = App::new(run_list);
    let shown = show(context, &mut app, &mut events);
    // To leave now could strand a half-made run. A further signal insists.
    app.pending
        .iter()
        .for_each(|action| tell(&printable(&action.in_progress())));
    while !app.pending.is_empty() {
        match events.next(IDLE_PACE) {
            Some(Event::Finished(action, outcome)) => {
                app.finish(*action, outcome);
                app.notice
                    .iter()
                    .for_each(|notice| tell(&printable(&notice.text)));
            }
            Some(Event::Interrupted) => break,
            _ => {}
        }
    }
    shown
}

fn show(context: &Context, app: &mut App, events: &mut Events) -> Result<()> {
    let mut screen = Screen::enter()?;
    events.read_terminal()?;
    let (mut due, mut is_stale) = (Instant::now(), true);
    loop {
        let began = Instant::now();
        if began >= due {
            events.watch_runs();
            is_stale |= app.refresh();
        }
        if std::mem::take(&mut is_stale) {
            app.read_selected();
            screen.draw(|frame| view::draw(frame, app, now()))?;
        }
        if began >= due {
            let least = if app.run_list.is_live() {
                LIVE_PACE
            } else {
                IDLE_PACE
            };
            due = Instant::now() + (began.elapsed() * REST_FACTOR).clamp(least, IDLE_PACE);
        }
        // All that has piled up is handled before the next frame, so a held key never lags.
        let mut patience = due.saturating_duration_since(Instant::now());
        while let Some(event) = events.next(std::mem::take(&mut patience)) {
            is_stale = true;
            match event {
                Event::Interrupted | Event::HungUp => return Ok(()),
                Event::RunsChanged => {
                    app.run_list.forget_listing();
                    due = due.min(Instant::now() + LIVE_PACE);
                }
                Event::Finished(action, outcome) => {
                    app.finish(*action, outcome);
                    due = Instant::now();
                }
                Event::Input(input) => match app.handle(input) {
                    Some(Effect::Quit) => return Ok(()),
                    Some(Effect::Perform(action)) => events.perform(context.clone(), action),
                    Some(Effect::Copy(text)) => screen.copy(&text)?,
                    Some(Effect::Repaint) => {
                        screen.repaint()?;
                        due = Instant::now();
                    }
                    None => {}
                },
            }
        }
    }
}
