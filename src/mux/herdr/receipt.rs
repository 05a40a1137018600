//! Creates a shell pane so that it can be found again, even if we are killed before Herdr answers.
//!
//! Any other pane ends with its wrapper, but an empty shell would stay for good. So `herdr`, which
//! outlives us, prints its reply into a file, whose lock it holds until it has.

use std::io::Write;
use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use super::client::{Client, HerdrPane};
use super::transport::result_of;
use crate::model::error::{IoContext, Result};
use crate::model::pane::{Pane, Server};
use crate::mux::{CALL_DEADLINE, refused};
use crate::process::lock::{Lock, is_freed_within};

pub fn create_pane(client: &Client, args: &[&str], receipt: &Path) -> Result<HerdrPane> {
    let mut file = Lock::take(receipt)?.into_file();
    file.set_len(0)
        .and_then(|()| writeln!(file, "{}", json!(client.server())))
        .at("write", receipt)?;
    client
        .transport
        .run_into(args, file.into(), CALL_DEADLINE)??;
    read(receipt)
        .map(|(_, pane)| pane)
        .ok_or_else(|| refused("Herdr", "its reply names no pane"))
}

pub fn recover_pane(receipt: &Path) -> Option<Pane> {
    is_freed_within(receipt, CALL_DEADLINE);
    read(receipt).map(|(server, pane)| Pane {
        server,
        id: pane.pane_id,
        identity: pane.terminal_id,
    })
}

fn read(receipt: &Path) -> Option<(Server, HerdrPane)> {
    let text = std::fs::read_to_string(receipt).ok()?;
    let (server, reply) = text.split_once('\n')?;
    let result = result_of(reply);
    let pane = HerdrPane::deserialize(result.get("root_pane").or(result.get("pane"))?).ok()?;
    Some((serde_json::from_str(server).ok()?, pane))
}
