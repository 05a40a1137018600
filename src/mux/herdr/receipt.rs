//! Creates a shell pane so that it can be found again, even if we are killed before Herdr answers.
//!
//! Any other pane ends with its wrapper, but an empty shell would stay for good. So `herdr`, which
//! outlives us, prints its reply into a file, whose lock it holds until it has. The file's first line
//! names the server.

use std::io::Write;
use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use super::client::{HerdrClient, HerdrPane};
use super::identity::record_of;
use super::transport::result_of;
use crate::model::error::{IoContext, Result};
use crate::model::pane::{Pane, Server};
use crate::mux::{CALL_DEADLINE, refused};
use crate::process::lock::{Lock, is_freed_within};

/// Runs a `herdr` command that creates a pane, and keeps its reply in `receipt`.
pub fn create_pane(client: &HerdrClient, args: &[&str], receipt: &Path) -> Result<HerdrPane> {
    let transport = &client.transport;
    let mut file = Lock::take(receipt)?.into_file();
    file.set_len(0).at("write", receipt)?;
    writeln!(file, "{}", json!(transport.server())).at("write", receipt)?;
    transport.call_binary(args, Some(&file), CALL_DEADLINE)??;
    match read(receipt) {
        Some((_, pane)) => Ok(pane),
        None => Err(refused("Herdr", "its reply names no pane")),
    }
}

/// The pane that `receipt` tells of, if any. It waits for a `herdr` that is still writing the file.
pub fn recover_pane(receipt: &Path) -> Option<Pane> {
    is_freed_within(receipt, CALL_DEADLINE);
    let (server, created) = read(receipt)?;
    if let Server::Herdr { program, socket } = &server {
        // While the pane is on its first terminal, this gives the same record as opening it did.
        let client = HerdrClient::new(program, socket.as_deref());
        if let Ok(Some(found)) = client.pane(&created.pane_id)
            && found.terminal_id == created.terminal_id
        {
            return Some(record_of(&client, &found));
        }
    }
    Some(Pane {
        server,
        id: created.pane_id,
        identity: created.terminal_id,
    })
}

fn read(receipt: &Path) -> Option<(Server, HerdrPane)> {
    let text = std::fs::read_to_string(receipt).ok()?;
    let (server, reply) = text.split_once('\n')?;
    let server = serde_json::from_str(server).ok()?;
    let result = result_of(reply);
    // A new tab has a `root_pane`, and a split has a `pane`.
    let pane = result.get("root_pane").or(result.get("pane"))?;
    Some((server, HerdrPane::deserialize(pane).ok()?))
}
