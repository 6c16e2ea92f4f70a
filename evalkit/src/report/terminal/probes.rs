//! What `--stress`, `--explain` and `--audit` found.

use crate::report::text::{Style, Tone, wrap};
use crate::report::{audit, explanation, stress};
use crate::results::summary::TestSummary;

/// A section for each test that was stressed, explained or audited; empty if none was.
pub(crate) fn probes(tests: &[TestSummary], style: Style) -> String {
    let mut sections = Vec::new();
    for test in tests {
        let explained =
            explanation::sentences(test).into_iter().map(|sentence| (sentence, Tone::Plain));
        let audited = audit::overview(test).into_iter().map(|line| (line, Tone::Plain));
        let parts = [
            ("under stress", stress::paragraphs(test)),
            ("explained", explained.collect()),
            ("audited", audited.collect()),
        ];
        for (title, paragraphs) in parts.into_iter().filter(|(_, all)| !all.is_empty()) {
            let mut text =
                style.paint(Tone::Strong, &wrap(&format!("{}, {title}", test.name), "", ""));
            for (paragraph, tone) in paragraphs {
                let (first, rest) = paragraph.split_once('\n').unwrap_or((&paragraph, ""));
                text += &style.paint(tone, &wrap(first, "  ", "      "));
                text.extend(rest.lines().map(|line| wrap(line, "  ", "      ")));
            }
            sections.push(text);
        }
    }
    sections.extend(explanation::left(tests).map(|line| wrap(&line, "", "  ")));
    sections.join("\n")
}
