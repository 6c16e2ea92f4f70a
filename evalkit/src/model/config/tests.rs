use std::fs;

use evalkit_providers::Usage;
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::support::time::parse_duration;

const FULL: &str = r#"version = 1
system_file = "system.txt"
repeats = 3
concurrency = 8
timeout = "1m30s"
retries = 0
judge_model = "gateway:big"

[settings]
temperature = 0
max_tokens = 64
stop = ["é"]

[providers.gateway]
protocol = "openai-chat"
base_url = "http://127.0.0.1:4000/v1"
extra_body = { provider = { order = ["a", "b"] } }

[prices."gateway:big"]
input = 2
output = 10
cached_input = 0.5
cache_write = 2.5
"#;

fn load(bytes: impl AsRef<[u8]>) -> Result<Config, Problem> {
    let root = TempDir::new().unwrap();
    fs::write(root.path().join(FILE_NAME), bytes).unwrap();
    fs::write(root.path().join("system.txt"), "\u{feff}Be\r\nbrief.\r\n").unwrap();
    Config::load(root.path())
}

fn mistake(text: &str) -> String {
    load(text).err().unwrap_or_else(|| panic!("accepted: {text}")).to_string()
}

/// The member's configuration, in a workspace whose root has `FULL` and then `more`.
fn of_member(workspace: &str, more: &str, own: Option<&str>) -> Result<Config, Problem> {
    let top = TempDir::new().unwrap();
    let member = top.path().join("crates/a");
    fs::create_dir_all(&member).unwrap();
    fs::write(top.path().join("Cargo.toml"), format!("[workspace]\n{workspace}")).unwrap();
    fs::write(top.path().join(FILE_NAME), format!("{FULL}{more}")).unwrap();
    fs::write(top.path().join("system.txt"), "The root's.").unwrap();
    fs::write(member.join("Cargo.toml"), "[package]\nname = 'a'").unwrap();
    own.into_iter().for_each(|own| fs::write(member.join(FILE_NAME), own).unwrap());
    Config::load(&member)
}

#[test]
fn a_member_inherits_each_key_that_it_does_not_set() {
    let own = "repeats = 5
        settings = { temperature = 1, stop = [] }
        providers.gateway = { concurrency = 2, extra_body = { provider = { sort = 'price' } } }";
    let config = of_member("members = ['crates/*']", "", Some(own)).unwrap();
    assert_eq!((config.repeats, config.concurrency), (Some(5), Some(8)));
    assert_eq!(config.system.as_deref(), Some("The root's."));
    let Settings { temperature, max_tokens, stop, .. } = &config.settings;
    assert_eq!((*temperature, *max_tokens, stop.len()), (Some(1.0), Some(64), 0));
    let gateway = &config.providers["gateway"];
    assert_eq!(gateway.extra_body["provider"], json!({"order": ["a", "b"], "sort": "price"}));
    assert!(gateway.base_url.is_some() && config.has_price("gateway:big"));
    assert_eq!(of_member("", "", None).unwrap().repeats, Some(3));
}

#[test]
fn a_package_that_is_excluded_or_declines_inherits_nothing() {
    assert_eq!(of_member("exclude = ['crates']", "", None).unwrap().repeats, None);
    assert_eq!(of_member("", "broken", Some("inherit = false")).unwrap().repeats, None);
}

#[test]
fn a_member_s_own_server_gets_none_of_the_root_s_keys() {
    let root = "[providers.p]
        protocol = 'ollama'
        base_url = 'http://127.0.0.1:1'
        api_key_env = 'A'
        headers_env = { b = 'B' }";
    let secrets = |own: &str| {
        of_member("", root, Some(&format!("[providers.p]\n{own}"))).unwrap().secret_variables()
    };
    assert_eq!(secrets("concurrency = 1"), ["A", "B"]);
    assert_eq!(secrets("api_key_command = ['c']"), ["B"]);
    assert_eq!(secrets("headers = { B = 'own' }"), ["A"]);
    assert!(secrets("base_url = 'http://127.0.0.1:2'").is_empty());
}

#[test]
fn the_root_s_paths_start_there_and_its_mistakes_name_its_file() {
    let root = "[providers.ollama]\napi_key_command = ['./token', 'a/b']";
    let config = of_member("", root, None).unwrap();
    let command = config.providers["ollama"].api_key_command.as_ref().unwrap();
    assert!(Path::new(&command[0]).is_absolute() && command[1] == "a/b");
    let mistake = of_member("", "inptu = 1", Some("")).err().unwrap().to_string();
    let (file, _) = mistake.split_once(":24: unknown key `inptu`").expect(&mistake);
    assert!(Path::new(file).is_absolute());
}

#[test]
fn without_a_file_nothing_is_set() {
    let config = Config::load(TempDir::new().unwrap().path()).unwrap();
    assert_eq!((config.settings, config.repeats), (Settings::default(), None));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [FULL.into(), windows.into_bytes(), utf16] {
        let config = load(bytes).unwrap();
        assert_eq!(config.system.as_deref(), Some("Be\nbrief."));
        assert_eq!(
            (config.repeats, config.concurrency, config.retries),
            (Some(3), Some(8), Some(0))
        );
        assert_eq!(config.timeout, Some(Duration::from_secs(90)));
        assert_eq!(config.judge_model.as_deref(), Some("gateway:big"));
        let settings = json!({"temperature": 0.0, "max_tokens": 64, "stop": ["é"]});
        assert_eq!(json!(config.settings), settings);
        let extra = json!({"provider": {"order": ["a", "b"]}});
        assert_eq!(json!(config.providers["gateway"].extra_body), extra);
    }
}

#[test]
fn a_misspelt_or_misplaced_key_is_refused_with_its_line_and_a_hint() {
    for (text, line, key, hint) in [
        ("\nrepeat = 3", 2, "repeat", "did you mean `repeats`?"),
        ("[settings]\ntemprature = 0", 2, "temprature", "did you mean `temperature`?"),
        (
            "[providers.a]\nprotocol = 'ollama'\nbaseurl = ''",
            3,
            "baseurl",
            "did you mean `base_url`?",
        ),
        ("[prices.'a:b']\ninput = 1\nouput = 2", 3, "ouput", "did you mean `output`?"),
        ("[provider.a]", 1, "provider", "did you mean `providers`?"),
        ("temperature = 0", 1, "temperature", "it belongs under `[settings]`"),
        ("[settings]\nrepeats = 2", 2, "repeats", "it belongs at the top, above the first table"),
        ("model = 'a:b'", 1, "model", "name the model with `--model` or EVALKIT_MODEL"),
    ] {
        assert_eq!(
            mistake(text),
            format!("evalkit.toml:{line}: unknown key `{key}`\n  hint: {hint}")
        );
    }
}

#[test]
fn a_bad_value_is_refused_at_its_line() {
    for (text, words) in [
        ("\nrepeats = 0", "expected a whole number from 1, found 0"),
        ("\ntimeout = 30", "expected a duration in quotes"),
        ("\njudge_model = 'big'", "`big` is not of the form PROVIDER:NAME"),
        ("\nsystem_file = 'gone.txt'", "`system_file`: gone.txt: cannot be read"),
        ("[settings]\ntemperature = nan", "expected a number from 0"),
        ("[settings]\ntop_p = 90", "expected a number from 0 to 1"),
        ("[providers.a]\nprotocol = 'antropic'", "did you mean `anthropic`?"),
        ("[providers.ollama]\nbase_url = 'localhost:11434'", "not an http or https URL"),
        ("\n[providers.a]\nconcurrency = 1", "provider `a` has no protocol"),
        ("\n[providers.'a:b']\nprotocol = 'ollama'", "a provider's name may hold"),
        ("[prices.'a:b']\ninput = -1\noutput = 1", "expected a number from 0"),
        ("\n[prices.'a:b']\ninput = 1", "missing field `output`"),
        ("\n[prices.big]\ninput = 1\noutput = 1", "PROVIDER:NAME"),
        ("\nrepeats =\u{a0}2", "hint: this line holds a no-break"),
        ("\ntimeout = “30s”", "hint: this line holds a curly quote"),
        ("repeats = 1\nrepeats = 2", "duplicate key"),
    ] {
        let message = mistake(text);
        assert!(message.starts_with("evalkit.toml:2: ") && message.contains(words), "{message}");
    }
}

#[test]
fn a_newer_version_is_refused_before_its_unknown_keys() {
    assert_eq!(
        mistake("novelty = true\nversion = 2"),
        "evalkit.toml:2: this file is version 2, and this evalkit reads version 1\n  hint: upgrade evalkit"
    );
}

#[test]
fn a_key_pasted_into_the_file_is_never_repeated() {
    for line in [
        "api_key = 'sk-madeup'",
        "api_key_env = 'sk-madeup'",
        "api_key_env = 'gsk_madeup0123456789abcdefgh'",
        "api_key_env = sk-madeup",
        "headers = 'authorization: sk-madeup'",
        "headers_env = { authorization = 'Bearer sk-madeup' }",
        "base_url = 'me:sk-madeup@host'",
    ] {
        let message = mistake(&format!("[providers.openai]\n{line}"));
        assert!(
            message.starts_with("evalkit.toml:2: ") && !message.contains("madeup"),
            "{message}"
        );
    }
}

#[test]
fn durations_need_a_unit_and_must_be_positive() {
    for (text, milliseconds) in [
        ("500ms", 500),
        (" 30 s", 30_000),
        ("1.5m", 90_000),
        ("1h 1s", 3_601_000),
        ("0.5sec", 500),
        ("1m30s", 90_000),
        ("PT15M", 900_000),
        ("1d", 86_400_000),
        ("2 hours", 7_200_000),
    ] {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(milliseconds)));
    }
    for text in
        ["", "30", "s", "0s", "-1s", "1e3s", "1.2.3s", "1m30", "3 months", "99999999999h", "３s"]
    {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn a_file_keeps_every_duration_of_its_first_version() {
    for (text, ms) in
        [(".5sec", 500), ("2.s", 2000), ("1s 1.5min 1s", 92_000), ("0.5d", 43_200_000)]
    {
        let config = load(format!("timeout = '{text}'")).unwrap();
        assert_eq!(config.timeout, Some(Duration::from_millis(ms)));
    }
    assert!(mistake("timeout = '1.2.3s'").contains("`1.2.3s` is not a duration"));
}

#[test]
fn each_kind_of_token_has_its_price_and_uncounted_tokens_have_none() {
    let price = load(FULL).unwrap().prices["gateway:big"];
    let mut usage = Usage::new(4_000_000, 1_000_000);
    (usage.cached_tokens, usage.cache_write_tokens) = (2_000_000, 1_000_000);
    usage.reasoning_tokens = 500_000;
    assert_eq!(price.cost(&usage), Some(2.0 + 2.0 * 0.5 + 2.5 + 10.0));
    assert_eq!(price.cost(&Usage::default()), None);
}

#[test]
fn a_forgotten_base_url_sends_no_key_or_prompt_to_the_protocols_vendor() {
    let chat =
        |name: &str, more: &str| format!("[providers.{name}]\nprotocol = 'openai-chat'\n{more}");
    for (name, more) in
        [("groq", "api_key_env = 'KEY'"), ("azure", "headers_env.api-key = 'KEY'"), ("ollama", "")]
    {
        let expected = format!("evalkit.toml:1: provider `{name}` has no base URL");
        assert!(mistake(&chat(name, more)).starts_with(&expected), "{name}");
    }
    assert!(load(chat("openai", "api_key_env = 'KEY'")).is_ok());
    assert!(load(chat("slower", "requests_per_minute = 1")).is_ok());
}
