//! The settings behind [`CallRules`], as one source gives them.
//!
//! Flags are laid over an evaluation's options, and those over `evalkit.toml`. The upper layer's
//! `answer_tools`, `allow_unanswered` and `safe_tools` win, and the patterns of `tool_error` add up.

use regex::Regex;
use serde_json::{Value, json};

use super::CallRules;
use crate::support::Problem;
use crate::support::pattern;
use crate::support::text::excerpt;

/// What the flags, an evaluation's options or `evalkit.toml` say about calls. Whatever is `None`
/// is left to the layer below.
#[derive(Clone, Debug, Default)]
pub(crate) struct CallSettings {
    answer_tools: Option<Vec<String>>,
    pub(crate) allow_unanswered: Option<bool>,
    pub(crate) tool_error: Vec<Regex>,
    pub(crate) safe_tools: Option<SafeTools>,
}

/// The real tools that may run any number of times.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SafeTools {
    All,
    Only(Vec<String>),
}

impl SafeTools {
    pub(crate) const NONE: Self = Self::Only(Vec::new());

    /// Reads `"all"`, `"none"` or a list of names.
    pub(crate) fn from_json(value: &Value) -> Result<Self, Problem> {
        let name =
            |name: &Value| Some(name.as_str()?.trim().to_owned()).filter(|name| !name.is_empty());
        let names = value.as_array().and_then(|names| names.iter().map(name).collect());
        let is_a_word = |name: &String| matches!(&**name, "all" | "none");
        match (value.as_str(), names) {
            (Some("all"), _) => Ok(Self::All),
            (Some("none"), _) => Ok(Self::NONE),
            (_, Some::<Vec<_>>(names)) if !names.iter().any(is_a_word) => Ok(Self::Only(names)),
            _ => Err(Problem::new(format!(
                "`safe_tools` cannot be {}",
                excerpt(&value.to_string(), 80)
            ))
            .hint(r#"write "all", "none", or a list of tools' names such as ["get_order"]"#)),
        }
    }

    pub(crate) fn allows(&self, tool: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.iter().any(|name| name == tool),
        }
    }
}

impl CallSettings {
    /// Replaces the list. Blank names are dropped, which lets a flag give an empty list.
    pub(crate) fn set_answer_tools(
        &mut self,
        names: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<(), Problem> {
        let mut names: Vec<_> =
            names.into_iter().map(|name| name.as_ref().trim().to_owned()).collect();
        names.retain(|name| !name.is_empty());
        names.iter().try_for_each(|name| check_answer_tool(name))?;
        self.answer_tools = Some(names);
        Ok(())
    }

    pub(crate) fn add_tool_error(&mut self, pattern: &str) -> Result<(), Problem> {
        let regex = pattern::compile(pattern).map_err(|error| {
            let pattern = excerpt(pattern, 200);
            Problem::new(format!("the tool error `{pattern}` is not a regular expression: {error}"))
                .hint("put a `\\` before each bracket or other sign that stands for itself")
        })?;
        self.tool_error.push(regex);
        Ok(())
    }

    /// These settings, with what they leave open taken from `below`.
    pub(crate) fn over(&self, below: &Self) -> Self {
        Self {
            answer_tools: self.answer_tools.clone().or_else(|| below.answer_tools.clone()),
            allow_unanswered: self.allow_unanswered.or(below.allow_unanswered),
            safe_tools: self.safe_tools.clone().or_else(|| below.safe_tools.clone()),
            tool_error: [&self.tool_error[..], &below.tool_error].concat(),
        }
    }

    /// The rules, with a default for all that no layer has set.
    pub(crate) fn into_rules(self) -> CallRules {
        let usual = CallRules::default();
        CallRules {
            answer_tools: self.answer_tools.unwrap_or(usual.answer_tools),
            allow_unanswered: self.allow_unanswered.unwrap_or(usual.allow_unanswered),
            tool_error: self.tool_error,
        }
    }
}

impl CallRules {
    /// What the rules add to a test's fingerprint. The usual ones add nothing, so that a run which
    /// was stored before there were any still resumes and merges.
    pub(crate) fn fingerprint(&self) -> Option<Value> {
        let patterns: Vec<_> = self.tool_error.iter().map(Regex::as_str).collect();
        (*self != Self::default())
            .then(|| json!([self.answer_tools, self.allow_unanswered, patterns]))
    }
}

fn check_answer_tool(name: &str) -> Result<(), Problem> {
    let why = match name.strip_suffix('*').unwrap_or(name) {
        "" => "would take every call for the reply",
        start if start.contains('*') => "has a `*` that is not at its end",
        _ => return Ok(()),
    };
    Err(Problem::new(format!("the answer tool `{}` {why}", excerpt(name, 80)))
        .hint("give a tool's name, or its start and a `*`, as in `final_result_*`"))
}
