//! What `--save-baseline` writes, and what it keeps.

use super::{agent, alone, model, package};

const SAVE: &str = "--model mock:m --save-baseline main";
const BASELINE: &str = "tests/baselines/main.jsonl";

#[test]
fn an_agent_that_only_crashed_replaces_no_baseline() {
    let sandbox = package(&model(), 2);
    agent(&sandbox, SAVE, &[]).exits(0);
    let good = sandbox.read(BASELINE);
    for gate in ["", "--gate pass>=0"] {
        let crashed = agent(&sandbox, &format!("{SAVE} {gate}"), &[("BEHAVIOUR", "crashes")]);
        crashed.exits(101).says("was not saved: `rows` had a fault in every trial");
        assert_eq!(sandbox.read(BASELINE), good);
    }
}

#[test]
fn saving_one_model_or_variant_keeps_the_others_with_their_calls() {
    let sandbox = package(&model(), 1);
    alone(&sandbox, SAVE).exits(0);
    let first = sandbox.read(BASELINE);
    assert!(first.contains(r#""calls":[[{"get_weather":{"location":"place 1"}}]]"#), "{first}");
    alone(&sandbox, "--model mock:other --save-baseline main").exits(0);
    alone(&sandbox, &format!("{SAVE} --set temperature=1")).exits(0);
    let all = sandbox.read(BASELINE);
    assert!(all.starts_with(&first) && all.matches("place 1").count() == 3, "{all}");
    alone(&sandbox, SAVE).exits(0);
    assert_eq!(sandbox.read(BASELINE), all);
}
