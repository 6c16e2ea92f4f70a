//! What a team without Rust reads when something is wrong. The sandbox itself refuses any Rust in
//! these outputs.

use super::*;

fn recorded(keys: &str, rows: &[Value]) -> Sandbox {
    let sandbox = project(&model(), keys, rows);
    sandbox.cli("run --model mock:m --record").exits(0);
    sandbox
}

#[test]
fn the_help_leaves_out_what_only_cargo_passes() {
    let help = Sandbox::new().cli("run --help");
    help.exits(0).says("--skip").never_says("--ignored").never_says("--test-threads");
}

#[test]
fn hints_name_flags_and_keys() {
    let own = with(row("Oslo", ""), "expected_total", json!(3));
    let sandbox = recorded("", &[own]);
    sandbox.cli("run").exits(0).says("`expected_total`").says("add a `check` command");
    sandbox.cli("run --slices nowhere").exits(101).says("name a short field of the rows");
    sandbox.cli("run --check true").exits(101).says("in evalkit.toml or with `--safe-tools`");
    sandbox.cli("run --gate calls.valid>=1").exits(2).says("does not measure `calls.valid`");
    sandbox.cli("health --run latest").exits(2).says("leave out `--run`").never_says("#[");
    sandbox
        .cli("run --url= --model mock:m --set temperature=0,1 -- true")
        .exits(101)
        .says("the agent sent no model request through evalkit")
        .says("OPENAI_BASE_URL");
}

#[test]
fn the_miss_of_a_renamed_suite_names_the_recording_that_was_left_behind() {
    let sandbox = recorded("", &[row("Oslo", "")]);
    let config = sandbox.read("evalkit.toml");
    sandbox.write("evalkit.toml", format!("{config}[suites.sky]\ndataset = \"rows.jsonl\"\n"));
    sandbox.cli("run sky").exits(101).never_says("left behind");

    sandbox.write("evalkit.toml", config.replace("suites.weather", "suites.sky"));
    let old = "tests/recordings/mock+m/weather.jsonl";
    sandbox.cli("run").exits(101).says(&format!("rename {old} to sky.jsonl"));
    std::fs::rename(sandbox.path(old), sandbox.path(&old.replace("weather", "sky"))).unwrap();
    sandbox.cli("run").exits(0);
}
