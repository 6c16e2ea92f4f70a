//! One score from named checks.

use crate::score::Score;

/// Builds a score from named checks, given in the order in which the system does its work.
///
/// ```
/// use evalkit::prelude::*;
///
/// let reply = "Your order has shipped.";
/// let score = Layers::new()
///     .check("status", check::contains(reply, "shipped"))
///     .check("brief", reply.len() < 10)
///     .score();
/// assert_eq!(score.value(), 0.5);
/// assert_eq!(score.get_metric("brief"), Some(0.0));
/// ```
///
/// Each check becomes a metric of 0 or 1, with its own n, gate and slices. The first that fails
/// takes the blame. The score is the share that passed.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Layers {
    checks: Vec<(String, Score)>,
}

impl Layers {
    /// No checks yet. A score made of none is an `error` fault.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a check: a `bool`, or any [`Score`], which passes only at 1. Checks that share a name
    /// are one layer, which passes when all of them do.
    ///
    /// The check's data and labels are kept. Its own metrics give way to the layer's.
    pub fn check(mut self, name: impl Into<String>, check: impl Into<Score>) -> Self {
        self.checks.push((name.into(), check.into()));
        self
    }

    /// Adds a check only where it applies. Elsewhere the trial is left out of that layer's n.
    pub fn check_if(self, applies: bool, name: impl Into<String>, check: impl Into<Score>) -> Self {
        if applies { self.check(name, check) } else { self }
    }

    /// The score of all the checks.
    pub fn score(self) -> Score {
        let mut total = Score::new(0.0);
        let mut failures = Vec::new();
        for (name, check) in self.checks {
            let mistake = match name.as_str() {
                "" | "score" | "pass" => Some(format!("a layer cannot be named `{name}`")),
                _ => check.invalid().map(|mistake| format!("{name}: {mistake}")),
            };
            total.mistake = total.mistake.or(mistake);
            let metric = total.metrics.entry(name.clone()).or_insert(1.0);
            if !check.passed() {
                *metric = 0.0;
                failures.push(format!("{name}: {}", check.get_reason().unwrap_or("failed")));
            }
            // Why a judge passed something is worth auditing too.
            if let Some(why) = check.get_reason().filter(|_| !check.judged.is_empty()) {
                total.data.insert(format!("{name}.reason"), why.into());
            }
            total
                .differences
                .extend(check.differences.into_iter().map(|difference| difference.within(&name)));
            if !check.judged.is_empty() && !total.judged.contains(&name) {
                total.judged.push(name);
            }
            total.data.extend(check.data);
            total.labels.extend(check.labels);
            total.routes.extend(check.routes);
        }
        if total.metrics.is_empty() {
            return Score::mistaken("no layer's check applied, so nothing was measured");
        }
        total.value = total.metrics.values().sum::<f64>() / total.metrics.len() as f64;
        total.blame =
            total.metrics.iter().find(|(_, value)| **value < 1.0).map(|(name, _)| name.clone());
        total.reason = (!failures.is_empty()).then(|| failures.join("\n"));
        total.caused_by_its_metrics(&[])
    }
}

impl From<Layers> for Score {
    fn from(layers: Layers) -> Self {
        layers.score()
    }
}
