//! Writes pages, and has the tests of `tests/browser` use them in Chromium.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::{MARKUP, package, package_of, store_conversations, write_logs};
use crate::production::week::Week;
use crate::support::{Answer, Outcome, Sandbox, Server};

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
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
    for write in
        [two_models, broken_cases, variants, stressed, audited, recorded, production, images, large]
    {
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
    let mut lines = vec![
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
            lines.push(json!({"type": "trial", "test": "shop", "row": row, "model": model,
                "variant": variant, "repeat": repeat, "score": if failed { 5.0 / 12.0 } else { 1.0 },
                "reason": failed.then(|| format!("buy: item was \"{prompt}\", expected another")),
                "fault": null, "labels": {"prompt": prompt}, "routes": [route, route],
                "trace": {"steps": steps}}));
        }
    }
    let sandbox = Sandbox::new();
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    sandbox.write(&format!(".evalkit/runs/{id}/000001.jsonl"), text);
    pages.write(&sandbox, "report --output", "variants.html");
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
