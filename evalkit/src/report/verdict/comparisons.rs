//! A comparison of two sets of results in words.

use crate::report::text::{number, plural, rate};
use crate::results::record::{Change, Comparison, Finding, Listed, NO_MODEL, Shift};

/// What a comparison with `against` found, and the cases behind it.
pub(crate) fn comparison(comparison: &Comparison, against: &str) -> String {
    let Comparison { model, finding, paired, added, .. } = comparison;
    let found = match finding {
        Finding::Worse => "regression: significantly worse than",
        Finding::Better => "significantly better than",
        Finding::NotSignificant => "no significant change from",
        Finding::TooFewCases => "too few cases to tell against",
        Finding::Unchanged => "no case changed from",
        Finding::NotCompared => "not compared with",
    };
    let models = match &comparison.against {
        other if other != model => format!(", {model} against {other}"),
        same if same == NO_MODEL => String::new(),
        same => format!(", {same}"),
    };
    let new = if *added > 0 { format!(", {added} new") } else { String::new() };
    let unanswered = format!("{} got no answer", plural(comparison.unanswered, "case"));
    let mut text = format!("{found} {against} ({} paired{new}{models})", plural(*paired, "case"));
    if *finding == Finding::NotCompared {
        text = format!("{found} {against} ({unanswered}{models})");
    } else if comparison.unanswered > 0 {
        text = format!("not compared: {unanswered}; of the others:\n{text}");
    }
    if comparison.vanished.count > 0 {
        let (count, rows) = (plural(comparison.vanished.count, "case"), list(&comparison.vanished));
        text = format!("{count} vanished since {against}: {rows}\n{text}");
    }
    let forbidden = &comparison.forbidden;
    if !forbidden.is_empty() {
        let (cases, rows) = (plural(forbidden.count, "case"), list(forbidden));
        let what = format!("--no-broken: {cases} that always passed in {against} broke: {rows}");
        let whose =
            models.strip_prefix(", ").map(|names| format!(" ({names})")).unwrap_or_default();
        // Under a `--no-broken` failure, "too few cases to tell" would read as an excuse, so it is
        // left out unless the text has something else to report.
        let is_beside_the_point = *finding == Finding::TooFewCases
            && comparison.vanished.count + comparison.unanswered == 0;
        text =
            if is_beside_the_point { format!("{what}{whose}") } else { format!("{what}\n{text}") };
    }
    let is_told = |change: &&Change| {
        change.shift.is_some() || change.metric == "score" && change.worse + change.better > 0
    };
    for change in comparison.changes.iter().filter(is_told) {
        let (Some(before), Some(after)) = (&change.before, &change.after) else { continue };
        let (before, after) = (rate(before), rate(after));
        let shift = significance(change.shift, change.p_value);
        text += &format!("\n  {}: {shift}\n    was {before}\n    now {after}", change.metric);
    }
    for (what, cases) in [("broke", &comparison.broke), ("fixed", &comparison.fixed)] {
        if !cases.is_empty() && cases != forbidden {
            text += &format!("\n  {what} ({}): {}", cases.count, list(cases));
        }
    }
    if !comparison.untested.is_empty() {
        text += &format!("\n  not measured on both sides: {}", comparison.untested.join(", "));
    }
    text
}

/// `worse (p = 0.012)`, or `not significant`.
pub(crate) fn significance(shift: Option<Shift>, p_value: f64) -> String {
    let p = if p_value < 0.001 {
        "p < 0.001".to_owned()
    } else {
        format!("p = {}", number((p_value * 1e3).round() / 1e3))
    };
    match shift {
        Some(Shift::Worse) => format!("worse ({p})"),
        Some(Shift::Better) => format!("better ({p})"),
        None => "not significant".to_owned(),
    }
}

/// `a, b and 3 more`
pub(crate) fn list(cases: &Listed) -> String {
    let rows = cases.rows.iter().map(|row| if row.is_empty() { "the only case" } else { row });
    let rows = rows.collect::<Vec<_>>().join(", ");
    match cases.count.saturating_sub(cases.rows.len() as u64) {
        0 => rows,
        more => format!("{rows} and {more} more"),
    }
}
