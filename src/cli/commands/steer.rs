use super::{TaskAddress, text_or_stdin};
use crate::cli::{Exit, Session};
use crate::model::attempt::Delivery;
use crate::model::error::Result;
use crate::model::mail::SteerMode;
use crate::model::time::Millis;
use crate::ops::message::{STEER_PATIENCE, steer};

/// Send a message to a running agent, and learn whether it was read
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents steer last api 'Skip the generated files.'")]
pub struct SteerArgs {
    #[command(flatten)]
    address: TaskAddress,
    /// The message; `-` is stdin
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Deliver it after the agent's current step, or after its current work
    #[arg(long, default_value = "steer")]
    mode: SteerMode,
    /// How long to wait to see it read, before saying that it is queued [default: 5s]
    #[arg(long, value_name = "D")]
    wait: Option<Millis>,
}

pub fn run(args: SteerArgs, session: &Session) -> Result<Exit> {
    let text = text_or_stdin(args.text)?;
    let task = args.address.find(session)?;
    let timeout = args.wait.map_or(STEER_PATIENCE, Millis::duration);
    let steered = steer(&task, text, args.mode, timeout)?;
    session
        .out
        .result(&steered, |steered| steered.status.explain().into());
    Ok(if steered.status == Delivery::Missed {
        Exit::Failure
    } else {
        Exit::Success
    })
}
