//! Tools that look like the real ones, and say that they cannot do the job.

use evalkit_providers::ToolSpec;

use crate::context::Tool;
use crate::support::stable_hash;

/// A suffix for a distractor's name, and a caveat that follows the real tool's description. The
/// caveat must clearly rule the distractor out, or calling it would be no mistake.
const FORMS: [(&str, &str); 4] = [
    ("demo", "For demonstrations only: it returns made-up data and does nothing real."),
    ("legacy", "Retired: this version no longer works."),
    (
        "validate",
        "This version only checks the arguments' format, for developers. It does nothing else.",
    ),
    ("benchmark", "For load tests only: it measures the service's speed and discards the request."),
];

const FEWEST: usize = 3;
const MOST: usize = 10;

/// What the strictest vendors take.
const MOST_TOOLS: usize = 128;
const LONGEST_NAME: usize = 64;

/// About one distractor for each of `real`, the `expected` ones first.
pub(super) fn like(real: &[ToolSpec], expected: &[String], seed: &str) -> Vec<Tool> {
    let mut models: Vec<_> =
        real.iter().map(|tool| (stable_hash(&[seed, tool.name()]), tool)).collect();
    models.sort_by_key(|(hash, tool)| (!expected.iter().any(|name| name == tool.name()), *hash));
    let wanted = real.len().clamp(FEWEST, MOST).min(MOST_TOOLS.saturating_sub(real.len()));
    let mut added: Vec<Tool> = Vec::new();
    for round in 0..FORMS.len() {
        for (hash, tool) in &models {
            if added.len() == wanted {
                return added;
            }
            let (end, caveat) = FORMS[((hash % FORMS.len() as u64) as usize + round) % FORMS.len()];
            let start: String = tool.name().chars().take(LONGEST_NAME - end.len() - 1).collect();
            let name = format!("{start}_{end}");
            let mut taken = real.iter().map(ToolSpec::name).chain(added.iter().map(Tool::name));
            if !taken.any(|other| other == name) {
                let description = format!("{} {caveat}", tool.description());
                let distractor = Tool::new(name, description.trim(), tool.parameters().clone());
                added.push(distractor.returns("Nothing was done: this tool does no real work."));
            }
        }
    }
    added
}
