//! What `--rerecord` leaves as it is.

use serde_json::json;

use super::{RECORD, RECORDING, agent, alone, lines, model, package, places, row};
use crate::support::{Answer, Sandbox, Server};

const AGAIN: &str = "--model mock:m --rerecord";

#[test]
fn the_repeats_that_were_not_run_stay_unless_their_row_is_gone() {
    let sandbox = package(&model(), 2);
    alone(&sandbox, &format!("{RECORD} --repeats 3")).exits(0);
    sandbox.write("rows.jsonl", places(1));
    alone(&sandbox, AGAIN).exits(0);
    alone(&sandbox, "--repeats 3").exits(0);
    assert!(!sandbox.read(RECORDING).contains("place 2"));
}

#[test]
fn new_ids_times_and_usage_change_no_line_and_an_edited_row_only_its_own() {
    for has_an_agent in [false, true] {
        let run = |sandbox: &Sandbox, flags: &str| {
            if has_an_agent { agent(sandbox, flags, &[]) } else { alone(sandbox, flags) }.exits(0);
        };
        let server = model();
        let sandbox = package(&server, 0);
        let write = |prompts: [&str; 2]| {
            let mut rows = [row(1, prompts[0]), row(2, prompts[1])];
            rows.iter_mut().for_each(|row| row["results"] = json!({"get_weather": "foggy"}));
            sandbox.write("rows.jsonl", lines(rows));
        };
        write(["Oslo", "Lima"]);
        run(&sandbox, RECORD);
        let before = sandbox.read(RECORDING);
        run(&sandbox, AGAIN);
        assert_eq!((sandbox.read(RECORDING), server.requests().len()), (before.clone(), 8));

        write(["Oslo", "Quito"]);
        run(&sandbox, AGAIN);
        let after = sandbox.read(RECORDING);
        let changed = Vec::from_iter(after.lines().filter(|line| !before.contains(line)));
        assert!(!changed.is_empty() && changed.iter().all(|line| line.contains(r#""row":"r2""#)));
        run(&sandbox, "");
    }
}

#[test]
fn a_masked_date_changes_no_line() {
    let sandbox = package(&model(), 1);
    agent(&sandbox, RECORD, &[("SYSTEM", "It is 2026-03-02.")]).exits(0);
    let before = sandbox.read(RECORDING);
    let flags = format!(r"{AGAIN} --mask \d{{4}}-\d\d-\d\d");
    agent(&sandbox, &flags, &[("SYSTEM", "It is 2026-03-03.")]).exits(0);
    assert_eq!(sandbox.read(RECORDING), before);
}

#[test]
fn another_argument_called_id_is_a_change() {
    let sandbox = package(&model(), 1);
    for id in ["A-1041", "A-1042"] {
        let server = Server::start(move |_, _| Answer::call("get_weather", json!({"id": id})));
        sandbox.write("evalkit.toml", Sandbox::with_server(&server).read("evalkit.toml"));
        alone(&sandbox, AGAIN);
        assert!(sandbox.read(RECORDING).contains(id));
    }
}

#[test]
fn new_usage_is_a_change_where_a_gate_judges_the_cost() {
    let sandbox = package(&model(), 1);
    let price = "\n[prices]\n\"mock:m\" = { input = 1.0, output = 1.0 }\n";
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + price);
    alone(&sandbox, RECORD).exits(0);
    alone(&sandbox, &format!("{AGAIN} --gate cost<=1")).exits(0);
    assert!(sandbox.read(RECORDING).contains(r#""output_tokens":11"#));
}
