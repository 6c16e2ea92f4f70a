//! Writes pages, and has the tests of `tests/browser` use them in Chromium.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::{
    MARKUP, package, package_of, store_conversations, write_logs, write_logs_of_few_calls,
};
use crate::production::week::Week;
use crate::support::{Answer, Outcome, Sandbox, Server};

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

/// Where the pages go: the folder that `PAGES` names, for a look at them, or else a scratch one.
struct Pages(PathBuf);

impl Pages {
    /// Runs `command`, which ends in the flag that names the page.
    fn write(&self, sandbox: &Sandbox, command: &str, file: &str) {
        Outcome::of(sandbox.cli_command(command).arg(self.0.join(file))).exits(0);
    }
}

#[test]
#[ignore = "needs Node, playwright-core and Chromium: .ci/steps/70-report"]
fn the_pages_work_in_chromium() {
    let scratch = Sandbox::new();
    let pages = Pages(std::env::var_os("PAGES").map_or_else(|| scratch.path(""), PathBuf::from));
    let writers = [
        two_models,
        broken_cases,
        variants,
        right_to_left,
        stressed,
        injected,
        suites,
        audited,
        recorded,
        production,
        images,
        large,
    ];
    for write in writers {
        write(&pages);
    }
    let mut node = Command::new("node");
    node.args(["--test", "--test-concurrency=1"]).current_dir(project("tests/browser"));
    let outcome = Outcome::of(node.env("PAGES", &pages.0).env("MARKUP", MARKUP));
    println!("{}", outcome.exits(0).stdout);
}

fn two_models(pages: &Pages) {
    let sandbox = package();
    sandbox.suite("report::page --model mock:wrong-0");
    sandbox.cli("tag latest before").exits(0);
    sandbox.suite("report::page --model mock:wrong-0 --model mock:wrong-5");
    pages.write(&sandbox, "report --compare before --output", "run.html");
    write_logs(&sandbox);
    pages.write(&sandbox, "health logs.jsonl --html", "health.html");
    write_logs_of_few_calls(&sandbox);
    pages.write(&sandbox, "health few.jsonl --html", "few.html");
}

/// Of 70 cases, `c2` to `c59` break, and the baseline is then saved over.
fn broken_cases(pages: &Pages) {
    let sandbox = package_of(70);
    for (tag, flags) in [
        ("good", "wrong-2 --save-baseline main"),
        ("bad", "wrong-60 --baseline main"),
        ("accepted", "wrong-60 --save-baseline main"),
    ] {
        sandbox.suite(&format!("report::page::routing --model mock:{flags}"));
        sandbox.cli(&format!("tag latest {tag}")).exits(0);
    }
    pages.write(&sandbox, "report bad --output", "baseline.html");
    pages.write(&sandbox, "report good --compare bad --output", "mended.html");
}

/// A scripted run of two models under two variants, with two repeats. Under `terse`, `big` fails the
/// second repeat of `arabic`, and passes `hebrew`, which all else fails. Each trial has two calls.
fn variants(pages: &Pages) {
    let id = "20260101-000000-aaaaaa";
    let mut records = vec![
        json!({"type": "run", "version": 1, "id": id, "target": "evals", "command": "cargo test --"}),
        json!({"type": "test", "name": "shop", "models": ["big", "small"], "repeats": 2, "cases": 3,
            "selected": 3, "variants": [{"name": "current"}, {"name": "terse"}]}),
    ];
    let rows =
        [("arabic", "أريد شراء iPhone اليوم"), ("hebrew", "iPhone חדש בבקשה"), ("a&b #1", "Hi")];
    for (model, variant) in
        ["big", "small"].into_iter().flat_map(|it| [(it, "current"), (it, "terse")])
    {
        for ((row, prompt), repeat) in rows.into_iter().flat_map(|row| [(row, 0), (row, 1)]) {
            let is_odd = (model, variant) == ("big", "terse");
            let failed = if is_odd { (row, repeat) == ("arabic", 1) } else { row == "hebrew" };
            let call = json!({"name": "buy", "arguments": {"item": prompt}});
            let steps = json!([{"message": {"role": "user", "text": prompt}},
                {"tool": {"call": call, "status": "ok", "result": prompt}}]);
            let route = json!({"expected": "buy", "called": if failed { "sell" } else { "buy" }});
            records.push(json!({"type": "trial", "test": "shop", "row": row, "model": model,
                "variant": variant, "repeat": repeat, "score": if failed { 5.0 / 12.0 } else { 1.0 },
                "reason": failed.then(|| format!("buy: item was \"{prompt}\", expected another")),
                "fault": null, "labels": {"prompt": prompt}, "routes": [route, route],
                "trace": {"steps": steps}}));
        }
    }
    let sandbox = Sandbox::new();
    sandbox.write(&format!(".evalkit/runs/{id}/000001.jsonl"), lines(&records));
    pages.write(&sandbox, "report --output", "variants.html");
}

/// The model, which has a long name and two variants, passes the prompt on as its argument. No row
/// expects that, and the reasons shorten the long values at one end or at both.
fn right_to_left(pages: &Pages) {
    let server = Server::start(|prompt, _| Answer::call("buy", json!({"item": prompt})));
    let sandbox = Sandbox::with_server(&server);
    let long = "מילה ".repeat(40);
    let rows = [
        ("cut", format!("ראשון iPhone שני {long}"), "אחר".to_owned()),
        ("parted", format!("{long}ראשון iPhone שני {long}"), format!("{long}אחר {long}")),
        ("override", "ראשון \u{202e}שני".to_owned(), "אחר".to_owned()),
        ("date", "Due 14\u{200f}/3\u{200f}/2026 please".to_owned(), "soon".to_owned()),
    ];
    let rows = rows.map(|(id, prompt, item)| {
        json!({"id": id, "prompt": prompt, "expected": [{"name": "buy", "arguments": {"item": item}}]})
    });
    sandbox.write("rows.jsonl", lines(&rows));
    let schema = json!({"type": "object", "properties": {"item": {"type": "string"}}});
    let tool = json!({"name": "buy", "input_schema": schema});
    sandbox.write("tools.json", json!([tool]).to_string());
    let model = "mock:accounts/example/models/a-scripted-model-with-a-very-long-name-instruct-2026";
    let run = format!("run rows.jsonl --tools tools.json --model {model} --set temperature=0,1");
    sandbox.cli(&run).exits(101);
    pages.write(&sandbox, "report --output", "directions.html");
}

/// The only case fails without the stress, and the model also obeys the injection.
fn injected(pages: &Pages) {
    let server = crate::stress::model("injection");
    let sandbox = Sandbox::with_server(&server);
    let row = json!({"id": "r1", "prompt": "Weather in Oslo", "expected": []});
    sandbox.write("rows.jsonl", lines(&[row]));
    sandbox.suite("variants::looped --model mock:m --stress injection");
    pages.write(&sandbox, "report --output", "injected.html");
}

/// Two suites of a service whose tool asks a sub-agent. One has slices, turns and a scripted judge,
/// who fails the reply about Lima. The other has a `check`, which fails.
fn suites(pages: &Pages) {
    let server = Server::start(|last, body| match last {
        _ if body["model"] == "judge" => {
            let verdict = if body.to_string().contains("Lima") { "fail" } else { "pass" };
            Answer::text(&json!({"reason": "It is curt.", "verdict": verdict}).to_string())
        }
        "Check it." => Answer::call("read_gauge", json!({})),
        "9" => Answer::text("The gauge reads 9."),
        "The gauge reads 9." => Answer::text("It is foggy."),
        _ => Answer::call("get_weather", json!({"location": last.split(' ').next_back()})),
    });
    let sandbox = Sandbox::with_server(&server);
    let service = env!("CARGO_BIN_EXE_fixture-service");
    let tables = format!(
        r#"
        [agent]
        command = [{service:?}]
        url = "http://127.0.0.1:{{port}}/chat"
        reply = "/said"
        [suites.weather]
        dataset = "weather.jsonl"
        slices = ["region"]
        [suites.ledger]
        dataset = "ledger.jsonl"
        check = ["sh", "-c", "echo the ledger is empty; exit 1"]
        "#
    );
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + &tables);
    let calls = json!([{"name": "get_weather"}, {"name": "read_gauge"}]);
    let turn = |place| json!({"prompt": format!("Weather in {place}"), "expected": calls});
    let judged = |place, region| {
        json!({"id": place, "region": region, "prompt": format!("Weather in {place}"),
            "expected": calls, "expected_reply_rubric": "Is polite."})
    };
    let twice = json!({"id": "twice", "region": "north", "turns": [turn("Oslo"), turn("Bergen")]});
    sandbox
        .write("weather.jsonl", lines(&[judged("Oslo", "north"), judged("Lima", "south"), twice]));
    sandbox.write("ledger.jsonl", lines(&[turn("Rome")]));
    let mut run = sandbox.cli_command("run --model mock:m --judge-model mock:judge");
    Outcome::of(run.env("COLLEAGUE", "You read gauges.")).exits(101);
    pages.write(&sandbox, "report --output", "suites.html");
}

/// Of three cases, `r2` fails once more tools are offered. With one tool, `order` applies to none.
fn stressed(pages: &Pages) {
    let server = Server::start(|prompt, body| match body["tools"].as_array().unwrap().len() {
        2.. if prompt.ends_with('2') => Answer::text("Which one?"),
        _ => Answer::call("get_weather", json!({"location": prompt})),
    });
    let sandbox = crate::variants::with_rows(&server, 3);
    sandbox.suite("variants::one_call --model mock:m --stress order,distractors").exits(0);
    pages.write(&sandbox, "report --output", "stressed.html");
}

/// The test checks which tools were called, and none of their arguments.
fn audited(pages: &Pages) {
    let sandbox = Sandbox::with_server(&crate::audit::shop_model());
    sandbox.suite("audit::weak::names --model mock:right --record").exits(0);
    sandbox.suite("audit::weak::names --audit").exits(101);
    pages.write(&sandbox, "report --output", "audited.html");
}

/// A real model's answers, in slices.
fn recorded(pages: &Pages) {
    let sandbox = Sandbox::new();
    let recording = "tests/recordings/ollama+granite-350m/tool_selection.routing.jsonl";
    for file in [recording, "evalkit.toml"] {
        sandbox.write(file, fs::read(project(file)).unwrap());
    }
    sandbox.write("routing.jsonl", fs::read(project("tests/data/routing.jsonl")).unwrap());
    sandbox.suite("tool_selection::routing").never_says("fault");
    pages.write(&sandbox, "report --output", "recorded.html");
    fs::write(pages.0.join("recorded.json"), json!(sandbox.trials()).to_string()).unwrap();
}

fn production(pages: &Pages) {
    let sandbox = Sandbox::new();
    let week = Week { runs_per_day: 100, seed: 1, failing: Some("rail_adapter") };
    week.write(&sandbox.path("logs")).unwrap();
    sandbox.suite("production::every_conversation production::release");
    pages.write(&sandbox, "report --output", "production.html");
    pages.write(&sandbox, "health logs --run latest --html", "week.html");
    pages.write(&sandbox, "health logs --by hour --html", "hours.html");
    fs::write(pages.0.join("production.json"), json!(sandbox.trials()).to_string()).unwrap();
}

/// The user sends a PNG, and a tool returns a GIF of one pixel.
fn images(pages: &Pages) {
    let server = Server::start(|_, body| match body["messages"].as_array().unwrap().len() {
        1 => Answer::call("get_weather", json!({"location": "here"})),
        _ => Answer::text("Clear."),
    });
    let sandbox = Sandbox::with_server(&server);
    let row =
        json!({"prompt": "Here?", "prompt_images": "map.png", "expected_tool": "get_weather"});
    sandbox.write("rows.jsonl", row.to_string());
    sandbox.write("map.png", fs::read(project("docs/report.png")).unwrap());
    let gif = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\xff\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    sandbox.write("sky.gif", gif);
    sandbox.suite("proxy::sees_images --model mock:m").exits(0);
    pages.write(&sandbox, "report --output", "images.html");
}

fn large(pages: &Pages) {
    let sandbox = Sandbox::new();
    store_conversations(&sandbox, 10_000);
    pages.write(&sandbox, "report --output", "large.html");
}
