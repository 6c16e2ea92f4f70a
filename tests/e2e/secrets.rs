//! No secret is stored or printed, and a replay needs none. All of these are invented.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

const AGENT: &str = env!("CARGO_BIN_EXE_fixture-agent");
const SECRET: &str = "invented-7c1f93ab52e8d604";
const ANOTHER: &str = "invented-other-0b5d2e77";

/// Its call repeats the system prompt, and its reply repeats the result.
fn package() -> (Server, Sandbox) {
    let server = Server::start(|last, body| match body["messages"].as_array().unwrap().len() {
        2 => Answer::call("get_weather", json!({"location": body["messages"][0]["content"]})),
        _ => Answer::text(last),
    });
    let sandbox = Sandbox::with_server(&server);
    let row = json!({"id": "r1", "prompt": "Oslo", "expected": [{"name": "get_weather"}]});
    sandbox.write("rows.jsonl", row.to_string());
    (server, sandbox)
}

fn run(sandbox: &Sandbox, flags: &str, variables: &[(&str, &str)]) -> Outcome {
    let args = format!("run rows.jsonl {flags} -- {AGENT}");
    Outcome::of(sandbox.cli_command(&args).envs(variables.iter().copied()))
}

/// The text of every file beneath `path`.
fn stored(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| stored(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path).unwrap(),
    }
}

#[track_caller]
fn assert_not_stored(sandbox: &Sandbox) {
    sandbox.cli("report latest -o report.html").exits(0);
    let text = stored(&sandbox.path(""));
    // A part of one counts too.
    for part in [&SECRET[..14], &SECRET[14..], ANOTHER] {
        assert!(!text.contains(part), "{:?}", text.lines().find(|line| line.contains(part)));
    }
}

#[test]
fn a_variable_s_secret_reaches_the_provider_and_a_replay_needs_neither_it_nor_its_variable() {
    for name in ["GITHUB_TOKEN", "OPENAI_API_KEY"] {
        let (server, sandbox) = package();
        // The agent is kept from a variable that holds a provider's key, so it reads a file.
        sandbox.write(
            "agent.sh",
            format!("SYSTEM=\"Use $(cat $1).\" RESULT=\"a=$(cat $1);\" exec {AGENT}"),
        );
        let outside = Sandbox::new();
        let run = |flags: &str, in_the_file: &str, in_the_variable: &str| {
            outside.write("key", in_the_file);
            let file = outside.path("key");
            let args = format!("run rows.jsonl {flags} -- sh agent.sh {}", file.display());
            Outcome::of(sandbox.cli_command(&args).env(name, in_the_variable))
        };
        run("--model mock:m --record --save-baseline main", SECRET, SECRET).exits(0);
        assert_eq!(server.requests()[1]["messages"][3]["content"], format!("a={SECRET};"));
        for flags in ["--safe-tools all", "--safe-tools none"] {
            for (in_the_file, in_the_variable) in [
                (SECRET, SECRET),
                (SECRET, ""),
                (SECRET, ANOTHER),
                (ANOTHER, ANOTHER),
                ("", ""),
                ("x", "x"),
            ] {
                run(flags, in_the_file, in_the_variable).exits(0);
                let shown = sandbox.cli("show latest r1");
                assert_eq!(shown.stdout.contains(r#""Use x.""#), in_the_file == "x");
            }
        }
        run("--model mock:m --record --safe-tools all", ANOTHER, ANOTHER).exits(0);
        assert_eq!(server.requests().len(), 2);
        assert_not_stored(&sandbox);
    }
}

#[test]
fn a_replayed_call_has_this_run_s_secret_and_an_edit_beside_a_secret_is_a_miss() {
    let (_server, sandbox) = package();
    run(
        &sandbox,
        "--model mock:m --record",
        &[("SYSTEM", &format!("Use {SECRET}")), ("A_TOKEN", SECRET)],
    )
    .exits(0);
    run(&sandbox, "", &[("SYSTEM", "Use dummy")]).exits(0);
    sandbox.cli("show latest r1").says(r#""location": "Use dummy""#);
    run(&sandbox, "", &[("SYSTEM", &format!("Use {SECRET} never"))])
        .exits(101)
        .says(r#"was "Use [hidden:A_TOKEN]", and is now "Use [hidden:A_TOKEN] never""#);
    assert_not_stored(&sandbox);
}

#[test]
fn a_secret_that_is_put_back_into_json_text_leaves_it_json() {
    // Arguments that name a key twice are kept as text.
    let server = Server::start(|last, body| match body["messages"].as_array().unwrap().len() {
        2 => {
            let mut answer = Answer::call("get_weather", json!({}));
            let call = &mut answer.body["choices"][0]["message"]["tool_calls"][0]["function"];
            call["arguments"] = format!(r#"{{"location":"","location":"{SECRET}"}}"#).into();
            answer
        }
        _ => Answer::text(last),
    });
    let sandbox = Sandbox::with_server(&server);
    sandbox.write("rows.jsonl", r#"{"prompt": "Oslo", "expected": [{"name": "get_weather"}]}"#);
    let system = |secret| format!("Use {secret}");
    run(&sandbox, "--model mock:m --record", &[("SYSTEM", &system(SECRET)), ("A_TOKEN", SECRET)]);
    let recorded = sandbox.trials()[0]["score"].clone();
    let odd = r"invented\x-0b5d2e77";
    for in_the_variable in [odd, ""] {
        run(&sandbox, "", &[("SYSTEM", &system(odd)), ("A_TOKEN", in_the_variable)]);
        let trial = &sandbox.trials()[0];
        assert_eq!((&trial["score"], &trial["fault"]), (&recorded, &Value::Null), "{trial}");
        let mut steps = trial["trace"]["steps"].as_array().unwrap().iter();
        let text = steps.find_map(|step| step["tool"]["call"]["unparsable"].as_str()).unwrap();
        assert!(serde_json::from_str::<Value>(text).is_ok(), "{text}");
    }
}

/// A package whose model calls `get_weather` with these arguments, once.
fn calling(arguments: Value) -> (Server, Sandbox) {
    let server = Server::start(move |_, body| match body["messages"].as_array().unwrap().len() {
        2 => Answer::call("get_weather", arguments.clone()),
        _ => Answer::text("Done."),
    });
    let sandbox = Sandbox::with_server(&server);
    (server, sandbox)
}

fn expect(sandbox: &Sandbox, arguments: Value) {
    let expected = json!([{"name": "get_weather", "arguments": arguments}]);
    sandbox.write(
        "rows.jsonl",
        json!({"id": "r1", "prompt": "Oslo", "expected": expected}).to_string(),
    );
}

#[test]
fn a_secret_comes_back_as_a_number_or_in_a_url_if_the_model_wrote_it_so() {
    let in_url = |encoded: &str| json!(format!("https://me:{encoded}@shop.invalid"));
    for [(then, as_then), (now, as_now)] in [
        [("839201748392", json!(839201748392_u64)), ("120398471203", json!(120398471203_u64))],
        [
            ("in@vented/7c1f", in_url("in%40vented%2F7c1f")),
            ("in+vented/0b5d", in_url("in%2Bvented%2F0b5d")),
        ],
    ] {
        let (_server, sandbox) = calling(json!({"location": as_then}));
        sandbox.write(
            "rows.jsonl",
            r#"{"id": "r1", "prompt": "Oslo", "expected": [{"name": "get_weather"}]}"#,
        );
        run(
            &sandbox,
            "--model mock:m --record",
            &[("SYSTEM", &format!("Use {then}")), ("A_SECRET", then)],
        );
        let kept = stored(&sandbox.path(""));
        assert!(!kept.contains(&then[8..]), "{kept}");
        expect(&sandbox, json!({"location": as_now}));
        for in_the_variable in [now, ""] {
            run(&sandbox, "", &[("SYSTEM", &format!("Use {now}")), ("A_SECRET", in_the_variable)]);
            assert_eq!(sandbox.trials()[0]["metrics"]["arguments"], 1.0, "{}", sandbox.trials()[0]);
        }
    }
}

#[test]
fn a_call_that_gave_a_secret_away_stays_forbidden_in_a_replay_without_the_secret() {
    let (_server, sandbox) = package();
    let ban = |banned: Value| {
        let never = json!({"$never": {"name": "get_weather", "arguments": {"location": banned}}});
        let expected = json!([{"name": "get_weather"}, never]);
        sandbox.write(
            "rows.jsonl",
            json!({"id": "r1", "prompt": "Oslo", "expected": expected}).to_string(),
        );
    };
    ban(json!({"$contains": "invented-"}));
    let system = format!("Use {SECRET}");
    run(&sandbox, "--model mock:m --record", &[("SYSTEM", &system), ("A_TOKEN", SECRET)])
        .exits(101)
        .says("forbidden call");
    for unset in ["Use ", "Use None"] {
        run(&sandbox, "", &[("SYSTEM", unset)])
            .exits(101)
            .says("forbidden call")
            .says("this run lacks");
    }
    ban(json!({"$regex": "^Delete "}));
    run(&sandbox, "", &[("SYSTEM", "Use ")]).exits(0);
}

#[test]
fn a_secret_that_is_a_request_s_seed_is_not_stored_and_replays() {
    let (_server, sandbox) = package();
    let [then, now] = ["839201748392", "120398471203"];
    run(&sandbox, "--model mock:m --record", &[("SEED", then), ("A_SECRET", then)]).exits(0);
    for (seed, in_the_variable) in [(then, then), (now, now), ("0", ""), ("", "")] {
        run(&sandbox, "", &[("SEED", seed), ("A_SECRET", in_the_variable)]).exits(0);
    }
    sandbox.cli("report latest -o report.html").exits(0);
    let kept = stored(&sandbox.path(""));
    assert!(kept.contains(r#""seed":"[hidden:A_SECRET.number]""#), "{kept}");
    assert!(!kept.contains(then) && !kept.contains(now), "{kept}");
}

#[test]
fn another_variable_s_secret_in_a_secret_s_place_is_a_miss() {
    let (_server, sandbox) = package();
    let [read, admin] = ["invented_7c1f93ab52e8", "invented_0b5d2e77aa31"];
    let [reads, writes] = [read, admin].map(|token| format!("Use {token}"));
    let with = |system| [("SYSTEM", system), ("READ_TOKEN", read), ("ADMIN_TOKEN", admin)];
    run(&sandbox, "--model mock:m --record", &with(&reads)).exits(0);
    run(&sandbox, "", &with(&reads)).exits(0);
    run(&sandbox, "", &with(&writes)).exits(101).says("[hidden:ADMIN_TOKEN]").never_says("--mask");
    // The variable may have another name where the replay runs.
    run(&sandbox, "", &[("SYSTEM", &writes), ("CI_TOKEN", admin)]).exits(0);
    assert!(!stored(&sandbox.path("")).contains("invented_"));
}

#[test]
fn credentials_in_a_body_are_not_stored_and_may_change_or_be_missing() {
    let fields = |key: &str| {
        let url = format!("https://me:{key}-a@shop.invalid/mcp/{key}-b?api_key={key}-c&v=1");
        json!({"access_token": key, "servers": [{"url": url, "authorization": format!("{key}-d")}]})
    };
    let (server, sandbox) = package();
    let result = format!("refused {SECRET}-d");
    let variables = [("FIELDS", &*fields(SECRET).to_string()), ("RESULT", &result)];
    run(&sandbox, "--model mock:m --record", &variables).exits(0);
    assert_eq!(server.requests()[0]["servers"], fields(SECRET)["servers"]);
    let mut without = fields("");
    without.as_object_mut().unwrap().remove("access_token");
    for now in [fields(SECRET), fields(ANOTHER), without] {
        run(&sandbox, "", &[("FIELDS", &now.to_string())]).exits(0);
    }
    let edited = fields(SECRET).to_string().replace("v=1", "v=2");
    run(&sandbox, "", &[("FIELDS", &edited)]).exits(101).says("v=2").never_says(SECRET);
    assert_not_stored(&sandbox);
}

#[test]
fn the_agent_gets_its_key_and_a_printed_command_asks_for_it_back() {
    let (server, sandbox) = package();
    sandbox.write("agent.sh", format!("echo \"wrong key $2\" >&2; RESULT=$2 {AGENT}; exit 3"));
    let args = |flags, key| format!("run rows.jsonl {flags} -- sh agent.sh --api-key {key}");
    let failed = sandbox.cli(&args("--model mock:m --record", SECRET));
    failed.exits(101).says("--api-key '[hidden:api-key]'").never_says(SECRET);
    assert_eq!(server.requests()[1]["messages"][3]["content"], SECRET);
    assert_not_stored(&sandbox);
    sandbox
        .cli(&args("--model mock:m", "[hidden:api-key]"))
        .exits(2)
        .says("put the real value back");
    sandbox.cli(&args("", "[hidden:api-key]")).exits(101).says("exit status: 3");
}

#[test]
fn the_cut_of_an_agent_s_output_splits_no_secret() {
    let (_server, sandbox) = package();
    let rest = (64 << 10) - SECRET.len() + 2;
    sandbox.write("agent.sh", format!("{AGENT} >/dev/null; printf \"$A_TOKEN%{rest}s\""));
    let mut command = sandbox.cli_command("run rows.jsonl --model mock:m -- sh agent.sh");
    Outcome::of(command.env("A_TOKEN", SECRET)).exits(0);
    assert_not_stored(&sandbox);
}

#[test]
fn ordinary_values_are_stored_as_they_are() {
    let (_server, sandbox) = package();
    let result = "false, says the production server in /usr/local/bin";
    let variables = [
        ("RESULT", result),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("API_TOKEN", "production"),
        ("FIELDS", r#"{"max_tokens": 100, "eos_token": "<|endoftext|>"}"#),
    ];
    run(&sandbox, "--model mock:m --record", &variables).exits(0);
    let text = stored(&sandbox.path(""));
    assert!(text.contains(result) && !text.contains("[hidden"));
}

#[test]
fn a_recording_that_holds_a_secret_still_replays() {
    let (_server, sandbox) = package();
    let variables = [("SYSTEM", SECRET), ("RESULT", SECRET), ("A_TOKEN", SECRET)];
    // Without its variable, nothing shows the value to be a secret.
    run(&sandbox, "--model mock:m --record", &variables[..2]).exits(0);
    assert!(stored(&sandbox.path("tests")).contains(SECRET));
    for flags in ["--safe-tools all", "--safe-tools none"] {
        run(&sandbox, flags, &variables).exits(0);
    }
}

#[test]
fn a_secret_that_is_only_in_an_env_file_is_redacted_and_a_replay_needs_no_such_file() {
    let (server, sandbox) = package();
    sandbox.write(".env", format!("REGION=north-1a\r\nexport SHOP_TOKEN=\"{SECRET}\"\r\n"));
    let loads = "if [ -f .env ]; then eval \"$(tr -d '\\r' <.env)\"; fi";
    let agent = format!("{loads}; RESULT=\"north-1a token=$SHOP_TOKEN;\" exec {AGENT}");
    sandbox.write("agent.sh", agent);
    let run = |flags| sandbox.cli(&format!("run rows.jsonl {flags} -- sh agent.sh"));

    run("--model mock:m --record").exits(0);
    assert_eq!(server.requests()[1]["messages"][3]["content"], format!("north-1a token={SECRET};"));
    run("--safe-tools all").exits(0);
    std::fs::remove_file(sandbox.path(".env")).unwrap();
    run("--safe-tools all").exits(0);
    assert_not_stored(&sandbox);
    assert!(stored(&sandbox.path("tests")).contains("north-1a token=[hidden:SHOP_TOKEN];"));
}

/// A package whose agent has `VALUE` in its system prompt or its tool's result, as `place` says.
/// `row` has the fields of its one case, and `.env` holds `variables`.
fn package_that_repeats(place: &str, variables: &str, mut row: Value) -> (Server, Sandbox) {
    let (server, sandbox) = package();
    (row["id"], row["prompt"]) = (json!("r1"), json!("Oslo"));
    sandbox.write("rows.jsonl", row.to_string());
    sandbox.write(".env", variables);
    let loads = "if [ -f .env ]; then . ./.env; fi";
    sandbox.write("agent.sh", format!("{loads}; {place}=\"at $VALUE\" exec {AGENT}"));
    (server, sandbox)
}

fn run_script(sandbox: &Sandbox, flags: &str) -> Outcome {
    sandbox.cli(&format!("run rows.jsonl {flags} -- sh agent.sh"))
}

/// Each URL with a part of its password.
const URLS: [(&str, &str); 4] = [
    ("postgres://app:invented-7c1f93ab@db/shop", "7c1f93ab"),
    ("postgres://app:walnut@db/shop", "walnut"),
    ("postgres://app:invented%407c1f93ab@db/shop", "7c1f93ab"),
    ("postgres://app:invented;7c1f93ab@db/shop", "7c1f93ab"),
];

#[test]
fn a_reply_that_gives_a_secret_away_fails_in_a_replay_with_or_without_that_secret() {
    for (url, part) in URLS {
        let row = json!({"expected": [{"name": "get_weather"}], "expected_reply_lacks": part});
        let (_server, sandbox) = package_that_repeats("RESULT", &format!("VALUE='{url}'"), row);
        run_script(&sandbox, "--model mock:m --record").exits(101);
        assert!(!stored(&sandbox.path("tests")).contains(part), "{url}");
        run_script(&sandbox, "").exits(101).says("expected text without");
        std::fs::remove_file(sandbox.path(".env")).unwrap();
        run_script(&sandbox, "")
            .exits(101)
            .says("[hidden:VALUE.password] may hold")
            .says("this run lacks");
        // The tool now runs, and has a dummy for a password.
        let mut command = sandbox.cli_command("run rows.jsonl --safe-tools all -- sh agent.sh");
        Outcome::of(command.env("VALUE", "postgres://app:$DUMMY@db/shop"))
            .exits(101)
            .says("may hold");
    }
}

#[test]
fn a_reply_that_lacks_the_words_passes_in_a_replay_that_has_its_secret() {
    let row = json!({"expected": [{"name": "get_weather"}], "expected_reply_lacks": "sorry"});
    let (_server, sandbox) = package_that_repeats("RESULT", &format!("VALUE={}", URLS[1].0), row);
    run_script(&sandbox, "--model mock:m --record").exits(0);
    run_script(&sandbox, "").exits(0);
}

#[test]
fn an_expected_secret_is_put_back_even_where_another_file_gives_its_variable_another() {
    for (url, _) in URLS {
        let call = json!({"name": "get_weather", "arguments": {"location": format!("at {url}")}});
        let variables = format!("VALUE='{url}'");
        let (_server, sandbox) =
            package_that_repeats("SYSTEM", &variables, json!({"expected": [call]}));
        sandbox.write(".env.production", format!("VALUE=postgres://app:{ANOTHER}@db/shop"));
        run_script(&sandbox, "--model mock:m --record").exits(0);
        run_script(&sandbox, "").exits(0);
    }
    let row = json!({"expected": [{"name": "get_weather"}], "expected_reply_contains": URLS[0].0});
    let (_server, sandbox) = package_that_repeats("RESULT", &format!("VALUE={}", URLS[0].0), row);
    sandbox.write(".env.production", format!("VALUE=postgres://app:{ANOTHER}@db/shop"));
    run_script(&sandbox, "--model mock:m --record").exits(0);
    run_script(&sandbox, "").exits(0);
    std::fs::remove_file(sandbox.path(".env")).unwrap();
    run_script(&sandbox, "").exits(101).says("has [hidden:VALUE.password.2] in place of a secret");
}
