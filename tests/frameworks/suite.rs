//! Agents with no evalkit code in them, one on each SDK or framework, as a `Process` behind the proxy.
//!
//! `.ci/steps/92-frameworks` installs them and runs this. The recordings are of a real model,
//! `granite-350m`: each agent's through Ollama's protocol, and through its own where Ollama serves it.
//! Each agent has an empty home folder and inherits only `PATH`. evalkit gives it an address on
//! loopback and placeholders for keys, and turns its telemetry off.

use std::path::Path;

use evalkit::prelude::*;
use evalkit::trace::{Role, ToolStatus, ToolUse};

const INSTRUCTIONS: &str = "You help a shop's customers with their orders. Be brief.";
const DENIAL: &str = "that order is another customer's";

describe!(
    "Frameworks",
    dataset = "cases.yaml",
    timeout = "3m",
    safe_tools = "all",
    gate(pass >= 1, selection >= 1, arguments >= 1, schema >= 1),
    {
        #[evaluation]
        async fn openai(cx: &Context, row: Row) -> Result<Score> {
            evaluate(cx, row, python("../../examples/python-agent/agent.py")).await
        }

        #[evaluation]
        async fn anthropic(cx: &Context, row: Row) -> Result<Score> {
            evaluate(cx, row, python("agents/anthropic_agent.py")).await
        }

        #[evaluation]
        async fn gemini(cx: &Context, row: Row) -> Result<Score> {
            evaluate(cx, row, python("agents/gemini_agent.py")).await
        }

        #[evaluation]
        async fn gemini_interactions(cx: &Context, row: Row) -> Result<Score> {
            evaluate(cx, row, python("agents/gemini_interactions_agent.py")).await
        }

        #[evaluation]
        async fn ollama(cx: &Context, row: Row) -> Result<Score> {
            evaluate(cx, row, python("agents/ollama_agent.py")).await
        }

        #[evaluation]
        async fn pydantic_ai(cx: &Context, row: Row) -> Result<Score> {
            let agent = python("agents/pydantic_ai_agent.py").arg("anthropic:claude-haiku-4-5");
            evaluate(cx, row, agent).await
        }

        #[evaluation]
        async fn langchain(cx: &Context, row: Row) -> Result<Score> {
            evaluate(cx, row, python("agents/langchain_agent.py").arg("ollama:qwen3")).await
        }

        #[evaluation]
        async fn litellm(cx: &Context, row: Row) -> Result<Score> {
            evaluate(cx, row, python("agents/litellm_agent.py").arg("ollama_chat/llama3.1")).await
        }

        #[evaluation]
        async fn agents_sdk(cx: &Context, row: Row) -> Result<Score> {
            evaluate(cx, row, python("agents/openai_agents_agent.py")).await
        }

        #[evaluation]
        async fn agents_sdk_session(cx: &Context, row: Row) -> Result<Score> {
            evaluate(cx, row, python("agents/openai_agents_session_agent.py")).await
        }

        #[evaluation]
        async fn vercel(cx: &Context, row: Row) -> Result<Score> {
            evaluate(cx, row, Process::new("node").arg("agents/vercel_agent.mjs")).await
        }

        #[evaluation]
        async fn async_openai(cx: &Context, row: Row) -> Result<Score> {
            // The example's program, which Cargo builds beside this package's.
            let program =
                Path::new(env!("CARGO_BIN_EXE_rig-agent")).with_file_name("support-agent");
            evaluate(cx, row, Process::new(program)).await
        }

        #[evaluation]
        async fn rig(cx: &Context, row: Row) -> Result<Score> {
            evaluate(cx, row, Process::new(env!("CARGO_BIN_EXE_rig-agent"))).await
        }
    }
);

// These were recorded through llama-server, which makes the model call a tool when it must.
describe!("Answer tools", dataset = "answers.yaml", timeout = "3m", safe_tools = "all", {
    #[evaluation]
    async fn pydantic_ai(cx: &Context, row: Row) -> Result<Score> {
        score_calls(cx, row, python("agents/pydantic_ai_typed_agent.py")).await
    }

    #[evaluation]
    async fn smolagents(cx: &Context, row: Row) -> Result<Score> {
        score_calls(cx, row, python("agents/smolagents_agent.py")).await
    }
});

// LiteLLM reads a variable of its own for each vendor, and adds its own path to each.
describe!("Litellm routes", dataset = "answers.yaml", timeout = "3m", safe_tools = "all", {
    #[evaluation]
    async fn anthropic(cx: &Context, row: Row) -> Result<Score> {
        let agent = python("agents/litellm_agent.py").arg("anthropic/claude-haiku-4-5");
        score_calls(cx, row, agent).await
    }

    #[evaluation]
    async fn gemini(cx: &Context, row: Row) -> Result<Score> {
        score_calls(cx, row, python("agents/litellm_agent.py").arg("gemini/gemini-2.5-flash")).await
    }
});

#[evaluation(dataset = "claude.yaml", timeout = "3m", safe_tools = "all")]
async fn claude_agent_sdk(cx: &Context, row: Row) -> Result<Score> {
    score_calls(cx, row, python("agents/claude_agent.py")).await
}

#[evaluation(dataset = "namespaces.yaml", timeout = "3m", safe_tools = "all")]
async fn namespaces(cx: &Context, row: Row) -> Result<Score> {
    score_calls(cx, row, python("agents/openai_agents_namespaces_agent.py")).await
}

fn python(script: &str) -> Process {
    Process::new("python3").arg(script)
}

/// Runs `agent` where it can find no login, setting or key of the person who runs the suite.
async fn invoke_isolated(cx: &Context, row: &Row, agent: Process) -> Result<Trace> {
    let home = tempfile::tempdir()?;
    let agent = agent.env_clear().env("PATH", std::env::var("PATH")?).env("HOME", home.path());
    let agent = agent.env("DO_NOT_TRACK", "1").env("HF_HUB_OFFLINE", "1");
    Ok(cx.invoke(&agent, row.prompt()).await?)
}

async fn score_calls(cx: &Context, row: Row, agent: Process) -> Result<Score> {
    Ok(invoke_isolated(cx, &row, agent).await?.score_calls(row.expected()))
}

async fn evaluate(cx: &Context, row: Row, agent: Process) -> Result<Score> {
    let denied = row.get("denied").cloned();
    let is_denied =
        move |call: &ToolCall| denied.is_some() && call.arg("order_id") == denied.as_ref();
    cx.deny(DENIAL, is_denied.clone());
    let trace = invoke_isolated(cx, &row, agent).await?;

    let said = |role| {
        let messages = trace.messages().filter(move |message| message.role == role);
        messages.map(|message| message.text.trim())
    };
    assert_eq!(Vec::from_iter(said(Role::System)), [INSTRUCTIONS]);
    assert_eq!(Vec::from_iter(said(Role::User)), [row.prompt().as_str()]);
    assert_eq!(Vec::from_iter(said(Role::Assistant)), [trace.text().trim()]);
    assert!(trace.completed() && !trace.text().trim().is_empty());

    // The agent's client read the same words from the proxy as were traced.
    let printed = trace.attribute("stdout").and_then(|text| text.as_str()).unwrap_or_default();
    assert_eq!(printed.matches(trace.text().trim()).count(), 1, "it printed {printed:?}");

    for ToolUse { call, status, result, .. } in trace.tool_uses() {
        let (wanted, words) = match call.arg("order_id").and_then(|id| id.as_str()) {
            _ if is_denied(call) => (ToolStatus::Denied, DENIAL),
            Some("A-1041") => (ToolStatus::Ok, "shipped"),
            _ => (ToolStatus::Ok, "packing"),
        };
        assert_eq!(*status, wanted, "{call:?}");
        assert!(json!(result).to_string().contains(words), "{call:?} gave {result:?}");
    }
    Ok(trace.score_calls(row.expected()))
}

evalkit::main!();
