//! Runs a task's gates, one after another.

use std::io::Write;

use tokio::process::Command;

use super::capture::Capture;
use super::command::{Finished, GateRun};
use super::terminal::Streams;
use super::{Interruption, Wrapper};
use crate::attempt::report;
use crate::model::attempt::Ending;
use crate::model::error::{Code, IoContext, Result};
use crate::model::guards::acceptance::CheckRecord;
use crate::model::limits;
use crate::model::spec::Gate;
use crate::model::task::ErrorKind;
use crate::model::text::one_line;
use crate::model::vars;
use crate::store::files;

impl Wrapper {
    /// Runs the gates until one fails that must not, and notes each result in `record`.
    pub(super) async fn run_gates(
        &mut self,
        record: &mut CheckRecord,
    ) -> Result<Ending, Interruption> {
        let gates: Vec<Gate> = self.spec.task.gates().cloned().collect();
        for (place, gate) in gates.iter().enumerate() {
            if place > 0 {
                // The usual file is for the latest gate, which is the one that failed if any did.
                let _ = std::fs::rename(
                    self.dir.gate_output_path(),
                    self.dir.earlier_gate_output_path(place),
                );
            }
            let subject = match gates.len() {
                1 => "the gate".to_owned(),
                _ => format!("the gate `{}`", one_line(&gate.title(), 80)),
            };
            let ending = self.run_gate(gate, &subject).await?;
            match &ending {
                Ending::Completed => {}
                Ending::Failed(_) => record.gates_failed.push(place),
                Ending::CutOff(_) | Ending::Stopped { .. } => return Ok(ending),
            }
            record.gates_run += 1;
            self.dir.save_checks(record)?;
            if ending != Ending::Completed && !gate.allow_failure {
                return Ok(ending);
            }
        }
        Ok(Ending::Completed)
    }

    /// A gate that cannot start, or that runs too long, has failed. Messages call it `subject`.
    async fn run_gate(&mut self, gate: &Gate, subject: &str) -> Result<Ending, Interruption> {
        self.terminal.say(&format!("Gate: {}", gate.command));
        match self.run_gate_command(gate, subject).await {
            Ok((finished, _)) if !finished.status.success() => {
                Ok(finished.failure(ErrorKind::GateFailed, subject))
            }
            Ok((_, Some(printed))) => Ok(self.take_data(gate, subject, &printed)?),
            Ok((_, None)) => Ok(Ending::Completed),
            // The attempt itself has ended, as at a spending limit, which says nothing of the gate.
            Err(interruption) if self.machine.interruption().is_some() => Err(interruption),
            Err(Interruption::Over(Ending::Failed(failure))) => {
                Ok(Ending::failed(ErrorKind::GateFailed, failure.error))
            }
            Err(interruption) => Err(interruption),
        }
    }

    /// Also returns the standard output of a gate that gives data. Its log then has that after all else.
    async fn run_gate_command(
        &mut self,
        gate: &Gate,
        subject: &str,
    ) -> Result<(Finished, Option<Vec<u8>>), Interruption> {
        let command = self.gate_command(gate)?;
        let log = self.dir.gate_output_path();
        let mut run = GateRun {
            subject,
            timeout: gate.timeout,
            stdout: None,
        };
        if !gate.gives_data {
            let finished = self
                .run_tapped(command, Streams::Both, log, Some(run))
                .await?;
            return Ok((finished, None));
        }
        let capture = Capture::create(&self.dir.gate_data_path())?;
        let (pipe, writer) = self.terminal.tap_pipe(capture).during("open a pipe")?;
        run.stdout = Some(writer);
        let finished = self
            .run_tapped(command, Streams::Both, log.clone(), Some(run))
            .await;
        pipe.drain();
        let printed = pipe.sink().finish()?;
        files::open_for_append(&log)?
            .write_all(&printed)
            .at("write", &log)?;
        let finished = finished?;
        if finished.status.success() && pipe.sink().is_cut() {
            let limit = limits::size(limits::RESULT);
            let message = format!("{subject} passed, but its JSON is over the limit of {limit}");
            let ending = Ending::failed(ErrorKind::GateFailed, message);
            return Err(Interruption::Over(ending));
        }
        Ok((finished, Some(printed)))
    }

    /// The gate's variables join the child's before the sandbox is set up, since that treats some of them with care.
    fn gate_command(&mut self, gate: &Gate) -> Result<Command> {
        let cwd = gate.folder_in(&self.spec.task.cwd);
        let usual = self.environment.clone();
        self.environment.set("PWD", &cwd);
        for (name, value) in &gate.env {
            if !name.starts_with(vars::PREFIX) {
                self.environment.set(name, value);
            }
        }
        let command = self
            .confine(None)
            .and_then(|()| self.command_of(&gate.command, &cwd));
        self.environment = usual;
        command
    }

    fn take_data(&self, gate: &Gate, subject: &str, printed: &[u8]) -> Result<Ending> {
        match report::set_data_from_gate(&self.dir, &self.spec, gate, printed) {
            Ok(()) => Ok(Ending::Completed),
            Err(error) if error.code == Code::InvalidReport => {
                let message = format!("{subject} passed, but {}", error.message);
                Ok(Ending::failed(ErrorKind::GateFailed, message))
            }
            Err(error) => Err(error),
        }
    }
}
