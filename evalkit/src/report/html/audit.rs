//! An audit as a grid of tools against faults. Each cell opens a trial that was played with its fault.

use askama::Template;
use askama::filters::HtmlSafe;

use super::name;
use crate::report::audit::behaviour;
use crate::report::text::{Style, Tone, escape, number};
use crate::report::tree::tree;
use crate::results::audit::{AuditFinding, AuditRecord, FaultKind, FaultResult};
use crate::support::distinct;

#[derive(Template)]
#[template(path = "audit.html", whitespace = "minimize")]
pub(super) struct Grid {
    /// Empty for a test's only model.
    model: String,
    nothing: Vec<Mark>,
    /// Each tool with a cell for each kind of fault. That of the arguments has a mark for each.
    rows: Vec<(String, Vec<Vec<Mark>>)>,
}

impl HtmlSafe for Grid {}

/// One fault's finding, and what it opens.
struct Mark {
    id: String,
    label: String,
    tone: Tone,
    title: String,
    about: String,
    trial: String,
}

impl Grid {
    /// `id` is unique in the page. `names_its_model` says that the test has other audits.
    pub(super) fn new(id: &str, audit: &AuditRecord, names_its_model: bool) -> Self {
        let marks = |kind, tool: &str| {
            let results = audit.faults.iter().enumerate();
            let own = results
                .filter(|(_, result)| result.fault.kind == kind && result.fault.tool == tool);
            Vec::from_iter(own.map(|(at, result)| Mark::new(format!("{id}-{at}"), result)))
        };
        let tools = distinct(
            audit.faults.iter().map(|result| &result.fault.tool).filter(|tool| !tool.is_empty()),
        );
        let row =
            |tool: &String| (name(tool), FaultKind::OF_A_TOOL.map(|kind| marks(kind, tool)).into());
        Self {
            model: if names_its_model { name(&audit.column().to_string()) } else { String::new() },
            nothing: marks(FaultKind::Nothing, ""),
            rows: tools.into_iter().map(row).collect(),
        }
    }
}

impl Mark {
    fn new(
        id: String,
        FaultResult { fault, finding, example, why_inconclusive, .. }: &FaultResult,
    ) -> Self {
        let (tone, about) = match finding {
            AuditFinding::Caught => (Tone::Good, "The test would fail.".to_owned()),
            AuditFinding::Survived => (Tone::Bad, "The test would still pass.".to_owned()),
            AuditFinding::Allowed => (Tone::Faint, "The expectations allow this.".to_owned()),
            AuditFinding::Unchecked => {
                (Tone::Faint, "`unchecked` accepts this, so it was not tried.".to_owned())
            }
            AuditFinding::Inconclusive => {
                let why = escape(why_inconclusive.as_deref().unwrap_or_default());
                (Tone::Warning, format!("It could not be audited, since {why}."))
            }
        };
        let trial = example.as_ref().map(|trial| {
            let case = trial
                .row
                .as_ref()
                .map_or("The case".to_owned(), |row| format!("Case {}", name(row)));
            let reason = trial.reason.iter().flat_map(|reason| reason.lines());
            let reason: String = reason.map(|line| format!("{}\n", escape(line))).collect();
            let steps = tree(&trial.trace, Style::default());
            format!(
                "{case} scores {} with the fault put in.\n{reason}\n{steps}",
                number(trial.score)
            )
        });
        let argument = Some(name(&fault.argument.join("."))).filter(|path| !path.is_empty());
        Self {
            id,
            label: format!(
                "{}{}",
                argument.map(|path| path + ": ").unwrap_or_default(),
                finding.as_str()
            ),
            tone,
            title: format!("An agent that {}", escape(&behaviour(fault))),
            about,
            trial: trial.unwrap_or_default(),
        }
    }
}
