//! Who a simulated user is, and what they want.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::Problem;

const DEFAULT_MAX_TURNS: u32 = 8;

/// What drives a simulated user: a persona, a situation and a wanted outcome for a model to play,
/// or a fixed script.
///
/// ```
/// use evalkit::prelude::*;
///
/// let played = Scenario::new("Order A-1042 is nine days late.", "A refund.").persona("Terse.");
/// let fixed = Scenario::scripted(["I want my money back.", "It is order A-1042."]);
/// ```
///
/// A dataset's row has the fields `persona`, `situation`, `outcome`, `opening` and `max_turns`,
/// or `script`. To keep what should happen beside them, `#[serde(flatten)]` it into your own type.
///
/// Other fields are ignored, and so is a misspelt optional one. The model that plays the user hears
/// what the agent says, sees neither the system prompt nor the tools, and is sent no settings. The
/// trial's timeout covers the whole conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Written")]
#[must_use]
pub struct Scenario {
    pub(crate) persona: String,
    pub(crate) situation: String,
    pub(crate) outcome: String,
    pub(crate) opening: Option<String>,
    pub(crate) script: Option<Vec<String>>,
    max_turns: Option<u32>,
}

impl Scenario {
    /// A user, played by the model that `--user-model` names, who is in this situation and wants
    /// this outcome. The agent is told neither.
    pub fn new(situation: impl Into<String>, outcome: impl Into<String>) -> Self {
        Self { situation: situation.into(), outcome: outcome.into(), ..Self::default() }
    }

    /// A user who says these lines, whatever the agent answers. No model plays them.
    pub fn scripted(lines: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { script: Some(lines.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    /// Says who the user is, and how they talk.
    pub fn persona(mut self, persona: impl Into<String>) -> Self {
        self.persona = persona.into();
        self
    }

    /// Fixes the user's first words, after which the model plays them.
    pub fn opening(mut self, words: impl Into<String>) -> Self {
        self.opening = Some(words.into());
        self
    }

    /// Limits how often the user speaks. The default is 8, or the length of the script.
    pub fn max_turns(mut self, max_turns: u32) -> Self {
        self.max_turns = Some(max_turns);
        self
    }

    pub(crate) fn turn_limit(&self) -> u32 {
        self.max_turns.unwrap_or(if self.script.is_some() { u32::MAX } else { DEFAULT_MAX_TURNS })
    }

    /// Why no conversation can be made of this.
    pub(crate) fn mistake(&self) -> Option<&'static str> {
        let is_blank = |text: &String| text.trim().is_empty();
        Some(match &self.script {
            _ if self.max_turns == Some(0) => "`max_turns` is 0, so the user would never speak",
            Some(lines) if lines.is_empty() => "the script has no lines",
            Some(lines) if lines.iter().any(is_blank) => "a line of the script is blank",
            Some(_) if self.opening.is_some() => "a script's first line is its `opening`; give one",
            None if is_blank(&self.situation) || is_blank(&self.outcome) => {
                "a scenario needs a `situation` and an `outcome`, or a `script`"
            }
            None if self.opening.as_ref().is_some_and(is_blank) => "the opening is blank",
            _ => return None,
        })
    }
}

/// A row. Inside a flattened type a table's cells stay text, so two fields are read by hand.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    persona: Option<String>,
    situation: Option<String>,
    #[serde(alias = "wanted_outcome", alias = "goal")]
    outcome: Option<String>,
    opening: Option<String>,
    script: Value,
    #[serde(alias = "turn_limit")]
    max_turns: Value,
}

impl TryFrom<Written> for Scenario {
    type Error = Problem;

    fn try_from(row: Written) -> Result<Self, Problem> {
        let scenario = Self {
            persona: row.persona.unwrap_or_default(),
            situation: row.situation.unwrap_or_default(),
            outcome: row.outcome.unwrap_or_default(),
            opening: row.opening.filter(|words| !words.trim().is_empty()),
            script: script(row.script).map_err(|_| "`script` must be a list of texts")?,
            max_turns: max_turns(row.max_turns)
                .map_err(|_| "`max_turns` must be a whole number")?,
        };
        scenario.mistake().map_or(Ok(scenario), |mistake| Err(mistake.into()))
    }
}

/// A list, or a text with a turn on each line.
fn script(written: Value) -> serde_json::Result<Option<Vec<String>>> {
    match written.as_str().map(str::trim) {
        Some("") => Ok(None),
        Some(list) if list.starts_with('[') => serde_json::from_str(list),
        Some(text) => {
            let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
            Ok(Some(lines.map(str::to_owned).collect()))
        }
        None => serde_json::from_value(written),
    }
}

fn max_turns(written: Value) -> serde_json::Result<Option<u32>> {
    match written.as_str().map(str::trim) {
        Some("") => Ok(None),
        Some(number) => serde_json::from_str(number),
        None => serde_json::from_value(written),
    }
}
