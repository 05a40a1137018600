//! OpenAI's chat completions API, which Pi speaks.

use serde_json::{Value, json};

use super::reply::Message;
use super::wire::{Conversation, Wire, items, text_of};

pub struct OpenAiChat;

impl Wire for OpenAiChat {
    fn conversation(&self, body: &Value) -> Conversation {
        let tools = items(&body["tools"])
            .iter()
            .map(|tool| text_of(&tool["function"]["name"]))
            .collect();
        let mut conversation = Conversation {
            tools,
            ..Conversation::default()
        };
        for message in items(&body["messages"]) {
            let text = text_of(&message["content"]);
            match message["role"].as_str() {
                Some("system" | "developer") => conversation.system.push(text),
                Some("user") => conversation.user_messages.push(text),
                Some("tool") => conversation.tool_results.push(text),
                _ => {}
            }
        }
        conversation
    }

    fn events(&self, message: &Message) -> String {
        let chunk = |delta: Value, finish_reason: Option<&str>| {
            json!({
                "id": format!("chatcmpl-{}", message.id),
                "object": "chat.completion.chunk",
                "model": message.model,
                "choices": [{ "index": 0, "delta": delta, "finish_reason": finish_reason }],
            })
        };

        let mut delta = json!({ "role": "assistant", "content": message.text });
        if let Some(call) = &message.call {
            delta["tool_calls"] = json!([{
                "index": 0,
                "id": format!("call_{}", message.id),
                "type": "function",
                "function": { "name": call.name, "arguments": call.arguments.to_string() },
            }]);
        }
        let first = chunk(delta, None);

        let mut last = chunk(
            json!({}),
            Some(if message.call.is_some() {
                "tool_calls"
            } else if message.is_cut_off {
                "length"
            } else {
                "stop"
            }),
        );
        last["usage"] = json!({
            "prompt_tokens": message.input_tokens,
            "completion_tokens": message.output_tokens,
            "total_tokens": message.input_tokens + message.output_tokens,
        });
        format!("data: {first}\n\ndata: {last}\n\ndata: [DONE]\n\n")
    }

    fn error_body(&self, _status: u16, message: &str) -> Value {
        json!({ "error": { "message": message } })
    }
}
