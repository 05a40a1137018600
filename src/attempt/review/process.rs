//! Runs the wrapper of one review.
//!
//! The wrapper reads its welcome from its standard input, and stops when that is closed. So a review ends with the
//! wrapper that started it, even if that one is killed.

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::ReviewLauncher;
use crate::attempt::handshake::Welcome;
use crate::attempt::{report, teardown};
use crate::model::attempt::{AttemptSpec, Ending};
use crate::model::error::{IoContext, Result};
use crate::model::pane::{Pane, Server};
use crate::model::task::ErrorKind;
use crate::model::vars;
use crate::process::cancel::CancelToken;
use crate::process::environment;
use crate::process::sweep::ProcessMatcher;
use crate::sandbox;
use crate::store::AttemptDir;

const POLL: Duration = Duration::from_millis(50);
/// A wrapper that has not stopped by now is killed. It is well within the time that the task's own wrapper is given.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs the review in `dir` until it ends or is cancelled, and returns how it ended. None of its processes is left.
pub fn run(
    launcher: &ReviewLauncher,
    dir: &AttemptDir,
    spec: &AttemptSpec,
    cancel: &CancelToken,
    on_spending: &dyn Fn(),
) -> Result<Ending> {
    let mut wrapper = start(launcher)?;
    let waited = welcome(&mut wrapper, launcher, dir, spec)
        .and_then(|()| wait(&mut wrapper, dir, cancel, on_spending));
    // This does nothing to a wrapper that has exited.
    let _ = wrapper.kill();
    let _ = wrapper.wait();
    let state = dir.state();
    if !state.closed {
        teardown::end_processes(dir, &ProcessMatcher::new(spec.id.clone(), state.process));
        sandbox::clean_up(dir);
    }
    on_spending();
    waited?;
    report::seal(
        dir,
        spec,
        Ending::cut_off(ErrorKind::Exited, "its wrapper was killed"),
    )
}

fn start(launcher: &ReviewLauncher) -> Result<Child> {
    let mut command = Command::new(&launcher.program);
    command
        .args(["internal", "review"])
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    environment::leave_attempt(&mut command);
    // By this, whoever ends the judged attempt's processes finds this one too.
    command.env(
        vars::LINEAGE,
        launcher.environment.get(vars::LINEAGE).unwrap_or_default(),
    );
    command.spawn().during("start a reviewer")
}

fn welcome(
    wrapper: &mut Child,
    launcher: &ReviewLauncher,
    dir: &AttemptDir,
    spec: &AttemptSpec,
) -> Result<()> {
    let welcome = Welcome {
        attempt_dir: dir.path().to_owned(),
        attempt_id: spec.id.clone(),
        program: launcher.program.clone(),
        pane: Pane {
            server: Server::Headless,
            id: format!("headless:{}", wrapper.id()),
            identity: String::new(),
        },
        resent: false,
        standby: false,
        gate_only: false,
        environment: launcher.environment.to_bytes(),
    };
    let line = serde_json::to_string(&welcome).during("start a reviewer")? + "\n";
    if let Some(input) = &mut wrapper.stdin {
        // A wrapper that has died already is noticed by its exit.
        let _ = input.write_all(line.as_bytes());
    }
    Ok(())
}

/// Returns when the wrapper has exited, or has been too slow to obey a cancel.
fn wait(
    wrapper: &mut Child,
    dir: &AttemptDir,
    cancel: &CancelToken,
    on_spending: &dyn Fn(),
) -> Result<()> {
    let mut usage = None;
    let mut told_to_stop: Option<Instant> = None;
    while wrapper.try_wait().during("wait for a reviewer")?.is_none() {
        if cancel.is_cancelled() {
            wrapper.stdin = None;
            if told_to_stop.get_or_insert_with(Instant::now).elapsed() > STOP_TIMEOUT {
                break;
            }
        }
        let latest = dir.state().usage;
        if latest != usage {
            usage = latest;
            on_spending();
        }
        std::thread::sleep(POLL);
    }
    Ok(())
}
