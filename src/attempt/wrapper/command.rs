//! Runs programs whose output is kept: commands, one-shot agents, gates and `worktreeSetup`.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::Command;

use super::capture::Capture;
use super::terminal::Streams;
use super::{Interruption, Wrapper};
use crate::attempt::report::{self, ReportDraft};
use crate::model::attempt::Ending;
use crate::model::error::{Code, Error, Result};
use crate::model::report::ReportStatus;
use crate::model::spec::{CommandLine, Gate};
use crate::model::task::ErrorKind;
use crate::model::text::{last_lines, one_line, printable, strip_escapes, tail};
use crate::workspace::Activity;

/// A program that has run, and the plain text of its output.
pub(super) struct Finished {
    pub status: ExitStatus,
    output: Vec<u8>,
}

impl Wrapper {
    pub(super) async fn run_task_command(
        &mut self,
        line: &CommandLine,
    ) -> Result<Ending, Interruption> {
        self.wait_for_go().await?;
        self.sidebar.observe(
            self.sources.sender.clone(),
            Some(self.terminal.output_counter()),
        )?;
        let finished = self
            .run_tapped(
                self.command_of(line, &self.spec.task.cwd)?,
                Streams::Both,
                self.dir.output_path(),
                None,
            )
            .await?;
        Ok(self.ending_by_exit(finished, "the command")?)
    }

    /// Its result is its stdout alone, so what went wrong is on the screen.
    pub(super) async fn run_one_shot(&mut self, command: Command) -> Result<Ending, Interruption> {
        let finished = self
            .run_tapped(command, Streams::Stdout, self.dir.output_path(), None)
            .await?;
        let screen = self
            .terminal
            .screen()
            .filter(|_| !finished.status.success());
        let finished = Finished {
            output: screen.map_or(finished.output, String::into_bytes),
            ..finished
        };
        Ok(self.ending_by_exit(finished, "the agent")?)
    }

    pub(super) async fn run_setup(&mut self, setup: &CommandLine) -> Result<(), Interruption> {
        let command = self.command_of(setup, &self.spec.task.checkout)?;
        let finished = self
            .run_tapped(command, Streams::Both, self.dir.setup_output_path(), None)
            .await?;
        if finished.status.success() {
            Ok(())
        } else {
            Err(Interruption::Over(
                finished.failure(ErrorKind::LaunchFailed, "worktreeSetup"),
            ))
        }
    }

    pub(super) async fn run_gate(&mut self, gate: &Gate) -> Result<Ending, Interruption> {
        self.machine.gating();
        // The work is saved first, so that nothing which the gate makes is taken for it.
        self.begin(Activity::Gating).await?;
        self.terminal.say(&format!("Gate: {}", gate.command));
        let ran = match self.command_of(&gate.command, &self.spec.task.cwd) {
            Ok(command) => {
                self.run_tapped(
                    command,
                    Streams::Both,
                    self.dir.gate_output_path(),
                    Some(gate),
                )
                .await
            }
            Err(error) => Err(error.into()),
        };
        match ran {
            Ok(finished) if finished.status.success() => Ok(Ending::Completed),
            Ok(finished) => Ok(finished.failure(ErrorKind::GateFailed, "the gate")),
            Err(Interruption::Over(Ending::Failed(failure))) => {
                Ok(Ending::failed(ErrorKind::GateFailed, failure.error))
            }
            Err(interruption) => Err(interruption),
        }
    }

    /// The exit code decides, unless the program has reported.
    fn ending_by_exit(&self, finished: Finished, subject: &str) -> Result<Ending> {
        if !finished.status.success() || report::has_arrived(&self.dir, &self.spec) {
            return Ok(finished.failure(ErrorKind::Exited, subject));
        }
        let last_line = one_line(&last_lines(&finished.ending_text(), 1), 200);
        let summary = if last_line.is_empty() {
            "exited with status 0".into()
        } else {
            last_line
        };
        // A program that has a schema to meet and makes no report meets it with its output.
        let data = self
            .spec
            .task
            .output_schema
            .as_ref()
            .and_then(|_| serde_json::from_slice(&finished.output).ok());
        let draft = ReportDraft {
            status: ReportStatus::Completed,
            summary,
            result: finished.output,
            error: None,
            documents: Vec::new(),
            data,
            commit_message: None,
        };
        match report::submit(&self.dir, &self.spec, draft) {
            Err(error) if error.code == Code::InvalidReport => {
                Ok(Ending::failed(ErrorKind::InvalidReport, error.message))
            }
            other => other.map(|_| Ending::Completed),
        }
    }

    fn command_of(&self, line: &CommandLine, cwd: &Path) -> Result<Command> {
        let argv = line.argv();
        let (program, args) = argv
            .split_first()
            .ok_or_else(|| Error::new(Code::InvalidInput, "the command is empty"))?;
        let mut command = self.command(program, cwd)?;
        // Its output is kept, and nobody is there to page through it.
        let pagers = ["PAGER", "GIT_PAGER"]
            .into_iter()
            .filter(|name| !self.spec.task.env.contains_key(*name));
        command.args(args).envs(pagers.map(|name| (name, "cat")));
        Ok(command)
    }

    /// Runs a program with its output shown and kept, then ends whatever it left running.
    async fn run_tapped(
        &mut self,
        mut command: Command,
        streams: Streams,
        log: PathBuf,
        gate: Option<&Gate>,
    ) -> Result<Finished, Interruption> {
        let tap = self
            .terminal
            .tap(Capture::create(&log)?, &mut command, streams)?;
        let mut child = self.spawn(command)?;
        let limit = gate.map_or(Duration::MAX, |gate| gate.timeout.duration());
        let waited = tokio::time::timeout(limit, self.wait_for_exit(&mut child))
            .await
            .unwrap_or_else(|_| {
                let message = format!(
                    "the gate ran past its timeout of {}",
                    humantime::format_duration(limit)
                );
                Err(Interruption::Over(Ending::failed(
                    ErrorKind::Timeout,
                    message,
                )))
            });
        if let (Err(Interruption::Over(ending)), None) = (&waited, gate) {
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
}

impl Finished {
    fn ending_text(&self) -> String {
        String::from_utf8_lossy(&self.output[self.output.len().saturating_sub(4096)..]).into_owned()
    }

    fn failure(&self, kind: ErrorKind, subject: &str) -> Ending {
        let account = with_output(
            &format!("{subject} {}", describe(self.status)),
            &self.ending_text(),
        );
        if self.status.signal().is_some() {
            Ending::cut_off(kind, account)
        } else {
            Ending::failed(kind, account)
        }
    }
}

pub(super) fn describe(status: ExitStatus) -> String {
    match status.signal().map(nix::sys::signal::Signal::try_from) {
        Some(Ok(signal)) => format!("was killed by {signal}"),
        Some(Err(_)) => "was killed by a signal".into(),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}

pub(super) fn with_output(message: &str, output: &str) -> String {
    match tail(&last_lines(&printable(output), 8), 1000) {
        "" => message.into(),
        last => format!("{message}:\n{last}"),
    }
}
