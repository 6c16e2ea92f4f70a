//! Model requests that a service makes after it has answered.

use super::*;

/// Its background task looks the place up once more.
fn audited(place: &str) -> Value {
    let mut row = row(place, "audit");
    row["expected"] = json!([row["expected"][0], row["expected"][0]]);
    row
}

#[test]
fn one_is_scored_with_its_own_trial_live_and_in_a_replay() {
    let rows = [audited("Oslo"), row("Rome", ""), row("Lima", "audit"), row("Bern", "")];
    let sandbox = project(&model(), "", &rows);
    for flags in ["--model mock:m --record --linger 2s", ""] {
        let args = format!("run --copies 1 --concurrency 1 {flags}");
        run_with(&sandbox, &args, ("BACKGROUND_MS", "200")).exits(101);
        let passed = ["Oslo", "Rome", "Lima", "Bern"].map(|id| trial(&sandbox, id)["score"] == 1.0);
        assert_eq!(passed, [true, true, false, true], "{flags}");
        assert!(trial(&sandbox, "Lima")["reason"].as_str().unwrap().contains("repeated call"));
    }
}

#[test]
fn one_that_comes_during_a_later_trial_fails_the_test_and_is_not_that_trial_s() {
    let slow = Server::start(|last, _| {
        if last.contains("Rome") {
            std::thread::sleep(std::time::Duration::from_secs(2));
        }
        Answer::text("Fine.")
    });
    let talk = |id, words| json!({"id": id, "prompt": words, "expected": []});
    let sandbox =
        project(&slow, "", &[talk("a", "Please audit Oslo"), talk("b", "Tell me of Rome")]);
    let outcome =
        run_with(&sandbox, "run --model mock:m --concurrency 1", ("BACKGROUND_MS", "1000"));
    outcome.exits(101).says("after `a` had been scored").says("set `linger` to");
    assert!(!trial(&sandbox, "b").to_string().contains("Later"));
    assert_eq!(slow.requests().len(), 2);
}

#[test]
fn one_that_the_service_has_gained_fails_a_replay_of_even_its_last_case() {
    let sandbox = project(&model(), "", &[row("Oslo", "audit")]);
    sandbox.cli("run --model mock:m --record").exits(0);
    let outcome = run_with(&sandbox, "run --linger 4s", ("BACKGROUND_MS", "1500"));
    outcome.exits(101).says("after `Oslo` had been scored");
}
