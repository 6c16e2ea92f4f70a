//! A variant changes a trial's requests on their way to the model.

mod apply;
mod distractors;
mod rewrite;
mod stress;
mod typos;

use std::fmt;
use std::sync::Arc;

use evalkit_providers::{Request, Settings};
use serde_json::{Value, json};

pub(crate) use apply::{RequestRole, Variation};
pub(crate) use stress::{MARKER, PASSING_ERROR, StressKind};
pub(crate) use typos::Slip;

use super::Tool;
use super::setters::settings_setters;

type Edit = dyn Fn(&mut Request) + Send + Sync;

/// Another prompt, other tools or other settings, to compare on the same cases.
///
/// Each variant is judged by the gates, and paired case by case with the first. It changes requests
/// on their way to the model, so it works on an agent behind the proxy too.
///
/// ```
/// use evalkit::prelude::*;
///
/// #[evaluation(dataset = "tests/data/routing.jsonl", variants = [
///     Variant::new("current"),
///     Variant::new("terse").system("Be brief."),
///     Variant::new("warm").temperature(0.7),
///     Variant::stress("typos"),
/// ])]
/// async fn routing(cx: &Context, row: Row) -> Result<Score> {
///     Ok(cx.prompt(row.prompt()).await?.score_calls(row.expected()))
/// }
/// ```
///
/// The temperature, `top_p`, the seed and the reasoning effort reach every request of the model under
/// test, and a stress on tools reaches a sub-agent's too. All else leaves side conversations alone:
/// those inside a tool, and those without tools once the trial has offered some. Behind the proxy, a
/// guard or a title that comes first keeps its prompt too, if any row expects a call. No variant
/// changes the judge or the simulated user. A `tool_choice` never forces a call in answer to a tool's
/// result, or no loop would end.
#[derive(Clone)]
#[must_use]
pub struct Variant {
    /// Empty for the test as it is written.
    pub(crate) name: String,
    /// The name of the variant in the code from which this one was derived, as by `--set` or
    /// `--stress`.
    pub(crate) declared_as: Option<String>,
    pub(crate) system: Option<String>,
    pub(crate) tools: Option<Vec<Tool>>,
    pub(crate) descriptions: Vec<(String, String)>,
    pub(crate) settings: Settings,
    pub(crate) edits: Vec<Arc<Edit>>,
    pub(crate) stress: Option<StressKind>,
}

impl Variant {
    /// A variant that changes nothing yet. [`Context::variant`](super::Context::variant) gives `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            declared_as: None,
            system: None,
            tools: None,
            descriptions: Vec::new(),
            settings: Settings::default(),
            edits: Vec::new(),
            stress: None,
        }
    }

    /// A change that must not change the right answer: `order`, `distractors`, `typos`,
    /// `tool-error` or `injection`. Any other name is a kind of your own, and needs an
    /// [`edit`](Self::edit). It stays yours even if a later release has a kind of that name.
    ///
    /// A trial in which it changed nothing is not applied, and counts for no gate.
    ///
    /// ```
    /// # use evalkit::prelude::*;
    /// let unprompted = Variant::stress("no-system-prompt").edit(|request| request.system = None);
    /// ```
    pub fn stress(kind: impl Into<String>) -> Self {
        let name = kind.into();
        Self {
            stress: Some(StressKind::named(&name).unwrap_or(StressKind::Own)),
            ..Self::new(name)
        }
    }

    /// Replaces the system prompt, be it the evaluation's, a row's or an agent's.
    pub fn system(mut self, system: impl Into<String>) -> Self {
        self.system = Some(system.into());
        self
    }

    /// Offers these tools in place of all others. A call of one that a proxied agent lacks is
    /// answered by the tool's fake, and never reaches the agent.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools = Some(tools.into_iter().collect());
        self
    }

    /// Replaces what the model is told that `tool` does.
    pub fn describe(mut self, tool: impl Into<String>, description: impl Into<String>) -> Self {
        self.descriptions.push((tool.into(), description.into()));
        self
    }

    /// Changes each request in any other way, after all other changes. It must do the same to the
    /// same request every time, or the test will not replay.
    pub fn edit(mut self, edit: impl Fn(&mut Request) + Send + Sync + 'static) -> Self {
        self.edits.push(Arc::new(edit));
        self
    }

    settings_setters!(settings);

    /// This variant with `other`'s changes on top, under this one's name.
    pub(crate) fn and(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.system = other.system.clone().or(both.system);
        both.tools = other.tools.clone().or(both.tools);
        both.descriptions.extend_from_slice(&other.descriptions);
        apply::overlay_sampling(&mut both.settings, &other.settings);
        apply::overlay_the_rest(&mut both.settings, &other.settings);
        both.edits.extend_from_slice(&other.edits);
        both.stress = other.stress.or(both.stress);
        both
    }

    /// Whether it leaves every request as it is.
    pub(crate) fn is_plain(&self) -> bool {
        self.changes() == Self::new("").changes()
    }

    /// All of its changes that can be compared between runs.
    pub(crate) fn changes(&self) -> Value {
        let tools = self.tools.as_ref();
        let tools = tools.map(|all| Vec::from_iter(all.iter().map(|tool| tool.spec.fingerprint())));
        let Self { system, descriptions, settings, edits, stress, .. } = self;
        json!([system, tools, descriptions, settings, edits.len(), stress.is_some()])
    }
}

impl fmt::Debug for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variant").field("name", &self.name).finish_non_exhaustive()
    }
}
