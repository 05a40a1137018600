//! The dashboard's state, and what commands do to it.

mod input;

use std::time::Instant;

use crossterm::event::Event;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::action::{Action, Target, Verb, verb_for};
use super::command::Command;
use super::composer::Composer;
use super::detail::{Detail, Tab, read_head};
use super::roster::Roster;
use super::theme::{BAD, GOOD, WARNING};
use crate::model::error::{Error, Result};
use crate::model::limits;
use crate::model::text::{count, printable};
use crate::model::view::TaskView;
use crate::model::words::Word;
use crate::ops::run_list::RunList;

/// Terminals drop a longer clipboard sequence without a word.
const MOST_COPIED: usize = 512 << 10;

pub enum Mode {
    Browsing,
    Composing(Composer),
    Confirming(Action),
    Help,
}

/// What only the event loop can do.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Perform(Action),
    Copy(String),
    Repaint,
    Quit,
}

pub struct Notice {
    pub text: String,
    pub style: Style,
}

pub struct App {
    pub run_list: RunList,
    pub roster: Roster,
    pub detail: Detail,
    pub mode: Mode,
    pub is_zoomed: bool,
    /// Stays until the next key or click.
    pub notice: Option<Notice>,
    pub pending: Vec<Action>,
    /// What the last frame put where.
    pub buttons: Vec<(Rect, Command)>,
    pub roster_area: Rect,
    last_click: Option<(Instant, Command)>,
    /// Its text is offered again, so that a refusal does not cost the user their words.
    failed: Option<Action>,
}

impl App {
    pub fn new(mut run_list: RunList) -> Self {
        let mut roster = Roster::default();
        roster.arrange(&mut run_list);
        Self {
            run_list,
            roster,
            detail: Detail::new(),
            mode: Mode::Browsing,
            is_zoomed: false,
            notice: None,
            pending: Vec::new(),
            buttons: Vec::new(),
            roster_area: Rect::ZERO,
            last_click: None,
            failed: None,
        }
    }

    /// Says whether the screen may need to change.
    pub fn refresh(&mut self) -> bool {
        let changed = self.run_list.refresh().unwrap_or_else(|error| {
            self.complain(&error);
            true
        });
        if changed {
            self.roster.arrange(&mut self.run_list);
        }
        changed
    }

    pub fn read_selected(&mut self) {
        if let Some(run) = self
            .roster
            .rows
            .get(self.roster.selected)
            .and_then(|row| self.run_list.runs.get_mut(row.run))
        {
            run.read_tasks();
        }
        if let Some((run, task)) = self.roster.selection(&self.run_list) {
            self.detail.read(run, task);
        }
    }

    pub fn finish(&mut self, action: Action, outcome: Result<String>) {
        if let Some(at) = self.pending.iter().position(|pending| *pending == action) {
            self.pending.remove(at);
        }
        match outcome {
            Ok(text) => self.say(format!("✓ {text}"), GOOD),
            Err(error) => {
                self.complain(&error);
                self.failed = Some(action);
            }
        }
    }

    pub fn handle(&mut self, input: Event) -> Option<Effect> {
        let command = self.interpret(input)?;
        self.notice = None;
        match self.mode {
            Mode::Browsing => self.browse(command),
            _ => self.converse(command),
        }
    }

    /// A command while something is being typed, confirmed or read.
    fn converse(&mut self, command: Command) -> Option<Effect> {
        match (command, &mut self.mode) {
            (Command::Accept, Mode::Composing(composer))
                if composer.action.text.trim().is_empty() => {}
            (
                Command::Accept,
                Mode::Composing(Composer { action, .. }) | Mode::Confirming(action),
            ) => {
                let action = action.clone();
                return self.perform(action);
            }
            (Command::Answer(Some(option)), Mode::Composing(composer)) => composer.choose(option),
            (Command::ToggleSteerMode, Mode::Composing(composer)) => {
                if let Verb::Steer(mode) = &mut composer.action.verb {
                    *mode = cycle(*mode, 1);
                }
            }
            (Command::Dismiss, _) => self.mode = Mode::Browsing,
            (Command::Scroll(_) | Command::ScrollPages(_) | Command::Quit, _) => {
                return self.browse(command);
            }
            _ => {}
        }
        None
    }

    fn browse(&mut self, command: Command) -> Option<Effect> {
        let is_on_task = matches!(self.roster.identity, Some((_, Some(_))));
        let Self {
            roster,
            run_list,
            detail,
            ..
        } = self;
        match command {
            Command::Move(rows) => {
                roster.select(roster.selected.saturating_add_signed(rows), run_list)
            }
            Command::Select(row) => roster.select(row, run_list),
            Command::NextQuestion => {
                if !roster.select_next_question(run_list) {
                    self.say("No task needs you.".into(), GOOD);
                }
            }
            Command::Fold | Command::Unfold => {
                roster.set_unfolded(|_| command == Command::Unfold, run_list)
            }
            Command::Open if is_on_task => return self.begin(command),
            Command::Open | Command::ToggleFold => {
                roster.set_unfolded(|unfolded| !unfolded, run_list)
            }
            Command::Scroll(rows) => detail.page.scroll(rows),
            Command::ScrollPages(pages) => detail.page.scroll_pages(pages),
            Command::Show(tab) => detail.tab = tab,
            Command::CycleTab(step) => detail.tab = cycle(detail.tab, step),
            Command::CyclePromptView if detail.tab != Tab::Prompt => detail.tab = Tab::Prompt,
            Command::CyclePromptView => detail.prompt_view = cycle(detail.prompt_view, 1),
            Command::Zoom => self.is_zoomed = !self.is_zoomed,
            Command::Dismiss => self.is_zoomed = false,
            Command::Help => self.mode = Mode::Help,
            Command::Answer(_)
            | Command::Steer
            | Command::Redo
            | Command::Continue
            | Command::Stop => {
                return self.begin(command);
            }
            Command::Copy => return self.copy(),
            Command::Reload => {
                let searched = run_list.search();
                roster.arrange(run_list);
                searched.unwrap_or_else(|error| self.complain(&error));
                return Some(Effect::Repaint);
            }
            Command::Quit => return Some(Effect::Quit),
            Command::Accept | Command::ToggleSteerMode => {}
        }
        None
    }

    fn begin(&mut self, command: Command) -> Option<Effect> {
        let (run, task) = self.roster.selection(&self.run_list)?;
        let title = task
            .map(TaskView::title)
            .or(run.view().ok().map(|view| view.summary.label.as_str()));
        let target = Target {
            run: run.dir.name().into(),
            task: task.map(|task| task.name.clone()),
            title: title.unwrap_or_default().into(),
        };
        let verb = verb_for(command, run, task)
            .map_err(|reason| self.say(reason.into(), WARNING))
            .ok()?;
        let mut action = Action {
            verb,
            target,
            text: String::new(),
        };
        match action.verb {
            Verb::Focus => return self.perform(action),
            Verb::Stop => self.mode = Mode::Confirming(action),
            _ => {
                let failed = self.failed.take_if(|failed| failed.target == action.target);
                action.text = failed.map(|failed| failed.text).unwrap_or_default();
                self.mode = Mode::Composing(Composer::new(action));
                return self.converse(command);
            }
        }
        None
    }

    fn perform(&mut self, action: Action) -> Option<Effect> {
        self.mode = Mode::Browsing;
        self.pending.push(action.clone());
        Some(Effect::Perform(action))
    }

    fn copy(&mut self) -> Option<Effect> {
        self.read_selected();
        let (run, task) = self.roster.selection(&self.run_list)?;
        let text = match task.map(|task| (self.detail.tab, &task.result_path)) {
            None => Ok(run
                .view()
                .map_or(run.dir.name().into(), |view| view.summary.id.to_string())),
            Some((Tab::Result, Some(path))) => read_head(path, MOST_COPIED + 1),
            Some(_) => Ok(self.detail.page.text()),
        };
        let what = task.map_or("run's id".into(), |_| self.detail.tab.word().to_lowercase());
        match text {
            Err(error) => self.complain(&error),
            Ok(text) if text.is_empty() => self.say("There is nothing to copy.".into(), WARNING),
            Ok(text) if text.len() > MOST_COPIED => {
                self.say(
                    format!(
                        "The {what} is over {}, too long to copy.",
                        limits::size(MOST_COPIED)
                    ),
                    WARNING,
                );
            }
            Ok(text) => {
                let lines = count(text.lines().count(), "line");
                self.say(
                    format!("✓ sent the {what} to the clipboard ({lines})"),
                    GOOD,
                );
                return Some(Effect::Copy(printable(&text)));
            }
        }
        None
    }

    fn say(&mut self, text: String, style: Style) {
        self.notice = Some(Notice { text, style });
    }

    fn complain(&mut self, error: &Error) {
        let hint = error
            .hint
            .as_ref()
            .map(|hint| format!("; {hint}"))
            .unwrap_or_default();
        self.say(format!("✗ {}{hint}", error.message), BAD);
    }
}

fn cycle<T: Word + PartialEq>(current: T, step: isize) -> T {
    let at = T::ALL.iter().position(|word| *word == current).unwrap_or(0);
    T::ALL[(at + T::ALL.len()).saturating_add_signed(step) % T::ALL.len()]
}
