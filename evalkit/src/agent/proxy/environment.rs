//! The variables that send an agent's model calls to the proxy, and keep real keys from it.

use crate::support::env;
use crate::support::secrets::PLACEHOLDER;

/// Each with what its clients expect after the address.
const BASE_URLS: [(&str, &str); 8] = [
    ("OPENAI_BASE_URL", "/v1"),
    ("OPENAI_API_BASE", "/v1"),
    ("ANTHROPIC_BASE_URL", ""),
    ("ANTHROPIC_API_URL", ""),
    ("GOOGLE_GEMINI_BASE_URL", ""),
    ("OLLAMA_HOST", ""),
    ("OLLAMA_BASE_URL", ""),
    ("OLLAMA_API_BASE_URL", ""),
];

/// Clients refuse to start without these.
const KEYS: [&str; 5] = [
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "GOOGLE_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
];

/// With one of these, a client that ignores its base URL could pay for a call that nobody sees.
const OTHER_KEYS: [&str; 15] = [
    "AI_GATEWAY_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "DEEPSEEK_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OLLAMA_API_KEY",
    "OPENAI_ADMIN_KEY",
    "OPENROUTER_API_KEY",
    "TOGETHER_API_KEY",
    "XAI_API_KEY",
];

/// Each makes some client go past its base URL.
const CLEARED: [&str; 6] = [
    "GOOGLE_GENAI_USE_VERTEXAI",
    "GOOGLE_GENAI_USE_ENTERPRISE",
    "LANGSMITH_GATEWAY",
    "OPENAI_PROXY",
    "ANTHROPIC_PROXY",
    "OPENAI_WEBSOCKET_BASE_URL",
];

/// Traces would otherwise go to the frameworks' makers.
const NO_TRACING: [(&str, &str); 7] = [
    ("HF_HUB_DISABLE_TELEMETRY", "1"),
    ("OPENAI_AGENTS_DISABLE_TRACING", "1"),
    ("LANGSMITH_TRACING", "false"),
    ("LANGSMITH_TRACING_V2", "false"),
    ("LANGCHAIN_TRACING", "false"),
    ("LANGCHAIN_TRACING_V2", "false"),
    ("ANTHROPIC_OPEN_TELEMETRY", "false"),
];

/// A shorter value may stand in another variable by chance.
const SHORTEST_KEY: usize = 8;

/// Each variable that holds a key, with the key. `own_keys` are those that `evalkit.toml` names.
fn keys(own_keys: &[String]) -> impl Iterator<Item = (&str, String)> {
    let names = KEYS.into_iter().chain(OTHER_KEYS).chain(own_keys.iter().map(String::as_str));
    names.filter_map(|name| Some((name, env::get(name)?)))
}

/// An agent's argument or variable, with a placeholder for each provider's key.
pub(crate) fn without_keys(text: &str, own_keys: &[String]) -> String {
    let keys = keys(own_keys).filter(|(_, key)| key.len() >= SHORTEST_KEY);
    keys.fold(text.to_owned(), |text, (_, key)| text.replace(&key, PLACEHOLDER))
}

pub(super) fn variables(url: &str, own_keys: &[String]) -> Vec<(String, String)> {
    let secret: Vec<_> = keys(own_keys).collect();
    // An agent often has the same key under a name of its own.
    let is_secret = |name: &str, value: &str| {
        let holds = |key: &String| key.len() >= SHORTEST_KEY && value.contains(key);
        secret.iter().any(|(known, key)| name == *known || holds(key))
    };
    let inherited = std::env::vars_os().filter_map(|(name, value)| {
        name.into_string().ok().filter(|name| is_secret(name, &value.to_string_lossy()))
    });
    let keys = inherited.filter(|name| !KEYS.contains(&name.as_str())).chain(KEYS.map(Into::into));
    let mut variables: Vec<_> = keys.map(|name| (name, PLACEHOLDER.to_owned())).collect();

    let exempt = env::get("no_proxy").or_else(|| env::get("NO_PROXY"));
    let exempt = match exempt {
        Some(all) if all == "*" => all,
        Some(hosts) => format!("{hosts},127.0.0.1,localhost"),
        None => "127.0.0.1,localhost".to_owned(),
    };
    let others = BASE_URLS.map(|(name, path)| (name, format!("{url}{path}"))).into_iter();
    let others = others.chain(["NO_PROXY", "no_proxy"].map(|name| (name, exempt.clone())));
    let others = others.chain(CLEARED.map(|name| (name, String::new())));
    let others = others.chain(NO_TRACING.map(|(name, off)| (name, off.to_owned())));
    variables.extend(others.map(|(name, value)| (name.to_owned(), value)));
    variables
}
