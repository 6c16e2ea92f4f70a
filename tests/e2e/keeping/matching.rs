//! Which requests replay, and what a miss says.

use serde_json::json;

use super::{RECORD, agent, alone, lines, model, package, places, row, tool};

const DATE: &str = r"\d{4}-\d\d-\d\d";

#[test]
fn the_mask_that_a_miss_suggests_replays_a_new_day_and_not_an_edited_row() {
    let sandbox = package(&model(), 0);
    let ask = |prompt| sandbox.write("rows.jsonl", lines([row(1, prompt)]));
    let [monday, tuesday] = ["It is 2026-03-02.", "It is 2026-03-03."].map(|day| [("SYSTEM", day)]);
    ask("Oslo on 2026-05-01");
    agent(&sandbox, RECORD, &monday).exits(0);
    let missed = agent(&sandbox, "", &tuesday);
    missed.exits(101).says(&format!("`mask = ['{DATE}']` to evalkit.toml")).never_says("r\"");
    let masked = format!("--mask {DATE}");
    agent(&sandbox, &masked, &tuesday).exits(0);

    ask("Oslo on 2026-05-09");
    agent(&sandbox, "", &monday).exits(101).never_says("--mask");
    for mask in [DATE, ".+"] {
        let missed = agent(&sandbox, &format!("--mask {mask}"), &tuesday);
        missed.exits(101).says("2026-05-09").says("no mask covers a row's own words");
    }
}

#[test]
fn a_miss_shows_what_differs_after_masking() {
    let sandbox = package(&model(), 1);
    let rules = "Follow every rule of the shop with care, and be brief. ".repeat(3);
    let system = |day, limit| format!("It is 2026-03-0{day}. {rules}Refund up to {limit}.");
    agent(&sandbox, RECORD, &[("SYSTEM", &system(2, 50))]).exits(0);
    agent(&sandbox, &format!("--mask {DATE}"), &[("SYSTEM", &system(3, 5000))])
        .exits(101)
        .says("Refund up to 5000")
        .never_says("2026-03-0");
}

#[test]
fn tools_and_required_names_replay_in_any_order_but_not_with_one_missing() {
    let sandbox = package(&model(), 2);
    let offer = |tools| sandbox.write("tools.json", json!(tools).to_string());
    let (weather, time) = (tool("get_weather", ["location"]), tool("time", ["location", "unit"]));
    offer(vec![weather.clone(), time.clone()]);
    alone(&sandbox, &format!("{RECORD} --stress order")).exits(0);
    offer(vec![tool("time", ["unit", "location"]), weather.clone()]);
    alone(&sandbox, "--stress order").exits(0).never_says("differs");
    assert!(sandbox.trials().iter().all(|trial| trial["fault"].is_null()));

    offer(vec![tool("time", ["unit"]), weather.clone()]);
    alone(&sandbox, "").exits(101).says("in tool `time`, `parameters.required`");
    offer(vec![weather]);
    alone(&sandbox, "").exits(101).says("tool `time` was removed");
}

#[test]
fn each_of_two_recorded_prompts_replays_and_an_agent_that_stops_sooner_does_not() {
    let sandbox = package(&model(), 1);
    let run = |flags: &str, system, last_step| {
        agent(
            &sandbox,
            &format!("--allow-unanswered --safe-tools all {flags}"),
            &[("SYSTEM", system), (last_step, "1")],
        )
    };
    let prompts =
        [("One.", "STOPS_AT_A_CALL"), ("Two.", "STARTS_AFRESH"), ("Three.", "STOPS_AT_A_CALL")];
    for flags in [RECORD, ""] {
        for (system, last_step) in prompts {
            run(&format!("--gate pass>=0 {flags}"), system, last_step).exits(0);
        }
    }
    run("", "Two.", "STOPS_AT_A_CALL").exits(101).says("the agent stopped early");
}

#[test]
fn a_model_that_was_tried_on_one_row_is_left_out_until_it_has_had_them_all() {
    let sandbox = package(&model(), 3);
    alone(&sandbox, RECORD).exits(0);
    alone(&sandbox, "rows::r1 --model mock:other --record").exits(0);
    alone(&sandbox, "").exits(0).says("mock:other is not replayed");
    alone(&sandbox, "rows::r2").exits(0);
    alone(&sandbox, "rows::r1").exits(0).says("replaying mock:m, mock:other");
    alone(&sandbox, "--model mock:other --replay").exits(101).says("this case is not recorded");

    alone(&sandbox, "--skip rows::r1 --model mock:other --record").exits(0);
    alone(&sandbox, "").exits(0).says("replaying mock:m, mock:other");
    // It was whole once, so it may not drop out of the replay unnoticed.
    sandbox.write("rows.jsonl", places(4));
    alone(&sandbox, RECORD).exits(0);
    alone(&sandbox, "").exits(101).says("--record --model mock:other");
}

#[test]
fn a_replay_settles_only_on_the_cases_that_were_recorded_so() {
    const SETTLE: &str = "--gate pass>=0.5 --settle --concurrency 1";
    let server = model();
    let sandbox = package(&server, 100);
    alone(&sandbox, &format!("{SETTLE} {RECORD}")).exits(0).says("settled after");
    sandbox.write(
        "rows.jsonl",
        places(100)
            .replace(r#"[{"name":"get_weather"}]"#, r#"[{"name":"get_weather","arguments":{}}]"#),
    );
    alone(&sandbox, SETTLE).exits(0).says("settled after");

    sandbox.write("rows.jsonl", places(101));
    alone(&sandbox, SETTLE).exits(101).says("this case is not recorded").says("cases have changed");
    alone(&sandbox, &format!("{SETTLE} {RECORD}")).exits(0);
    alone(&sandbox, SETTLE).exits(0).says("settled after");
    assert!(server.requests().len() < 50);

    alone(&sandbox, RECORD).exits(0);
    alone(&sandbox, SETTLE).exits(0);
    for rows in [places(102), places(101).replace("place 77", "another place")] {
        sandbox.write("rows.jsonl", rows);
        alone(&sandbox, SETTLE).exits(101);
    }
}

#[test]
fn a_miss_says_in_words_which_file_differs() {
    let (long, other) = ("A".repeat(5000), "B".repeat(5000));
    for (then, now, change) in [
        (Some(&*long), Some(&*other), "the data of the `file` item near message 1 changed"),
        (Some(&*long), Some("short"), r#"`file.file_data` was "(long data)", and is now "short""#),
        (Some(&*long), None, "the `file` item near message 1 was removed"),
        (None, Some(&*long), "the `file` item near message 1 was added"),
    ] {
        let sandbox = package(&model(), 1);
        let [then, now] =
            [then, now].map(|data| Vec::from_iter(data.map(|data| ("DOCUMENT", data))));
        agent(&sandbox, RECORD, &then).exits(0);
        let missed = agent(&sandbox, "", &now);
        missed.exits(101).says(change).never_says("other_").never_says("data#");
        missed.never_says("mask = ");
    }
}
