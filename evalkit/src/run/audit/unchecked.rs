//! The names in `unchecked`, with which a user accepts that some faults survive.

use std::collections::{BTreeSet, HashSet};

use super::original::Original;
use super::wrong_values::paths_in;
use crate::results::audit::{AgentFault, FaultKind};
use crate::score::schema::Schema;
use crate::support::Problem;
use crate::support::text::{closest, excerpt};

/// Whether `name` accepts `fault`. The name of an argument covers the fields inside it.
pub(super) fn covers(name: &str, fault: &AgentFault) -> bool {
    let is_around = || {
        let subject = fault.subject();
        let is_inside = name.len() > fault.tool.len() && subject.starts_with(&format!("{name}."));
        is_inside || name == format!("{}.*", fault.tool)
    };
    name == fault.waiver()
        || name == format!("{}:{}", fault.kind.as_str(), fault.tool)
        || fault.kind == FaultKind::Argument && is_around()
}

/// Every name that means something in this run.
pub(super) struct Known {
    tools: BTreeSet<String>,
    names: BTreeSet<String>,
}

impl Known {
    pub(super) fn of<'a>(originals: impl Iterator<Item = &'a Original>) -> Self {
        let (mut tools, mut names) = (BTreeSet::new(), BTreeSet::new());
        let mut described = HashSet::new();
        for original in originals {
            for tool in original.tools().filter(|tool| described.insert(tool.fingerprint())) {
                tools.insert(tool.name().to_owned());
                let Ok(schema) = Schema::of_tool(tool) else { continue };
                names.extend(
                    schema.property_names().iter().map(|name| format!("{}.{name}", tool.name())),
                );
            }
            tools.extend(original.out_of_reach.iter().cloned());
            for (_, call) in original.calls() {
                for path in call.arguments().map(paths_in).unwrap_or_default() {
                    names.extend(
                        (1..=path.len())
                            .map(|end| format!("{}.{}", call.name(), path[..end].join("."))),
                    );
                }
            }
        }
        for tool in &tools {
            names.extend([tool.clone(), format!("{tool}.*")]);
            names.extend(FaultKind::OF_A_TOOL.map(|kind| format!("{}:{tool}", kind.as_str())));
        }
        names.insert(FaultKind::Nothing.as_str().to_owned());
        Self { tools, names }
    }

    /// Refuses a name that means nothing. Unless it `must_be_known`, it may be of a tool that only
    /// other tests or rows have, and is refused only if it looks like a slip.
    pub(super) fn check(&self, name: &str, must_be_known: bool) -> Result<(), Problem> {
        let meant = closest(name, self.names.iter().map(String::as_str));
        let is_of_a_known_tool =
            self.tools.iter().any(|tool| name.starts_with(&format!("{tool}.")));
        if self.names.contains(name) || !must_be_known && meant.is_none() && !is_of_a_known_tool {
            return Ok(());
        }
        let what = format!(
            "in `unchecked`, `{}` is no tool or argument of these tests",
            excerpt(name, 100)
        );
        Err(Problem::new(what).hint(match meant {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => {
                "write TOOL or TOOL.ARGUMENT, as the audit gives it, in the test that has that tool"
                    .to_owned()
            }
        }))
    }
}
