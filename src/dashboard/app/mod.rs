//! The dashboard's state, and what commands do to it.

mod input;

use std::time::Instant;

use crossterm::event::Event;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::action::{ActionKind, ActionTarget, UserAction, action_kind_for};
use super::command::UiCommand;
use super::composer::Composer;
use super::detail::{Detail, Tab, read_head};
use super::run_tree::RunTree;
use super::theme::{BAD, GOOD, WARNING};
use crate::model::error::{Error, Result};
use crate::model::limits;
use crate::model::text::{count, printable};
use crate::model::words::Word;
use crate::ops::run_list::RunList;

/// Terminals drop a longer clipboard sequence without a word.
const MOST_COPIED: usize = 512 << 10;

/// What the keys are for at the moment.
pub enum InputMode {
    Browsing,
    Composing(Composer),
    Confirming(UserAction),
    Help,
}

/// What only the event loop can do.
#[derive(Debug, PartialEq)]
pub enum DashboardEffect {
    Perform(Box<UserAction>),
    Copy(String),
    Repaint,
    Quit,
}

/// A line at the foot of the screen that tells what came of the last command.
pub struct Notice {
    pub text: String,
    pub style: Style,
}

/// All that the dashboard knows and shows.
pub struct App {
    pub run_list: RunList,
    pub tree: RunTree,
    pub detail: Detail,
    pub mode: InputMode,
    /// Whether the detail has the whole screen.
    pub is_zoomed: bool,
    /// Stays until the next key or click.
    pub notice: Option<Notice>,
    /// The actions that are being carried out.
    pub pending: Vec<UserAction>,
    /// The places in the last frame that can be clicked.
    pub buttons: Vec<(Rect, UiCommand)>,
    pub tree_area: Rect,
    last_click: Option<(Instant, UiCommand)>,
    /// The last action that failed. Its text is offered again, so that a refusal does not cost the user their words.
    failed: Option<UserAction>,
}

impl App {
    pub fn new(mut run_list: RunList) -> Self {
        let mut tree = RunTree::default();
        tree.arrange(&mut run_list);
        Self {
            run_list,
            tree,
            detail: Detail::new(),
            mode: InputMode::Browsing,
            is_zoomed: false,
            notice: None,
            pending: Vec::new(),
            buttons: Vec::new(),
            tree_area: Rect::ZERO,
            last_click: None,
            failed: None,
        }
    }

    /// Reads the runs again, and returns whether the screen may need to change.
    pub fn refresh(&mut self) -> bool {
        match self.run_list.refresh() {
            Ok(false) => return false,
            Ok(true) => {}
            Err(error) => self.show_error(&error),
        }
        self.tree.arrange(&mut self.run_list);
        true
    }

    /// Brings the detail up to date with the selection.
    pub fn read_selected(&mut self) {
        if let Some(row) = self.tree.rows.get(self.tree.selected)
            && let Some(run) = self.run_list.runs.get_mut(row.run)
        {
            run.read_tasks();
        }
        if let Some((run, task)) = self.tree.selection(&self.run_list) {
            self.detail.read(run, task);
        }
    }

    /// Shows a patch that has been read, unless the selection has moved on.
    pub fn show_patch(&mut self, target: &ActionTarget, patch: Result<String>) {
        self.read_selected();
        if self.detail.diff_reads.finish(target, Instant::now())
            && let Some((run, Some(task))) = self.tree.selection(&self.run_list)
        {
            self.detail.show_patch(patch, run, task);
        }
    }

    /// Takes note that a pending action has ended.
    pub fn finish(&mut self, action: UserAction, outcome: Result<String>) {
        if let Some(at) = self.pending.iter().position(|pending| *pending == action) {
            self.pending.remove(at);
        }
        self.detail.mark_outdated();
        match outcome {
            Ok(text) => self.show_notice(format!("✓ {text}"), GOOD),
            Err(error) => {
                self.show_error(&error);
                self.failed = Some(action);
            }
        }
    }

    /// Acts on a key, a click or a paste, and returns what is left for the event loop to do.
    pub fn handle(&mut self, input: Event) -> Option<DashboardEffect> {
        let command = self.command_for(input)?;
        self.notice = None;
        match self.mode {
            InputMode::Browsing => self.handle_browsing(command),
            _ => self.handle_in_dialog(command),
        }
    }

    /// Handles a command while something is being typed, confirmed or read.
    fn handle_in_dialog(&mut self, command: UiCommand) -> Option<DashboardEffect> {
        match (command, &mut self.mode) {
            (UiCommand::Accept, InputMode::Composing(composer)) => {
                let action = composer.to_action()?;
                return Some(self.perform(action));
            }
            (UiCommand::Accept, InputMode::Confirming(action)) => {
                let action = action.clone();
                return Some(self.perform(action));
            }
            (UiCommand::Answer(Some(option)), InputMode::Composing(composer)) => {
                composer.choose(option)
            }
            (UiCommand::ToggleSteerMode, InputMode::Composing(composer)) => {
                if let ActionKind::Steer(mode) = &mut composer.kind {
                    *mode = cycle(*mode, 1);
                }
            }
            (UiCommand::Dismiss, _) => self.mode = InputMode::Browsing,
            (UiCommand::Scroll(_) | UiCommand::ScrollPages(_) | UiCommand::Quit, _) => {
                return self.handle_browsing(command);
            }
            _ => {}
        }
        None
    }

    fn handle_browsing(&mut self, command: UiCommand) -> Option<DashboardEffect> {
        let tree = &mut self.tree;
        let run_list = &mut self.run_list;
        let detail = &mut self.detail;
        match command {
            UiCommand::Move(rows) => {
                tree.select(tree.selected.saturating_add_signed(rows), run_list)
            }
            UiCommand::Select(row) => tree.select(row, run_list),
            UiCommand::NextQuestion => {
                if !tree.select_next_question(run_list) {
                    self.show_notice("No task needs you.", GOOD);
                }
            }
            UiCommand::Fold => tree.set_unfolded(false, run_list),
            UiCommand::Unfold => tree.set_unfolded(true, run_list),
            UiCommand::Open if tree.is_on_task() => return self.begin_action(command),
            UiCommand::Open | UiCommand::ToggleFold => tree.toggle_fold(run_list),
            UiCommand::Scroll(rows) => detail.page.scroll(rows),
            UiCommand::ScrollPages(pages) => detail.page.scroll_pages(pages),
            UiCommand::Show(tab) => detail.tab = tab,
            UiCommand::CycleTab(step) => detail.tab = cycle(detail.tab, step),
            UiCommand::CyclePromptView if detail.tab != Tab::Prompt => detail.tab = Tab::Prompt,
            UiCommand::CyclePromptView => detail.prompt_view = cycle(detail.prompt_view, 1),
            UiCommand::Zoom => self.is_zoomed = !self.is_zoomed,
            UiCommand::Dismiss => self.is_zoomed = false,
            UiCommand::Help => self.mode = InputMode::Help,
            UiCommand::Answer(_)
            | UiCommand::Steer
            | UiCommand::Redo
            | UiCommand::Continue
            | UiCommand::Reopen(_)
            | UiCommand::Land
            | UiCommand::Add
            | UiCommand::TogglePause
            | UiCommand::Retry
            | UiCommand::Stop => return self.begin_action(command),
            UiCommand::Copy => return self.copy(),
            UiCommand::Reload => {
                if let Err(error) = run_list.search() {
                    self.show_error(&error);
                }
                self.tree.arrange(&mut self.run_list);
                self.detail.mark_outdated();
                return Some(DashboardEffect::Repaint);
            }
            UiCommand::Quit => return Some(DashboardEffect::Quit),
            UiCommand::Accept | UiCommand::ToggleSteerMode => {}
        }
        None
    }

    /// Starts on what `command` does to the selection: at once, or by asking for text or for confirmation.
    fn begin_action(&mut self, command: UiCommand) -> Option<DashboardEffect> {
        let (run, task) = self.tree.selection(&self.run_list)?;
        let task = task.filter(|_| !command.is_for_whole_run());
        let target = ActionTarget::of(run, task);
        let kind = match action_kind_for(command, run, task) {
            Ok(kind) => kind,
            Err(reason) => {
                self.show_notice(reason, WARNING);
                return None;
            }
        };
        let mut action = UserAction {
            kind,
            target,
            text: String::new(),
        };
        match action.kind {
            ActionKind::Focus | ActionKind::Reopen(_) | ActionKind::Pause | ActionKind::Resume => {
                return Some(self.perform(action));
            }
            ActionKind::Stop | ActionKind::Land | ActionKind::Retry => {
                self.mode = InputMode::Confirming(action)
            }
            _ => {
                if task.is_some_and(|task| task.needs_approval) {
                    // Nobody should approve a launch while another view hides it.
                    self.detail.tab = Tab::Transcript;
                }
                if let Some(failed) = self.failed.take_if(|failed| failed.target == action.target) {
                    action.text = failed.text;
                }
                let mut composer = Composer::new(action);
                if let UiCommand::Answer(Some(option)) = command {
                    composer.choose(option);
                }
                self.mode = InputMode::Composing(composer);
            }
        }
        None
    }

    fn perform(&mut self, action: UserAction) -> DashboardEffect {
        self.mode = InputMode::Browsing;
        self.pending.push(action.clone());
        DashboardEffect::Perform(Box::new(action))
    }

    fn copy(&mut self) -> Option<DashboardEffect> {
        self.read_selected();
        let text = match self.text_to_copy() {
            Ok(text) => text,
            Err(error) => {
                self.show_error(&error);
                return None;
            }
        };
        let what = if self.tree.is_on_task() {
            self.detail.tab.word().to_lowercase()
        } else {
            "run's id".to_owned()
        };
        if text.is_empty() {
            self.show_notice("There is nothing to copy.", WARNING);
            return None;
        }
        if text.len() > MOST_COPIED {
            let limit = limits::size(MOST_COPIED);
            let refusal = format!("The {what} is over {limit}, too long to copy.");
            self.show_notice(refusal, WARNING);
            return None;
        }
        let lines = count(text.lines().count(), "line");
        let confirmation = format!("✓ sent the {what} to the clipboard ({lines})");
        self.show_notice(confirmation, GOOD);
        Some(DashboardEffect::Copy(printable(&text)))
    }

    /// A run's id, a task's result as it is in its file, or else the text of the page.
    fn text_to_copy(&self) -> Result<String> {
        let Some((run, task)) = self.tree.selection(&self.run_list) else {
            return Ok(String::new());
        };
        let Some(task) = task else {
            return Ok(match run.view() {
                Ok(view) => view.summary.id.to_string(),
                Err(_) => run.dir.name().to_owned(),
            });
        };
        match &task.result_path {
            Some(path) if self.detail.tab == Tab::Result => read_head(path, MOST_COPIED + 1),
            _ => Ok(self.detail.page.text()),
        }
    }

    fn show_notice(&mut self, text: impl Into<String>, style: Style) {
        let text = text.into();
        self.notice = Some(Notice { text, style });
    }

    fn show_error(&mut self, error: &Error) {
        let text = match &error.hint {
            Some(hint) => format!("✗ {}; {hint}", error.message),
            None => format!("✗ {}", error.message),
        };
        self.show_notice(text, BAD);
    }
}

/// The value that is `step` places after `current`, going round at either end.
fn cycle<T: Word + PartialEq>(current: T, step: isize) -> T {
    let count = T::ALL.len();
    let index = T::ALL.iter().position(|word| *word == current).unwrap_or(0);
    T::ALL[(index + count).saturating_add_signed(step) % count]
}
