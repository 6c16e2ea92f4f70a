//! What an agent's program is given, and how a provider is given its credential.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use serde_json::json;

use crate::support::{Answer, Outcome, Sandbox, Server};

const AGENT: &str = env!("CARGO_BIN_EXE_fixture-agent");
const RECORD: &str = "--model mock:m --record";

/// A row that expects no call, and an `agent.sh` that runs `script` before the weather agent.
fn sandbox(server: &Server, script: &str) -> Sandbox {
    let sandbox = Sandbox::with_server(server);
    sandbox.write("rows.jsonl", json!({"id": "r", "prompt": "Oslo", "expected": []}).to_string());
    sandbox.write("agent.sh", format!("{script}\nexec {AGENT}"));
    sandbox
}

/// Gives the lines of `env`, as the agent would print them.
fn variables_of_an_agent(inherited: &[(&str, &str)]) -> Vec<String> {
    let sandbox = sandbox(&Server::start(|_, _| Answer::text("Foggy.")), "env > variables");
    let mut command = sandbox.cli_command("run rows.jsonl --model mock:m -- sh agent.sh");
    Outcome::of(command.envs(inherited.iter().copied())).exits(0);
    sandbox.read("variables").lines().map(str::to_owned).collect()
}

fn value<'a>(variables: &'a [String], name: &str) -> Option<&'a str> {
    variables.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
}

#[test]
fn litellm_s_variables_lead_to_the_proxy() {
    let variables = variables_of_an_agent(&[("OLLAMA_API_BASE", "http://127.0.0.1:1")]);
    let proxy = value(&variables, "ANTHROPIC_BASE_URL").unwrap();
    // LiteLLM adds `/api/chat`, `/v1/messages` and `/models/NAME:generateContent`.
    for (name, path) in
        [("OLLAMA_API_BASE", ""), ("ANTHROPIC_API_BASE", ""), ("GEMINI_API_BASE", "/v1beta")]
    {
        assert_eq!(value(&variables, name).unwrap(), format!("{proxy}{path}"));
    }
}

#[test]
fn a_coding_agent_gets_no_key_no_other_cloud_and_no_telemetry() {
    let keys = [
        "CODEX_API_KEY",
        "CODEX_ACCESS_TOKEN",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "ANTHROPIC_AWS_API_KEY",
        "GOOGLE_GENAI_API_KEY",
    ];
    let clouds = ["BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS"]
        .map(|cloud| format!("CLAUDE_CODE_USE_{cloud}"));
    // Each has its own value, since a copy of one known key is replaced under any name.
    let mut inherited = Vec::from(keys.map(|name| (name, name)));
    inherited.extend(clouds.iter().map(|name| (name.as_str(), "1")));

    let variables = variables_of_an_agent(&inherited);
    for name in keys {
        assert_eq!(value(&variables, name), Some("evalkit-placeholder-key"), "{name}");
    }
    for name in &clouds {
        assert_eq!(value(&variables, name), None, "{name}");
    }
    assert_eq!(value(&variables, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"), Some("1"));
    assert_eq!(value(&variables, "LITELLM_LOCAL_MODEL_COST_MAP"), Some("True"));
}

#[test]
fn the_address_in_an_argument_records_and_replays_though_each_trial_has_its_own() {
    let server = Server::start(|_, _| Answer::text("Foggy."));
    // It also prints the address, and tells the model of it.
    let script = r#"export OPENAI_BASE_URL=${1#url=} SYSTEM="Started with $1"; echo "$1" >&2"#;
    let sandbox = sandbox(&server, script);
    for flags in [RECORD, "", RECORD] {
        sandbox.cli(&format!("run rows.jsonl {flags} -- sh agent.sh url={{base_url}}/v1")).exits(0);
        let printed = &sandbox.trials()[0]["trace"]["attributes"]["stderr"];
        assert_eq!(printed, "url={base_url}/v1\n");
    }
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_run_with_the_address_in_an_argument_resumes() {
    let server = Server::start(|_, _| Answer::text("Foggy."));
    let sandbox = sandbox(&server, r#"export OPENAI_BASE_URL=$1 SYSTEM="Started with $1""#);
    let row = |id| json!({"id": id, "prompt": "Oslo", "expected": []});
    sandbox.write("rows.jsonl", format!("{}\n{}\n{}", row("a"), row("b"), row("c")));
    let prices = "[prices]\n\"mock:m\" = { input = 10000, output = 0 }\n";
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + prices);
    let run = |flags: &str| {
        let agent = "sh agent.sh {base_url}/v1";
        sandbox.cli(&format!("run rows.jsonl --model mock:m --concurrency 1 {flags} -- {agent}"))
    };
    run("--budget 1.5").exits(101).says("{base_url}/v1");
    assert!(server.requests().len() < 3);
    run("--resume --budget 9").exits(0);
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_row_s_words_are_never_filled_in() {
    let server = Server::start(|_, _| Answer::text("Foggy."));
    let sandbox = sandbox(&server, "");
    sandbox.write("rows.jsonl", json!({"prompt": "Say {base_url}", "expected": []}).to_string());
    sandbox.cli(&format!("run rows.jsonl --model mock:m -- {AGENT} {{prompt}}")).exits(0);
    assert_eq!(server.requests()[0]["messages"][1]["content"], "Say {base_url}");
}

/// The lines of the head of a request to Anthropic, when `api_key_command` prints `credential`.
fn head_sent_with(credential: &str) -> Vec<String> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = Sandbox::new();
    let config = format!(
        "[providers.own]\nprotocol = 'anthropic'\nbase_url = 'http://{}'\n\
         api_key_command = ['echo', '{credential}']\nheaders = {{ anthropic-beta = 'other' }}",
        listener.local_addr().unwrap()
    );
    sandbox.write("evalkit.toml", config);
    sandbox.write("rows.jsonl", json!({"prompt": "Oslo", "expected": []}).to_string());

    let (sender, heads) = mpsc::channel();
    std::thread::spawn(move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let lines = stream.by_ref().lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        stream.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
        sender.send(head).unwrap();
        let reply = json!({"content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"});
        write!(stream.get_mut(), "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{reply}").unwrap();
    });
    sandbox.cli(&format!("run rows.jsonl --model own:m -- {AGENT}")).exits(0);
    heads.try_recv().unwrap()
}

#[test]
fn anthropic_gets_a_command_s_token_as_a_bearer_and_its_key_as_a_key() {
    for (credential, header, flags) in [
        ("sk-ant-oat01-made-up", "authorization: Bearer", "other,oauth-2025-04-20"),
        ("eyJhbGciOiJub25lIn0.e30.made-up", "authorization: Bearer", "other"),
        ("sk-ant-api03-made-up", "x-api-key:", "other"),
        ("a-gateway-s-key", "x-api-key:", "other"),
    ] {
        let head = head_sent_with(credential);
        let holding = Vec::from_iter(head.iter().filter(|line| line.contains(credential)));
        assert_eq!(holding, [&format!("{header} {credential}")]);
        assert!(head.contains(&format!("anthropic-beta: {flags}")), "{head:?}");
    }
}
