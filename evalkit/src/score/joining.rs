//! Joins the scores of a trial's parts into one.

use super::{Cause, Score};

impl Score {
    /// Adds a further demand as the metric `name`. If `part` has failed, it halves the value.
    pub(crate) fn and(mut self, name: &str, part: Self) -> Self {
        if !part.judged.is_empty() {
            self.judged.push(name.to_owned());
            self.data.extend(part.reason.clone().map(|why| (format!("{name}.reason"), why.into())));
        }
        if part.passed() {
            return self.metric(name, true);
        }
        self.value /= 2.0;
        self.differences.extend(part.differences);
        let reasons = Vec::from_iter(self.reason.take().into_iter().chain(part.reason));
        self.reason(reasons.join("\n"))
            .metric(name, false)
            .caused_by(Cause::Metric(name.to_owned()))
    }

    /// The score of a conversation. Its value is the mean of its turns', and each metric is that of
    /// the worst turn that has it. Each line of the reason names its turn.
    pub(crate) fn of_turns(turns: Vec<Self>) -> Self {
        let mut whole = Self::new(turns.iter().map(Self::value).sum::<f64>() / turns.len() as f64);
        let mut reasons = Vec::new();
        for (number, turn) in (1..).zip(turns) {
            let place = format!("turn {number}");
            let placed = |text: &str| format!("{place}: {text}");
            for (name, value) in turn.metrics {
                let worst = whole.metrics.entry(name).or_insert(value);
                *worst = worst.min(value);
            }
            for line in turn.reason.as_deref().unwrap_or_default().lines() {
                reasons.push(placed(line));
            }
            whole.mistake = whole.mistake.or(turn.mistake.as_deref().map(placed));
            for difference in turn.differences {
                whole.differences.push(difference.within(&place));
            }
            for (key, value) in turn.data {
                whole.data.insert(placed(&key), value);
            }
            whole.routes.extend(turn.routes);
            whole.causes.extend(turn.causes);
            whole.judged.extend(turn.judged);
        }
        whole.causes = crate::support::distinct(whole.causes);
        whole.judged = crate::support::distinct(whole.judged);
        whole.reason = (!reasons.is_empty()).then(|| reasons.join("\n"));
        whole
    }
}
