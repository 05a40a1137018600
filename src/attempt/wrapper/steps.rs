//! The steps of an attempt: prepare the checkout, run the agent or the command, run the gate.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use tokio::process::{Child, Command};

use super::capture::Capture;
use super::{Interruption, Wrapper};
use crate::attempt::handshake::READY;
use crate::attempt::hold::Turnstile;
use crate::attempt::report::{self, Draft};
use crate::git::worktree;
use crate::model::attempt::Ending;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::report::ReportStatus;
use crate::model::spec::{Access, AgentSpec, CommandLine, Gate, Work};
use crate::model::task::ErrorKind;
use crate::model::text::{last_lines, one_line, printable, strip_escapes, tail};
use crate::process::sweep;
use crate::runner::{self, Launch};
use crate::store::Project;
use crate::store::files::{self, Durability};

const CHECKOUT_POLL: Duration = Duration::from_millis(200);
/// A closing pane signals the child and us together. This lets our own signal tell the true cause.
const HANG_UP_LAG: Duration = Duration::from_millis(30);

/// A command that has run, and the plain text of its output.
struct Finished {
    status: ExitStatus,
    output: Vec<u8>,
}

impl Wrapper {
    pub(super) async fn prepare_checkout(&mut self) -> Result<(), Interruption> {
        let task = self.spec.task.clone();
        task.worktree.iter().try_for_each(worktree::ensure)?;
        let marker = task
            .worktree
            .as_ref()
            .filter(|worktree| worktree.setup.is_some())
            .map(worktree::setup_marker)
            .transpose()?;
        if task.access == Access::Write || marker.as_ref().is_some_and(|marker| !marker.exists()) {
            self.wait_for_checkout().await?;
        }
        if let (Some(setup), Some(marker)) =
            (task.worktree.and_then(|worktree| worktree.setup), marker.filter(|marker| !marker.exists()))
        {
            self.conduct.state.waiting_for = Some("worktreeSetup".into());
            let finished =
                self.run_command(&setup, &task.checkout, self.dir.setup_output_path(), None).await?;
            if !finished.status.success() {
                return Err(Interruption::Over(finished.failure(ErrorKind::LaunchFailed, "worktreeSetup")));
            }
            files::write(&marker, b"", Durability::Synced)?;
        }
        self.conduct.state.waiting_for = None;
        Ok(())
    }

    async fn wait_for_checkout(&mut self) -> Result<(), Interruption> {
        let mut turnstile = Turnstile::of(&self.spec.task.checkout, &Project::at(self.spec.project.clone()));
        let mut ancestors = self.environment.lineage();
        ancestors.pop();
        loop {
            match turnstile.try_pass(&self.spec, &ancestors)? {
                Ok(hold) => return Ok(self.hold = Some(hold)),
                Err(holder) if self.conduct.state.waiting_for.is_none() => {
                    self.terminal.say(&format!("Waiting for {holder}."));
                    self.conduct.state.waiting_for = Some(holder);
                }
                Err(holder) => self.conduct.state.waiting_for = Some(holder),
            }
            self.until(tokio::time::sleep(CHECKOUT_POLL)).await?;
        }
    }

    pub(super) async fn wait_for_go(&mut self) -> Result<(), Interruption> {
        self.say_ready();
        self.until_go().await
    }

    /// If the supervisor is gone, the closed socket tells the event loop.
    fn say_ready(&mut self) {
        let _ = self.supervisor.write_all(READY.as_bytes());
    }

    pub(super) async fn work(&mut self) -> Result<Ending, Interruption> {
        match self.spec.task.work.clone() {
            Work::Agent(agent) => self.run_agent(&agent).await,
            Work::Command(command) => {
                self.wait_for_go().await?;
                self.sidebar.observe(self.senses.sender.clone(), self.terminal.output_counter())?;
                let cwd = self.spec.task.cwd.clone();
                let finished = self.run_command(&command, &cwd, self.dir.output_path(), None).await?;
                self.ending_by_exit(finished).map_err(Into::into)
            }
        }
    }

    async fn run_agent(&mut self, agent: &AgentSpec) -> Result<Ending, Interruption> {
        let runner = runner::of(&agent.runner);
        let program = runner::locate(&*runner, self.environment.get("PATH"), &self.spec.task.cwd)?;
        let invocation = runner.invocation(&Launch { dir: &self.dir, spec: &self.spec, agent })?;
        let prompt = files::read_text(&self.dir.prompt_path())?.unwrap_or_default();
        loop {
            let mut command = self.command(&program, &self.spec.task.cwd)?;
            command.args(&invocation.args).envs(invocation.env.clone());
            let mut child = self.spawn(command)?;
            self.conduct.booting(prompt.clone(), Instant::now());
            self.say_ready();
            match self.wait_for_exit(&mut child).await {
                Err(Interruption::Restart) => self.end_processes(),
                Err(Interruption::Over(Ending::Failed(failure)))
                    if failure.error_kind == ErrorKind::LaunchFailed =>
                {
                    return Ok(Ending::failed(failure.error_kind, self.with_last_words(&failure.error)));
                }
                Err(interruption) => return Err(interruption),
                Ok(status) => return Ok(self.agent_exited(runner.program(), status)),
            }
        }
    }

    fn agent_exited(&self, program: &str, status: ExitStatus) -> Ending {
        match self.conduct.has_begun() {
            true => Ending::cut_off(
                ErrorKind::Exited,
                self.with_last_words(&format!("{program} {} before it reported", describe(status))),
            ),
            false => Ending::failed(
                ErrorKind::LaunchFailed,
                self.with_last_words(&format!("{program} {} as it started", describe(status))),
            ),
        }
    }

    fn with_last_words(&self, message: &str) -> String {
        with_output(message, &self.terminal.screen().unwrap_or_default())
    }

    /// A command's exit code decides, unless it has reported.
    fn ending_by_exit(&self, finished: Finished) -> Result<Ending> {
        if !finished.status.success() || report::has_arrived(&self.dir, &self.spec) {
            return Ok(finished.failure(ErrorKind::Exited, "the command"));
        }
        let last_line = one_line(&last_lines(&finished.ending_text(), 1), 200);
        let summary = if last_line.is_empty() { "exited with status 0".into() } else { last_line };
        let draft = Draft {
            status: ReportStatus::Completed,
            summary,
            result: finished.output,
            error: None,
            documents: Vec::new(),
            data: None,
        };
        match report::submit(&self.dir, &self.spec, draft) {
            Err(error) if error.code == Code::InvalidReport => {
                Ok(Ending::failed(ErrorKind::InvalidReport, error.message))
            }
            other => other.map(|_| Ending::Completed),
        }
    }

    pub(super) async fn run_gate(&mut self, gate: &Gate) -> Result<Ending, Interruption> {
        self.conduct.gating();
        self.terminal.say(&format!("Gate: {}", gate.command));
        let cwd = self.spec.task.cwd.clone();
        match self.run_command(&gate.command, &cwd, self.dir.gate_output_path(), Some(gate)).await {
            Ok(finished) if finished.status.success() => Ok(Ending::Completed),
            Ok(finished) => Ok(Ending::failed(ErrorKind::GateFailed, finished.account("the gate"))),
            Err(Interruption::Over(Ending::Failed(failure))) => {
                Ok(Ending::failed(ErrorKind::GateFailed, failure.error))
            }
            Err(interruption) => Err(interruption),
        }
    }

    /// Runs a command with its output shown and kept, then ends whatever it left running.
    async fn run_command(
        &mut self,
        line: &CommandLine,
        cwd: &Path,
        log: PathBuf,
        gate: Option<&Gate>,
    ) -> Result<Finished, Interruption> {
        let argv = line.argv();
        let (program, args) =
            argv.split_first().ok_or_else(|| Error::new(Code::InvalidInput, "the command is empty"))?;
        let mut command = self.command(program, cwd)?;
        let tap = self.terminal.tap(Capture::create(&log)?, command.args(args))?;
        let mut child = self.spawn(command)?;
        let limit = gate.map_or(Duration::MAX, |gate| gate.timeout.duration());
        let waited = tokio::time::timeout(limit, self.wait_for_exit(&mut child)).await.unwrap_or_else(|_| {
            let limit = humantime::format_duration(limit);
            Err(Interruption::Over(Ending::failed(
                ErrorKind::Timeout,
                format!("the gate ran past its timeout of {limit}"),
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
        Ok(Finished { status: waited?, output: strip_escapes(&output) })
    }

    fn command(&self, program: impl AsRef<OsStr>, cwd: &Path) -> Result<Command> {
        cwd.metadata().at("enter", cwd)?;
        let mut command = Command::new(program);
        command.current_dir(cwd).env_clear().envs(self.environment.iter());
        self.terminal.attach(&mut command)?;
        Ok(command)
    }

    fn spawn(&mut self, mut command: Command) -> Result<Child> {
        // Recorded first: if we die from here on, someone must look for survivors.
        self.has_processes = true;
        self.publish_state();
        let child = command.spawn().at("start", Path::new(command.as_std().get_program()))?;
        self.conduct.state.process = child.id().and_then(sweep::identify);
        Ok(child)
    }

    async fn wait_for_exit(&mut self, child: &mut Child) -> Result<ExitStatus, Interruption> {
        let status = self.until(child.wait()).await?.during("wait for the child")?;
        if !status.success() || self.spec.task.agent().is_some() {
            self.until(tokio::time::sleep(HANG_UP_LAG)).await?;
        }
        Ok(status)
    }
}

impl Finished {
    fn ending_text(&self) -> String {
        String::from_utf8_lossy(&self.output[self.output.len().saturating_sub(4096)..]).into_owned()
    }

    fn account(&self, subject: &str) -> String {
        with_output(&format!("{subject} {}", describe(self.status)), &self.ending_text())
    }

    fn failure(&self, kind: ErrorKind, subject: &str) -> Ending {
        match self.status.signal() {
            Some(_) => Ending::cut_off(kind, self.account(subject)),
            None => Ending::failed(kind, self.account(subject)),
        }
    }
}

fn describe(status: ExitStatus) -> String {
    match status.signal().map(nix::sys::signal::Signal::try_from) {
        Some(Ok(signal)) => format!("was killed by {signal}"),
        Some(Err(_)) => "was killed by a signal".into(),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}

fn with_output(message: &str, output: &str) -> String {
    match tail(&last_lines(&printable(output), 8), 1000) {
        "" => message.into(),
        last => format!("{message}:\n{last}"),
    }
}
