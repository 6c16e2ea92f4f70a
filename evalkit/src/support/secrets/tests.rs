//! The process knows one set of secrets, so each test invents its own.

use serde_json::json;

use super::*;
use crate::support::text::excerpt;

fn values(secrets: Vec<recognise::Secret>) -> Vec<String> {
    crate::support::distinct(secrets.into_iter().map(|secret| secret.value))
}

#[test]
fn a_secret_is_known_by_its_name_and_its_look() {
    for (name, value, secret) in [
        ("GITHUB_TOKEN", "invented-1234", "invented-1234"),
        ("PGPASSWORD", "correct-horse-battery", "correct-horse-battery"),
        ("API_KEY_PROD", "qZxWvKpL", "qZxWvKpL"),
        ("STRIPE_KEY", "invented_4eC39Hq", "invented_4eC39Hq"),
        ("clientSecret", "p@ss w0rd!", "p@ss w0rd!"),
        ("Authorization", "Bearer invented-1234", "invented-1234"),
        ("DATABASE_URL", "postgres://app:invented-1234@db/shop", "invented-1234"),
        ("DATABASE_URL", "postgres://app:invented-1234@db/shop?user=me@db", "invented-1234"),
        ("PACKAGE", "git+https://me:invented-1234@git.invalid/tools.git@v1", "invented-1234"),
        ("HTTPS_PROXY", "http://me:invented/1234@proxy.invalid:3128", "invented/1234"),
        ("CHAT_WEBHOOK_URL", "https://chat.invalid/T0/invented12345678", "invented12345678"),
        ("MYSQL_DSN", "app:invented-1234@tcp(db:3306)/shop", "invented-1234"),
        ("START", "psql 'postgres://app:invented;1234@db/shop' -f a.sql", "invented;1234"),
        ("SEARCH", "https://s.invalid/?password=inv#ented-1234&q=1", "inv#ented-1234"),
        ("CONNECTION", "Server=db;Password=invented-1234;", "invented-1234"),
        ("SEARCH", "https://s.invalid/?q=weather-in-oslo-1&key=invented-1", "invented-1"),
        ("ALERTS", "https://hooks.invalid/services/invented12345678", "invented12345678"),
        ("ACCOUNT", r#"{"project": "shop-12345678", "private_key": "invented-1"}"#, "invented-1"),
    ] {
        assert_eq!(values(recognise::in_pair(name, value)), [secret], "{name}");
    }
}

#[test]
fn a_password_in_a_url_is_known_whatever_was_left_unescaped() {
    let starts = ["", "invented", "1234", "$in", "in{v", "in[v", "in@v", "in:v"];
    for start in starts {
        for unescaped in ['/', '?', '#', ';', '\'', '"', ' ', ',', '&', '=', '\\'] {
            for after in ["db", "db:5432/shop", "db/shop?user=me@db"] {
                let password = format!("{start}{unescaped}invented-1234");
                let url = format!("postgres://app:{password}@{after}");
                let found = values(recognise::in_pair("DATABASE_URL", &url));
                assert!(found.iter().any(|secret| secret == password.trim()), "{url}: {found:?}");
            }
        }
    }
}

#[test]
fn ordinary_values_are_no_secrets() {
    let folder = std::env::temp_dir();
    for (name, value) in [
        ("PATH", "/usr/local/bin:/usr/bin"),
        ("PWD", folder.to_str().unwrap()),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("TOKENIZER", "granite-4-350m-base"),
        ("MAX_TOKENS", "100000000"),
        ("OPENAI_API_KEY", "ollama"),
        ("DB_PASSWORD", "postgres"),
        ("SECRET_MODE", "development-2"),
        ("API_TOKEN", "Development"),
        ("API_KEY", PLACEHOLDER),
        ("SORT_KEY", "created_at_2024"),
        ("ROUTING_KEY", "get_weather"),
        ("KEYBOARD", "us-international-2"),
        ("GIT_AUTHOR_NAME", "Invented Author 1"),
        ("TOKEN_FILE", "/run/secrets/token-1"),
        ("AUTH_SERVER", "https://login.invalid/oauth2/v2.0"),
        ("next_page_token", "invented-1234"),
        ("PROFILE", "https://social.invalid:8443/users/@invented-1234"),
        ("PROFILE", "http://[::1]/users/@invented-1234"),
        ("SERVICE", "http://127.0.0.1:{port}/chat?from=me@shop.invalid"),
        ("SERVICE", "http://localhost:${PORT}/packages/@shop/tools"),
        ("PACKAGE", "git+https://git.invalid:8443/shop/tools.git@v1.2.3"),
        ("PACKAGE", "git+ssh://git@git.invalid:shop/tools2.git@v1.2.3"),
        ("DATABASE_URL", "postgres://db:5432/shop2024?user=me@db"),
        ("IMAGE", "docker://registry.invalid:5000/shop/app@sha256:1f3c9a"),
        ("CA_BUNDLE", "-----BEGIN CERTIFICATE-----\ninvented12345678\n-----END CERTIFICATE-----"),
    ] {
        assert!(recognise::in_pair(name, value).is_empty(), "{name}");
    }
}

#[test]
fn a_private_key_is_redacted_whole_and_line_by_line_whatever_its_name() {
    let lines = ["InventedKeyLine1AAAAAAAAAAAAAAAA", "InventedKeyLine2BBBB/BBB+BBBBBB="];
    let key =
        format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----", lines.join("\n"));
    learn_named("SIGNER", &format!("{key}\n"));
    assert_eq!(redact(&format!("it is {key}.")), "it is [hidden:SIGNER].");
    for changed in [key.replace('\n', "\r\n  "), key.replace('\n', ""), json!(key).to_string()] {
        assert!(!redact(&changed).contains("InventedKey"), "{changed}");
    }
}

#[test]
fn a_command_s_secrets_are_found_in_each_way_of_passing_them() {
    let found = |words: &[&str]| {
        values(recognise::in_arguments(&Vec::from_iter(words.iter().map(|&word| word.into()))))
    };
    for words in [
        &["--api-key", "invented-1234"][..],
        &["--token=invented-1234"],
        &["API_KEY=invented-1234", "python"],
        &["-c", "python agent.py --api-key 'invented-1234'"],
        &["-H", "Authorization: Bearer invented-1234"],
        &["--server=https://me:invented-1234@shop.invalid"],
    ] {
        assert_eq!(found(words), ["invented-1234"], "{words:?}");
    }
    let ordinary = ["--max-tokens", "12345678", "--token", "$GITHUB_TOKEN", "--api-key", "none"];
    assert!(found(&ordinary).is_empty());
}

#[test]
fn a_secret_is_redacted_in_urls_and_in_nested_json_and_a_line_keeps_its_identifiers() {
    learn_key("ODD", "in\"vented/a+1");
    let nested = json!({"key": "in\"vented/a+1"}).to_string();
    let line = json!({"row": "in\"vented/a+1", "data": {"in\"vented/a+1": [nested, "?k=in%22vented%2Fa%2B1"]}});
    let redacted: Value = serde_json::from_slice(&redact_line(line.to_string().into())).unwrap();
    let data = json!({"[hidden:ODD]": [r#"{"key":"[hidden:ODD]"}"#, "?k=[hidden:ODD.in-url]"]});
    assert_eq!(redacted, json!({"row": "in\"vented/a+1", "data": data}));
}

#[test]
fn a_secret_number_is_redacted_in_any_field_and_form_and_comes_back_as_a_number() {
    learn_key("PIN", "739146280517");
    learn_key("SIM", "89014103211118510721");
    learn_fields("", &json!({"access_token": 739146280599_u64, "max_tokens": 100000000000_u64}));
    let parse = |json: &str| evalkit_providers::long_integer::parse(json).unwrap();
    let line = parse(
        r#"{"settings": {"seed": 739146280517},
            "data": [-739146280517, 739146280517.0, 89014103211118510721, 739146280599, 100000000000]}"#,
    );
    let mut stored: Value = serde_json::from_slice(&redact_line(line.to_string().into())).unwrap();
    let data = json!([
        "-[hidden:PIN.number]",
        "[hidden:PIN.number].0",
        "[hidden:SIM.number]",
        "[hidden:access_token.number]",
        100000000000_u64
    ]);
    assert_eq!(stored, json!({"settings": {"seed": "[hidden:PIN.number]"}, "data": data}));

    let settings: StoredSettings = serde_json::from_value(stored["settings"].clone()).unwrap();
    assert_eq!(json!(settings), stored["settings"]);
    let this_run = |marker: &str| match marker {
        "[hidden:PIN]" => Some("7".to_owned()),
        _ => marker.strip_suffix("SIM]").map(|_| "99014103211118510722".to_owned()),
    };
    numbers::fill(&mut stored, &this_run);
    let filled = r#"[-7, 7.0, 99014103211118510722, "[hidden:access_token.number]", 100000000000]"#;
    assert_eq!(stored["data"], parse(filled));
}

#[test]
fn a_secret_is_redacted_however_a_url_escapes_it() {
    learn_key("PHRASE", "in vented!@/é9");
    for (spelt, marker) in [
        ("in%20vented%21%40%2F%C3%A99", "[hidden:PHRASE.in-url]"),
        ("in+vented%21%40%2F%C3%A99", "[hidden:PHRASE.in-url]"),
        ("in%20vented!%40%2f%c3%a99", "[hidden:PHRASE.in-url]"),
        ("in%2Bvented%2521%2540%252F%25C3%25A99", "[hidden:PHRASE.in-url]"),
        ("in%2520vented%2521%2540%252F%25C3%25A99", "[hidden:PHRASE.in-url.in-url]"),
        ("in vented!@/é9", "[hidden:PHRASE]"),
    ] {
        let line =
            |password: &str| json!({"result": format!("a%20b?k={password}&n=5%")}).to_string();
        assert_eq!(redact_line(line(spelt).into()), line(marker).as_bytes(), "{spelt}");
    }
}

#[test]
fn a_secret_is_redacted_where_another_language_quotes_it() {
    learn_key("QUOTED", "ä'b\"c&invented77");
    for spelt in [
        r#"ä'b"c&amp;invented77"#,
        r#"ä\'b"c&invented77"#,
        r#"ä''b"c&invented77"#,
        r#"ä'\''b"c&invented77"#,
        r#"ä'"'"'b"c&invented77"#,
        "%5Cu00e4%27b%5C%22c%26invented77",
    ] {
        let line = redact_line(json!({"result": format!("({spelt})")}).to_string().into());
        let line = String::from_utf8(line).unwrap();
        assert!(
            line.starts_with(r#"{"result":"([hidden:QUOTED"#) && !line.contains("77"),
            "{line}"
        );
    }
}

#[test]
fn a_secret_in_json_within_json_comes_back_as_deeply_escaped_as_it_was() {
    let secret = "in\"vented\\42deep";
    learn_key("DEEP", secret);
    let lookup = |marker: &str| (marker == "[hidden:DEEP]").then(|| secret.to_owned());
    let mut json = secret.to_owned();
    for _ in 0..4 {
        json = json!({"body": json}).to_string();
        for text in [json.clone(), format!("Got {json}")] {
            let line = redact_line(json!({"result": text}).to_string().into());
            let stored: Value = serde_json::from_slice(&line).unwrap();
            let redacted = stored["result"].as_str().unwrap();
            assert!(!redacted.contains("42deep"), "{redacted}");
            assert_eq!(marker::fill(redacted, &lookup), text);
        }
    }
}

#[test]
fn a_secret_is_redacted_however_json_escapes_it() {
    learn_key("ESCAPED", "é/in&vented\"7😀");
    for spelt in [
        r#"\u00e9/in&vented\"7\ud83d\ude00"#,
        r#"é/in\u0026vented\"7😀"#,
        r#"\u00E9\/in\u0026vented\u00227\uD83D\uDE00"#,
    ] {
        let result =
            |password: &str| format!(r#"{{"city":"K\u00f6ln","pw":"{password}","n":"\u00e9"}}"#);
        assert_eq!(redact(&result(spelt)), result("[hidden:ESCAPED]"));
        let line = redact_line(json!({"result": result(spelt)}).to_string().into());
        assert_eq!(line, json!({"result": result("[hidden:ESCAPED]")}).to_string().as_bytes());
    }
    let ordinary = r"C:\users \u00e9\/ \ud83d \u12";
    assert_eq!(redact(ordinary), ordinary);
}

#[test]
fn no_part_is_left_of_secrets_that_overlap_and_a_short_password_goes_only_from_its_url() {
    learn_key("A", "overlap-11-22");
    learn_key("B", "11-22-overlap");
    assert_eq!(redact("(overlap-11-22-overlap)"), "([hidden:A])");
    learn_named("DATABASE", "postgres://app:walnut@db/shop");
    assert_eq!(redact("a walnut at app:walnut@db"), "a walnut at app:[hidden:password]@db");
}

#[test]
fn no_cut_leaves_part_of_a_secret() {
    let key = "invented-QQQQQQQQ-1";
    learn_key("CUT", key);
    assert_eq!(excerpt(&format!("with {key} and more"), 20), "with [hidden:CUT] a…");
    for inside in 1..key.len() {
        let mut tail = Tail::default();
        let output = format!("start {key}{}", ".".repeat((64 << 10) - inside));
        output.as_bytes().chunks(8 << 10).for_each(|chunk| tail.push(chunk));
        assert_eq!(tail.text().trim_matches('.'), "", "{inside}");
    }
}

#[test]
fn a_marker_stands_for_one_word_or_none_and_for_no_edit_beside_it() {
    let then = json!("Use [hidden:T], at /a?key=[hidden:key]&v=1 now.");
    for now in ["Use abc, at /a?key=x/y&v=1 now.", "Use , at /a?key=&v=1 now."] {
        assert!(fits(&then, &json!(now)), "{now}");
    }
    for now in [
        "Use abc never, at /a?key=x&v=1 now.",
        "Use abc, at /a?key=x&v=2 now.",
        "Use abc, at /a?key=x&w=2&v=1 now.",
        "Drop abc, at /a?key=x&v=1 now.",
    ] {
        assert!(!fits(&then, &json!(now)), "{now}");
    }
    let then = json!({"auth": {"token": "[hidden:token]"}, "n": 1});
    assert!(
        fits(&then, &json!({"n": 1})) && fits(&then, &json!({"auth": {"token": null}, "n": 1}))
    );
    assert!(!fits(&then, &json!({})));
}

#[test]
fn a_marker_is_found_after_a_date_that_has_changed_and_an_answer_gets_this_run_s_value() {
    let (mut bindings, mut now) = (Bindings::default(), json!("On 2 May. Token: dummy."));
    bindings.align(&json!("On 30 April. Token: [hidden:T]."), &mut now);
    assert_eq!(now, "On 2 May. Token: [hidden:T].");
    let mut answer = json!({"token": "[hidden:T]", "other": "[hidden:U]"});
    bindings.apply(&mut answer);
    assert_eq!(answer, json!({"token": "dummy", "other": "[hidden:U]"}));
}
