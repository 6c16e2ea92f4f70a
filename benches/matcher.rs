//! Times `score_calls` on synthetic calls: `cargo bench --bench matcher`.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use evalkit::prelude::*;
use evalkit::providers::{Response, Scripted};

const CALLS: usize = 200;
const LIMIT: Duration = Duration::from_millis(50);

/// All the calls are of one tool, so that every expectation has to be compared with every call.
async fn reply(ids: impl IntoIterator<Item = usize>) -> Result<Reply> {
    let schema = json!({
        "type": "object",
        "properties": {"id": {"type": "integer"}, "city": {"type": "string"}, "amount": {"type": "number"}},
        "required": ["id"],
    });
    let arguments =
        |id: usize| json!({"id": id, "city": format!("city {}", id % 7), "amount": id % 11});
    let calls = ids.into_iter().map(|id| ToolCall::new("refund", arguments(id)));
    let cx = Context::with_provider(Scripted::new([Response::calls(calls)]), "scripted");
    Ok(cx.prompt("Refund them.").tools([Tool::new("refund", "", schema)]).await?)
}

fn refund(id: usize) -> Expect {
    call("refund").arg("id", id).arg("city", format!("city {}", id % 7)).arg("amount", id % 11)
}

/// The median time of one score.
fn time(reply: &Reply, expected: &[Expect], passes: bool, batch: u32) -> Duration {
    let score = reply.score_calls(expected);
    assert!(score.passed() == passes && score.get_metric("selection").is_some(), "{score:?}");
    let mut times = [Duration::ZERO; 9].map(|_| {
        let began = Instant::now();
        (0..batch).for_each(|_| drop(black_box(reply.score_calls(black_box(expected)))));
        began.elapsed() / batch
    });
    times.sort();
    times[times.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let one = time(&reply([1]).await?, &[refund(1)], true, 10_000);
    println!("{:<44}{one:>10.1?}", "1 against 1");

    let mut ids = Vec::from_iter(0..CALLS);
    fastrand::Rng::with_seed(1).shuffle(&mut ids);
    let (shuffled, wrong) = (reply(ids).await?, reply(CALLS..2 * CALLS).await?);
    let listed: Vec<Expect> = (0..CALLS).map(refund).collect();
    let tolerant = (0..CALLS).map(|id| call("refund").arg("id", arg::approx(id, 20)));
    let weighted = (0..CALLS).map(|id| refund(id).weight(1.0 + id as f64));
    let cases = [
        ("shuffled", &shuffled, listed.clone(), true),
        ("all alike", &shuffled, vec![call("refund"); CALLS], true),
        ("overlapping tolerances", &shuffled, tolerant.collect(), true),
        ("all wrong", &wrong, listed.clone(), false),
        ("all wrong, weighted", &wrong, weighted.collect(), false),
        ("in order, but shuffled", &shuffled, vec![in_order(listed)], false),
    ];
    let mut slowest = Duration::ZERO;
    for (name, reply, expected, passes) in cases {
        let took = time(reply, &expected, passes, 1);
        println!("{:<44}{took:>10.1?}", format!("{CALLS} against {CALLS}, {name}"));
        slowest = slowest.max(took);
    }
    if slowest > LIMIT && !cfg!(debug_assertions) {
        eprintln!("error: the slowest took {slowest:.1?}, which is over {LIMIT:?}");
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}
