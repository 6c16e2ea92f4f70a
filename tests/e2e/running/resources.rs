//! No trial keeps a provider's slot, a process or too much memory from the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use super::resuming::spawn;
use super::{append, forecast, forecaster, with_rows};
use crate::support::{Answer, Outcome, Sandbox, Server, wait_until};

#[test]
fn a_case_that_blocks_with_calls_in_flight_gives_back_its_slot_and_its_budget() {
    for flags in ["", "--budget 100"] {
        let server = forecaster();
        let sandbox = Sandbox::with_server(&server);
        append(&sandbox, "evalkit.toml", "[prices]\n\"mock:m\" = { input = 1, output = 1 }\n");
        let args = format!("running::blocks_in_flight --model mock:m --concurrency 1 {flags}");
        let run = std::cell::RefCell::new(spawn(&sandbox, &args));
        wait_until(|| run.borrow_mut().try_wait().unwrap().is_some());
        let faults = Vec::from_iter(sandbox.trials().iter().map(|trial| trial["fault"].clone()));
        assert_eq!(serde_json::json!(faults), serde_json::json!(["timeout", null]));
    }
}

#[test]
fn large_requests_take_turns_and_a_sub_agent_s_still_gets_through() {
    let counts = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    let shared = Arc::clone(&counts);
    let server = Server::start(move |last, body| {
        let [in_flight, most] = &*shared;
        if last.len() < 1 << 20 {
            return Answer::text("Foggy.");
        }
        most.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        sleep(Duration::from_secs(3));
        in_flight.fetch_sub(1, SeqCst);
        forecast(body["messages"][1]["content"].as_str().unwrap().trim())
    });
    let sandbox = with_rows(&server, 3);
    let args = format!("run rows.jsonl --model mock:m -- {}", env!("CARGO_BIN_EXE_fixture-agent"));
    // Two of these fit in 24 MiB, and three do not.
    let variables = [("PADDING", (9 << 20).to_string()), ("COLLEAGUE", "Help.".to_owned())];
    Outcome::of(sandbox.cli_command(&args).envs(variables)).exits(0);
    assert!(counts[1].load(SeqCst) <= 2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_daemon_of_the_agent_s_ends_with_the_run_even_if_that_is_killed() {
    for is_killed in [false, true] {
        let sandbox = with_rows(&forecaster(), 1);
        let daemon = "setsid sh -c 'echo $$ > id; mv id daemon; exec sleep 120' >/dev/null 2>&1 &";
        let wait = if is_killed { "sleep 120" } else { "until [ -e daemon ]; do sleep 0.1; done" };
        sandbox.write("agent.sh", format!("({daemon}); {wait}"));
        let mut run = sandbox.cli_command("run rows.jsonl --model mock:m -- sh agent.sh");
        let mut run = run.stdout(std::process::Stdio::null()).spawn().unwrap();
        wait_until(|| sandbox.path("daemon").exists());
        if is_killed {
            run.kill().unwrap();
        }
        run.wait().unwrap();
        // A process that has ended has no command line, whether or not it has been waited for.
        let command_line = format!("/proc/{}/cmdline", sandbox.read("daemon").trim());
        wait_until(|| std::fs::read(&command_line).unwrap_or_default().is_empty());
    }
}
