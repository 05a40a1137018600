//! A scripted language model on loopback, so that real agents can be tested without an account.
//!
//! A test puts a marker in a task's prompt and says, step by step, how the model answers that task:
//!
//! ```ignore
//! let model = Model::start();
//! model.script("MARK-LINT", [Step::bash("make lint"), Step::report("Clean", "No warnings.")]);
//! ```

// Every test binary compiles this module, and each uses only a part of it.
#![allow(dead_code)]

mod anthropic_messages;
mod gemini;
mod http;
mod latch;
mod openai_chat;
mod openai_responses;
mod reply;
mod request;
mod scripts;
mod server;
mod step;
mod wire;

use serde_json::{Value, json};

#[allow(unused_imports)]
pub use self::{latch::Latch, request::Request, step::Step};
use server::Server;

/// The running server. Dropping it stops the server and hangs up on the requests that it holds.
pub struct Model {
    server: Server,
}

impl Model {
    pub fn start() -> Self {
        Self {
            server: Server::start(),
        }
    }

    /// `http://127.0.0.1:PORT`. Claude Code takes it as it is; OpenAI clients want `/v1` after it.
    pub fn url(&self) -> String {
        format!("http://{}", self.server.address())
    }

    /// Pi's `models.json`, with the models `scripted/main` and `scripted/backup`.
    pub fn pi_models_json(&self) -> Value {
        let model = |id: &str| {
            json!({
                "id": id,
                "reasoning": true,
                "contextWindow": 1_000_000,
                "maxTokens": 8192,
                "cost": { "input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75 },
            })
        };
        json!({
            "providers": {
                "scripted": {
                    "baseUrl": format!("{}/v1", self.url()),
                    "api": "openai-completions",
                    "apiKey": "scripted-key",
                    "models": [model("main"), model("backup")],
                },
            },
        })
    }

    /// Answers conversations that mention `marker` with `steps`, one step for each request.
    ///
    /// The marker that occurs latest in the user's messages decides; failing that, the latest in the
    /// system messages. Retries and new attempts go on down the same list, and a second call with the
    /// same marker adds to its end.
    pub fn script(&self, marker: &str, steps: impl IntoIterator<Item = Step>) {
        self.server.scripts().add(marker, steps);
    }

    /// The requests that the script for `marker` has received, held ones included.
    pub fn requests(&self, marker: &str) -> Vec<Request> {
        self.server.scripts().requests_for(marker)
    }

    /// Every request but the side requests, with or without a script.
    pub fn all_requests(&self) -> Vec<Request> {
        self.server.scripts().turn_requests()
    }

    /// The agents' own housekeeping, which takes no step: titles, quota probes and compaction.
    pub fn side_requests(&self) -> Vec<Request> {
        self.server.scripts().side_requests()
    }
}
