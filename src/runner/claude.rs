//! Claude Code, set up for one launch: the user's own settings are read, and never written.

use serde_json::{Value, json};

use super::transcript::{Entry, Record, blocks_of, sum_of, text_of};
use super::{
    Feature, Invocation, InvocationContext, Runner, Style, TOOL_SERVER, TOOL_TIMEOUT_SECONDS,
};
use crate::model::error::Result;
use crate::model::mail::AgentEvent;
use crate::model::spec::{Access, Thinking};
use crate::model::text::one_line;
use crate::model::time::Time;
use crate::model::usage::Usage;
use crate::store::files::{self, Durability};

const HOOKS: [&str; 7] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolBatch",
    "PermissionRequest",
    "Stop",
    "StopFailure",
];
const WRITING_TOOLS: [&str; 3] = ["Edit", "Write", "NotebookEdit"];

pub struct Claude<'a> {
    pub args: &'a [String],
}

impl Runner for Claude<'_> {
    fn program(&self) -> &str {
        "claude"
    }

    fn install_hint(&self) -> String {
        "install it with `npm install -g @anthropic-ai/claude-code`".into()
    }

    fn supports(&self, feature: Feature) -> bool {
        !matches!(
            feature,
            Feature::Thinking(Thinking::Off | Thinking::Minimal)
                | Feature::Skills
                | Feature::Extensions
                | Feature::Forking
        )
    }

    fn style(&self) -> Style {
        Style::Hooked {
            prompt_by_hook: false,
        }
    }

    fn opening_dialogs(&self) -> &[&str] {
        &[
            "Trust this folder",
            "trust this folder",
            "text style that looks best",
            "Detected a custom API key",
            "Select login method",
        ]
    }

    fn invocation(
        &self,
        &InvocationContext {
            dir,
            spec,
            agent,
            own_program,
        }: &InvocationContext<'_>,
    ) -> Result<Invocation> {
        let hook = json!([{ "hooks": [{ "type": "command", "command": own_program, "args": ["internal", "hook"] }] }]);
        let hooks: serde_json::Map<_, _> = HOOKS
            .into_iter()
            .map(|event| (event.into(), hook.clone()))
            .collect();
        let server = json!({
            "command": own_program,
            "args": ["internal", "tools"],
            "alwaysLoad": true,
            "timeout": TOOL_TIMEOUT_SECONDS * 1000,
        });
        let mut claude = Invocation::default();
        claude.option("--settings", json!({ "hooks": hooks }).to_string());
        claude.option(
            "--mcp-config",
            json!({ "mcpServers": { TOOL_SERVER: server } }).to_string(),
        );
        claude.option("--allowedTools", format!("mcp__{TOOL_SERVER}"));
        claude.option("--append-system-prompt-file", dir.system_prompt_path());
        claude.option(
            "--name",
            format!("{:02} · {}", spec.order, one_line(spec.task.title(), 60)),
        );
        agent
            .model
            .iter()
            .for_each(|model| claude.option("--model", model));
        agent
            .thinking
            .iter()
            .for_each(|level| claude.option("--effort", level.to_string()));
        agent.tools.iter().for_each(|tools| {
            claude.option(
                "--tools",
                tools
                    .iter()
                    .map(|tool| own_name(tool))
                    .collect::<Vec<_>>()
                    .join(","),
            )
        });
        // Its own way to ask would reach nobody who is not looking at the pane.
        let withheld = WRITING_TOOLS
            .into_iter()
            .filter(|_| spec.task.access == Access::Read)
            .chain(["AskUserQuestion"]);
        claude.option(
            "--disallowedTools",
            agent
                .exclude_tools
                .iter()
                .map(|tool| own_name(tool))
                .chain(withheld)
                .collect::<Vec<_>>()
                .join(","),
        );
        if spec.task.access == Access::Write
            && !self.args.iter().any(|arg| arg.contains("permission"))
        {
            claude.option("--permission-mode", "acceptEdits");
        }
        if spec.session_offset > 0 {
            claude.option("--resume", dir.session_path());
            claude.flag("--fork-session");
            claude.option("--system-prompt-snapshot", "off");
        }
        self.args.iter().for_each(|arg| claude.flag(arg));
        // Otherwise a question that waits two minutes is moved to the background, and the turn goes on without its answer.
        claude
            .env
            .push(("CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS".into(), "0".into()));

        let prompt = files::read_text(&dir.prompt_path())?.unwrap_or_default();
        let lead = if prompt.trim_start().starts_with('/') {
            "Task:\n"
        } else {
            ""
        };
        files::write(
            claude.stdin.insert(dir.input_path()),
            format!("{lead}{prompt}").as_bytes(),
            Durability::Cached,
        )?;
        Ok(claude)
    }

    fn read_line(&self, line: &Value) -> Record {
        let (message, mut record) = (&line["message"], Record::default());
        let text = text_of(&message["content"]);
        match line["type"].as_str() {
            // Esc fires no hook, and leaves only this line.
            Some("user") if text.starts_with("[Request interrupted by user") => {
                record.sign = Some(AgentEvent::TurnAborted)
            }
            Some("user") => {
                let results =
                    blocks_of(&message["content"]).filter(|block| block["type"] == "tool_result");
                record
                    .entries
                    .extend(results.map(|result| Entry::ToolResult {
                        text: text_of(&result["content"]),
                        is_error: result["is_error"] == true,
                    }));
                record.sign = (!text.is_empty()).then_some(AgentEvent::Corrected);
                record
                    .entries
                    .extend((!text.is_empty()).then_some(Entry::User { text }));
            }
            Some("assistant") if line["isApiErrorMessage"] == true => {
                record.entries.push(Entry::Error { text })
            }
            Some("assistant") => {
                record
                    .entries
                    .extend((!text.trim().is_empty()).then_some(Entry::Assistant { text }));
                let calls =
                    blocks_of(&message["content"]).filter(|block| block["type"] == "tool_use");
                record.entries.extend(calls.map(|call| Entry::ToolCall {
                    name: text_of(&call["name"]),
                    arguments: call["input"].clone(),
                }));
                let input_tokens = sum_of(
                    &message["usage"],
                    &[
                        "input_tokens",
                        "cache_creation_input_tokens",
                        "cache_read_input_tokens",
                    ],
                );
                record.usage = Some(Usage {
                    input_tokens,
                    output_tokens: sum_of(&message["usage"], &["output_tokens"]),
                    cost: None,
                });
                record.response_id = message["id"].as_str().map(str::to_owned);
            }
            Some("cost-state") => record.session_cost = line["totalCostUSD"].as_f64(),
            _ => {}
        }
        record
    }

    /// A forked transcript begins by repeating the one that it was forked from.
    fn is_repeated(&self, line: &[u8], started: Time) -> bool {
        let line: Value = serde_json::from_slice(line).unwrap_or_default();
        line["timestamp"]
            .as_str()
            .and_then(|time| time.parse::<Time>().ok())
            .is_some_and(|time| time < started)
    }
}

/// Personas name tools as Pi does.
fn own_name(tool: &str) -> &str {
    match tool {
        "read" => "Read",
        "bash" => "Bash",
        "edit" => "Edit",
        "write" => "Write",
        "grep" => "Grep",
        "find" | "ls" => "Glob",
        other => other,
    }
}
