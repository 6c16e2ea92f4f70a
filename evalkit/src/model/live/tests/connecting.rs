use super::*;

const GATEWAY: &str =
    "[providers.gate]\nprotocol = 'openai-chat'\nbase_url = 'http://127.0.0.1/v1'\n";

fn refusal(toml: &str, name: &str) -> String {
    models(toml, options(), &[]).connect(name).err().unwrap().to_string()
}

#[test]
fn a_name_needs_both_parts_and_may_hold_more_colons() {
    assert!(check_name("ollama:org/llama3.2:3b").is_ok());
    for name in ["llama", "ollama:", ":llama", "ollama: llama", "a/b:c", "a:b\n"] {
        assert!(check_name(name).is_err(), "{name}");
    }
}

#[test]
fn an_unknown_provider_is_refused_with_the_nearest_name_or_with_all() {
    assert_eq!(refusal("", "olama:m"), "unknown provider `olama`\n  hint: did you mean `ollama`?");
    assert!(
        refusal(GATEWAY, "zzz:m").contains("use one of anthropic, gate, gemini, ollama, openai")
    );
}

#[test]
fn a_missing_variable_is_named_even_for_a_fallback() {
    assert!(refusal("", "anthropic:m").contains("ANTHROPIC_API_KEY is not set"));
    for (line, words) in [
        ("api_key_env = 'GATE_KEY'", "provider `gate`: GATE_KEY is not set"),
        ("headers_env = { x-team = 'TEAM' }", "provider `gate`: TEAM is not set"),
        (
            "fallbacks = ['openai']",
            "a fallback of `gate`: provider `openai`: no key: OPENAI_API_KEY",
        ),
    ] {
        let message = refusal(&format!("{GATEWAY}{line}"), "gate:m");
        assert!(message.starts_with(words), "{message}");
    }
}

#[test]
fn openai_means_responses_unless_its_base_url_points_elsewhere() {
    let protocol = |name, variables| {
        models("", options(), variables).connect(name).unwrap().identity()["protocol"].clone()
    };
    let elsewhere = &[("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1")];
    assert_eq!(protocol("openai:m", elsewhere), "openai-chat");
    assert_eq!(protocol("openai-responses:m", elsewhere), "openai-responses");
    let own = &[("OPENAI_BASE_URL", "http://eu.api.openai.com/v1"), ("OPENAI_API_KEY", "k")];
    assert_eq!(protocol("openai:m", own), "openai-responses");
}

#[test]
fn ollama_gets_two_requests_at_once_unless_told_otherwise() {
    let slots = |toml: &str, provider, concurrency_is_explicit| {
        let models = models(toml, ModelOptions { concurrency_is_explicit, ..options() }, &[]);
        let service = models.service(provider).unwrap();
        std::iter::from_fn(|| service.limiter.free_slot()).collect::<Vec<_>>().len()
    };
    assert_eq!(slots("", "ollama", false), 2);
    assert_eq!(slots("", "ollama", true), 64);
    assert_eq!(slots("providers.ollama.concurrency = 4", "ollama", false), 4);
    assert_eq!(slots(GATEWAY, "gate", false), 64);
    assert_eq!(slots(&GATEWAY.replace("1/v1", "1:11434/v1"), "gate", false), 2);
    assert_eq!(slots(&format!("{GATEWAY}concurrency = 5"), "gate", true), 5);
}

#[test]
fn the_identity_follows_what_routes_a_request_and_not_keys_or_ports() {
    let identity = |toml: String| {
        models(&toml, options(), &[("KEY", "k")]).connect("gate:m").unwrap().identity()
    };
    let with = |line| identity(format!("{GATEWAY}{line}"));
    assert_ne!(with("headers.x-route = 'eu'"), with("headers.x-route = 'us'"));
    assert_ne!(with("extra_body.top_k = 1"), with(""));
    assert_eq!(with("headers.authorization = 'Bearer k'\napi_key_env = 'KEY'"), with(""));
    assert_eq!(identity(GATEWAY.replace("1/v1", "1:9/v1")), with(""));
}

#[test]
fn a_model_is_priced_only_if_whoever_may_answer_is() {
    let is_priced = |rest: &str| {
        models(&format!("{GATEWAY}{rest}"), options(), &[]).connect("gate:m").unwrap().is_priced()
    };
    let price = "\n[prices.'gate:*']\ninput = 1\noutput = 1";
    assert!(is_priced(price) && is_priced("reports_cost = true"));
    assert!(!is_priced("") && !is_priced(&format!("fallbacks = ['ollama']{price}")));
}
