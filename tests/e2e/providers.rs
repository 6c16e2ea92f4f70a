//! Providers, their configuration and their failures, as a run meets them. Every reply is scripted.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
#[cfg(target_os = "linux")]
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

const KEY: &str = "made-up-key-0123456789";
/// The example of RFC 7617.
#[cfg(target_os = "linux")]
const ALADDIN: &str = "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==";

fn provider(name: &str, url: &str, more: &str) -> String {
    format!("[providers.{name}]\nprotocol = 'openai-chat'\nbase_url = '{url}/v1'\n{more}\n")
}

fn configured(toml: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("evalkit.toml", toml);
    sandbox
}

fn run_with(sandbox: &Sandbox, args: &str, variables: &[(&str, &str)]) -> Outcome {
    Outcome::of(sandbox.suite_command(args).envs(variables.iter().copied()))
}

fn column(sandbox: &Sandbox, pointer: &str) -> Vec<Value> {
    sandbox.trials().iter().map(|trial| trial.pointer(pointer).cloned().into()).collect()
}

/// A server that says "yes" through whatever `wrap` makes of a connection. It gives its address,
/// and the text of each request, headers included.
fn wiretap<S: Read + Write>(
    wrap: impl Fn(TcpStream) -> S + Send + 'static,
) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (sender, requests) = mpsc::channel();
    let answer = move |stream: S| -> io::Result<()> {
        let (mut stream, mut request) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut request)? > 2 {}
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
        let length = length.map_or(0, |length| length.parse().unwrap());
        stream.by_ref().take(length).read_to_string(&mut request)?;
        let _ = sender.send(request);
        let body = Answer::text("yes").body.to_string();
        let head =
            format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}", body.len());
        stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
        stream.get_mut().flush()
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|tcp| drop(answer(wrap(tcp)))));
    (address, requests)
}

#[test]
fn all_that_the_configuration_sets_reaches_the_server() {
    let (address, requests) = wiretap(|tcp| tcp);
    let more = "api_key_env = 'GATE_KEY'\nheaders.x-route = 'eu'\nheaders_env.x-team = 'TEAM'\n\
                extra_body.top_k = 3";
    let gate = provider("gate", &format!("http://{address}"), more);
    let sandbox = configured(format!("system_file = 's.txt'\nsettings.temperature = 0.5\n{gate}"));
    sandbox.write("s.txt", "Be brief.\n");
    run_with(&sandbox, "providers::once --model gate:m", &[("GATE_KEY", KEY), ("TEAM", "blue")])
        .exits(0);

    let request = requests.try_recv().unwrap();
    let (head, body) = request.split_once("\r\n\r\n").unwrap();
    for header in [&format!("authorization: Bearer {KEY}"), "x-route: eu", "x-team: blue"] {
        assert!(head.contains(header), "{head}");
    }
    let messages =
        json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]);
    let expected = json!({"model": "m", "messages": messages, "temperature": 0.5, "top_k": 3});
    assert_eq!(serde_json::from_str::<Value>(body).unwrap(), expected);
}

#[test]
fn a_vendors_key_goes_to_the_vendors_base_url_and_not_to_a_named_server() {
    let (address, requests) = wiretap(|tcp| tcp);
    let url = format!("http://{address}");
    let sandbox = configured(provider("gate", &url, ""));
    for (model, has_key) in [("openai:m", true), ("gate:m", false)] {
        let variables = [("OPENAI_API_KEY", KEY), ("OPENAI_BASE_URL", &url)];
        run_with(&sandbox, &format!("providers::once --model {model}"), &variables).exits(0);
        assert_eq!(requests.try_recv().unwrap().contains(KEY), has_key, "{model}");
    }
}

/// Answers a connection with the certificate of `tests/fixtures/tls`.
#[cfg(target_os = "linux")]
fn secured(tcp: TcpStream) -> impl Read + Write {
    use rustls::{ServerConfig, ServerConnection, StreamOwned};
    let certificate = include_bytes!("../fixtures/tls/certificate.der").to_vec();
    let key = include_bytes!("../fixtures/tls/key.der").to_vec();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let tls = tls.unwrap().with_no_client_auth();
    let tls =
        Arc::new(tls.with_single_cert(vec![certificate.into()], key.try_into().unwrap()).unwrap());
    StreamOwned::new(ServerConnection::new(tls).unwrap(), tcp)
}

// Elsewhere the system's roots cannot be replaced through a variable.
#[cfg(target_os = "linux")]
#[test]
fn https_works_with_a_certificate_that_the_system_trusts_and_with_no_other() {
    let (address, requests) = wiretap(secured);
    let sandbox = configured(provider("safe", &format!("https://{address}"), ""));
    let args = "providers::once --model safe:m --retries 0";

    let untrusted = sandbox.suite(args);
    assert_ne!(untrusted.says("certificate").code, Some(0));
    assert!(requests.try_recv().is_err());

    sandbox.write("roots.pem", include_bytes!("../fixtures/tls/authority.pem"));
    run_with(&sandbox, args, &[("SSL_CERT_FILE", "roots.pem")]).exits(0);
    assert!(requests.try_recv().unwrap().starts_with("POST /v1/chat/completions"));
}

#[cfg(target_os = "linux")]
#[test]
fn https_goes_through_a_proxy_s_tunnel_and_the_server_s_name_is_still_checked() {
    let (sender, tunnels) = mpsc::channel();
    let (proxy, requests) = wiretap(move |mut tcp| {
        let (mut reader, mut head) = (BufReader::new(&tcp), String::new());
        while reader.read_line(&mut head).unwrap() > 2 {}
        sender.send(head).unwrap();
        tcp.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        secured(tcp)
    });
    // The name is reserved and belongs to no host: only the proxy above ever sees it.
    let sandbox = configured(provider("far", "https://model.invalid", ""));
    sandbox.write("roots.pem", include_bytes!("../fixtures/tls/authority.pem"));
    let proxy = format!("http://Aladdin:open%20sesame@{proxy}");
    let variables = [("HTTPS_PROXY", &*proxy), ("SSL_CERT_FILE", "roots.pem")];
    let outcome = run_with(&sandbox, "providers::once --model far:m --retries 0", &variables);
    outcome.exits(101).says("certificate not valid for name").never_says("sesame");
    let head = tunnels.try_recv().unwrap();
    assert!(head.starts_with("CONNECT model.invalid:443 ") && head.contains(ALADDIN), "{head}");
    assert!(requests.try_recv().is_err());
}

#[cfg(target_os = "linux")]
#[test]
fn a_proxy_may_itself_be_behind_tls_and_one_of_another_kind_is_refused() {
    let (proxy, requests) = wiretap(secured);
    let sandbox = configured(provider("far", "http://model.invalid", ""));
    sandbox.write("roots.pem", include_bytes!("../fixtures/tls/authority.pem"));
    let through = |scheme: &str| {
        let proxy = format!("{scheme}://Aladdin:open%20sesame@{proxy}");
        let variables = [("ALL_PROXY", &*proxy), ("SSL_CERT_FILE", "roots.pem")];
        run_with(&sandbox, "providers::once --model far:m --retries 0", &variables)
    };
    through("https").exits(0);
    let request = requests.try_recv().unwrap();
    assert!(request.contains(&format!("proxy-authorization: {ALADDIN}")), "{request}");
    through("socks5").exits(101).says("unsupported scheme socks5");
}

#[cfg(target_os = "linux")]
#[test]
fn a_system_without_root_certificates_is_refused_only_for_https() {
    let (proxy, requests) = wiretap(|tcp| tcp);
    let plain = provider("plain", "http://model.invalid", "");
    let sandbox = configured(plain + &provider("safe", "https://model.invalid", ""));
    sandbox.write("roots.pem", "");
    let variables = [("ALL_PROXY", &*format!("http://{proxy}")), ("SSL_CERT_FILE", "roots.pem")];

    run_with(&sandbox, "providers::once --model plain:m", &variables).exits(0);
    assert!(requests.try_recv().unwrap().starts_with("POST http://model.invalid/"));

    let refused = run_with(&sandbox, "providers::once --model safe:m", &variables);
    assert_ne!(refused.says("No CA certificates").code, Some(0));
    assert!(requests.try_recv().is_err());
}

#[test]
fn an_evaluations_own_http_client_needs_no_cryptography_of_its_own() {
    Sandbox::new().suite("providers::own_client").exits(0);
}

#[test]
fn a_refused_setting_is_named_with_its_place() {
    let server = Server::start(|_, _| Answer::error(400, "temperature: not supported"));
    let sandbox =
        configured(format!("settings.temperature = 0\n{}", provider("mock", server.url(), "")));
    sandbox.suite("providers::once --model mock:m").exits(101).says("leave it out of `[settings]`");
}

#[test]
fn the_proxy_variable_is_obeyed_for_any_host_but_this_machine() {
    let (proxy, requests) = wiretap(|tcp| tcp);
    let near = Server::start(|_, _| Answer::text("yes"));
    // The name is reserved and belongs to no host: only the proxy above ever sees it.
    let far = provider("far", "http://model.invalid", "");
    let sandbox = configured(far + &provider("near", near.url(), ""));
    let variables = [("HTTP_PROXY", &*format!("http://{proxy}"))];
    run_with(&sandbox, "providers::once --model far:m --model near:m", &variables).exits(0);
    let proxied: Vec<_> = requests.try_iter().collect();
    assert!(proxied[0].starts_with("POST http://model.invalid/v1/chat/completions"));
    assert_eq!((proxied.len(), near.requests().len()), (1, 1));
}

// There `0.0.0.0` reaches the server below, and is not taken for loopback.
#[cfg(target_os = "linux")]
#[test]
fn a_host_in_no_proxy_is_reached_directly() {
    let (proxy, requests) = wiretap(|tcp| tcp);
    let server = Server::start(|_, _| Answer::text("yes"));
    let sandbox = configured(provider("own", &server.url().replace("127.0.0.1", "0.0.0.0"), ""));
    let proxy = format!("http://{proxy}");
    for (exempt, proxied_and_direct) in [("10.0.0.0/8", (1, 0)), ("a.invalid, 0.0.0.0", (0, 1))] {
        let variables = [("http_proxy", &*proxy), ("NO_PROXY", exempt)];
        run_with(&sandbox, "providers::once --model own:m", &variables).exits(0);
        assert_eq!((requests.try_iter().count(), server.requests().len()), proxied_and_direct);
    }
}

#[test]
fn bad_input_is_one_message_before_any_request() {
    let server = Server::start(|_, _| Answer::text("yes"));
    for (more, model, words) in [
        ("", "mok:m", "unknown provider `mok` hint: did you mean `mock`?"),
        ("", "granite", "`granite` is not of the form PROVIDER:NAME"),
        ("api_key_env = 'NO_SUCH_KEY'", "mock:n", "NO_SUCH_KEY is not set"),
        ("falbacks = []", "mock:n", "evalkit.toml:4: unknown key `falbacks` hint: did you mean"),
    ] {
        let sandbox = configured(provider("mock", server.url(), more));
        let outcome = sandbox.suite(&format!("providers::forty --model mock:m --model {model}"));
        outcome.exits(2).says(words).never_says("panicked");
        assert_eq!(outcome.text().matches("error:").count(), 1, "{}", outcome.text());
    }
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn a_wrong_key_stops_that_model_alone_and_is_never_shown_or_stored() {
    let server = Server::start(|_, body| match body["model"].as_str() {
        Some("locked") => Answer::error(401, &format!("Wrong key {KEY}.")),
        _ => Answer::text("yes"),
    });
    let sandbox = configured(provider("mock", server.url(), "api_key_env = 'KEY'"));
    let args = "providers::forty --model mock:locked --model mock:open --concurrency 1";
    let outcome = run_with(&sandbox, args, &[("KEY", KEY)]);
    outcome.exits(101).says("HTTP 401: Wrong key [hidden].").never_says(KEY);
    assert!(outcome.text().matches("Wrong key").count() <= 2, "{}", outcome.text());
    assert_eq!(server.requests().len(), 1 + 40);
    assert!(!json!(sandbox.trials()).to_string().contains(KEY));
}

#[test]
fn a_refusal_of_one_prompt_stops_nothing_but_five_in_a_row_do() {
    let server = Server::start(|prompt, _| match prompt {
        "0" | "2" => Answer::text("yes"),
        _ => Answer::error(403, "Blocked."),
    });
    Sandbox::with_server(&server)
        .suite("providers::forty --model mock:m --concurrency 1")
        .exits(101);
    assert_eq!(server.requests().len(), 3 + 5);
}

#[test]
fn a_server_that_is_not_there_is_named() {
    // It never listens, but it keeps the port from another test's server.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let outcome = configured(provider("gone", &url, "")).suite("providers::forty --model gone:m");
    outcome.exits(101).says(&format!("cannot connect to {url}")).says("server is running");
}

#[test]
fn no_case_is_lost_to_a_server_that_throttles_and_fails() {
    let (in_flight, count) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let server = Server::start(move |_, _| {
        let answer = match (in_flight.fetch_add(1, SeqCst), count.fetch_add(1, SeqCst)) {
            (3.., _) => Answer::error(429, "Too many."),
            (_, 0 | 20 | 40) => Answer::error(500, "Oops."),
            _ => {
                thread::sleep(Duration::from_millis(20));
                Answer::text("yes")
            }
        };
        in_flight.fetch_sub(1, SeqCst);
        Answer { headers: vec![("retry-after-ms", "30".into())], ..answer }
    });
    let sandbox = Sandbox::with_server(&server);
    sandbox.suite("providers::forty --model mock:m --concurrency 16").exits(0);
    assert_eq!(column(&sandbox, "/score"), [1.0; 40]);
}

#[test]
fn backing_off_does_not_count_against_the_timeout() {
    let count = AtomicUsize::new(0);
    let server = Server::start(move |_, _| match count.fetch_add(1, SeqCst) {
        0 => Answer { headers: vec![("retry-after", "4".into())], ..Answer::error(429, "Later.") },
        _ => Answer::text("yes"),
    });
    Sandbox::with_server(&server).suite("providers::once --model mock:m --timeout 3s").exits(0);
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_fallbacks_answers_are_stored_under_its_own_name_and_price() {
    let main = Server::start(|prompt, _| match prompt {
        "0" | "1" => Answer::text("yes"),
        _ => Answer::error(503, "Busy."),
    });
    let spare = Server::start(|_, _| Answer::text("yes"));
    let sandbox = configured(
        provider("main", main.url(), "fallbacks = ['spare']")
            + &provider("spare", spare.url(), "[prices.'spare:m']\ninput = 2000\noutput = 5000"),
    );
    sandbox.suite("providers::four --model main:m --retries 0 --concurrency 1").says("spare:m");
    assert_eq!(column(&sandbox, "/model"), ["main:m", "main:m", "spare:m", "spare:m"]);
    // 100 tokens in and 10 out.
    let costs = [Value::Null, Value::Null, json!(0.25), json!(0.25)];
    assert_eq!(column(&sandbox, "/usage/agent/cost"), costs);
}

#[test]
#[ignore = "needs the local model: .ci/steps/91-providers"]
fn a_real_model_takes_back_its_own_turn_through_four_protocols() {
    let read = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
    let (host, model) = (read("OLLAMA_HOST"), read("LOCAL_MODEL"));
    let openai = format!("{host}/v1");
    let variables = [
        ("OLLAMA_HOST", host.as_str()),
        ("OPENAI_BASE_URL", &openai),
        ("ANTHROPIC_BASE_URL", &host),
        ("ANTHROPIC_API_KEY", "local"),
    ];
    let models = ["ollama", "openai-chat", "openai-responses", "anthropic"];
    let models = models.map(|provider| format!("--model {provider}:{model}")).join(" ");
    let sandbox = Sandbox::new();
    let args = format!("providers::round_trip --concurrency 1 --timeout 5m {models}");
    run_with(&sandbox, &args, &variables).exits(0);
    assert_eq!(column(&sandbox, "/score"), [1.0; 4]);
}
