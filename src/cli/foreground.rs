//! What `run`, `resume`, `retry`, `continue` and `redo` share: their flags, and seeing a run through.

use std::num::NonZeroUsize;

use super::output::Output;
use super::progress::ProgressDisplay;
use super::{Exit, render};
use crate::model::error::{IoContext, Result};
use crate::model::pane::{Layout, MuxChoice};
use crate::model::run::RunStatus;
use crate::model::time::Millis;
use crate::model::view::RunView;
use crate::ops::launch::RunHandle;
use crate::ops::start::Overrides;
use crate::ops::wait::{self, WaitOptions};
use crate::store::Tracker;

#[derive(clap::Args)]
pub struct RunFlags {
    /// How many tasks run at once
    #[arg(long, short = 'j', value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    /// Names the run and its tab
    #[arg(long)]
    label: Option<String>,
    /// The model for tasks that name none; it may end in a thinking level, as in sonnet:high
    #[arg(long)]
    model: Option<String>,
    /// What shows the children
    #[arg(long)]
    mux: Option<MuxChoice>,
    /// Panes go in a tab of their own, or beside this one
    #[arg(long)]
    layout: Option<Layout>,
    /// Leave finished panes open
    #[arg(long)]
    keep_panes: bool,
    /// Cancel the rest when a task fails
    #[arg(long)]
    fail_fast: bool,
    /// After this long, live tasks fail and queued ones are cancelled
    #[arg(long, value_name = "D")]
    deadline: Option<Millis>,
    /// Group the run with others towards one goal; a script gets their shared state
    #[arg(long, value_name = "NAME")]
    mission: Option<String>,
    /// Return at once, and go on in the background
    #[arg(long)]
    detach: bool,
    /// Go on in the background, and wait at most this long, or until a task needs you
    #[arg(long, value_name = "D")]
    wait: Option<Millis>,
}

impl RunFlags {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            concurrency: self.concurrency,
            label: self.label.clone(),
            model: self.model.clone(),
            mux: self.mux,
            layout: self.layout,
            keep_panes: self.keep_panes,
            fail_fast: self.fail_fast,
            deadline: self.deadline,
            mission: self.mission.clone(),
            ..Overrides::default()
        }
    }

    pub fn run_to_completion(&self, handle: RunHandle, out: Output) -> Result<Exit> {
        let tracker = Tracker::open(&handle.dir)?;
        let id = handle.run.id.clone();
        let notices = handle.notices.clone();
        let directions = handle.directions();
        let announce = move || {
            out.aside(id.as_str());
            for notice in &notices {
                out.warning(notice);
            }
            if let Some(directions) = &directions {
                out.progress(directions);
            }
        };
        let in_background = self.detach || self.wait.is_some();
        let options = WaitOptions {
            timeout: self.wait,
            outlasts_questions: !in_background,
            pace: None,
        };
        if in_background || !handle.is_ours_to_supervise() {
            announce();
            let dir = handle.detach()?;
            if self.detach && self.wait.is_none() {
                out.result(&Tracker::open(&dir)?.view, render::run);
                return Ok(Exit::Success);
            }
            return Ok(conclude(&follow(tracker, options, out)?, out));
        }
        // The display reads the records like any other onlooker, so a slow terminal cannot hold the run up.
        let mut display = None;
        let supervised = handle.supervise(|| {
            announce();
            display = Some(
                std::thread::Builder::new()
                    .spawn(move || display_run(tracker, options, &ProgressDisplay::new(out))),
            );
        });
        let followed = display
            .transpose()
            .during("start a thread")?
            .and_then(|display| display.join().ok());
        supervised?;
        Ok(followed
            .transpose()?
            .map_or(Exit::Failure, |run| conclude(&run, out)))
    }
}

/// Waits for a run that another process supervises.
pub fn follow(tracker: Tracker, options: WaitOptions, out: Output) -> Result<RunView> {
    let progress = ProgressDisplay::of_onlooker(out, &tracker.view);
    display_run(tracker, options, &progress)
}

fn display_run(
    tracker: Tracker,
    options: WaitOptions,
    progress: &ProgressDisplay,
) -> Result<RunView> {
    wait::wait(
        tracker,
        WaitOptions {
            pace: progress.pace(),
            ..options
        },
        |run, events| progress.show(run, events),
    )
}

/// Prints the run, and gives the exit code that goes with it.
pub fn conclude(run: &RunView, out: Output) -> Exit {
    if let Some(reason) = run.wait_reason {
        out.progress(&format!("the run has not ended; the wait did ({reason})"));
    }
    show(run, out);
    match run.summary.status {
        RunStatus::Completed => Exit::Success,
        RunStatus::Partial | RunStatus::Failed => Exit::Failure,
        RunStatus::Cancelled => Exit::Cancelled,
        RunStatus::Running | RunStatus::Interrupted => Exit::ReturnedEarly,
    }
}

pub fn show(run: &RunView, out: Output) {
    for damage in &run.damaged {
        out.warning(&damage.message);
    }
    out.result(run, render::run);
}
