//! Anthropic's messages API, which Claude Code speaks.

use serde_json::{Value, json};

use super::reply::Message;
use super::wire::{Conversation, Wire, items, named_events, text_of};

pub struct AnthropicMessages;

impl Wire for AnthropicMessages {
    fn conversation(&self, body: &Value) -> Conversation {
        let mut conversation = Conversation {
            system: vec![text_of(&body["system"])],
            tools: items(&body["tools"])
                .iter()
                .map(|tool| text_of(&tool["name"]))
                .collect(),
            ..Conversation::default()
        };
        for message in items(&body["messages"]) {
            // Tool results travel as blocks of a user message.
            let results = items(&message["content"])
                .iter()
                .filter(|block| block["type"] == "tool_result");
            conversation
                .tool_results
                .extend(results.map(|block| text_of(&block["content"])));

            let text = text_of(&message["content"]);
            match message["role"].as_str() {
                Some("system") => conversation.system.push(text),
                Some("user") if !text.is_empty() => conversation.user_messages.push(text),
                _ => {}
            }
        }
        conversation
    }

    fn events(&self, message: &Message) -> String {
        let mut events = vec![json!({
            "type": "message_start",
            "message": {
                "id": format!("msg_{}", message.id),
                "type": "message",
                "role": "assistant",
                "model": message.model,
                "content": [],
                "usage": { "input_tokens": message.input_tokens, "output_tokens": 0 },
            },
        })];
        for (index, (start, delta)) in content_blocks(message).enumerate() {
            events.extend([
                json!({ "type": "content_block_start", "index": index, "content_block": start }),
                json!({ "type": "content_block_delta", "index": index, "delta": delta }),
                json!({ "type": "content_block_stop", "index": index }),
            ]);
        }
        events.extend([
            json!({
                "type": "message_delta",
                "delta": { "stop_reason": stop_reason(message) },
                "usage": { "output_tokens": message.output_tokens },
            }),
            json!({ "type": "message_stop" }),
        ]);
        named_events(&events)
    }

    fn error_body(&self, status: u16, message: &str) -> Value {
        let kind = match status {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        json!({ "type": "error", "error": { "type": kind, "message": message } })
    }
}

fn stop_reason(message: &Message) -> &'static str {
    if message.is_cut_off {
        "max_tokens"
    } else if message.call.is_some() {
        "tool_use"
    } else {
        "end_turn"
    }
}

/// Each block's empty start, and the one delta that fills it.
fn content_blocks(message: &Message) -> impl Iterator<Item = (Value, Value)> {
    let text = message.text.as_ref().map(|text| {
        (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": text }),
        )
    });
    let call = message.call.as_ref().map(|call| {
        let id = format!("toolu_{}", message.id);
        (
            json!({ "type": "tool_use", "id": id, "name": call.name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": call.arguments.to_string() }),
        )
    });
    text.into_iter().chain(call)
}
