//! How a gate is read, wherever one is written.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use crate::config::document::{Node, Value};
use crate::config::fields::{FromNode, Reader, fields, value};
use crate::model::spec::{CommandLine, Gate};
use crate::model::text::quoted;
use crate::model::time::Millis;
use crate::model::words::words;

words! {
    GateOutput { Text = "text", Json = "json" }
}

fields! {
    GateFields {
        /// An argv array or a `sh -c` line.
        command: CommandLine = "command",
        /// What messages call it; its command by default.
        name: String = "name" | "id",
        /// 30 minutes by default.
        timeout: Millis = "timeout",
        /// The timeout in milliseconds.
        timeout_ms: NonZeroUsize = "timeoutMs",
        /// With `json`, what it prints becomes the task's `data`.
        output: GateOutput = "output",
        /// A JSON Schema that its JSON must match.
        schema: serde_json::Value = "schema",
        /// The folder to run in, relative to the task's.
        cwd: String = "cwd",
        /// Extra environment variables.
        env: BTreeMap<String, String> = "env",
        /// Its failure is only noted.
        allow_failure: bool = "allowFailure",
    }
}

impl FromNode for Gate {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        if !matches!(node.value, Value::Map(_)) {
            return CommandLine::read(node, field, reader).map(Self::of);
        }
        let written = GateFields::read(node, field, reader)?;
        let Some(command) = value(&written.command) else {
            return reader.wrong_type(node, field, "a command, or an object with \"command\"");
        };
        let gate = Self {
            command,
            name: value(&written.name),
            timeout: read_timeout(&written, reader),
            gives_data: value(&written.output) == Some(GateOutput::Json),
            schema: value(&written.schema),
            cwd: value(&written.cwd).map(Into::into),
            env: value(&written.env).unwrap_or_default(),
            allow_failure: value(&written.allow_failure).unwrap_or(false),
        };
        check(&gate, node.line, reader);
        Some(gate)
    }

    fn schema() -> serde_json::Value {
        serde_json::json!({ "anyOf": [CommandLine::schema(), GateFields::schema()] })
    }
}

fn read_timeout(written: &GateFields, reader: &mut Reader) -> Millis {
    let Some(millis) = &written.timeout_ms else {
        return value(&written.timeout).unwrap_or(Gate::DEFAULT_TIMEOUT);
    };
    if written.timeout.is_some() {
        reader
            .problem(millis.line, "a gate has both timeout and timeoutMs")
            .hint("keep one of them");
    }
    format!("{}ms", millis.value).parse().unwrap_or_else(|_| {
        reader.problem(millis.line, "\"timeoutMs\" is too long a time");
        Gate::DEFAULT_TIMEOUT
    })
}

fn check(gate: &Gate, line: usize, reader: &mut Reader) {
    if let Some(schema) = &gate.schema {
        if !gate.gives_data {
            reader
                .problem(line, "a gate has a schema, but its output is not read")
                .hint("add \"output\": \"json\"");
        }
        if let Err(fault) = jsonschema::validator_for(schema) {
            reader.problem(line, format!("a gate has an invalid schema: {fault}"));
        }
    }
    if gate.gives_data && gate.allow_failure {
        reader
            .problem(
                line,
                "a gate that gives the task's data cannot be allowed to fail",
            )
            .hint("remove allowFailure");
    }
    for (name, text) in &gate.env {
        if name.is_empty() || name.contains(['=', '\0']) || text.contains('\0') {
            let name = quoted(name);
            reader.problem(
                line,
                format!("a gate has the impossible environment variable {name}"),
            );
        }
    }
}
