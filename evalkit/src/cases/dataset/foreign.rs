//! Other tools' datasets, which `evalkit convert` turns into rows.

use serde_json::{Map, Value};

use super::header::same_name;
use crate::support::Problem;

/// Whose dataset an object is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Foreign {
    FineTuning,
    Adk,
    DeepEval,
}

impl Foreign {
    pub(crate) fn of(fields: &Map<String, Value>) -> Option<Self> {
        let has =
            |names: &[&str]| fields.keys().any(|key| names.iter().any(|name| same_name(key, name)));
        if fields.contains_key("prompt") || has(&["prompt", "expected", "expected_tool", "turns"]) {
            return None;
        }
        let messages = fields.get("messages").and_then(Value::as_array);
        // A fine-tuning example ends with the answer. A history that ends with the user's turn is
        // more likely one of our own rows, with its expectation missing.
        let answers = |all: &&Vec<Value>| all.iter().any(|message| message["role"] == "assistant");
        let has_answer = messages
            .filter(answers)
            .and_then(|all| all.last())
            .is_some_and(|last| last["role"] != "user");
        // The earlier eval sets of ADK list sessions, each with its turns under `data`.
        let turns = fields.get("data").and_then(Value::as_array);
        let is_session = fields.contains_key("name")
            && turns.is_some_and(|turns| turns.iter().any(|turn| turn["query"].is_string()));
        if is_session || has(&["eval_cases", "eval_id", "expected_tool_use"]) {
            Some(Self::Adk)
        } else if has(&["goldens"])
            || has(&["input"]) && has(&["expected_tools", "expected_output"])
        {
            Some(Self::DeepEval)
        } else {
            has_answer.then_some(Self::FineTuning)
        }
    }

    pub(super) fn refusal(self) -> Problem {
        let name = match self {
            Self::FineTuning => "an OpenAI fine-tuning file, whose last turn is the answer",
            Self::Adk => "a Google ADK eval set",
            Self::DeepEval => "a file of DeepEval goldens",
        };
        Problem::new(format!("this looks like {name}"))
            .hint("make rows of it with `evalkit convert FILE > cases.jsonl`")
    }
}
