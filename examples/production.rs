//! Scores a **synthetic** week of production logs, about 8,000 runs a day, in which the adapter of
//! one carrier starts to fail on Wednesday. It needs no model and no key.
//!
//! ```text
//! cargo run --release --example production
//! evalkit health target/production --by day --run latest
//! ```
//!
//! The first command writes the week and evaluates a sample of it. The second names
//! `rail_adapter` first, and then what followed from it: fallbacks, escalations, fewer resolutions.

#[path = "production/week.rs"]
mod week;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use evalkit::prelude::*;

static LOGS: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/production");
    let week = week::Week { runs_per_day: 8000, seed: 1, failing: Some("rail_adapter") };
    week.write(&folder).expect("target/production cannot be written");
    folder
});

fn moves_money(trace: &Trace) -> bool {
    trace.called("refund")
}

/// Live traffic has no expected answers, so this asks only what must hold of any conversation.
/// The gate on missing evidence demands nothing: finding when it began is the panel's work.
#[evaluation(traces = &*LOGS, sample = 500, high_risk = moves_money, slices = ["day"])]
#[gate(invariants >= 1, evidence >= 0)]
async fn synthetic_week(trace: Trace) -> Score {
    let has_scan = trace.evidence().any(|evidence| evidence.id.starts_with("scan:"));
    Layers::new()
        .check("invariants", check::effect_at_most(&trace, "refund", 1))
        .check("evidence", check::invariant("the answer rests on a carrier's scan", has_scan))
        .score()
}

#[after_all]
async fn point_to_the_panel() {
    eprintln!("the synthetic logs are in target/production; to see what failed, run:");
    eprintln!("  evalkit health target/production --by day --run latest");
}

evalkit::main!();
