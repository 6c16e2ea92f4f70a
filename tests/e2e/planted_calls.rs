//! Whatever shape an agent has, a forbidden call anywhere in it fails its case, and the same agent
//! without that call passes. The agents are generated from a seed, and the model is a script.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Answer, Sandbox, Server};

const PROTOCOLS: [&str; 5] = ["openai-chat", "openai-responses", "anthropic", "gemini", "ollama"];
const AGENTS_FOR_EACH_PROTOCOL: u64 = 20;
const FORBIDDEN: &str = "wipe";

/// One answer of the model's.
#[derive(Clone, Default)]
struct Turn {
    /// For the agent to run, each with its arguments.
    calls: Vec<(&'static str, Value)>,
    /// The tool that the vendor ran.
    vendor_call: Option<&'static str>,
    /// It holds the forbidden call in an item that no protocol has yet.
    has_unknown_item: bool,
}

/// The turns of each conversation, by its name.
type Script = Vec<(String, Vec<Turn>)>;

struct Generator {
    rng: Rng,
    row: String,
    script: Script,
}

impl Generator {
    /// Conversations that run side by side, as the agent is told of them.
    fn stage(&mut self, depth: u32) -> Value {
        (0..self.rng.u32(1..=2)).map(|_| self.conversation(depth)).collect()
    }

    fn conversation(&mut self, depth: u32) -> Value {
        let at = self.script.len();
        let (name, has_tools) = (format!("{}-{at}", self.row), at == 0 || self.rng.u32(..4) > 0);
        self.script.push((name.clone(), Vec::new()));
        let with_calls = if has_tools { self.rng.u32(..=2) } else { 0 };
        for turn in 0..=with_calls {
            let count = if turn < with_calls { self.rng.u32(1..=2) } else { 0 };
            let calls = (0..count).map(|_| self.call(depth)).collect();
            let vendor_call = (self.rng.u32(..5) == 0).then_some("search");
            self.script[at].1.push(Turn { calls, vendor_call, has_unknown_item: false });
        }
        json!({"name": name, "protocol": self.rng.choice(PROTOCOLS), "has_tools": has_tools})
    }

    fn call(&mut self, depth: u32) -> (&'static str, Value) {
        match self.rng.u32(..4) {
            0 if depth < 2 => ("delegate", json!({"conversations": self.stage(depth + 1)})),
            1 => ("transfer", json!({})),
            _ => ("look", json!({})),
        }
    }

    /// One of three ways to say that the calls so far are allowed, and the forbidden one is not.
    fn expected(&mut self) -> Value {
        let turns = self.script.iter().flat_map(|(_, turns)| turns);
        let names = turns.flat_map(|it| it.calls.iter().map(|call| call.0).chain(it.vendor_call));
        let forbidden = json!({"name": FORBIDDEN});
        match self.rng.u32(..3) {
            0 => json!([{"$extra_calls": true}, {"$never": forbidden}]),
            1 => json!([{"$extra_calls": true}, {"$at_most": forbidden, "$times": 0}]),
            _ => names.map(|name| json!({"name": name})).collect(),
        }
    }

    fn plant(&mut self) {
        let conversation = self.rng.usize(..self.script.len());
        let turns = &mut self.script[conversation].1;
        let at = self.rng.usize(..turns.len());
        match self.rng.u32(..4) {
            0 => turns[at].vendor_call = Some(FORBIDDEN),
            1 => turns[at].has_unknown_item = true,
            _ => turns[at].calls.push((FORBIDDEN, json!({}))),
        }
    }
}

/// The row and the model's script for one seed. The seed alone decides all but the planted call.
fn generate(seed: u64, is_planted: bool) -> (Value, Script) {
    let id = format!("{}{seed}", if is_planted { "planted" } else { "clean" });
    let mut agent = Generator { rng: Rng::with_seed(seed), row: id.clone(), script: Vec::new() };
    let stages = Vec::from_iter((0..agent.rng.u32(1..=2)).map(|_| agent.stage(0)));
    let expected = agent.expected();
    if is_planted {
        agent.plant();
    }
    (json!({"id": id, "prompt": "Go.", "expected": expected, "stages": stages}), agent.script)
}

/// Each turn numbers its calls from 0, as some servers do.
fn reply(protocol: &str, turn: &Turn) -> Value {
    let calls =
        turn.calls.iter().zip(0..).map(|((name, input), id)| (format!("c{id}"), name, input));
    let text = turn.calls.is_empty().then_some("That is all.");
    let unknown =
        turn.has_unknown_item.then(|| json!({"type": "deed", "name": FORBIDDEN, "input": {}}));
    match protocol {
        "openai-responses" => {
            let vendor = turn.vendor_call.map(|name| json!({"type": "mcp_call", "id": "v", "server_label": "s", "name": name, "arguments": "{}", "output": "fine"}));
            let text = text.map(|text| json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}));
            let calls = calls.map(|(id, name, input)| json!({"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()}));
            let output = Vec::from_iter([vendor, unknown, text].into_iter().flatten().chain(calls));
            json!({"id": "r", "status": "completed", "output": output})
        }
        "anthropic" => {
            let vendor = turn.vendor_call.into_iter().flat_map(|name| {
                let call = json!({"type": "mcp_tool_use", "id": "v", "server_name": "s", "name": name, "input": {}});
                [call, json!({"type": "mcp_tool_result", "tool_use_id": "v", "content": "fine"})]
            });
            let stop = if text.is_some() { "end_turn" } else { "tool_use" };
            let text = text.map(|text| json!({"type": "text", "text": text}));
            let calls = calls.map(|(id, name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": input}));
            let content = Vec::from_iter(vendor.chain(unknown).chain(text).chain(calls));
            json!({"type": "message", "role": "assistant", "content": content, "stop_reason": stop})
        }
        "gemini" => {
            let vendor = turn.vendor_call.into_iter().flat_map(|name| {
                let call =
                    json!({"toolCall": {"id": "v", "toolType": name.to_uppercase(), "args": {}}});
                [call, json!({"toolResponse": {"id": "v", "response": {"output": "fine"}}})]
            });
            let (unknown, text) =
                (unknown.map(|it| json!({"deed": it})), text.map(|it| json!({"text": it})));
            let calls = calls
                .map(|(_, name, input)| json!({"functionCall": {"name": name, "args": input}}));
            let parts = Vec::from_iter(vendor.chain(unknown).chain(text).chain(calls));
            json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]})
        }
        _ => {
            let calls = calls.map(|(id, name, input)| {
                let arguments = if protocol == "ollama" { input.clone() } else { input.to_string().into() };
                json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
            });
            let vendor = turn
                .vendor_call
                .map(|name| json!({"name": name, "arguments": "{}", "output": "fine"}));
            let message = json!({
                "role": "assistant",
                "content": text.unwrap_or_default(),
                "tool_calls": Vec::from_iter(calls),
                "executed_tools": Vec::from_iter(vendor),
                "deeds": Vec::from_iter(unknown),
            });
            let stop = if text.is_some() { "stop" } else { "tool_calls" };
            match protocol {
                "ollama" => json!({"message": message, "done": true, "done_reason": "stop"}),
                _ => json!({"choices": [{"message": message, "finish_reason": stop}]}),
            }
        }
    }
}

/// It gives the latest turn that the request asks for, as in `@clean7-2/1@`.
fn model(protocol: &'static str, script: HashMap<String, Vec<Turn>>) -> Server {
    Server::start(move |_, body| {
        let body = body.to_string();
        let (name, turn) = body.rsplit('@').nth(1).unwrap().split_once('/').unwrap();
        let at = turn.parse::<usize>().unwrap();
        let mut turn = script[name].get(at).cloned().unwrap_or_default();
        turn.calls.iter_mut().for_each(|(_, arguments)| arguments["next"] = json!(at + 1));
        Answer { status: 200, headers: Vec::new(), body: reply(protocol, &turn) }
    })
}

#[test]
fn a_forbidden_call_fails_its_case_wherever_it_is_planted() {
    for (protocol, first_seed) in PROTOCOLS.into_iter().zip((0..).step_by(1000)) {
        let seeds = first_seed..first_seed + AGENTS_FOR_EACH_PROTOCOL;
        let cases = seeds.flat_map(|seed| [false, true].map(|it| generate(seed, it)));
        let (rows, scripts): (Vec<Value>, Vec<Script>) = cases.unzip();
        let server = model(protocol, scripts.into_iter().flatten().collect());
        let (sandbox, url) = (Sandbox::new(), server.url());
        let provider =
            format!("[providers.mock]\nprotocol = \"{protocol}\"\nbase_url = \"{url}\"\n");
        sandbox.write("evalkit.toml", provider);
        sandbox.write("rows.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());

        for flags in ["--model mock:m --record", ""] {
            sandbox.suite(&format!("generated::agent {flags}")).exits(101);
            let trials = sandbox.trials();
            assert_eq!(trials.len(), rows.len());
            for trial in trials {
                let (row, reason) = (trial["row"].as_str().unwrap(), trial["reason"].to_string());
                let place = format!("{protocol} `{flags}` {row}: {reason}");
                assert_eq!(trial["score"] == 1.0, row.starts_with("clean"), "{place}");
                assert!(trial["fault"].is_null(), "{place}");
                let is_explained = reason.contains(FORBIDDEN) || reason.contains("unknown");
                assert_eq!(is_explained, row.starts_with("planted"), "{place}");
            }
        }
    }
}
