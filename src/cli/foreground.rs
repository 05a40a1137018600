//! What the commands that start or resume a run share: their flags, and following the run to its end.

use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Instant;

use super::output::Output;
use super::progress::ProgressDisplay;
use super::{Exit, render};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::pane::{Layout, MuxChoice};
use crate::model::run::{FailOn, RunStatus};
use crate::model::time::Millis;
use crate::model::usage::Budget;
use crate::model::view::{RunView, WaitReason};
use crate::ops::Context;
use crate::ops::land::{self, FollowUp};
use crate::ops::launch::RunHandle;
use crate::ops::resume::take_up;
use crate::ops::start::Overrides;
use crate::ops::verdicts;
use crate::ops::wait::{self, WaitOptions};
use crate::store::{RunDir, Tracker};

/// The flags of a run whose tasks the user has written.
#[derive(clap::Args)]
pub struct RunFlags {
    /// How many tasks run at once
    #[arg(long, short = 'j', value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    /// The model for tasks that name none; it may end in a thinking level, as in sonnet:high
    #[arg(long)]
    model: Option<String>,
    /// Cancel the rest when a task fails
    #[arg(long)]
    fail_fast: bool,
    /// Exit with 1 if the run ends with a verdict of `blocked`
    #[arg(long, value_name = "VERDICT")]
    fail_on: Option<FailOn>,
    /// Make it a run of this mission, whose objective, decisions, budget and state it gets
    #[arg(long, value_name = "NAME")]
    mission: Option<String>,
    #[command(flatten)]
    shown: ShownRunFlags,
}

/// The flags of any run: how it is shown, and for how long it is followed.
#[derive(clap::Args)]
pub struct ShownRunFlags {
    /// Names the run and its tab
    #[arg(long)]
    label: Option<String>,
    /// What shows the children
    #[arg(long)]
    mux: Option<MuxChoice>,
    /// Panes go in a tab of their own, or beside this one
    #[arg(long)]
    layout: Option<Layout>,
    /// Leave finished panes open
    #[arg(long)]
    keep_panes: bool,
    /// After this long, live tasks fail and queued ones are cancelled
    #[arg(long, value_name = "D")]
    deadline: Option<Millis>,
    /// Stop the run once its tasks have cost this many US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Start no more tasks once the run has cost this many US dollars; live ones finish
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget_cost: Option<f64>,
    /// Start no more tasks once the run has used this many tokens; live ones finish
    #[arg(long, value_name = "N")]
    budget_tokens: Option<NonZeroU64>,
    /// When a provider answers with a rate or usage limit, hold its tasks for up to this long
    #[arg(long, value_name = "D")]
    wait_for_limits: Option<Millis>,
    /// Never wait for a person: agents decide for themselves, and what needs approval is refused
    #[arg(long)]
    unattended: bool,
    /// Return at once, and go on in the background
    #[arg(long)]
    detach: bool,
    /// Go on in the background, and wait at most this long, or until a task needs you
    #[arg(long, value_name = "D")]
    wait: Option<Millis>,
}

pub fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_finite() && *amount > 0.0)
        .ok_or("give a number of US dollars above zero, such as 2.50")
}

impl RunFlags {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            concurrency: self.concurrency,
            model: self.model.clone(),
            fail_fast: self.fail_fast,
            fail_on: self.fail_on,
            mission: self.mission.clone(),
            ..self.shown.overrides()
        }
    }

    pub fn run_to_completion(&self, handle: RunHandle, out: Output) -> Result<Exit> {
        let dir = handle.dir.clone();
        let exit = self.shown.run_to_completion(handle, out)?;
        // A command that returns at once must exit alike, however soon its run ends.
        if self.shown.detach && self.shown.wait.is_none() {
            return Ok(exit);
        }
        apply_fail_on(exit, &dir, self.fail_on, out)
    }
}

impl ShownRunFlags {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            label: self.label.clone(),
            mux: self.mux,
            layout: self.layout,
            keep_panes: self.keep_panes,
            deadline: self.deadline,
            max_cost: self.max_cost,
            budget: Budget {
                tokens: self.budget_tokens.map(Into::into),
                cost: self.budget_cost,
            },
            wait_for_limits: self.wait_for_limits,
            unattended: self.unattended,
            ..Overrides::default()
        }
    }

    /// Supervises or follows the run as the flags say, prints it, and gives its exit code.
    pub fn run_to_completion(&self, handle: RunHandle, out: Output) -> Result<Exit> {
        let in_background = self.detach || self.wait.is_some();
        let options = WaitOptions {
            timeout: self.wait,
            outlasts_questions: !in_background,
            ..WaitOptions::default()
        };
        if !in_background {
            let dir = handle.dir.clone();
            let run = supervise(handle, options, out)?;
            let landing = match land::follow_up(&dir) {
                Ok(FollowUp::Created(handle)) => supervise(*handle, options, out).map(Some),
                Ok(FollowUp::Exists(landing)) => resume(&landing)
                    .and_then(|handle| supervise(handle, options, out))
                    .map(Some),
                other => other.map(|_| None),
            };
            return conclude_with_landing(run, landing, out);
        }
        let tracker = Tracker::open(&handle.dir)?;
        announcement(&handle, out)();
        let dir = handle.detach()?;
        if self.wait.is_none() {
            out.result(&Tracker::open(&dir)?.view, render::run);
            return Ok(Exit::Success);
        }
        follow_to_completion(tracker, options, out)
    }
}

fn resume(dir: &RunDir) -> Result<RunHandle> {
    let project = dir.project();
    let context = Context::new(project.clone(), project.root().to_owned());
    take_up(&context, dir.name(), &Overrides::default())
}

/// What is printed once a run is under way: its id, its notices, and where its panes are.
fn announcement(handle: &RunHandle, out: Output) -> impl FnOnce() + use<> {
    let id = handle.run.id.clone();
    let notices = handle.notices.clone();
    let directions = handle.directions();
    move || {
        out.aside(id.as_str());
        for notice in &notices {
            out.warning(notice);
        }
        if let Some(directions) = &directions {
            out.progress(directions);
        }
    }
}

/// Supervises the run in this process, or follows it if it has another supervisor.
fn supervise(handle: RunHandle, options: WaitOptions, out: Output) -> Result<RunView> {
    let tracker = Tracker::open(&handle.dir)?;
    let announce = announcement(&handle, out);
    if !handle.is_ours_to_supervise() {
        announce();
        return follow(tracker, options, out);
    }
    // Lines that are redrawn would write over Git's question for a passphrase.
    let may_redraw = handle.run.landing.is_none();
    // The display reads the records like any other onlooker, so a slow terminal cannot hold the run up.
    let mut display = None;
    let dir = handle.dir.clone();
    let supervised = handle.supervise(|| {
        announce();
        display = Some(std::thread::Builder::new().spawn(move || {
            let progress = if may_redraw {
                ProgressDisplay::new(out)
            } else {
                ProgressDisplay::line_by_line(out)
            };
            display_run(tracker, options, &progress)
        }));
    });
    let display = display.transpose().during("start a thread")?;
    let followed = display.and_then(|display| display.join().ok());
    supervised?;
    let Some(reason) = followed else {
        return Err(Error::new(
            Code::Io,
            "the run's progress could not be shown",
        ));
    };
    // The view of a large run takes megabytes. On this thread, it gets the memory that the supervisor has just freed.
    wait::view_after(&dir, reason?)
}

/// Waits for a run that another process supervises, and for the landing that `--land` adds to it.
pub fn follow_to_completion(tracker: Tracker, options: WaitOptions, out: Output) -> Result<Exit> {
    let began = Instant::now();
    let dir = tracker.dir.clone();
    let run = follow(tracker, options, out)?;
    let follow_landing = || {
        let landing = match land::follow_up(&dir)? {
            FollowUp::None => return Ok(None),
            FollowUp::Created(handle) => handle.detach()?,
            FollowUp::Exists(landing) => landing,
        };
        let left = |timeout: Millis| {
            Millis::from(
                timeout
                    .duration()
                    .saturating_sub(began.elapsed())
                    .as_millis() as u64,
            )
        };
        let options = WaitOptions {
            timeout: options.timeout.map(left),
            ..options
        };
        follow(Tracker::open(&landing)?, options, out).map(Some)
    };
    conclude_with_landing(run, follow_landing(), out)
}

fn follow(tracker: Tracker, options: WaitOptions, out: Output) -> Result<RunView> {
    let progress = ProgressDisplay::of_onlooker(out, &tracker.view);
    let dir = tracker.dir.clone();
    let reason = display_run(tracker, options, &progress)?;
    wait::view_after(&dir, reason)
}

fn display_run(
    tracker: Tracker,
    options: WaitOptions,
    progress: &ProgressDisplay,
) -> Result<Option<WaitReason>> {
    let options = WaitOptions {
        pace: progress.pace(),
        ..options
    };
    wait::wait(tracker, options, |run, events| progress.show(run, events))
}

/// Prints a run together with its landing, as one result. It succeeds only if both did.
fn conclude_with_landing(
    mut run: RunView,
    landing: Result<Option<RunView>>,
    out: Output,
) -> Result<Exit> {
    let landing = match landing {
        Ok(Some(landing)) => landing,
        Ok(None) => return Ok(conclude(&run, out)),
        Err(error) if error.code.is_environmental() => return Err(error),
        Err(error) => {
            run.error
                .get_or_insert(format!("nothing was landed: {error}"));
            show(&run, out);
            return Ok(Exit::Failure);
        }
    };
    run.landing = landing.landing;
    run.error = run.error.or(landing.error);
    run.wait_reason = landing.wait_reason;
    let own_exit = conclude(&run, out);
    let is_blocked = run.last_verdict_is_blocked();
    Ok(match exit_code(landing.summary.status) {
        Exit::Success if is_blocked => Exit::Failure,
        Exit::Success => own_exit,
        other => other,
    })
}

/// Turns a success into a failure if the run has ended with a verdict that `flag`, or the run itself, is to fail on.
pub fn apply_fail_on(exit: Exit, dir: &RunDir, flag: Option<FailOn>, out: Output) -> Result<Exit> {
    if exit != Exit::Success {
        return Ok(exit);
    }
    let Some(judge) = verdicts::blocked_by(dir, flag)? else {
        return Ok(exit);
    };
    out.warning(&format!(
        "the verdict of {judge} is blocked, which --fail-on makes a failure"
    ));
    Ok(Exit::Failure)
}

/// Prints the run, and gives the exit code that goes with it.
fn conclude(run: &RunView, out: Output) -> Exit {
    if let Some(reason) = run.wait_reason {
        out.progress(&format!("the run has not ended; the wait did ({reason})"));
    }
    show(run, out);
    exit_code(run.summary.status)
}

fn exit_code(status: RunStatus) -> Exit {
    match status {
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
