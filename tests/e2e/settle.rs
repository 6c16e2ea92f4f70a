//! `--settle`, against a scripted model that is wrong on the rows whose ids begin with `bad`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::support::{Answer, Outcome, Sandbox, Server};

const ASKS: &str = "--exact gates::asks";
const RECORDING: &str = "tests/recordings/mock+m/gates.asks.jsonl";

fn answer(id: &str) -> Answer {
    Answer::text(if id.starts_with("bad") { "no" } else { "yes" })
}

/// 1,000 rows, sorted so that the last `bad` of them fail.
fn with_rows(server: &Server, bad: usize) -> Sandbox {
    let sandbox = Sandbox::with_server(server);
    let row = |at: usize| {
        let is_good = at < 1000 - bad;
        let id = format!("{}-{at}", if is_good { "good" } else { "bad" });
        let intent = if at < 900 { "common" } else { "rare" };
        format!("{}\n", json!({"id": id, "score": u8::from(is_good), "intent": intent}))
    };
    sandbox.write("rows.jsonl", (0..1000).map(row).collect::<String>());
    sandbox
}

fn start(bad: usize) -> (Server, Sandbox) {
    let server = Server::start(|id, _| answer(id));
    let sandbox = with_rows(&server, bad);
    (server, sandbox)
}

#[track_caller]
fn settled_after(outcome: &Outcome) -> usize {
    let text = outcome.says("settled after").text();
    let rest = text.split_once("settled after").unwrap().1;
    let after = rest.split_whitespace().next().unwrap().parse().unwrap();
    outcome.says(&format!("settled after {after} of 1000")).never_says("never ran");
    after
}

#[test]
fn a_sorted_file_gets_the_full_run_s_verdict_for_a_fraction_of_the_calls() {
    for (bad, code) in [(20, 0), (250, 101)] {
        let (server, sandbox) = start(bad);
        let run = sandbox.suite(&format!("{ASKS} --model mock:m --settle"));
        let after = settled_after(run.exits(code).never_says("resume:"));
        let calls = server.requests().len();
        assert!(after <= calls && calls < 250, "{after} cases, {calls} calls");
        assert_eq!(sandbox.trials().len(), calls, "every paid trial is stored");
        sandbox.suite(&format!("{ASKS} --model mock:m")).exits(code).never_says("settled after");
    }
}

#[test]
fn every_report_says_where_it_settled_and_none_gives_an_interval() {
    let interval = |text: &str| {
        let is_range = |word: &&str| {
            word.split_once('-').is_some_and(|(low, high)| {
                low.contains('.') && low.parse::<f64>().is_ok() && high.ends_with('%')
            })
        };
        text.split([' ', '<', '>', ')', '\n']).find(is_range).map(str::to_owned)
    };
    for bad in [20, 250] {
        let (_server, sandbox) = start(bad);
        let mut command = sandbox.suite_command(&format!("{ASKS} --model mock:m --format json"));
        let after = settled_after(&Outcome::of(command.env("EVALKIT_SETTLE", "1")));
        for reader in ["show", "export --format markdown", "export --format junit", "stats"] {
            let shown = sandbox.cli(reader);
            assert_eq!((settled_after(&shown), interval(&shown.stdout)), (after, None), "{reader}");
        }
        sandbox.cli("report --output report.html").exits(0);
        let page = sandbox.read("report.html");
        assert!(page.contains(&format!("settled after {after} of 1000")));
        assert!(!page.contains("inf%") && !page.contains("NaN") && interval(&page).is_none());
        sandbox.cli("history").says("settled early");

        sandbox.suite(&format!("{ASKS} --model mock:m"));
        let ids = sandbox.runs().into_iter().map(|run| run.file_name().unwrap().to_owned());
        let ids = Vec::from_iter(ids.map(|id| id.into_string().unwrap())).join(" ");
        assert_eq!(settled_after(&sandbox.cli(&format!("compare {ids}"))), after);
    }
}

#[test]
fn a_comparison_calls_new_only_the_cases_that_the_dataset_gained() {
    let (_server, sandbox) = start(20);
    let whole = format!("{ASKS} --model mock:m");
    for part in [format!("{whole} --settle"), format!("{whole} --shard 1/2")] {
        sandbox.suite(&part).exits(0);
        sandbox.suite(&whole).exits(0);
        sandbox.cli("compare").says("cases paired, mock:m)");
    }
    let row = json!({"id": "good-1000", "score": 1, "intent": "rare"});
    sandbox.write("rows.jsonl", format!("{}{row}\n", sandbox.read("rows.jsonl")));
    sandbox.suite(&whole).exits(0);
    sandbox.cli("compare").says("1000 cases paired, 1 new");
}

#[test]
fn slow_failures_neither_move_the_stop_nor_let_the_other_lanes_run_ahead() {
    let slow = Server::start(|id, _| {
        std::thread::sleep(Duration::from_millis(if id.starts_with("bad") { 100 } else { 0 }));
        answer(id)
    });
    let run = with_rows(&slow, 250).suite(&format!("{ASKS} --model mock:m --settle"));
    let (server, sandbox) = start(250);
    let alone = sandbox.suite(&format!("{ASKS} --model mock:m --settle --concurrency 1"));
    let after = settled_after(alone.exits(101));
    assert_eq!((settled_after(run.exits(101)), server.requests().len()), (after, after));
    assert!(slow.requests().len() <= after + 17 + after / 16);
}

#[test]
fn a_recording_that_ends_at_the_stop_replays_at_any_concurrency() {
    let (server, sandbox) = start(20);
    let recorded =
        sandbox.suite(&format!("{ASKS} --model mock:m --record --settle --concurrency 1"));
    let after = settled_after(recorded.exits(0));
    for concurrency in [1, 16, 300] {
        let replay = sandbox.suite(&format!("{ASKS} --settle --concurrency {concurrency}"));
        assert_eq!(settled_after(replay.exits(0).never_says("not recorded")), after);
        assert_eq!(sandbox.trials().len(), after);
    }
    assert_eq!(server.requests().len(), after);
    sandbox.suite(ASKS).exits(101).says("this case is not recorded");

    let without_one = sandbox.read(RECORDING).trim_end().rsplit_once('\n').unwrap().0.to_owned();
    sandbox.write(RECORDING, without_one + "\n");
    sandbox.suite(&format!("{ASKS} --settle")).exits(101).says("this case is not recorded");
}

#[test]
fn rerecording_and_pruning_keep_the_answers_of_skipped_cases() {
    let (_server, sandbox) = start(20);
    sandbox.write("tools.json", include_str!("../../examples/data/tools.json"));
    let row = |at| format!("{}\n", json!({"id": at, "prompt": "hello", "expected": []}));
    sandbox.write("chat.jsonl", (0..1000).map(row).collect::<String>());
    let run =
        |flags| sandbox.cli(&format!("run chat.jsonl --tools tools.json --gate pass>=0.9 {flags}"));
    run("--model mock:m --record").exits(0);
    settled_after(run("--model mock:m --rerecord --settle").exits(0));
    sandbox.cli("prune").says("nothing to remove");
    run("").exits(0).never_says("settled after");
}

#[test]
fn a_failure_does_not_stop_a_rerecording_so_old_answers_cannot_hide_it() {
    let is_broken = Arc::new(AtomicBool::new(false));
    let broken = Arc::clone(&is_broken);
    let server =
        Server::start(move |id, _| answer(if broken.load(Ordering::Relaxed) { "bad" } else { id }));
    let sandbox = with_rows(&server, 0);
    sandbox.suite(&format!("{ASKS} --model mock:m --record")).exits(0);
    is_broken.store(true, Ordering::Relaxed);
    let rerecorded = sandbox.suite(&format!("{ASKS} --model mock:m --rerecord --settle"));
    rerecorded.exits(101).says("`--rerecord` stops only at a pass").never_says("settled after");
    sandbox.suite(ASKS).exits(101);
}

#[test]
fn a_resume_does_not_stop_before_failures_that_had_counted() {
    let requests = AtomicUsize::new(0);
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = Arc::clone(&is_mended);
    let server = Server::start(move |_, _| match mended.load(Ordering::Relaxed) {
        true => answer("good"),
        false if requests.fetch_add(1, Ordering::Relaxed) < 70 => Answer::error(400, "no"),
        false => answer("bad"),
    });
    let sandbox = with_rows(&server, 0);
    let first = sandbox.suite(&format!("{ASKS} --model mock:m --settle --concurrency 1"));
    let after = settled_after(first.exits(101));
    is_mended.store(true, Ordering::Relaxed);
    let resumed = sandbox.suite("--resume --model mock:m --concurrency 1");
    assert!(settled_after(&resumed) >= after, "70 passes in a row would have settled it");
}

#[test]
fn failures_past_the_stop_are_admitted_and_are_in_no_table() {
    let (_server, sandbox) = start(0);
    let after =
        settled_after(&sandbox.suite(&format!("{ASKS} --model mock:m --settle --concurrency 1")));
    let mut late = sandbox.trials().pop().unwrap();
    (late["row"], late["place"], late["score"]) = ("late".into(), after.into(), 0.into());
    let file = sandbox.runs()[0].join("000001.jsonl");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap() + &format!("{late}\n")).unwrap();
    sandbox
        .cli("show --failed")
        .says("1 trial that went wrong past the stop")
        .never_says("no stored trial");
    assert_eq!(sandbox.cli("export --format csv").stdout.lines().count(), 1 + after);
}

#[test]
fn each_model_stops_at_its_own_pass_and_a_failure_leaves_the_others_open() {
    let server = Server::start(|id, body| match body["model"].as_str() {
        Some("perfect") => answer("good"),
        Some("useless") => answer("bad"),
        _ => answer(id),
    });
    let sandbox = with_rows(&server, 50);
    let record = |model| {
        sandbox.suite(&format!("{ASKS} --model mock:{model} --record --settle --concurrency 1"))
    };
    let [soon, late] = ["perfect", "m"].map(|model| settled_after(record(model).exits(0)));
    assert!(soon < late);
    let both = sandbox.suite(&format!("{ASKS} --settle"));
    assert_eq!(settled_after(both.exits(0).says(&format!("mock:perfect after {soon}"))), late);

    let failed = sandbox.suite(&format!("{ASKS} --model mock:m,mock:useless --settle"));
    assert!(settled_after(failed.exits(101).says("not settled")) < soon);
    sandbox.cli("stats").says("not settled");
}

#[test]
fn one_slice_fails_a_test_that_passes_as_a_whole() {
    let (_server, sandbox) = start(50);
    settled_after(sandbox.suite("--exact gates::ninety --settle").exits(0));
    let sliced = sandbox.suite("--exact gates::sliced --settle");
    settled_after(sliced.exits(101).says("gate failed for intent = rare"));
}

#[test]
fn an_outage_settles_nothing_and_a_resume_goes_on_to_the_same_stop() {
    let (is_down, answered) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicUsize::new(0)));
    let (down, count) = (Arc::clone(&is_down), Arc::clone(&answered));
    let server = Server::start(move |id, _| {
        if down.load(Ordering::Relaxed) && count.load(Ordering::Relaxed) >= 30 {
            return Answer::error(400, "no");
        }
        count.fetch_add(1, Ordering::Relaxed);
        answer(id)
    });
    let sandbox = with_rows(&server, 20);
    let run = sandbox.suite(&format!("{ASKS} --model mock:m --settle --concurrency 1"));
    run.exits(101).says("the provider failed").never_says("settled after");

    is_down.store(false, Ordering::Relaxed);
    let after = settled_after(sandbox.suite("--resume --model mock:m --concurrency 1").exits(0));
    sandbox.cli("export --format junit").says(r#"errors="0""#).never_says("<error");
    sandbox.cli("show --failed").never_says("provider");
    sandbox.suite("--resume --model mock:m").exits(2).says("it has finished");
    assert_eq!(answered.load(Ordering::Relaxed), after);
    assert_eq!(settled_after(&sandbox.suite(&format!("{ASKS} --model mock:m --settle"))), after);
}

#[test]
fn a_spent_budget_is_no_pass() {
    let (_server, sandbox) = start(0);
    let price = "\n[prices]\n\"mock:m\" = { input = 10000.0, output = 0.0 }\n";
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + price);
    // One case settles this gate, and its repeats cost more than the first budget.
    let common = "--exact gates::tolerant --model mock:m --settle --repeats 5";
    let run = |flags| sandbox.suite(&format!("{common} {flags}"));
    run("--budget 3").exits(101).says("the budget ran out");
    let resumed = run("--budget 500 --resume --concurrency 1");
    assert_eq!(settled_after(resumed.exits(0).never_says("budget")), 1);
}

#[test]
fn a_run_that_was_cut_off_before_the_stop_is_unfinished_and_resumes() {
    let (_server, sandbox) = start(20);
    let after = settled_after(&sandbox.suite("--exact gates::ninety --settle"));
    let file = sandbox.runs()[0].join("000001.jsonl");
    let text = std::fs::read_to_string(&file).unwrap();
    let kept = text.split_inclusive('\n').filter(|line| !line.contains(r#""place":5,"#));
    std::fs::write(&file, kept.collect::<String>()).unwrap();
    sandbox.cli("show").says("FAILED").says("never ran").never_says("settled after");
    assert_eq!(settled_after(sandbox.suite("--resume").exits(0)), after);
}

#[test]
fn what_cannot_be_settled_runs_in_full_and_says_why() {
    let (_server, sandbox) = start(0);
    for (flags, why, trials) in [
        ("gates::ninety --save-baseline main", "a baseline needs every case", 1000),
        ("gates::ninety --baseline main", "a baseline needs every case", 1000),
        ("gates::ninety --strict-gates", "`--strict-gates` judges the interval", 1000),
        ("gates::ninety --shard 1/1", "a shard does not judge the gates", 1000),
        ("gates::ninety --skip gates::ninety::good-1", "a filter chose its rows", 999),
        ("gates::thrifty --model mock:m", "the gate on cost is not on a rate", 1000),
        ("gates::asks --model mock:m --stress typos", "stress is compared on every case", 2000),
    ] {
        let run = sandbox.suite(&format!("--exact {flags} --settle"));
        run.says(&format!("ran in full, since {why}")).never_says("settled after");
        assert_eq!(sandbox.trials().len(), trials, "{flags}");
    }
}

#[test]
fn a_settled_run_becomes_a_baseline_only_by_running_the_rest() {
    let (_server, sandbox) = start(20);
    settled_after(&sandbox.suite("--exact gates::ninety --settle"));
    sandbox.suite("--resume --save-baseline main").exits(0).says("saved 1 test");
    let rows = BTreeSet::from_iter(sandbox.trials().iter().map(|it| it["row"].to_string()));
    assert_eq!((rows.len(), sandbox.trials().len()), (1000, 1000));
    assert!(sandbox.read("tests/baselines/main.jsonl").contains(r#""cases":1000"#));
}

#[test]
fn a_function_that_moves_cases_between_slices_runs_in_full() {
    let (_server, sandbox) = start(20);
    let run = sandbox.suite("--exact gates::relabels --settle");
    run.exits(101).says("gate failed for intent = common").never_says("settled after");
}

#[test]
fn variants_settle_and_one_that_changes_no_request_still_fails() {
    let (_server, sandbox) = start(20);
    let flags = "--model mock:m --settle --set temperature=0,0.7";
    settled_after(sandbox.suite(&format!("{ASKS} {flags} --repeats 2 --explain")).exits(0));
    settled_after(
        sandbox
            .suite("--exact gates::never_prompts --settle")
            .exits(101)
            .says("changed no request"),
    );
}
