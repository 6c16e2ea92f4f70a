//! A synthetic week of a delivery assistant's logs. No model and no customer wrote any of it.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use evalkit::prelude::json;
use evalkit::serde_json::Value;
use fastrand::Rng;

const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const WEDNESDAY: usize = 2;
const DAY_MS: i64 = 86_400_000;
/// 2026-11-30, at midnight UTC.
const MONDAY_MS: i64 = 20_787 * DAY_MS;

/// The adapters behind `track_parcel`, one for each carrier.
const ADAPTERS: [&str; 3] = ["air_adapter", "rail_adapter", "road_adapter"];

pub struct Week {
    pub runs_per_day: u32,
    pub seed: u64,
    /// The adapter that starts to fail on Wednesday; `None` for a quiet week.
    pub failing: Option<&'static str>,
}

impl Week {
    /// Writes one file for each day, in evalkit's own format.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut random = Rng::with_seed(self.seed);
        for (day, name) in DAYS.iter().enumerate() {
            let file = File::create(folder.join(format!("synthetic-{}-{name}.jsonl", day + 1)))?;
            let mut file = BufWriter::new(file);
            let runs = random.u32(self.runs_per_day * 19 / 20..=self.runs_per_day * 21 / 20);
            for run in 0..runs {
                let started = MONDAY_MS + day as i64 * DAY_MS + random.i64(0..DAY_MS);
                let failing = self.failing.filter(|_| day >= WEDNESDAY);
                let trace = conversation(&format!("{name}-{run}"), started, failing, &mut random);
                file.write_all(format!("{trace}\n").as_bytes())?;
            }
            file.flush()?;
        }
        Ok(())
    }
}

fn conversation(id: &str, started_at_ms: i64, failing: Option<&str>, random: &mut Rng) -> Value {
    let order = format!("A-{}", random.u32(1000..9999));
    let adapter = ADAPTERS[random.usize(..ADAPTERS.len())];
    let tracked = random.f64() >= if failing == Some(adapter) { 0.3 } else { 0.01 };
    let mut steps = vec![
        json!({"message": {"role": "user", "text": format!("Where is order {order}?")}}),
        model(random),
    ];
    if random.f64() < 0.004 {
        let call = json!({"name": "lookup_order", "unparsable": "{\"order\":"});
        steps.push(json!({"tool": {"call": call, "status": "not_run"}}));
    }
    let mut lookup = tool("lookup_order", &order, random.f64() >= 0.005, 40.0, random);
    lookup["tool"]["server"] = json!("orders_db");
    steps.push(lookup);

    let mut carrier = tool(adapter, &order, tracked, 180.0, random);
    if tracked {
        carrier["steps"] =
            json!([{"evidence": {"id": format!("scan:{order}"), "content": "depot"}}]);
    }
    // The outer tool hides the failure, as a careful one would: it answers from a cache.
    let mut track = tool("track_parcel", &order, true, 20.0, random);
    track["duration_ms"] = json!(duration(&track) + duration(&carrier));
    track["steps"] = json!([carrier]);
    steps.push(track);
    if !tracked {
        steps.push(tool("fallback_estimate", &order, true, 15.0, random));
    }
    let escalated = random.f64() < if tracked { 0.03 } else { 0.5 };
    if escalated {
        steps.push(tool("escalate_to_person", &order, true, 60.0, random));
    }
    let refunded = random.f64() < 0.002;
    if refunded {
        steps.push(tool("refund", &order, true, 90.0, random));
    }
    steps.push(model(random));
    let place = if tracked { "at the depot" } else { "probably on its way" };
    steps.push(json!({"message": {"role": "assistant", "text": format!("{order} is {place}.")}}));
    let attributes = json!({
        "data": "synthetic",
        "channel": if random.f64() < 0.7 { "chat" } else { "voice" },
        "resolved": !escalated && random.f64() < 0.93,
        "duration_ms": steps.iter().map(duration).sum::<f64>(),
    });
    json!({
        "evalkit_trace": 1, "id": id, "started_at_ms": started_at_ms, "attributes": attributes,
        "steps": steps, "ending": "completed",
    })
}

fn tool(name: &str, order: &str, ok: bool, usual_ms: f64, random: &mut Rng) -> Value {
    let call = json!({"name": name, "arguments": {"order": order}});
    let (status, result) = if ok { ("ok", "done") } else { ("error", "503 Service Unavailable") };
    let tool = json!({"call": call, "status": status, "result": result});
    json!({"tool": tool, "duration_ms": around(usual_ms, random)})
}

fn model(random: &mut Rng) -> Value {
    let tokens = around(900.0, random);
    let usage = json!({"input_tokens": tokens as u64, "output_tokens": 40, "cost": tokens / 1e6});
    json!({"model": {"name": "synthetic", "usage": usage}, "duration_ms": around(600.0, random)})
}

/// A whole number with a long upper tail, as real latencies have.
fn around(usual: f64, random: &mut Rng) -> f64 {
    (usual * (0.7 - 0.4 * (1.0 - random.f64()).ln())).round()
}

fn duration(step: &Value) -> f64 {
    step["duration_ms"].as_f64().unwrap_or(0.0)
}
