//! Starts a turn in an idle agent that has hooks. The turn's first hook then hands over the messages that wait.

use std::process::Command;
use std::time::Duration;

use super::Wrapper;
use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::mail::AgentEvent;
use crate::model::text::{last_lines, one_line};
use crate::process::background;
use crate::process::call::call;
use crate::runner;
use crate::runner::hooks::{self, IdleAgent, WakeMethod};
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

const CALL_DEADLINE: Duration = Duration::from_secs(20);

impl Wrapper {
    /// A failure is only told to the user. The machine asks again for as long as a message is unread.
    pub(super) fn wake_agent(&self) {
        if let Err(error) = self.try_to_wake_agent() {
            post_failure(&self.dir, &error.message);
        }
    }

    fn try_to_wake_agent(&self) -> Result<()> {
        let Some(agent) = self.spec.task.agent() else {
            return Ok(());
        };
        let idle = IdleAgent {
            conversation_id: self.machine.state.conversation_id.as_deref(),
            was_interrupted: self.machine.was_interrupted(),
        };
        let runner = runner::of(&agent.runner);
        match runner.wake_method(idle) {
            None => Ok(()),
            Some(WakeMethod::ChangeFile) => {
                let content = Id::random();
                let path = hooks::wake_path(&self.dir);
                files::write(&path, content.as_str().as_bytes(), Durability::Cached)
            }
            Some(WakeMethod::RunProgram { args }) => {
                let cwd = &self.spec.task.cwd;
                let program = runner::locate(&*runner, self.environment.get("PATH"), cwd)?;
                let mut command = self.command_as_child(program.as_os_str(), cwd)?;
                command.args(args);
                let dir = self.dir.clone();
                background(move || run_waker(&mut command, &dir))
            }
            Some(WakeMethod::Type { empty_input }) => {
                let keyboard = self.terminal.keyboard();
                let dir = self.dir.clone();
                background(move || {
                    if let Err(cause) = keyboard.send_line(hooks::WAKE_TEXT, empty_input) {
                        post_failure(&dir, cause);
                    }
                })
            }
        }
    }
}

fn run_waker(command: &mut Command, dir: &AttemptDir) {
    match call(command, CALL_DEADLINE) {
        Ok(output) if output.status.success() => {}
        Ok(output) => {
            let said = String::from_utf8_lossy(&output.stderr);
            post_failure(dir, &last_lines(&said, 1));
        }
        Err(fault) => post_failure(dir, &fault.to_string()),
    }
}

fn post_failure(dir: &AttemptDir, cause: &str) {
    let cause = one_line(cause, 200);
    let text =
        format!("an idle agent could not be woken to read a message ({cause}); type in its pane");
    let _ = dir.agent_events().post(&AgentEvent::Notice { text });
}
