//! What each kind of stress did, in the sentences that every report shares.

use super::text::{Tone, fit, percent, plural, rate};
use super::verdict::{list, significance};
use crate::results::record::{Listed, Shift};
use crate::results::summary::{Flip, StressSummary, TestSummary};

/// The flipped cases of one kind that are told in full, and the further ones that are named.
const TOLD: usize = 5;
const NAMED: usize = 20;

/// For each kind, a headline and then the indented lines that bear it out.
pub(crate) fn paragraphs(test: &TestSummary) -> Vec<(String, Tone)> {
    let has_several_models =
        test.stress.windows(2).any(|pair| pair[0].column.model != pair[1].column.model);
    let paragraph = |kind: &StressSummary| {
        let name = match &kind.column.variant {
            Some(variant) if !has_several_models => variant.clone(),
            _ => kind.column.to_string(),
        };
        let tone = match kind {
            StressSummary { is_significant: true, .. } => Tone::Bad,
            StressSummary { flipped: 0, unknown: 0, not_compared: 0, after: Some(_), .. } => {
                Tone::Plain
            }
            _ => Tone::Warning,
        };
        let lines = [format!("{name}: {}", finding(kind))].into_iter().chain(flips(kind));
        (Vec::from_iter(lines).join("\n  "), tone)
    };
    test.stress.iter().map(paragraph).collect()
}

fn finding(kind: &StressSummary) -> String {
    let mut parts = Vec::new();
    if let Some((before, after)) = kind.before.zip(kind.after) {
        let chance = match (kind.flipped, kind.is_significant) {
            (0, _) => "no case flipped".to_owned(),
            (flipped, true) => {
                let worse = significance(Some(Shift::Worse), kind.p_value);
                format!("{worse}, {} flipped", plural(flipped, "case"))
            }
            (flipped, false) => format!("{} flipped, which may be chance", plural(flipped, "case")),
        };
        parts.push(format!("{} -> {}: {chance}", percent(before.value), rate(&after)));
        parts.extend((kind.improved > 0).then(|| format!("{} got better", kind.improved)));
    }
    if kind.unknown > 0 {
        parts.push(format!(
            "unknown for {} (read the replies with `evalkit show --failed`)",
            plural(kind.unknown, "case")
        ));
    }
    if kind.not_applied > 0 {
        let why = kind.why_not.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
        parts.push(format!("not applied to {}{why}", plural(kind.not_applied, "case")));
    }
    if kind.not_compared > 0 {
        parts.push(format!("{} not compared, for a fault", plural(kind.not_compared, "case")));
    }
    if parts.is_empty() { "did not run".to_owned() } else { parts.join("; ") }
}

fn flips(kind: &StressSummary) -> Vec<String> {
    let mut lines = Vec::new();
    for Flip { row, changes, reason } in kind.flips.iter().take(TOLD) {
        let row = row.as_deref().unwrap_or("the only case");
        let words = Vec::from_iter(reason.as_deref().unwrap_or_default().split_whitespace());
        let reason = fit(&words.join(" "), 150);
        lines.push(format!("{row}: {}\n    {reason}", changes.join(", ")).trim_end().to_owned());
    }
    let rows = kind.flips.iter().skip(TOLD).take(NAMED).filter_map(|flip| flip.row.clone());
    let others = Listed { count: kind.flipped.saturating_sub(TOLD as u64), rows: rows.collect() };
    if others.count > 0 {
        lines.push(format!("also {}", list(&others)));
    }
    lines
}
