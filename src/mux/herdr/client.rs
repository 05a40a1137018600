//! What we ask of Herdr, each as its socket and as its binary take it.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::layout::TabLayout;
use super::transport::{PANE_NOT_FOUND, Transport, result_of};
use crate::model::error::Result;
use crate::model::text::one_line;
use crate::mux::{CALL_DEADLINE, PaneRequest, refused};

const SOURCE: &str = "custom:herdr-subagents";
const LINES_READ: u32 = 200;
/// One `agent wait` lasts this long at most, so that none is left behind for long by a killed wrapper.
const WAIT_ROUND: Duration = Duration::from_secs(60);

/// Makes requests of one Herdr server. Panes are named by their ids, with no check of whose they are.
pub struct HerdrClient {
    pub transport: Transport,
}

/// A pane as Herdr describes it.
#[derive(Debug, Clone, Deserialize)]
pub struct HerdrPane {
    pub pane_id: String,
    pub tab_id: String,
    pub workspace_id: String,
    pub terminal_id: String,
    #[serde(default)]
    pub focused: bool,
}

impl HerdrClient {
    pub fn new(program: &Path, socket: Option<&Path>) -> Self {
        Self {
            transport: Transport::new(program, socket),
        }
    }

    /// `None` if no pane has this id.
    pub fn pane(&self, id: &str) -> Result<Option<HerdrPane>> {
        let params = json!({ "pane_id": id });
        match self
            .transport
            .call("pane.get", params, &["pane", "get", id])?
        {
            Ok(result) => field(&result, "/pane").map(Some),
            Err(refusal) if refusal.code == PANE_NOT_FOUND => Ok(None),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// The workspace's panes, tab by tab.
    pub fn panes(&self, workspace: &str) -> Result<Vec<HerdrPane>> {
        let params = json!({ "workspace_id": workspace });
        let args = ["pane", "list", "--workspace", workspace];
        let result = self.request("pane.list", params, &args)?;
        field(&result, "/panes")
    }

    /// The pid of the process that the pane was started with. `None` if Herdr does not tell.
    pub fn first_pid(&self, pane: &str) -> Result<Option<u32>> {
        let params = json!({ "pane_id": pane });
        let args = ["pane", "process-info", "--pane", pane];
        match self.transport.call("pane.process_info", params, &args)? {
            Ok(result) => field(&result, "/process_info/shell_pid"),
            Err(_) => Ok(None),
        }
    }

    /// The layout of the tab that the pane is in.
    pub fn layout(&self, pane: &str) -> Result<TabLayout> {
        let params = json!({ "pane_id": pane });
        let result = self.request("pane.layout", params, &["pane", "layout", "--pane", pane])?;
        field(&result, "/layout")
    }

    /// The last lines that the pane has shown.
    pub fn read(&self, pane: &str) -> Result<String> {
        let params = json!({ "pane_id": pane, "source": "recent_unwrapped", "lines": LINES_READ });
        if let Some(reply) = self.transport.call_socket("pane.read", params)? {
            return field(&reply?, "/read/text");
        }
        // The binary prints the text itself, not JSON.
        let lines = LINES_READ.to_string();
        let mut args = vec!["pane", "read", pane];
        args.extend(["--source", "recent-unwrapped", "--lines", &lines]);
        self.transport.run(&args)
    }

    /// Starts the argv with no shell in a new tab, and returns its pane's id. Only the socket can do that, so
    /// `None` means that it has to be done another way.
    pub fn start_in_new_tab(
        &self,
        workspace: &str,
        tab_label: &str,
        request: &PaneRequest,
    ) -> Result<Option<String>> {
        // With a `tab_id` this call would replace that tab, so it always makes a new one.
        let params = json!({
            "workspace_id": workspace,
            "tab_label": tab_label,
            "focus": false,
            "root": {
                "type": "pane",
                "label": request.pane_label(),
                "cwd": request.cwd.to_string_lossy(),
                "command": request.argv,
            },
        });
        let Some(Ok(result)) = self.transport.call_socket("layout.apply", params)? else {
            return Ok(None);
        };
        Ok(field(&result, "/layout/root/pane_id").ok())
    }

    /// Puts `text` in the pane's input as it is.
    pub fn send_text(&self, pane: &str, text: &str) -> Result<()> {
        let params = json!({ "pane_id": pane, "text": text });
        let args = ["pane", "send-text", pane, text];
        self.transport.call("pane.send_text", params, &args)??;
        Ok(())
    }

    /// Types `line` into the pane, and presses Enter.
    pub fn type_line(&self, pane: &str, line: &str) -> Result<()> {
        self.transport.run(&["pane", "run", pane, line])?;
        Ok(())
    }

    /// Splits `target` and moves `pane` into the new half. Returns whether Herdr did.
    pub fn move_beside(&self, pane: &str, tab: &str, target: &str, split: &str) -> Result<bool> {
        let destination =
            json!({ "type": "tab", "tab_id": tab, "target_pane_id": target, "split": split });
        let params = json!({ "pane_id": pane, "destination": destination, "focus": false });
        let mut args = vec!["pane", "move", pane, "--tab", tab];
        args.extend(["--split", split, "--target-pane", target, "--no-focus"]);
        let result = self.request("pane.move", params, &args)?;
        field(&result, "/move_result/changed")
    }

    pub fn move_to_new_tab(&self, pane: &str, label: &str) -> Result<()> {
        let label = as_argument(label);
        let destination = json!({ "type": "new_tab", "label": label });
        let params = json!({ "pane_id": pane, "destination": destination, "focus": false });
        let mut args = vec!["pane", "move", pane];
        args.extend(["--new-tab", "--label", &label, "--no-focus"]);
        self.perform("pane.move", params, &args)
    }

    /// Moves the pane's edge on the side `direction` outwards, by a fraction of the split that it is in.
    pub fn resize(&self, pane: &str, direction: &str, amount: f64) -> Result<()> {
        let params = json!({ "pane_id": pane, "direction": direction, "amount": amount });
        let amount = format!("{amount:.4}");
        let mut args = vec!["pane", "resize", "--pane", pane];
        args.extend(["--direction", direction, "--amount", &amount]);
        self.perform("pane.resize", params, &args)
    }

    pub fn rename(&self, pane: &str, label: &str) -> Result<()> {
        let params = json!({ "pane_id": pane, "label": label });
        self.perform("pane.rename", params, &["pane", "rename", pane, label])
    }

    pub fn close(&self, pane: &str) -> Result<()> {
        let params = json!({ "pane_id": pane });
        self.perform("pane.close", params, &["pane", "close", pane])
    }

    pub fn focus(&self, pane: &HerdrPane) -> Result<()> {
        let params = json!({ "pane_id": pane.pane_id });
        let focused = self.perform("pane.focus", params, &["agent", "focus", &pane.pane_id]);
        if focused.is_err() {
            // The binary alone can focus an agent's pane, but of any other pane only its tab.
            self.transport.run(&["tab", "focus", &pane.tab_id])?;
        }
        Ok(())
    }

    /// Sets the state that the sidebar shows for the pane's agent.
    pub fn report_state(
        &self,
        pane: &str,
        agent: &str,
        state: &str,
        message: Option<&str>,
    ) -> Result<()> {
        let params = json!({
            "pane_id": pane,
            "source": SOURCE,
            "agent": agent,
            "state": state,
            "message": message,
        });
        let mut args = vec!["pane", "report-agent", pane, "--source", SOURCE];
        args.extend(["--agent", agent, "--state", state]);
        if let Some(message) = message {
            args.extend(["--message", message]);
        }
        self.perform("pane.report_agent", params, &args)
    }

    /// Sets the name that the sidebar shows for the pane's agent.
    pub fn report_name(&self, pane: &str, name: &str) -> Result<()> {
        let name = as_argument(name);
        let params = json!({ "pane_id": pane, "source": SOURCE, "display_agent": name });
        let mut args = vec!["pane", "report-metadata", pane, "--source", SOURCE];
        args.extend(["--display-agent", &name]);
        self.perform("pane.report_metadata", params, &args)
    }

    /// Blocks until the pane's agent is in one of `states`, and returns which. `None` if there is no agent.
    pub fn wait_for_agent(&self, pane: &str, states: &[&str]) -> Option<String> {
        let timeout = WAIT_ROUND.as_millis().to_string();
        let mut args = vec!["agent", "wait", pane, "--timeout", &timeout];
        for state in states {
            args.extend(["--until", state]);
        }
        let deadline = WAIT_ROUND + CALL_DEADLINE;
        loop {
            match self.transport.call_binary(&args, None, deadline).ok()? {
                Ok(printed) => return field(&result_of(&printed), "/agent/agent_status").ok(),
                Err(refusal) if refusal.code == "timeout" => {}
                Err(_) => return None,
            }
        }
    }

    pub fn notify(&self, title: &str, body: &str) -> Result<()> {
        let title = as_argument(title);
        let params = json!({ "title": title, "body": body });
        let args = ["notification", "show", &title, "--body", body];
        self.perform("notification.show", params, &args)
    }

    /// Returns the request's result. A refusal is an error like any other.
    fn request(&self, method: &str, params: Value, args: &[&str]) -> Result<Value> {
        let reply = self.transport.call(method, params, args)?;
        Ok(reply?)
    }

    /// Makes a request whose result is of no interest.
    fn perform(&self, method: &str, params: Value, args: &[&str]) -> Result<()> {
        self.request(method, params, args)?;
        Ok(())
    }
}

/// The part of a result that a JSON pointer names. A missing part reads as null.
fn field<T: DeserializeOwned>(result: &Value, pointer: &str) -> Result<T> {
    let value = result.pointer(pointer).unwrap_or(&Value::Null);
    T::deserialize(value)
        .map_err(|cause| refused("Herdr", format_args!("unexpected reply: {cause}")))
}

/// Herdr has no `--` to end its options, so free text must not start like one.
pub fn as_argument(text: &str) -> String {
    one_line(text.trim_start_matches(['-', ' ']), 80)
}
