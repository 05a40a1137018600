//! What we ask of Herdr, each as its socket and as its binary take it.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::layout::TabLayout;
use super::transport::{PANE_NOT_FOUND, Transport, result_of};
use crate::model::error::Result;
use crate::model::pane::Server;
use crate::model::text::one_line;
use crate::mux::{CALL_DEADLINE, PaneRequest, refused};

const SOURCE: &str = "custom:herdr-subagents";
/// One `agent wait` lasts this long at most, so that none is left behind for long by a killed wrapper.
const WAIT_ROUND: Duration = Duration::from_secs(60);

pub struct Client {
    pub transport: Transport,
}

#[derive(Debug, Clone, Deserialize)]
pub struct HerdrPane {
    pub pane_id: String,
    pub tab_id: String,
    pub workspace_id: String,
    pub terminal_id: String,
    #[serde(default)]
    pub focused: bool,
}

impl Client {
    pub fn new(program: &Path, socket: Option<&Path>) -> Self {
        Self {
            transport: Transport {
                program: program.to_owned(),
                socket: socket.map(Path::to_owned),
            },
        }
    }

    pub fn server(&self) -> Server {
        Server::Herdr {
            program: self.transport.program.clone(),
            socket: self.transport.socket.clone(),
        }
    }

    pub fn pane(&self, id: &str) -> Result<Option<HerdrPane>> {
        match self
            .transport
            .call("pane.get", json!({ "pane_id": id }), &["pane", "get", id])?
        {
            Err(refusal) if refusal.code == PANE_NOT_FOUND => Ok(None),
            result => part(&result?, "/pane").map(Some),
        }
    }

    pub fn panes(&self, workspace: &str) -> Result<Vec<HerdrPane>> {
        let args = ["pane", "list", "--workspace", workspace];
        part(
            &self
                .transport
                .call("pane.list", json!({ "workspace_id": workspace }), &args)??,
            "/panes",
        )
    }

    pub fn layout(&self, pane: &str) -> Result<TabLayout> {
        let args = ["pane", "layout", "--pane", pane];
        part(
            &self
                .transport
                .call("pane.layout", json!({ "pane_id": pane }), &args)??,
            "/layout",
        )
    }

    pub fn read(&self, pane: &str) -> Result<String> {
        let params = json!({ "pane_id": pane, "source": "recent_unwrapped", "lines": 200 });
        match self.transport.ask("pane.read", params)? {
            Some(result) => part(&result?, "/read/text"),
            None => self.transport.run(&[
                "pane",
                "read",
                pane,
                "--source",
                "recent-unwrapped",
                "--lines",
                "200",
            ]),
        }
    }

    /// Starts the argv with no shell in a new tab, and returns its pane's id. Only the socket can.
    pub fn start_in_new_tab(
        &self,
        workspace: &str,
        tab: &str,
        pane: &PaneRequest,
    ) -> Result<Option<String>> {
        // With a `tab_id` this call would replace that tab, so it always makes a new one.
        let params = json!({
            "workspace_id": workspace,
            "tab_label": tab,
            "focus": false,
            "root": { "type": "pane", "label": pane.pane_label(), "cwd": pane.cwd.to_string_lossy(), "command": pane.argv },
        });
        Ok(self
            .transport
            .ask("layout.apply", params)?
            .and_then(|result| part(&result.ok()?, "/layout/root/pane_id").ok()))
    }

    pub fn type_line(&self, pane: &str, line: &str) -> Result<()> {
        self.transport.run(&["pane", "run", pane, line]).map(drop)
    }

    /// Moves `pane` into the room of `target`, and says whether Herdr did.
    pub fn move_beside(&self, pane: &str, tab: &str, target: &str, split: &str) -> Result<bool> {
        let destination =
            json!({ "type": "tab", "tab_id": tab, "target_pane_id": target, "split": split });
        let params = json!({ "pane_id": pane, "destination": destination, "focus": false });
        let args = [
            "pane",
            "move",
            pane,
            "--tab",
            tab,
            "--split",
            split,
            "--target-pane",
            target,
            "--no-focus",
        ];
        part(
            &self.transport.call("pane.move", params, &args)??,
            "/move_result/changed",
        )
    }

    pub fn move_to_new_tab(&self, pane: &str, label: &str) -> Result<()> {
        let label = as_argument(label);
        let params = json!({ "pane_id": pane, "destination": { "type": "new_tab", "label": label }, "focus": false });
        self.order(
            "pane.move",
            params,
            &[
                "pane",
                "move",
                pane,
                "--new-tab",
                "--label",
                &label,
                "--no-focus",
            ],
        )
    }

    pub fn resize(&self, pane: &str, direction: &str, amount: f64) -> Result<()> {
        let params = json!({ "pane_id": pane, "direction": direction, "amount": amount });
        let amount = format!("{amount:.4}");
        let args = [
            "pane",
            "resize",
            "--pane",
            pane,
            "--direction",
            direction,
            "--amount",
            &amount,
        ];
        self.order("pane.resize", params, &args)
    }

    pub fn rename(&self, pane: &str, label: &str) -> Result<()> {
        self.order(
            "pane.rename",
            json!({ "pane_id": pane, "label": label }),
            &["pane", "rename", pane, label],
        )
    }

    pub fn close(&self, pane: &str) -> Result<()> {
        self.transport.run(&["pane", "close", pane]).map(drop)
    }

    pub fn focus(&self, pane: &HerdrPane) -> Result<()> {
        // The binary alone can focus an agent's pane, but of any other pane only its tab.
        self.order(
            "pane.focus",
            json!({ "pane_id": pane.pane_id }),
            &["agent", "focus", &pane.pane_id],
        )
        .or_else(|_| {
            self.transport
                .run(&["tab", "focus", &pane.tab_id])
                .map(drop)
        })
    }

    pub fn report_state(
        &self,
        pane: &str,
        agent: &str,
        state: &str,
        message: Option<&str>,
    ) -> Result<()> {
        let params = json!({ "pane_id": pane, "source": SOURCE, "agent": agent, "state": state, "message": message });
        let mut args = vec![
            "pane",
            "report-agent",
            pane,
            "--source",
            SOURCE,
            "--agent",
            agent,
            "--state",
            state,
        ];
        args.extend(
            message
                .into_iter()
                .flat_map(|message| ["--message", message]),
        );
        self.order("pane.report_agent", params, &args)
    }

    pub fn report_name(&self, pane: &str, name: &str) -> Result<()> {
        let name = as_argument(name);
        let params = json!({ "pane_id": pane, "source": SOURCE, "display_agent": name });
        let args = [
            "pane",
            "report-metadata",
            pane,
            "--source",
            SOURCE,
            "--display-agent",
            &name,
        ];
        self.order("pane.report_metadata", params, &args)
    }

    /// Blocks until the pane's agent is in one of `states`, and returns which. `None` if there is no agent.
    pub fn wait_for_agent(&self, pane: &str, states: &[&str]) -> Option<String> {
        let timeout = WAIT_ROUND.as_millis().to_string();
        let mut args = vec!["agent", "wait", pane, "--timeout", &timeout];
        args.extend(states.iter().flat_map(|state| ["--until", state]));
        loop {
            match self
                .transport
                .run_into(&args, Stdio::piped(), WAIT_ROUND + CALL_DEADLINE)
                .ok()?
            {
                Err(refusal) if refusal.code == "timeout" => {}
                reply => return part(&result_of(&reply.ok()?), "/agent/agent_status").ok(),
            }
        }
    }

    pub fn notify(&self, title: &str, body: &str) -> Result<()> {
        let title = as_argument(title);
        let args = ["notification", "show", &title, "--body", body];
        self.order(
            "notification.show",
            json!({ "title": title, "body": body }),
            &args,
        )
    }

    fn order(&self, method: &str, params: Value, args: &[&str]) -> Result<()> {
        Ok(self.transport.call(method, params, args)?.map(drop)?)
    }
}

fn part<T: DeserializeOwned>(result: &Value, pointer: &str) -> Result<T> {
    T::deserialize(result.pointer(pointer).unwrap_or(&Value::Null))
        .map_err(|cause| refused("Herdr", format_args!("unexpected reply: {cause}")))
}

/// Herdr has no `--` to end its options, so free text must not start like one.
pub fn as_argument(text: &str) -> String {
    one_line(text.trim_start_matches(['-', ' ']), 80)
}
