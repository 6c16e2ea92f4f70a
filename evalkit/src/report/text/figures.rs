//! Numbers, as every report writes them.

use evalkit_providers::Usage;

use crate::stats::Estimate;

/// A rate in percent to one decimal, without the `%`. A partial rate never rounds to 100.0 or 0.0.
fn points(rate: f64) -> String {
    let points = rate * 100.0;
    let is_partial = rate > 1e-12 && rate < 1.0 - 1e-12;
    format!("{:.1}", if is_partial { points.clamp(0.1, 99.9) } else { points })
}

/// The input, output and total tokens. An answer always uses some, so a total of 0 means that the
/// provider did not report them, unless the usage is exactly that of calls which all failed.
pub(crate) fn tokens(usage: Usage) -> [String; 3] {
    let all = usage.input_tokens.saturating_add(usage.output_tokens);
    [usage.input_tokens, usage.output_tokens, all]
        .map(|tokens| if has_tokens(usage) { count(tokens) } else { "unknown".to_owned() })
}

fn has_tokens(usage: Usage) -> bool {
    usage.input_tokens > 0 || usage.output_tokens > 0 || usage == Usage::zero()
}

/// `200 tokens in, 20 out, cost $2.00`
pub(crate) fn spending(usage: Usage) -> String {
    let ([input, output, _], cost) = (tokens(usage), dollars(usage.cost));
    match has_tokens(usage) {
        true => format!("{input} tokens in, {output} out, cost {cost}"),
        false => format!("no tokens reported, cost {cost}"),
    }
}

pub(crate) fn total_tokens(usage: Usage) -> String {
    let [.., all] = tokens(usage);
    all
}

/// `83.3%`
pub(crate) fn percent(rate: f64) -> String {
    format!("{}%", points(rate))
}

/// `64.1-93.3%`, or `-` where none holds.
pub(crate) fn interval(estimate: &Estimate) -> String {
    if !estimate.has_interval() {
        return "-".to_owned();
    }
    format!("{:.1}-{:.1}%", estimate.low * 100.0, estimate.high * 100.0)
}

/// `83.3% (n = 24, 95% interval 64.1-93.3%)`
pub(crate) fn rate(estimate: &Estimate) -> String {
    if !estimate.has_interval() {
        return format!("{} (n = {})", percent(estimate.value), estimate.n);
    }
    format!("{} (n = {}, 95% interval {})", percent(estimate.value), estimate.n, interval(estimate))
}

/// `12,345`
pub(crate) fn count(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// `1 case`, `2 cases`
pub(crate) fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Any number to about four figures, without trailing zeros: `0.8333`, `12.5`, `12346`.
pub(crate) fn number(value: f64) -> String {
    if value != 0.0 && !(1e-6..1e12).contains(&value.abs()) {
        return format!("{value:.3e}");
    }
    let decimals = (3.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

/// `$1.25`, `$0.00042`, or `unknown`, which is not `$0`.
pub(crate) fn dollars(cost: Option<f64>) -> String {
    match cost {
        None => "unknown".to_owned(),
        Some(cost) if cost >= 1.0 || (cost * 100.0).fract() == 0.0 => format!("${cost:.2}"),
        Some(cost) => format!("${}", number(cost)),
    }
}
