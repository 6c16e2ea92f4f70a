//! `evalkit report` and `evalkit health --html`. What needs a browser is in `browser`.

mod browser;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Answer, Sandbox, Server};

/// What the scripted model says when it is asked for no tool.
const MARKUP: &str = "</script><!--<script>window.ran = 1</script><img src=x onerror=\"window.ran = 1\">' & \u{202e}";

const ROUTING: &str = "report::page::routing";

fn package() -> Sandbox {
    package_of(20)
}

/// A package with the cases `c0`, `c1` and so on, of which the first 4 are in the slice `rare`. The model
/// `mock:wrong-N` gets the first N wrong: even ones by the tool, and odd ones by the city.
fn package_of(cases: u32) -> Sandbox {
    let server = Server::start(|prompt, body| {
        let wrong: u32 = body["model"].as_str().unwrap()["wrong-".len()..].parse().unwrap();
        let Some(town) = prompt.strip_prefix("Weather in town ") else {
            return Answer::text(MARKUP);
        };
        match town.parse::<u32>().unwrap() {
            town if town >= wrong => {
                Answer::call("weather", json!({"city": format!("town {town}")}))
            }
            town if town % 2 == 0 => Answer::call("clock", json!({"city": "Oslo"})),
            _ => Answer::call("weather", json!({"city": "Atlantis"})),
        }
    });
    let sandbox = Sandbox::with_server(&server);
    let row = |n| {
        let expected = json!([{"name": "weather", "arguments": {"city": format!("town {n}")}}]);
        let (id, prompt) = (format!("c{n}"), format!("Weather in town {n}"));
        let kind = if n < 4 { "rare" } else { "common" };
        format!("{}\n", json!({"id": id, "prompt": prompt, "kind": kind, "expected": expected}))
    };
    sandbox.write("cases.jsonl", (0..cases).map(row).collect::<String>());
    sandbox
}

/// Stores a scripted run of `trials` conversations, of which every tenth has a failed call and fails.
fn store_conversations(sandbox: &Sandbox, trials: u32) {
    let id = "20260101-000000-aaaaaa";
    let header =
        json!({"type": "run", "version": 1, "id": id, "evalkit": "0.1.0", "target": "evals"});
    let plan = json!({"type": "test", "name": "orders", "models": ["m"], "repeats": 1, "cases": trials,
        "selected": trials, "score_each_call": true});
    let trial = |n: u32| {
        let (score, order) = (u32::from(!n.is_multiple_of(10)), json!({"order": format!("A{n}")}));
        let model = |start: u32| {
            let usage = json!({"input_tokens": 400, "output_tokens": 30, "cost": 0.001});
            json!({"model": {"name": "m", "stop": "end", "usage": usage}, "start_ms": start, "duration_ms": 400})
        };
        let steps = json!([
            {"message": {"role": "user", "text": format!("Where is my order A{n}? It was due on Monday.")}},
            model(0),
            {"tool": {"call": {"name": "lookup", "arguments": order}, "status": "ok", "result": {"late": true}},
             "start_ms": 400, "duration_ms": 200,
             "steps": [{"rule": {"name": "overdue", "inputs": order, "outcome": true}}]},
            model(600),
            {"message": {"role": "assistant", "text": format!("Parcel P{n}X is a day late, and arrives tomorrow.")}},
        ]);
        let reason = if score == 0 { "the order was never mentioned" } else { "" };
        json!({"type": "trial", "test": "orders", "row": format!("o{n}"), "model": "m", "repeat": 0,
            "score": score, "reason": reason, "fault": null, "data": {"carrier": {"name": "rail"}},
            "call_scores": [{"name": "lookup", "score": score, "reason": reason, "checks": {"grounded": score}}],
            "trace": {"steps": steps, "ending": "completed"}})
    };
    let lines = [header, plan].into_iter().chain((0..trials).map(trial));
    let text: String = lines.map(|line| format!("{line}\n")).collect();
    sandbox.write(&format!(".evalkit/runs/{id}/000001.jsonl"), text);
}

/// Scripted logs of two days, on the second of which a tool named [`MARKUP`] always fails.
fn write_logs(sandbox: &Sandbox) {
    let conversation = |n: u32| {
        let call = json!({"type": "tool_use", "id": "1", "name": MARKUP, "input": {}});
        let result = json!({"type": "tool_result", "tool_use_id": "1", "is_error": n >= 30});
        let messages = json!([{"role": "user", "content": "Pay."}, {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]}]);
        let timestamp = format!("2026-12-0{}T09:00:00Z", 1 + n / 30);
        format!(
            "{}\n",
            json!({"id": format!("chat-{n}"), "timestamp": timestamp, "messages": messages})
        )
    };
    sandbox.write("logs.jsonl", (0..60).map(conversation).collect::<String>());
}

/// Scripted logs of a week with ten calls of `pay` a day. From the third day on, three of them fail.
fn write_logs_of_few_calls(sandbox: &Sandbox) {
    let conversation = |n: u32| {
        let (day, status) = (1 + n / 10, if n >= 20 && n % 10 < 3 { "error" } else { "ok" });
        let steps = json!([{"tool": {"call": {"name": "pay", "arguments": {}}, "status": status}}]);
        // Day 20,788 is 2026-12-01.
        let started = u64::from(20_787 + day) * 86_400_000;
        format!("{}\n", json!({"evalkit_trace": 1, "started_at_ms": started, "steps": steps}))
    };
    sandbox.write("few.jsonl", (0..70).map(conversation).collect::<String>());
}

struct Page(String);

impl Page {
    fn of(sandbox: &Sandbox, args: &str) -> Self {
        Self(sandbox.cli(&format!("report {args} --output -")).exits(0).stdout.clone())
    }

    fn between(&self, start: &str, end: &str) -> &str {
        let (_, rest) = self.0.split_once(start).unwrap_or_else(|| panic!("no `{start}`"));
        rest.split_once(end).unwrap().0
    }

    /// The words between `start` and `end`, without their tags.
    fn words(&self, start: &str, end: &str) -> String {
        let pieces =
            self.between(start, end).split('<').map(|it| it.split_once('>').map_or(it, |it| it.1));
        pieces.collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// The colour and the sentence that the page opens with.
    fn verdict(&self) -> (&str, String) {
        (self.between("<header class=\"verdict ", "\""), self.words("<h1>", "</h1>"))
    }

    #[track_caller]
    fn says(&self, words: &str) -> &Self {
        let all = self.words("<main>", "</footer>");
        assert!(all.contains(words), "`{words}` is missing from:\n{all}");
        self
    }
}

#[test]
fn a_page_opens_with_the_verdict_and_the_failed_gates() {
    let sandbox = package();
    sandbox.suite(&format!("{ROUTING} --model mock:wrong-4")).exits(101);
    sandbox.cli("report").exits(0).says("wrote").says("report.html");
    let page = Page(sandbox.read(".evalkit/report.html"));
    assert_eq!(page.verdict(), ("bad", "FAILED. 0 of 1 test passed".to_owned()));
    // Two of the slice's four cases have the right tool, for half of the credit each.
    let first = page.words("<section id=\"failures\">", "<section id=\"tests\">");
    assert!(first.contains("gate failed for kind = rare: score 25.0% (n = 4,"), "{first}");
    assert!(first.contains("Weather in town 1 weather: city was"), "{first}");
    page.says("selection 90.0% 69.9–97.2% 20").says("By kind, worst first");
    assert_eq!(
        page.words("<table class=\"heat\">", "</table>"),
        "called →expected ↓ clockweather weather 218"
    );
}

#[test]
fn only_a_whole_and_readable_run_is_green() {
    let sandbox = package();
    sandbox.suite(&format!("{ROUTING} --model mock:wrong-0")).exits(0);
    let verdict = |colour, words: &str| {
        let page = Page::of(&sandbox, "");
        assert_eq!(page.verdict(), (colour, words.to_owned()));
        page
    };
    verdict("warning", "ok. 1 of 1 test passed").says("A filter chose what ran");

    let file = sandbox.runs()[0].join("000001.jsonl");
    let whole = fs::read_to_string(&file).unwrap().replace(&format!("[\"{ROUTING}\"]"), "[]");
    let store = |text: &str| fs::write(&file, text).unwrap();
    store(&whole);
    verdict("good", "ok. 1 of 1 test passed");
    store(&whole[..whole.len() - 20]);
    verdict("bad", "FAILED. 0 of 1 test passed").says("1 of 20 trials never ran");
    store(&format!("{whole}{{\"type\":\"test\",\"na"));
    verdict("warning", "ok. 1 of 1 test passed").says("cut short");
    store(&format!("{whole}nonsense\n"));
    verdict("bad", "DAMAGED. Some of the run&#39;s records are unreadable");
    store(&whole);
    let writer = fs::File::open(&file).unwrap();
    writer.lock().unwrap();
    verdict("warning", "ok. 1 of 1 test passed").says("still going");

    sandbox.suite(&format!("{ROUTING} --model mock:wrong-20 --shard 1/2")).exits(101);
    verdict("bad", "FAILED. 0 of 1 test passed").says("the merged run will fail");
    sandbox.suite(&format!("{ROUTING} --model mock:wrong-4 --shard 1/2")).exits(0);
    let shard = verdict("warning", "shard 1/2 is complete; gates not judged");
    assert!(!shard.between("<main>", "</main>").contains("good"));
    sandbox.suite(&format!("{ROUTING}::c9 --model mock:wrong-4")).exits(0);
    verdict("warning", "rows ok. 1 of 1 test passed; a row filter left gates not judged");
}

#[test]
fn a_page_compares_models_and_runs_and_follows_the_trend_up_to_its_own_run() {
    let sandbox = package();
    for flags in ["", "--shard 1/2", "--model mock:wrong-12", ""] {
        sandbox.suite(&format!("{ROUTING} --model mock:wrong-0 {flags}"));
    }
    let id = |place: usize| sandbox.runs()[place].file_name().unwrap().display().to_string();
    let page = Page::of(&sandbox, &id(2));
    page.says("Models compared").says("mock:wrong-12 55.0%").says("worse (p = ");
    page.says("Score across 2 runs").says(&id(0));
    assert!(!page.0.contains(&id(1)) && !page.0.contains(&id(3)));

    sandbox.suite(&format!("{ROUTING} --model mock:wrong-12"));
    let page = Page::of(&sandbox, &format!("--compare {}", id(0)));
    page.says("1 test got worse")
        .says("significantly worse than the other run")
        .says("12 cases broke against run");
    sandbox.suite("report::page::parrot --model mock:wrong-0");
    sandbox.cli(&format!("report --compare {}", id(0))).exits(2).says("no test in common");
    sandbox.cli("report nothing").exits(2).says("hint:");
}

#[test]
fn an_outage_is_not_compared_and_no_case_vanishes_in_it() {
    let sandbox = package();
    sandbox.suite(&format!("{ROUTING} --model mock:wrong-0")).exits(0);
    sandbox.cli("tag latest before").exits(0);
    let down = Sandbox::with_server(&Server::start(|_, _| Answer::error(400, "down")));
    sandbox.write("evalkit.toml", down.read("evalkit.toml"));
    sandbox.suite(&format!("{ROUTING} --model mock:wrong-0")).exits(101);
    let page = Page::of(&sandbox, "--compare before");
    page.says("1 test could not be compared").says("not compared: cases got no answer");
    let words = page.words("<main>", "</main>");
    assert!(!words.contains("vanished") && !words.contains("got worse"), "{words}");
    sandbox.cli("compare").says("not compared").never_says("vanished").never_says("tokens");
}

#[test]
fn a_comparison_names_the_cases_whose_expectations_were_edited() {
    let sandbox = package();
    let run_with = |from: &str, to: &str| {
        sandbox.write("cases.jsonl", sandbox.read("cases.jsonl").replace(from, to));
        sandbox.suite(&format!("{ROUTING} --model mock:wrong-0"));
    };
    run_with("", "");
    run_with(
        r#""id":"c5","prompt":"Weather in town 5""#,
        r#""prompt":"Weather in town 5","id":"c5""#,
    );
    sandbox.cli("compare").exits(0).never_says("edited");
    run_with(r#"{"city":"town 7"}"#, r#"{"city":"Oslo"}"#);
    let told = "the expectations were edited in 1 case: c7";
    sandbox.cli("compare").says(told).never_says("fields other");
    Page::of(&sandbox, "--compare latest").says(told).says("1 test had edited cases");
    run_with("rare", "scarce");
    sandbox
        .cli("compare")
        .says("fields other than the prompt and the expectations were edited in 4");

    // A run of an earlier release has only the hash of its whole dataset.
    let file = sandbox.runs()[2].join("000001.jsonl");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("row_hashes", "unknown")).unwrap();
    sandbox.cli("compare").says("the cases were edited, perhaps in what they expect");
}

#[test]
fn a_rise_in_errors_on_few_calls_is_amber_on_the_page_and_in_the_terminal() {
    let sandbox = Sandbox::new();
    write_logs_of_few_calls(&sandbox);
    let told = "pay: tool error rate rose on Thu 2026-12-03";
    let outcome = sandbox.cli("health few.jsonl --html");
    outcome.exits(0).says("too few calls to tell").says(told).never_says("no significant");
    let page = Page(sandbox.read("evalkit-health.html"));
    assert_eq!(page.says(told).verdict(), ("warning", "too few calls to tell".to_owned()));
}

#[test]
fn markup_in_a_reply_or_a_log_stays_text() {
    let sandbox = package();
    sandbox.suite("report::page::parrot --model mock:wrong-0");
    write_logs(&sandbox);
    let page = Page::of(&sandbox, "");
    let health = Page(sandbox.cli("health logs.jsonl --html -").exits(0).stdout.clone());
    for (page, scripts) in [(&page, 2), (&health, 0)] {
        assert_eq!(["<script", "</script"].map(|tag| page.0.matches(tag).count()), [scripts; 2]);
        assert!(["<img", "<!--", "\u{202e}", "://"].iter().all(|raw| !page.0.contains(raw)));
        assert!(page.between("Content-Security-Policy", ">").contains("default-src 'none'"));
        page.says("&#60;/script&#62;");
    }
    let line = page.between("application/x-ndjson\">", "</script>").lines().nth(1).unwrap();
    let detail: Value = serde_json::from_str(line.split_once('\t').unwrap().1).unwrap();
    assert_eq!(detail["reason"], MARKUP.replace('\u{202e}', r"\u{202e}"));
}

#[test]
fn health_draws_its_own_page_and_never_writes_over_a_log() {
    let sandbox = Sandbox::new();
    write_logs(&sandbox);
    let logs = sandbox.read("logs.jsonl");
    sandbox.cli("health --html logs.jsonl --fail-on-shift").exits(101);
    assert_eq!(sandbox.read("logs.jsonl"), logs);
    let page = Page(sandbox.read("evalkit-health.html"));
    assert_eq!(page.verdict().0, "bad");
    page.says("tool error rate rose on Wed 2026-12-02").says("100.0%* 88.6–100.0% n = 30");

    sandbox.write("day.jsonl", logs.lines().take(30).collect::<Vec<_>>().join("\n"));
    sandbox.cli("health day.jsonl --html out/day.html").exits(0);
    let page = Page(sandbox.read("out/day.html"));
    assert_eq!(page.verdict(), ("warning", "nothing to compare".to_owned()));
    sandbox.cli("health --html").exits(2).says("no logs were named");
}

#[cfg(unix)]
#[test]
fn open_hands_the_written_file_to_the_browser_and_a_missing_one_is_only_a_warning() {
    let sandbox = Sandbox::new();
    store_conversations(&sandbox, 3);
    let open = |browser| {
        let mut command = sandbox.cli_command("report --open --output page.html");
        crate::support::Outcome::of(command.env("BROWSER", browser))
    };
    open("no-such-browser").exits(0).says("warning: cannot open page.html");
    assert!(sandbox.path("page.html").exists());
    open("rm").exits(0).never_says("warning");
    assert!(!sandbox.path("page.html").exists());
}
