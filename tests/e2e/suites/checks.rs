//! The commands `before_each` and `check`.

use super::*;

const COMMANDS: &str = "before_each = [\"sh\", \"reset.sh\", \"{port}\"]\ncheck = \"sh check.sh\"";

/// Its check passes only if the world holds one lookup, of Oslo or Rome.
fn checked(keys: &str, rows: &[Value]) -> Sandbox {
    let sandbox = project(&model(), &format!("{COMMANDS}\n{keys}"), rows);
    sandbox.write("reset.sh", "cat > before.json; test \"$1\" = \"$PORT\" && : > ran.log");
    let check = "cat > after.json; test $(wc -l < ran.log) = 1 && grep -q -e Oslo -e Rome ran.log \
        || { echo the ledger is wrong; exit 1; }; echo '{\"tidy\": true}'";
    sandbox.write("check.sh", check);
    sandbox
}

#[test]
fn trials_take_turns_and_each_is_reset_and_checked() {
    let rows = [row("Oslo", ""), row("Lima", ""), with(row("Rome", ""), "amount", json!(61))];
    let sandbox = checked("safe_tools = \"all\"", &rows);
    for flags in ["--model mock:m --record", ""] {
        sandbox.cli(&format!("run {flags}")).exits(101).says("the ledger is wrong");
        let checks =
            ["Oslo", "Lima", "Rome"].map(|id| trial(&sandbox, id)["metrics"]["check"].clone());
        assert_eq!(json!(checks), json!([1.0, 0.0, 1.0]));
    }
    sandbox.cli("run --gate selection>=0.5").exits(101).says("to the suite's `gate`");
    sandbox.cli("run --gate check>=0.6 --gate tidy>=1").exits(0);

    let [before, after] =
        ["before.json", "after.json"].map(|file| sandbox.read(file).parse::<Value>().unwrap());
    assert_eq!((&before["row"]["amount"], &before["session"]), (&json!(61), &after["session"]));
    assert_eq!(after["session"], requests(&sandbox).pop().unwrap()["body"]["session"]);
    assert_eq!(
        (&after["reply"], &after["output"]["escalate"]),
        (&json!("It is foggy."), &json!(false))
    );
    assert!(after["trace"]["steps"].to_string().contains("get_weather"));
}

#[test]
fn a_check_sees_background_work_in_a_replay_too() {
    let keys =
        "before_each = \"rm -f saved.log\"\ncheck = \"test -f saved.log\"\nsafe_tools = \"none\"";
    let sandbox = project(&model(), keys, &[row("Oslo", "save")]);
    for flags in ["--model mock:m --record", ""] {
        sandbox.cli(&format!("run --linger 2s {flags}")).exits(0);
    }
}

#[test]
fn a_replay_with_a_check_must_say_whether_tools_run() {
    let sandbox = checked("", &[row("Oslo", "")]);
    sandbox.cli("run --model mock:m --record").exits(0);
    sandbox.cli("run").exits(101).says("safe_tools = \"none\"").says("safe_tools = \"all\"");
    assert!(lines(&sandbox, "ran.log").is_empty());
}

#[test]
fn a_command_that_cannot_do_its_job_is_never_a_pass() {
    for (file, script, fault, why) in [
        (
            "reset.sh",
            "echo no database >&2; exit 2",
            "setup",
            "`before_each` ended with exit status: 2 no database",
        ),
        ("check.sh", "sleep 60", "setup", "`check` timed out"),
        ("check.sh", "echo '{\"selection\": 1}'", "error", "a name that evalkit uses itself"),
        ("check.sh", "echo '{\"refunds\": 2}'", "error", "must be from 0 to 1"),
    ] {
        let sandbox = checked("timeout = \"3s\"", &[row("Oslo", "")]);
        sandbox.write(file, script);
        sandbox.cli("run --model mock:m").exits(101).says(why);
        assert_eq!(trial(&sandbox, "Oslo")["fault"], fault);
    }
    let sandbox = checked("", &[row("Oslo", ""), row("Rome", "")]);
    sandbox.cli("run --model mock:m --check ./missing").exits(101).says("cannot run `./missing`");
    assert_eq!(requests(&sandbox).len(), 1, "only one trial is paid for");
}
