//! One line for each test and model, and what they cost.

use crate::report::text::{
    Cell, Style, Table, Tone, count, dollars, duration, interval, percent, tokens, total_tokens,
    wrap,
};
use crate::results::record::NO_MODEL;
use crate::results::summary::{ModelSummary, Spend, TestSummary, spend};
use crate::trace::Purpose;
use evalkit_providers::Usage;

pub(super) fn overview(tests: &[&TestSummary], style: Style) -> String {
    let only = only_model(tests);
    let mut table =
        Table::new(["test", ">score", ">n", ">95% interval", ">tokens", ">time", ">faults"]);
    for test in tests {
        let name = Cell::toned(&test.name, if test.passed() { Tone::Plain } else { Tone::Bad });
        match &test.models[..] {
            [model] if only.is_some() || !model.has_a_name() => table.row(row(name, model)),
            models => {
                table.row([name]);
                for model in models {
                    let tone = if model.passed { Tone::Plain } else { Tone::Bad };
                    table.row(row(Cell::toned(format!("  {}", label(model)), tone), model));
                }
            }
        }
    }
    let mut text = match only {
        Some(only) => style.paint(Tone::Strong, &wrap(&format!("model: {only}"), "", "  ")),
        None => String::new(),
    };
    text += &table.render(style);
    let spent = spent(tests, style);
    if !spent.is_empty() {
        text = format!("{text}\n{spent}");
    }
    text
}

/// The name of the model, if all of `tests` that have one have the same.
pub(super) fn only_model(tests: &[&TestSummary]) -> Option<String> {
    let models = tests.iter().flat_map(|test| &test.models).filter(|model| model.has_a_name());
    let mut names = models.map(label);
    names.next().filter(|first| names.all(|other| other == *first))
}

/// The model's name, which for a fallback says that it is one.
pub(crate) fn label(model: &ModelSummary) -> String {
    match model.stands_in_for {
        Some(_) => format!("{} (fallback)", model.model),
        None => model.model.clone(),
    }
}

fn row(name: Cell, model: &ModelSummary) -> Vec<Cell> {
    let Some(score) = &model.score else { return vec![name, "not run".into(), "0".into()] };
    let tokens = model.own_usage().map(total_tokens);
    let time = model.latency.map(|latency| duration(latency.total));
    let faults: u64 = model.faults.iter().map(|group| group.reasons.trials).sum();
    let figures = [
        percent(score.value),
        score.n.to_string(),
        interval(score),
        tokens.unwrap_or_default(),
        time.unwrap_or_default(),
        if faults == 0 { String::new() } else { faults.to_string() },
    ];
    std::iter::once(name).chain(figures.map(Cell::from)).collect()
}

fn spent(tests: &[&TestSummary], style: Style) -> String {
    let mut table =
        Table::new(["used by", ">tokens in", ">cached", ">tokens out", ">reasoning", ">cost"]);
    for spend in spend(tests.iter().copied()) {
        // Calls that all failed used nothing.
        if spend.usage == Usage::zero() {
            continue;
        }
        let usage = spend.usage;
        let [input, output, _] = tokens(usage);
        let part = |tokens| if tokens == 0 { String::new() } else { count(tokens) };
        table.row([
            spender(&spend).to_owned(),
            input,
            part(usage.cached_tokens),
            output,
            part(usage.reasoning_tokens),
            dollars(usage.cost),
        ]);
    }
    table.render(style)
}

/// Who used the tokens.
pub(crate) fn spender(spend: &Spend) -> &str {
    match spend.purpose {
        Purpose::Agent => {
            spend.model.as_deref().filter(|name| *name != NO_MODEL).unwrap_or("the agent")
        }
        Purpose::Judge => "the judge",
        Purpose::User => "the simulated user",
    }
}
