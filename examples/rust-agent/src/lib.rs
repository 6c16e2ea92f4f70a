//! A shop's support agent on `async-openai`. It has its own client, tools and loop, and streams.

mod orders;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use async_openai::Client;
use async_openai::config::OpenAIConfig;
use async_openai::types::chat::{
    ChatCompletionMessageToolCall, ChatCompletionMessageToolCalls,
    ChatCompletionRequestAssistantMessage, ChatCompletionRequestMessage,
    ChatCompletionRequestSystemMessage, ChatCompletionRequestToolMessage,
    ChatCompletionRequestUserMessage, CreateChatCompletionRequest,
};
use futures::TryStreamExt;
use serde_json::json;

pub use orders::{Orders, Status};

const MODEL: &str = "gpt-4.1-mini";
const INSTRUCTIONS: &str = "You help a shop's customers with their orders. Be brief.";
const MAX_TURNS: usize = 5;

pub struct Assistant {
    client: Client<OpenAIConfig>,
}

impl Assistant {
    pub fn new(config: OpenAIConfig) -> Self {
        Self { client: Client::with_config(config) }
    }

    /// Answers a customer, and passes the words to `show` as they arrive.
    pub async fn ask(
        &self,
        question: &str,
        orders: &mut Orders,
        mut show: impl FnMut(&str),
    ) -> Result<()> {
        let mut messages = vec![
            ChatCompletionRequestSystemMessage::from(INSTRUCTIONS).into(),
            ChatCompletionRequestUserMessage::from(question).into(),
        ];
        for _ in 0..MAX_TURNS {
            let (text, calls) = self.complete(&messages, &mut show).await?;
            if calls.is_empty() {
                return Ok(());
            }
            let asked = calls.iter().cloned().map(ChatCompletionMessageToolCalls::Function);
            let turn = ChatCompletionRequestAssistantMessage {
                content: (!text.is_empty()).then(|| text.into()),
                tool_calls: Some(asked.collect()),
                ..Default::default()
            };
            messages.push(turn.into());
            for call in calls {
                // The model hears of a failure, so that it can correct itself or explain.
                let result = orders.run(&call.function);
                let result = result.unwrap_or_else(|error| json!({"error": error.to_string()}));
                let (content, tool_call_id) = (result.to_string().into(), call.id);
                messages.push(ChatCompletionRequestToolMessage { content, tool_call_id }.into());
            }
        }
        bail!("the model gave no answer in {MAX_TURNS} turns")
    }

    async fn complete(
        &self,
        messages: &[ChatCompletionRequestMessage],
        show: &mut impl FnMut(&str),
    ) -> Result<(String, Vec<ChatCompletionMessageToolCall>)> {
        let request = CreateChatCompletionRequest {
            model: MODEL.to_owned(),
            messages: messages.to_vec(),
            tools: Some(orders::tools()),
            temperature: Some(0.0),
            ..Default::default()
        };
        let mut stream = self.client.chat().create_stream(request).await?;
        let mut text = String::new();
        let mut calls = BTreeMap::<_, ChatCompletionMessageToolCall>::new();
        while let Some(chunk) = stream.try_next().await? {
            let Some(choice) = chunk.choices.into_iter().next() else { continue };
            if let Some(words) = choice.delta.content {
                show(&words);
                text.push_str(&words);
            }
            for piece in choice.delta.tool_calls.unwrap_or_default() {
                let call = calls.entry(piece.index).or_default();
                call.id.extend(piece.id);
                if let Some(function) = piece.function {
                    call.function.name.extend(function.name);
                    call.function.arguments.extend(function.arguments);
                }
            }
        }
        Ok((text, calls.into_values().collect()))
    }
}
