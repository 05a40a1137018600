//! What this program does on the machine where a run was started, for its attempts that run elsewhere.

mod arrival;
mod departure;
pub mod follower;
pub mod pane;
mod progress;
mod requests;
mod session;

pub use self::progress::RemoteProgress;
pub use self::requests::{check_machines, examine, remove_run, watch, work_so_far};
use crate::model::error::{Code, Error};
use crate::model::machine::Machine;
use crate::model::text::quoted;

/// Makes an error that came from a machine, or from the way there, name that machine.
fn naming(machine: &Machine, error: Error) -> Error {
    let name = quoted(&machine.name);
    if error.code != Code::MachineUnreachable {
        let message = format!("on the machine {name}: {}", error.message);
        return Error { message, ..error };
    }
    let message = format!("the machine {name} is out of reach: {}", error.message);
    Error::new(error.code, message).hint(
        "see that its `ssh` or `connect` command works from this terminal without asking anything",
    )
}
