//! `merge` and the prompts that the shards' agents sent.

use super::{agent, lines, model, package, row};
use crate::support::{Outcome, Sandbox};

/// Runs a shard with each of the two values of the agent's `variable`, and merges them.
fn merged(sandbox: &Sandbox, variable: &str, values: [&str; 2], flags: &str) -> Outcome {
    let _ = std::fs::remove_dir_all(sandbox.path(".evalkit"));
    for (value, part) in values.into_iter().zip(1..) {
        let flags = format!("--model mock:m --gate pass>=0 --shard {part}/2 {flags}");
        agent(sandbox, &flags, &[(variable, value)]).exits(0);
    }
    sandbox.cli("merge .evalkit")
}

#[test]
fn shards_whose_agents_sent_different_prompts_are_refused() {
    let sandbox = package(&model(), 12);
    merged(&sandbox, "SYSTEM", ["Be brief.", "Be brief."], "").exits(0);
    for prompts in [
        ["Refund up to 50.", "Refund up to 500."],
        ["Do not refund.", "Do refund."],
        ["", "Be brief."],
        ["At {now}, be brief.", "At {now}, be kind."],
    ] {
        merged(&sandbox, "SYSTEM", prompts, "").exits(2).says("sent different prompts");
    }
    merged(&sandbox, "COLLEAGUE", ["Read the gauge.", "Guess."], "").exits(2).says("gauge");
}

#[test]
fn a_prompt_may_hold_a_masked_date() {
    let sandbox = package(&model(), 12);
    let (days, mask) = (["It is 2026-03-02.", "It is 2026-03-03."], r"--mask \d{4}-\d\d-\d\d");
    merged(&sandbox, "SYSTEM", days, mask).exits(0);
    merged(&sandbox, "SYSTEM", days, "").exits(2).says("merge with `--mask REGEX`");
    sandbox.cli(&format!("merge .evalkit {mask}")).exits(0);
}

#[test]
fn a_prompt_may_hold_its_row_s_data_however_few_rows_a_shard_has() {
    for count in [2, 3, 4, 12] {
        let sandbox = package(&model(), 0);
        let rows = (1..=count).map(|number| {
            let mut row = row(number, &format!("\"place\" {number}"));
            if number % 3 > 0 {
                row["system"] = format!("You serve customer {number}.\nBe brief.").into();
            }
            row
        });
        sandbox.write("rows.jsonl", lines(rows));
        for part in 1..=2 {
            super::alone(&sandbox, &format!("--model mock:m --shard {part}/2")).exits(0);
        }
        sandbox.cli("merge .evalkit").exits(0);
    }
}
