//! An unchanged agent behind the proxy gets all that `cx.prompt` gets.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server, is_running, wait_until};

/// It asks for the weather in the place that the user names, and then repeats the result.
fn model() -> Server {
    Server::start(|last, body| {
        match body["messages"].as_array().unwrap().last().unwrap()["role"].as_str() {
            Some("tool") => Answer::text(last),
            _ if body["tools"].is_null() => Answer::text("Words."),
            _ => Answer::call("get_weather", json!({"location": last})),
        }
    })
}

fn with_places(server: &Server, places: impl IntoIterator<Item: AsRef<str>>) -> Sandbox {
    let sandbox = Sandbox::with_server(server);
    let rows = places.into_iter().zip(1..).map(|(place, number)| {
        let expected = json!([{"name": "get_weather", "arguments": {"location": place.as_ref()}}]);
        format!(
            "{}\n",
            json!({"id": format!("r{number}"), "prompt": place.as_ref(), "expected": expected})
        )
    });
    sandbox.write("rows.jsonl", rows.collect::<String>());
    sandbox
}

fn run(sandbox: &Sandbox, args: &str, variables: &[(&str, &str)]) -> Outcome {
    Outcome::of(sandbox.suite_command(args).envs(variables.iter().copied()))
}

fn fault(sandbox: &Sandbox) -> Value {
    sandbox.trials()[0]["fault"].clone()
}

#[test]
fn many_trials_at_once_record_and_replay_without_crosstalk() {
    for test in ["proxy::in_process", "proxy::as_a_program"] {
        let server = model();
        let sandbox = with_places(&server, (1..=40).map(|number| format!("place {number}")));
        for flags in ["--model mock:m --record", ""] {
            sandbox.suite(&format!("{test} {flags} --show-output")).exits(0).says("schema");
            for trial in sandbox.trials() {
                let number = &trial["row"].as_str().unwrap()[1..];
                assert_eq!(trial["data"]["reply"], format!("foggy in place {number}"));
                assert_eq!(trial["usage"]["agent"]["input_tokens"], 200);
            }
        }
        assert_eq!(server.requests().len(), 80);
        assert!(server.requests().iter().all(|body| body["model"] == "m"));
    }
}

#[test]
fn a_star_keeps_the_agent_s_model_and_its_price_counts_against_the_budget() {
    let server = model();
    let sandbox = with_places(&server, ["Oslo", "Lima", "Rome"]);
    let prices = "[prices]\n\"mock:own\" = { input = 10000, output = 0 }\n";
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + prices);
    let args = "proxy::in_process --model mock:* --concurrency 1";
    sandbox.suite(&format!("{args} --budget 3")).exits(101).says("the budget of $3 is spent");
    assert_eq!(server.requests().len(), 3);
    sandbox.suite(&format!("{args} --resume --budget 6")).exits(0);
    assert_eq!(
        Vec::from_iter(server.requests().iter().map(|body| body["model"].clone())),
        ["own"; 6]
    );
}

#[test]
fn a_program_s_system_prompt_is_stored_before_the_user_s_words() {
    let sandbox = with_places(&model(), ["Oslo"]);
    run(&sandbox, "proxy::as_a_program --model mock:m", &[("SYSTEM", "Be brief.")]).exits(0);
    let steps = &sandbox.trials()[0]["trace"]["steps"];
    assert_eq!([0, 1].map(|at| steps[at]["message"]["text"].clone()), ["Be brief.", "Oslo"]);
}

#[test]
fn a_changed_prompt_is_a_miss_that_the_agent_cannot_swallow() {
    let sandbox = with_places(&model(), ["Oslo"]);
    run(&sandbox, "proxy::as_a_program --model mock:m --record", &[("SYSTEM", "Be brief.")])
        .exits(0);
    run(&sandbox, "proxy::as_a_program", &[("SYSTEM", "Be kind."), ("BEHAVIOUR", "swallows")])
        .exits(101)
        .says(r#"the system prompt was "Be brief.", and is now "Be kind.""#);
    assert_eq!(fault(&sandbox), "setup");
}

#[test]
fn an_outage_reaches_the_agent_with_its_status_and_is_the_provider_s_fault() {
    let server = Server::start(|_, _| Answer::error(503, "down"));
    let sandbox = with_places(&server, ["Oslo"]);
    sandbox.suite("proxy::as_a_program --model mock:m --retries 1").exits(101);
    assert_eq!((fault(&sandbox), server.requests().len()), (json!("provider"), 2));
    sandbox.cli("show latest r1").says("HTTP/1.1 503");
}

#[test]
fn a_silent_provider_is_at_fault_even_if_the_agent_blocks_its_thread() {
    let server =
        Server::start(|_, _| (std::thread::sleep(Duration::from_secs(60)), Answer::text("late")).1);
    let sandbox = with_places(&server, ["Oslo"]);
    for test in ["proxy::in_process", "proxy::as_a_program"] {
        sandbox.suite(&format!("{test} --model mock:m --timeout 3s")).exits(101);
        assert_eq!(fault(&sandbox), "provider");
    }
}

#[test]
fn an_agent_that_goes_past_the_proxy_or_cannot_start_is_a_setup_fault_and_a_crash_its_own() {
    let sandbox = with_places(&model(), ["Oslo"]);
    run(&sandbox, "proxy::wants_no_call", &[("BEHAVIOUR", "offline")])
        .exits(101)
        .says("sent no model request through evalkit");
    assert_eq!(fault(&sandbox), "setup");
    sandbox.suite("proxy::is_missing").exits(101).says("cannot run `./no-such-agent`");
    assert_eq!(fault(&sandbox), "setup");
    run(&sandbox, "proxy::as_a_program --model mock:m", &[("BEHAVIOUR", "crashes")])
        .exits(101)
        .says(": 3");
    assert_eq!(fault(&sandbox), "error");
}

#[test]
fn withheld_calls_and_a_row_s_results_run_no_real_tool() {
    let server = model();
    let sandbox = with_places(&server, ["$(touch hacked); `touch hacked` \"{prompt}\""]);
    sandbox.suite("proxy::withheld --model mock:m").exits(0);
    let row = json!({"prompt": "Oslo", "expected": [{"name": "get_weather"}], "results": {"get_weather": "hail"}});
    sandbox.write("rows.jsonl", row.to_string());
    for test in ["proxy::in_process", "proxy::as_a_program"] {
        sandbox.suite(&format!("{test} --model mock:m")).exits(0);
        assert_eq!(sandbox.trials()[0]["data"]["reply"], "hail");
    }
    assert!(!sandbox.path("ran.log").exists() && !sandbox.path("hacked").exists());
}

#[test]
fn a_miss_by_a_fresh_id_names_the_mask_that_replays_it_with_this_run_s_id() {
    let sandbox = with_places(&model(), ["Oslo"]);
    let fresh = [("FRESH_IDS", "1")];
    run(&sandbox, "proxy::in_process --model mock:m --record", &fresh).exits(0);
    let recorded = sandbox.trials()[0]["data"]["reply"].clone();
    let mask = r"\b[0-9a-f]{16}\b";
    run(&sandbox, "proxy::in_process", &fresh).exits(101).says(&format!("--mask '{mask}'"));

    sandbox.write("evalkit.toml", format!("mask = ['{mask}']"));
    run(&sandbox, "proxy::in_process", &fresh).exits(0);
    let trial = &sandbox.trials()[0];
    let result = trial["trace"]["steps"]
        .as_array()
        .unwrap()
        .iter()
        .find_map(|step| step["tool"].get("result"));
    assert_eq!(Some(&trial["data"]["reply"]), result);
    assert_ne!(trial["data"]["reply"], recorded);
}

#[test]
fn a_date_in_the_prompt_replays_under_a_mask_or_from_the_recorded_time() {
    let sandbox = with_places(&model(), ["Oslo"]);
    run(&sandbox, "proxy::withheld --model mock:m --record", &[("SYSTEM", "It is 2026-03-14.")])
        .exits(0);
    run(&sandbox, "proxy::withheld", &[("SYSTEM", "It is 2026-03-15.")]).exits(0);
    run(&sandbox, "proxy::withheld", &[("SYSTEM", "It was 2026-03-15.")]).exits(101);

    let server = model();
    let sandbox = with_places(&server, ["Oslo"]);
    for flags in
        ["--model mock:m --record", "", "--model mock:m --record", "--model mock:m --rerecord", ""]
    {
        run(&sandbox, &format!("proxy::as_a_program {flags}"), &[("SYSTEM", "It is {now}.")])
            .exits(0);
    }
    let times = Vec::from_iter(server.requests().iter().map(|body| body["messages"][0].clone()));
    assert!(times.len() == 4 && times[0] == times[1] && times[1] != times[2], "{times:?}");
    let shape = times[0]["content"].as_str().unwrap().replace(|it: char| it.is_ascii_digit(), "0");
    assert_eq!(shape, "It is 0000-00-00T00:00:00.000Z.");
}

#[test]
fn a_program_gets_the_conversation_and_no_real_key() {
    let sandbox = with_places(&model(), ["Oslo"]);
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + "api_key_env = \"MOCK_KEY\"\n");
    let variables = [
        ("BEHAVIOUR", "tells"),
        ("MOCK_KEY", "secret-of-the-mock"),
        ("ANTHROPIC_API_KEY", "secret-of-a-vendor"),
        ("APP_AUTH", "Bearer secret-of-a-vendor"),
        ("OPENAI_PROXY", "secret-detour"),
    ];
    run(&sandbox, "proxy::two_turns --model mock:m", &variables).exits(0);
    let trial = &sandbox.trials()[0];
    assert!(!trial.to_string().contains("secret-"), "{trial}");
    let [stdout, stderr] =
        ["stdout", "stderr"].map(|it| trial["trace"]["attributes"][it].as_str().unwrap());
    assert!(stdout.contains("OPENAI_API_KEY=evalkit-placeholder-key"));
    let mut histories = serde_json::Deserializer::from_str(stderr).into_iter::<Vec<Value>>();
    let roles =
        Vec::from_iter(histories.nth(1).unwrap().unwrap().iter().map(|it| it["role"].clone()));
    assert_eq!(roles, ["user", "assistant", "tool", "assistant", "user"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_does_not_outlive_its_trial() {
    let sandbox = with_places(&model(), ["Oslo"]);
    run(&sandbox, "proxy::as_a_program --timeout 2s", &[("BEHAVIOUR", "hangs")]).exits(101);
    assert_eq!(fault(&sandbox), "timeout");
    let pid = sandbox.read("agent.pid");
    wait_until(|| !is_running(&pid));
}

const AGENT: &str = env!("CARGO_BIN_EXE_fixture-agent");

#[test]
fn evalkit_run_records_gates_replays_and_shows_a_program_with_no_package() {
    let server = model();
    let sandbox = with_places(&server, ["Oslo", "Lima"]);
    let run = |flags: &str| sandbox.cli(&format!("run rows.jsonl {flags} -- {AGENT} {{prompt}}"));
    run("--gate selection>=0.9,arguments>=1 --model mock:m --record")
        .exits(0)
        .says("test rows ... ok");
    run("").exits(0).says("replaying mock:m");
    run("--gate overall(rubric<=0) --withhold-calls").exits(101);
    assert_eq!((server.requests().len(), sandbox.read("ran.log").lines().count()), (4, 2));
    sandbox.cli("show latest r2").exits(0).says("Output Done.");
    for (gate, hint) in [("selection>0.9", "cannot be read"), ("selection>=90", "write 0.9")] {
        run(&format!("--gate {gate}")).exits(2).says(hint);
    }
}

#[test]
fn an_agent_that_now_stops_at_a_call_fails_its_replay_until_it_is_recorded_so() {
    let sandbox = with_places(&model(), ["Oslo"]);
    let command = |flags: &str| {
        sandbox.cli_command(&format!("run rows.jsonl --safe-tools all {flags} -- {AGENT}"))
    };
    let stopping = |flags| Outcome::of(command(flags).env("STOPS_AT_A_CALL", "1"));
    Outcome::of(&mut command("--model mock:m --record")).exits(0);
    // The results of another day lie unused beside today's.
    Outcome::of(command("--model mock:m --record").env("FRESH_IDS", "1")).exits(0);
    Outcome::of(&mut command("")).exits(0);
    Outcome::of(&mut command("--withhold-calls")).exits(0);

    let remedy = "--rerecord --model mock:m --exact rows";
    for flags in ["", "--model mock:m --record"] {
        stopping(flags).exits(101).says("the agent stopped early").says(remedy);
        assert_eq!(fault(&sandbox), "setup");
    }
    let allowed = "--allow-unanswered";
    stopping(remedy).exits(101).says(allowed);
    stopping(allowed).exits(0);

    Outcome::of(command(&format!("{remedy} {allowed}")).env("STARTS_AFRESH", "1")).exits(0);
    Outcome::of(command(allowed).env("STARTS_AFRESH", "1")).exits(0);
    stopping(allowed).exits(101).says("the agent stopped early");
}

#[test]
fn a_replay_may_lack_a_side_request_but_not_the_main_one() {
    let server = Server::start(|_, _| Answer::text("Goodbye."));
    let sandbox = with_places(&server, ["Oslo"]);
    sandbox.write("rows.jsonl", r#"{"prompt": "Thanks.", "expected": []}"#);
    let command = |flags: &str| sandbox.cli_command(&format!("run rows.jsonl {flags} -- {AGENT}"));
    let title = ("FIRST_ASKS", "Write a title for: Thanks.");
    Outcome::of(command("--model mock:m --record").envs([title])).exits(0);
    Outcome::of(&mut command("")).exits(0);
    Outcome::of(command("").envs([title, ("STOPS_BEFORE_TOOLS", "1")]))
        .exits(101)
        .says("the agent stopped early");
}

#[test]
fn evalkit_run_fails_a_row_whose_earlier_turns_reach_no_model() {
    let server = Server::start(|_, _| Answer::text("Fine."));
    let sandbox = with_places(&server, ["Oslo"]);
    let messages = json!([
        {"role": "user", "content": "Cancel it all."},
        {"role": "assistant", "content": "Are you sure?"},
        {"role": "user", "content": "No."},
    ]);
    sandbox.write("rows.jsonl", json!({"messages": messages, "expected": []}).to_string());
    let command = || sandbox.cli_command(&format!("run rows.jsonl --model mock:m -- {AGENT}"));
    Outcome::of(&mut command()).exits(101).says("none of the row's earlier turns");
    Outcome::of(command().env("SYSTEM", "You asked: Are you sure?")).exits(0);
    Outcome::of(command().env("FIRST_ASKS", "Sum up: Cancel it all.")).exits(0);
}

#[test]
fn evalkit_run_passes_nothing_that_it_was_asked_for_and_did_not_run() {
    let sandbox = with_places(&model(), ["Oslo"]);
    let command = |flags: &str| sandbox.cli_command(&format!("run rows.jsonl {flags} -- {AGENT}"));
    let run = |flags| Outcome::of(&mut command(flags));
    run("r1").exits(2).says("write `rows::r1`");
    run("rows::r1 --model mock:m").exits(0);
    run("--skip rows").exits(2).says("no test is selected");

    sandbox.write("system.txt", "Be brief.\n");
    let given = "--system system.txt --model mock:m";
    run(given).exits(101).says("use `--set system=system.txt`");
    Outcome::of(command(given).env("FIRST_ASKS", "Be brief.")).exits(101).says("did not send");
    Outcome::of(command(given).env("SYSTEM", "Be brief. It is Monday.")).exits(0);

    run("--set system=system.txt --model mock:m --record").exits(0);
    run("").exits(101).says("only other variants are recorded (system=system.txt)");
    run("--set system=system.txt").exits(0);
}

#[test]
fn evalkit_run_prints_commands_that_keep_the_agent_and_hide_its_key() {
    let is_down = std::sync::atomic::AtomicBool::new(true);
    let server =
        Server::start(move |_, _| match is_down.swap(false, std::sync::atomic::Ordering::SeqCst) {
            true => Answer::error(500, "down"),
            false => Answer::text("No."),
        });
    let sandbox = with_places(&server, ["Oslo"]);
    let args = format!(
        "run rows.jsonl --model mock:m --retries 0 -- {AGENT} Oslo --resume secret-of-a-vendor"
    );
    let failed =
        Outcome::of(sandbox.cli_command(&args).env("OPENAI_API_KEY", "secret-of-a-vendor"));
    failed.exits(101).never_says("secret-");
    for label in ["resume: evalkit ", "rerun: evalkit "] {
        let printed = failed.stdout.lines().find_map(|line| line.strip_prefix(label)).unwrap();
        assert!(printed.ends_with(" Oslo --resume evalkit-placeholder-key"), "{printed}");
        sandbox.cli(printed).exits(101).says("get_weather");
    }
    assert_eq!((sandbox.runs().len(), server.requests().len()), (2, 3));
}

#[test]
fn a_key_that_the_configuration_names_is_kept_out_of_the_command_and_the_agent_s_output() {
    let sandbox = with_places(&model(), ["Oslo"]);
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + "api_key_env = \"MOCK_KEY\"\n");
    sandbox.write(".env", "KEY=secret-of-the-mock");
    let args = format!("run rows.jsonl --model mock:m -- {AGENT} Lima secret-of-the-mock");
    let variables = [("MOCK_KEY", "secret-of-the-mock"), ("BEHAVIOUR", "reads")];
    Outcome::of(sandbox.cli_command(&args).envs(variables)).exits(101).never_says("secret-");
    sandbox.cli("show latest r1").says("KEY=[hidden:MOCK_KEY]").never_says("secret-");
}

#[test]
fn a_mask_for_ids_does_not_hide_a_changed_document() {
    let server = model();
    let sandbox = with_places(&server, ["Oslo"]);
    let run = |flags: &str, document| {
        let args = format!("run rows.jsonl --mask [0-9a-f]{{8,}} {flags} -- {AGENT}");
        Outcome::of(sandbox.cli_command(&args).env("DOCUMENT", document))
    };
    run("--model mock:m --record", "one").exits(0);
    run("", "one").exits(0);
    run("", "another").exits(101).says("differs from the recorded one").never_says("mask = ");
}

#[test]
fn evalkit_run_without_an_agent_offers_the_model_the_tools() {
    let server = model();
    let sandbox = with_places(&server, ["Oslo"]);
    sandbox.cli("run rows.jsonl --model mock:m").exits(2).says("add `--tools FILE`");
    let parameters = json!({"type": "object", "properties": {"location": {"type": "string"}}});
    sandbox.write(
        "tools.json",
        json!([{"name": "get_weather", "parameters": parameters}]).to_string(),
    );
    sandbox.write("system.txt", "Be brief.\n");
    sandbox.cli("run rows.jsonl --tools tools.json --system system.txt --model mock:m").exits(0);
    assert_eq!(
        Vec::from_iter(server.requests().iter().map(|it| it["messages"][0]["content"].clone())),
        ["Be brief."]
    );
}

#[test]
fn a_run_that_records_nothing_says_so() {
    let sandbox = with_places(&model(), ["Oslo"]);
    sandbox
        .suite("plain::passes_too --model mock:m --record")
        .exits(0)
        .says("no request reached a model");
    sandbox
        .suite("proxy::in_process --model mock:m --record")
        .exits(0)
        .never_says("no request reached");
}

#[test]
fn images_reach_the_model_are_recorded_once_and_are_shown_in_the_report() {
    let server = Server::start(|_, body| match body["messages"].as_array().unwrap().len() {
        1 => Answer::call("get_weather", json!({"location": "Oslo"})),
        _ => Answer::text("Cloudy."),
    });
    let sandbox = Sandbox::with_server(&server);
    let row = |id| json!({"id": id, "prompt": "Here?", "prompt_images": "map.png", "expected_tool": "get_weather"});
    sandbox.write("rows.jsonl", format!("{}\n{}\n", row(1), row(2)));
    let test = "proxy::sees_images";
    sandbox.suite(test).exits(2).says("rows.jsonl:1: `prompt_images`: map.png: cannot be read");
    sandbox.write("map.png", "a secret");
    sandbox.suite(test).exits(2).says("is not a PNG");

    // These are only the files' first bytes, and then what base64 makes of them.
    sandbox.write("map.png", b"\x89PNG\r\n");
    sandbox.write("sky.gif", "GIF89a");
    let (map, sky) = ("data:image/png;base64,iVBORw0K", "data:image/gif;base64,R0lGODlh");
    sandbox.suite(&format!("{test} --model mock:m --record")).exits(0);
    let last = server.requests().pop().unwrap().to_string();
    assert!(last.contains(map) && last.contains(sky), "{last}");
    let recording = sandbox.read("tests/recordings/mock+m/proxy.sees_images.jsonl");
    assert_eq!(["iVBORw0K", "R0lGODlh"].map(|data| recording.matches(data).count()), [1, 1]);

    sandbox.suite(test).exits(0);
    sandbox.cli("report latest --output report.html").exits(0);
    assert!([map, sky].iter().all(|image| sandbox.read("report.html").contains(image)));
    sandbox.write("sky.gif", "GIF87a");
    sandbox.suite(test).exits(101).says("the image in message 5 changed");
}
