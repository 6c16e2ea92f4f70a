//! The shop's orders, and the tools that reach them.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use async_openai::types::chat::{
    ChatCompletionTool, ChatCompletionTools, FunctionCall, FunctionObject,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Packing,
    Shipped,
    Cancelled,
}

pub struct Orders(HashMap<String, Status>);

#[derive(Deserialize)]
struct Arguments {
    order_id: String,
}

impl Orders {
    /// Invented orders, in place of a database.
    pub fn sample() -> Self {
        Self([("A-1041".into(), Status::Shipped), ("A-1042".into(), Status::Packing)].into())
    }

    pub fn status(&self, order_id: &str) -> Option<Status> {
        self.0.get(order_id).copied()
    }

    pub(crate) fn run(&mut self, call: &FunctionCall) -> Result<Value> {
        let Arguments { order_id } = serde_json::from_str(&call.arguments)?;
        let status = self.0.get_mut(&order_id).with_context(|| format!("no order {order_id}"))?;
        match (call.name.as_str(), *status) {
            ("lookup_order", _) => {}
            ("cancel_order", Status::Shipped) => bail!("order {order_id} has already shipped"),
            ("cancel_order", _) => *status = Status::Cancelled,
            (name, _) => bail!("no tool {name}"),
        }
        Ok(json!({"order_id": order_id, "status": status}))
    }
}

pub(crate) fn tools() -> Vec<ChatCompletionTools> {
    let tool = |name: &str, description: &str| {
        let function = FunctionObject {
            name: name.to_owned(),
            description: Some(description.to_owned()),
            parameters: Some(json!({
                "type": "object",
                "properties": {"order_id": {"type": "string"}},
                "required": ["order_id"],
            })),
            ..Default::default()
        };
        ChatCompletionTools::Function(ChatCompletionTool { function })
    };
    vec![tool("lookup_order", "Get an order's status."), tool("cancel_order", "Cancel an order.")]
}
