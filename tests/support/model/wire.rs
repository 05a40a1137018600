//! What the providers' APIs have in common.

use std::time::Instant;

use serde_json::Value;

use super::Request;
use super::anthropic_messages::AnthropicMessages;
use super::gemini::{self, Gemini};
use super::http::HttpResponse;
use super::openai_chat::OpenAiChat;
use super::openai_responses::OpenAiResponses;
use super::reply::{Message, Reply};

/// One provider's API.
pub trait Wire {
    fn conversation(&self, body: &Value) -> Conversation;

    /// `message` as server-sent events.
    fn events(&self, message: &Message) -> String;

    fn error_body(&self, status: u16, message: &str) -> Value;

    fn request(&self, api_key: String, body: Value) -> Request {
        let Conversation {
            system,
            user_messages,
            tool_results,
            tools,
        } = self.conversation(&body);
        Request {
            at: Instant::now(),
            model: text_of(&body["model"]),
            api_key,
            system: system.join("\n"),
            user_messages,
            tool_results,
            tools,
            body,
        }
    }

    fn response(&self, reply: &Reply) -> HttpResponse {
        match reply {
            Reply::Message(message) => HttpResponse::event_stream(self.events(message)),
            Reply::Error { status, message } => {
                HttpResponse::json(*status, &self.error_body(*status, message))
            }
        }
    }
}

/// The parts of a [`Request`] that each API lays out in its own way.
#[derive(Default)]
pub struct Conversation {
    pub system: Vec<String>,
    pub user_messages: Vec<String>,
    pub tool_results: Vec<String>,
    pub tools: Vec<String>,
}

pub fn for_path(path: &str) -> Option<&'static dyn Wire> {
    match path.trim_start_matches("/v1") {
        "/chat/completions" => Some(&OpenAiChat),
        "/messages" => Some(&AnthropicMessages),
        "/responses" => Some(&OpenAiResponses),
        _ if gemini::model_in(path).is_some() => Some(&Gemini),
        _ => None,
    }
}

/// The elements of an array; none if `value` is anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of content that is either a string or a list of blocks.
pub fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        blocks => {
            let texts: Vec<_> = items(blocks)
                .iter()
                .filter_map(|block| block["text"].as_str())
                .collect();
            texts.join("\n")
        }
    }
}

/// Server-sent events, each named after its `type` field.
pub fn named_events(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", text_of(&event["type"])))
        .collect()
}
