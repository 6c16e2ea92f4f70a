//! Replays a request whose secrets are not those that it was recorded with.
//!
//! A recording holds markers in place of secrets. The request is given those too, and is then looked
//! up like any other, so masks apply as usual.

use std::sync::Arc;

use evalkit_providers::{Request, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::format::{RecordedCall, StoredRequest, system_id};
use super::mask::Masks;
use super::trial::TrialCalls;
use crate::support::secrets::{Bindings, first_marker, redact};
use crate::support::{Problem, lock};
use crate::trace::Purpose;

/// A request with the secrets of a recorded one in place of its own.
pub(crate) struct Aligned {
    pub(crate) request: Request,
    pub(crate) stored: StoredRequest,
    /// This run's values at the positions of the recorded secrets.
    bindings: Bindings,
}

impl TrialCalls {
    /// As [`Self::take`], whatever stands in the places of the recorded secrets.
    pub(crate) fn take_despite_secrets(
        &mut self,
        asked: (Purpose, Option<&str>),
        (request, stored): (&Request, &StoredRequest),
        masks: &Masks,
    ) -> Result<Option<(Arc<RecordedCall>, Response)>, Problem> {
        if let Some((call, response)) = self.take(asked, (request, stored), masks)? {
            // A part's id is a hash of its real text, so it may match with a secret still in it.
            let has_secrets = call.request.parts().any(|id| self.has_secrets(id));
            let aligned = has_secrets.then(|| self.align(&call, (request, stored))).flatten();
            aligned.into_iter().for_each(|aligned| self.secrets.adopt(aligned.bindings));
            return Ok(Some((call, response)));
        }
        for call in self.unused.clone().iter().filter(|call| call.purpose == asked.0) {
            let Some(aligned) = self.align(call, (request, stored)) else { continue };
            if let Some(taken) = self.take(asked, (&aligned.request, &aligned.stored), masks)? {
                self.secrets.adopt(aligned.bindings);
                return Ok(Some(taken));
            }
        }
        Ok(None)
    }

    /// The request with its secrets replaced by the recorded markers. A miss is explained from this
    /// form, so that the message neither blames a secret nor shows one.
    pub(crate) fn aligned_for_a_miss(
        &self,
        purpose: Purpose,
        now: (&Request, &StoredRequest),
    ) -> Option<Aligned> {
        let mut recorded = self.unused().filter(|call| call.purpose == purpose);
        let aligned = recorded.find_map(|call| self.align(call, now))?;
        aligned.bindings.learn();
        Some(aligned)
    }

    /// A recorded answer, with this run's value wherever the model repeated a secret.
    pub(crate) fn with_own_secrets(&self, response: Response) -> Response {
        if self.secrets.is_empty() {
            return response;
        }
        let mut json = json!(response);
        if first_marker(&redact(&response.text)).is_some() {
            // The recorded reply gave a secret away. If an empty or dummy value replaced the marker,
            // `expected_reply_lacks` would pass, so only a real secret may replace it.
            self.secrets.only_to_secrets().apply(&mut json);
        } else {
            // If a marker in a call were replaced by nothing, the call would slip past a `$never`.
            self.secrets.only_to_values().apply(&mut json);
        }
        serde_json::from_value(json).unwrap_or(response)
    }

    fn has_secrets(&self, part: &str) -> bool {
        lock(&self.recording.index).has_secrets(part)
    }

    /// `None` unless `call` has a secret where this request has something else.
    fn align(
        &self,
        call: &RecordedCall,
        (request, stored): (&Request, &StoredRequest),
    ) -> Option<Aligned> {
        let then = &call.request;
        if then.messages.len() != stored.messages.len() {
            return None;
        }
        let (mut request, mut now) = (request.clone(), stored.clone());
        let mut found = Bindings::default();
        let bindings = &mut found;
        for (before, message) in then.messages.iter().zip(&mut now.messages) {
            align(bindings, before, message);
        }
        align(bindings, &then.settings, &mut now.settings);
        align(bindings, &then.rest, &mut now.rest);

        // A part that differs only in its secrets is given the recorded id.
        let system = then.system.as_ref().filter(|id| self.has_secrets(id));
        if let Some(before) = system.and_then(|id| self.recording.part(id)?.text)
            && let Some(text) = &mut request.system
        {
            align(bindings, &before, text);
            now.system = if before == *text { then.system.clone() } else { Some(system_id(text)) };
        }
        for old_id in then.tools.iter().filter(|id| self.has_secrets(id)) {
            let Some(before) = self.recording.part(old_id).and_then(|part| part.tool) else {
                continue;
            };
            let mut tools = request.tools.iter_mut().zip(&mut now.tools);
            if let Some((tool, id)) = tools.find(|(tool, _)| tool.name() == before.name()) {
                align(bindings, &before, tool);
                *id = if before == *tool { old_id.clone() } else { tool.id() };
            }
        }
        let has_secrets = now != *stored || !found.is_empty();
        has_secrets.then_some(Aligned { request, stored: now, bindings: found })
    }
}

fn align<T: PartialEq + Serialize + DeserializeOwned>(
    bindings: &mut Bindings,
    then: &T,
    now: &mut T,
) {
    if then == now {
        return;
    }
    let mut json = json!(now);
    bindings.align(&json!(then), &mut json);
    if let Ok(aligned) = serde_json::from_value(json) {
        *now = aligned;
    }
}
