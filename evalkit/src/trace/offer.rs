//! What a trial's requests carried beside the conversation.

use evalkit_providers::{Request, Settings, ToolSpec};
use serde::{Deserialize, Serialize};

use crate::support::stable_hash;

/// The tools and settings that a trial's model was given. Most trials share theirs, so a run stores
/// each once, and a trial names it by its id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Offer {
    /// Of all its requests, each as it was first offered.
    pub(crate) tools: Vec<ToolSpec>,
    /// Of the first request with tools, since one without may only ask for a title.
    pub(crate) settings: Settings,
}

impl Offer {
    /// Takes in one more of the trial's requests.
    pub(crate) fn note(offer: &mut Option<Self>, Request { tools, settings, .. }: &Request) {
        match offer {
            Some(known) if tools.is_empty() || known.tools == *tools => {}
            Some(known) if !known.tools.is_empty() => {
                for tool in tools {
                    if known.tools.iter().all(|other| other.name() != tool.name()) {
                        known.tools.push(tool.clone());
                    }
                }
            }
            _ => *offer = Some(Self { tools: tools.clone(), settings: settings.clone() }),
        }
    }

    pub(crate) fn id(&self) -> String {
        let tools: Vec<_> = self.tools.iter().map(ToolSpec::fingerprint).collect();
        let text = serde_json::to_string(&(tools, &self.settings)).unwrap_or_default();
        format!("{:016x}", stable_hash(&[&text]))
    }
}
