//! Pi, with our extension loaded.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::transcript::{Entry, Record, blocks_of, sum_of, text_of};
use super::{CHILD_TOOLS, Feature, Invocation, InvocationContext, Runner, Style};
use crate::model::error::Result;
use crate::model::spec::Access;
use crate::model::text::one_line;
use crate::model::usage::Usage;
use crate::model::vars;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

const EXTENSION: &str = include_str!("child.ts");
const OWN_TOOLS: [&str; 3] = ["subagent_report", "subagent_ask", "subagent_progress"];
const WRITING_TOOLS: [&str; 2] = ["edit", "write"];

pub struct Pi;

impl Runner for Pi {
    fn program(&self) -> &str {
        "pi"
    }

    fn install_hint(&self) -> String {
        "install it with `npm install -g @earendil-works/pi-coding-agent`".into()
    }

    fn supports(&self, _feature: Feature) -> bool {
        true
    }

    fn style(&self) -> Style {
        Style::Standby
    }

    fn invocation(
        &self,
        &InvocationContext {
            dir, spec, agent, ..
        }: &InvocationContext<'_>,
    ) -> Result<Invocation> {
        let mut pi = Invocation::default();
        pi.option("--session", dir.session_path());
        pi.option(
            "--name",
            format!("{:02} · {}", spec.order, one_line(spec.task.title(), 60)),
        );
        pi.option("--append-system-prompt", dir.system_prompt_path());
        // The user's own extensions are made for a parent; one of them may well start subagents.
        pi.flag("--no-extensions");
        pi.option("--extension", install_extension(dir)?);
        agent
            .extensions
            .iter()
            .for_each(|extension| pi.option("--extension", extension));
        if let Some(skills) = &agent.skills {
            pi.flag("--no-skills");
            skills.iter().for_each(|skill| pi.option("--skill", skill));
        }
        agent
            .model
            .iter()
            .for_each(|model| pi.option("--model", model));
        agent
            .thinking
            .iter()
            .for_each(|level| pi.option("--thinking", level.to_string()));
        if let Some(tools) = &agent.tools {
            // A list of `+name` and `-name` changes the defaults, which hold our tools already.
            let replaces_defaults =
                tools.is_empty() || !tools.iter().all(|tool| tool.starts_with(['+', '-']));
            let own = OWN_TOOLS.into_iter().filter(|_| replaces_defaults);
            pi.option(
                "--tools",
                tools
                    .iter()
                    .map(String::as_str)
                    .chain(own)
                    .collect::<Vec<_>>()
                    .join(","),
            );
        }
        let withheld = WRITING_TOOLS
            .into_iter()
            .filter(|_| spec.task.access == Access::Read);
        let excluded: Vec<_> = agent
            .exclude_tools
            .iter()
            .map(String::as_str)
            .filter(|tool| *tool != OWN_TOOLS[0])
            .chain(withheld)
            .collect();
        if !excluded.is_empty() {
            pi.option("--exclude-tools", excluded.join(","));
        }
        if let Some(worktree) = &spec.task.worktree {
            let inside = spec
                .task
                .cwd
                .strip_prefix(&worktree.path)
                .unwrap_or(Path::new(""));
            pi.env.push((
                vars::TRUST_AS.into(),
                worktree.repository.join(inside).into(),
            ));
        }
        Ok(pi)
    }

    fn read_line(&self, line: &Value) -> Record {
        let message = if line["type"] == "message" {
            &line["message"]
        } else {
            line
        };
        let text = text_of(&message["content"]);
        let mut entries = Vec::new();
        match message["role"].as_str().or(line["type"].as_str()) {
            Some("user" | "custom_message") => entries.push(Entry::User { text }),
            Some("toolResult") => entries.push(Entry::ToolResult {
                text,
                is_error: message["isError"] == true,
            }),
            Some("assistant") => {
                entries.extend((!text.trim().is_empty()).then_some(Entry::Assistant { text }));
                let calls =
                    blocks_of(&message["content"]).filter(|block| block["type"] == "toolCall");
                entries.extend(calls.map(|call| Entry::ToolCall {
                    name: text_of(&call["name"]),
                    arguments: call["arguments"].clone(),
                }));
                let error = message["errorMessage"]
                    .as_str()
                    .filter(|_| message["stopReason"] == "error");
                entries.extend(error.map(|text| Entry::Error { text: text.into() }));
            }
            _ => {}
        }
        Record {
            entries,
            usage: usage_of(&message["usage"]),
            ..Record::default()
        }
    }

    /// Pi goes back to the folder named in the session's first line.
    fn rewrite_cwd(&self, session: Vec<u8>, cwd: &Path) -> Vec<u8> {
        let (first, rest) =
            session.split_at(session.iter().position(|byte| *byte == b'\n').unwrap_or(0));
        let Ok(Value::Object(mut header)) = serde_json::from_slice(first) else {
            return session;
        };
        header.insert("cwd".into(), cwd.to_string_lossy().into());
        [Value::Object(header).to_string().as_bytes(), rest].concat()
    }
}

/// Pi writes zeros for what it was not told, and for the cost of a model with no price.
fn usage_of(usage: &Value) -> Option<Usage> {
    let usage = Usage {
        input_tokens: sum_of(usage, &["input", "cacheRead", "cacheWrite"]),
        output_tokens: sum_of(usage, &["output"]),
        cost: usage["cost"]["total"].as_f64().filter(|cost| *cost > 0.0),
    };
    (usage.tokens() > 0).then_some(usage)
}

/// Pi caches a compiled extension by its path, so every run shares one copy where it can.
fn install_extension(dir: &AttemptDir) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    (EXTENSION, CHILD_TOOLS).hash(&mut hasher);
    let install = |folder: PathBuf| {
        let extension = folder.join("pi/herdr-subagents.ts");
        for (path, text) in [
            (&folder.join("child-tools.json"), CHILD_TOOLS),
            (&extension, EXTENSION),
        ] {
            if files::read(path)?.as_deref() != Some(text.as_bytes()) {
                files::create_dir(&folder.join("pi"))?;
                files::write(path, text.as_bytes(), Durability::Cached)?;
            }
        }
        Ok(extension)
    };
    let cache = crate::process::user_folder("XDG_CACHE_HOME", ".cache")
        .map(|cache| cache.join(format!("{:016x}", hasher.finish())));
    cache
        .and_then(install)
        .or_else(|_| install(dir.path().to_owned()))
}
