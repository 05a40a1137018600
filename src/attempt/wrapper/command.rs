//! Runs programs whose output is kept: commands, one-shot agents, gates and `worktreeSetup`.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use tokio::process::{Child, Command};

use super::capture::Capture;
use super::terminal::Streams;
use super::{Interruption, Wrapper};
use crate::attempt::report::{self, ReportDraft};
use crate::model::attempt::Ending;
use crate::model::error::{Code, Error, Result};
use crate::model::report::ReportStatus;
use crate::model::spec::CommandLine;
use crate::model::task::ErrorKind;
use crate::model::text::{last_lines, one_line, printable, strip_escapes, tail};
use crate::model::time::Millis;

/// A program that has run, and the plain text of its output.
pub(super) struct Finished {
    pub status: ExitStatus,
    output: Vec<u8>,
}

/// How running a gate differs from running any other program.
pub(super) struct GateRun<'a> {
    /// What messages call it.
    pub subject: &'a str,
    pub timeout: Millis,
    /// Where its standard output goes, if not to the pane and the log.
    pub stdout: Option<std::io::PipeWriter>,
}

impl Wrapper {
    /// Runs a task that is a command.
    pub(super) async fn run_task_command(
        &mut self,
        line: &CommandLine,
    ) -> Result<Ending, Interruption> {
        self.wait_for_go().await?;
        let wakes = self.sources.sender.clone();
        let output_bytes = self.terminal.output_counter();
        self.sidebar.observe(wakes, Some(output_bytes))?;
        self.confine(None)?;
        let command = self.command_of(line, &self.spec.task.cwd)?;
        let log = self.dir.output_path();
        let finished = self.run_tapped(command, Streams::Both, log, None).await?;
        Ok(self.ending_by_exit(finished, "the command")?)
    }

    /// Runs an agent that prints its result and exits.
    pub(super) async fn run_one_shot(&mut self, command: Command) -> Result<Ending, Interruption> {
        let log = self.dir.output_path();
        let mut finished = self.run_tapped(command, Streams::Stdout, log, None).await?;
        // Only its stdout was kept, so what went wrong is on the screen.
        if !finished.status.success()
            && let Some(screen) = self.terminal.screen()
        {
            finished.output = screen.into_bytes();
        }
        Ok(self.ending_by_exit(finished, "the agent")?)
    }

    /// Runs `worktreeSetup`. Its failure ends the attempt.
    pub(super) async fn run_setup(&mut self, setup: &CommandLine) -> Result<(), Interruption> {
        let command = self.command_of(setup, &self.spec.task.checkout)?;
        let log = self.dir.setup_output_path();
        let finished = self.run_tapped(command, Streams::Both, log, None).await?;
        if finished.status.success() {
            return Ok(());
        }
        let ending = finished.failure(ErrorKind::LaunchFailed, "worktreeSetup");
        Err(Interruption::Over(ending))
    }

    /// The exit code decides, unless the program has reported: its report beats any ending at the seal.
    fn ending_by_exit(&self, finished: Finished, subject: &str) -> Result<Ending> {
        if !finished.status.success() || report::has_arrived(&self.dir, &self.spec) {
            return Ok(finished.failure(ErrorKind::Exited, subject));
        }
        let task = &self.spec.task;
        let has_schema = task.output_schema.is_some() && !task.has_data_from_gate();
        let draft = finished.into_report(has_schema);
        match draft.and_then(|draft| report::submit(&self.dir, &self.spec, draft)) {
            Ok(_) => Ok(Ending::Completed),
            Err(error) if error.code == Code::InvalidReport => {
                Ok(Ending::failed(ErrorKind::InvalidReport, error.message))
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn command_of(&self, line: &CommandLine, cwd: &Path) -> Result<Command> {
        let argv = line.argv();
        let Some((program, args)) = argv.split_first() else {
            return Err(Error::new(Code::InvalidInput, "the command is empty"));
        };
        let mut command = self.command(program, cwd)?;
        command.args(args);
        self.turn_off_pagers(&mut command);
        Ok(command)
    }

    /// Nobody may be there to page through the output, and a pager would look for its keys in the tap.
    pub(super) fn turn_off_pagers(&self, command: &mut Command) {
        for pager in ["PAGER", "GIT_PAGER"] {
            if !self.spec.task.env.contains_key(pager) {
                command.env(pager, "cat");
            }
        }
    }

    /// Runs a program with its output shown and kept in `log`, then ends whatever it left running.
    pub(super) async fn run_tapped(
        &mut self,
        mut command: Command,
        streams: Streams,
        log: PathBuf,
        mut gate: Option<GateRun<'_>>,
    ) -> Result<Finished, Interruption> {
        let capture = Capture::create(&log)?;
        let tap = self.terminal.tap(capture, &mut command, streams)?;
        if let Some(pipe) = gate.as_mut().and_then(|gate| gate.stdout.take()) {
            command.stdout(pipe);
        }
        let mut child = self.spawn(command)?;
        let waited = match &gate {
            Some(gate) => self.wait_for_gate(&mut child, gate).await,
            None => self.wait_for_exit(&mut child).await,
        };
        if gate.is_none()
            && let Err(Interruption::Over(ending)) = &waited
        {
            // Sealed before the signals go out, so that a report sent in dying comes too late.
            let _ = report::seal(&self.dir, &self.spec, ending.clone());
        }
        self.end_processes();
        let output = self.terminal.close_tap(tap)?;
        if gate.is_none() {
            self.save_screen(Some(self.terminal.render(&output)));
        }
        Ok(Finished {
            status: waited?,
            output: strip_escapes(&output),
        })
    }

    async fn wait_for_gate(
        &mut self,
        child: &mut Child,
        gate: &GateRun<'_>,
    ) -> Result<ExitStatus, Interruption> {
        let limit = gate.timeout.duration();
        if let Ok(waited) = tokio::time::timeout(limit, self.wait_for_exit(child)).await {
            return waited;
        }
        let limit = humantime::format_duration(limit);
        let message = format!("{} ran past its timeout of {limit}", gate.subject);
        Err(Interruption::Over(Ending::failed(
            ErrorKind::Timeout,
            message,
        )))
    }
}

impl Finished {
    /// The report of a program that succeeded and made none. It meets a schema with its output.
    fn into_report(self, has_schema: bool) -> Result<ReportDraft> {
        let mut summary = one_line(&last_lines(&self.end_of_output(), 1), 200);
        if summary.is_empty() {
            summary = "exited with status 0".into();
        }
        let mut data = None;
        if has_schema {
            data = report::data_in_output(&self.output)?;
        }
        Ok(ReportDraft {
            status: ReportStatus::Completed,
            summary,
            result: self.output,
            notes: Vec::new(),
            error: None,
            documents: Vec::new(),
            data,
            commit_message: None,
            criteria: Vec::new(),
        })
    }

    fn end_of_output(&self) -> String {
        let start = self.output.len().saturating_sub(4096);
        String::from_utf8_lossy(&self.output[start..]).into_owned()
    }

    /// A program that a signal killed was cut off, and has not failed by itself.
    pub(super) fn failure(&self, kind: ErrorKind, subject: &str) -> Ending {
        let message = format!("{subject} {}", describe(self.status));
        let account = with_output(&message, &self.end_of_output());
        if self.status.signal().is_some() {
            Ending::cut_off(kind, account)
        } else {
            Ending::failed(kind, account)
        }
    }
}

/// How a program ended, in words that follow its name.
pub(super) fn describe(status: ExitStatus) -> String {
    match status.signal().map(nix::sys::signal::Signal::try_from) {
        Some(Ok(signal)) => format!("was killed by {signal}"),
        Some(Err(_)) => "was killed by a signal".into(),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}

/// `message`, followed by the last lines of `output` if it has any.
pub(super) fn with_output(message: &str, output: &str) -> String {
    match tail(&last_lines(&printable(output), 8), 1000) {
        "" => message.into(),
        last => format!("{message}:\n{last}"),
    }
}
