//! The variables that send an agent's model calls to the proxy, and keep real keys from it.

use crate::support::env;
use crate::support::secrets::{self, PLACEHOLDER};

/// The variables that set a base URL, each with the path that its clients expect after the address.
const BASE_URLS: &[(&str, &str)] = &[
    ("OPENAI_BASE_URL", "/v1"),
    ("OPENAI_API_BASE", "/v1"),
    ("CODEX_OSS_BASE_URL", "/v1"),
    ("ANTHROPIC_BASE_URL", ""),
    ("ANTHROPIC_API_BASE", ""),
    ("ANTHROPIC_API_URL", ""),
    ("GOOGLE_GEMINI_BASE_URL", ""),
    ("GEMINI_API_BASE", "/v1beta"),
    ("OLLAMA_HOST", ""),
    ("OLLAMA_API_BASE", ""),
    ("OLLAMA_BASE_URL", ""),
    ("OLLAMA_API_BASE_URL", ""),
];

/// Clients refuse to start without these, or use a login that they have stored.
const KEYS: &[&str] = &[
    "OPENAI_API_KEY",
    "CODEX_API_KEY",
    "ANTHROPIC_API_KEY",
    "GOOGLE_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
];

/// With one of these, a client that ignores its base URL could pay for a call that nobody sees.
const OTHER_KEYS: &[&str] = &[
    "AI_GATEWAY_API_KEY",
    "ANTHROPIC_ADMIN_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_AWS_API_KEY",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "CLAUDE_CODE_OAUTH_REFRESH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CODEX_ACCESS_TOKEN",
    "DEEPSEEK_API_KEY",
    "GOOGLE_GENAI_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OLLAMA_API_KEY",
    "OPENAI_ADMIN_KEY",
    "OPENAI_LIKE_API_KEY",
    "OPENROUTER_API_KEY",
    "PALM_API_KEY",
    "TOGETHER_API_KEY",
    "XAI_API_KEY",
];

/// Each makes some client go past its base URL, or misread it.
const CLEARED: &[&str] = &[
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_GATEWAY",
    "CLAUDE_CODE_USE_GATEWAY_AUTH",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
    "GOOGLE_GENAI_USE_VERTEXAI",
    "GOOGLE_GENAI_USE_ENTERPRISE",
    "LANGSMITH_GATEWAY",
    "LITELLM_ANTHROPIC_DISABLE_URL_SUFFIX",
    "OPENAI_PROXY",
    "ANTHROPIC_PROXY",
    "ANTHROPIC_UNIX_SOCKET",
    "OPENAI_WEBSOCKET_BASE_URL",
];

/// Frameworks would otherwise send traces to their makers, and fetch updates and catalogues from them.
const NO_TELEMETRY: &[(&str, &str)] = &[
    ("HF_HUB_DISABLE_TELEMETRY", "1"),
    ("OPENAI_AGENTS_DISABLE_TRACING", "1"),
    ("LANGSMITH_TRACING", "false"),
    ("LANGSMITH_TRACING_V2", "false"),
    ("LANGCHAIN_TRACING", "false"),
    ("LANGCHAIN_TRACING_V2", "false"),
    ("ANTHROPIC_OPEN_TELEMETRY", "false"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
    ("LITELLM_TELEMETRY_DISABLED", "true"),
    ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
    ("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True"),
];

/// A shorter value may stand in another variable by chance.
const SHORTEST_KEY: usize = 8;

/// Each variable that holds a key, with the key.
fn keys() -> impl Iterator<Item = (String, String)> {
    let usual = KEYS.iter().chain(OTHER_KEYS).map(|name| (*name).to_owned());
    let names = usual.chain(secrets::provider_variables());
    names.filter_map(|name| env::get(&name).map(|key| (name, key)))
}

/// An agent's argument or variable, with a placeholder for each provider's key.
pub(crate) fn without_keys(text: &str) -> String {
    let keys = keys().filter(|(_, key)| key.len() >= SHORTEST_KEY);
    keys.fold(text.to_owned(), |text, (_, key)| text.replace(&key, PLACEHOLDER))
}

/// All that a client's environment needs. An empty value means "unset".
pub(in crate::agent) fn variables(url: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    let mut set = |name: &str, value: &str| variables.push((name.to_owned(), value.to_owned()));
    holders_of_keys().iter().for_each(|name| set(name, PLACEHOLDER));
    BASE_URLS.iter().for_each(|(name, path)| set(name, &format!("{url}{path}")));
    let exempt = hosts_to_reach_directly();
    ["NO_PROXY", "no_proxy"].iter().for_each(|name| set(name, &exempt));
    CLEARED.iter().for_each(|name| set(name, ""));
    NO_TELEMETRY.iter().for_each(|(name, off)| set(name, off));
    variables
}

/// The variables that a client needs a key in, and each other one that holds a key.
fn holders_of_keys() -> Vec<String> {
    let secret: Vec<_> = keys().collect();
    // An agent often has the same key under a name of its own.
    let is_secret = |name: &str, value: &str| {
        let holds = |key: &String| key.len() >= SHORTEST_KEY && value.contains(key);
        secret.iter().any(|(known, key)| name == known || holds(key))
    };
    let inherited = std::env::vars_os().filter_map(|(name, value)| {
        name.into_string().ok().filter(|name| is_secret(name, &value.to_string_lossy()))
    });
    let needed = KEYS.iter().map(|name| (*name).to_owned());
    inherited.filter(|name| !KEYS.contains(&name.as_str())).chain(needed).collect()
}

/// A company's HTTP proxy cannot reach this machine's loopback.
fn hosts_to_reach_directly() -> String {
    match env::get("no_proxy").or_else(|| env::get("NO_PROXY")) {
        Some(all) if all == "*" => all,
        Some(hosts) => format!("{hosts},127.0.0.1,localhost"),
        None => "127.0.0.1,localhost".to_owned(),
    }
}
