//! Finds the recorded answer to a request, or says why there is none.
//!
//! A request is first compared in its stored form, which is quick. If none is identical, the recorded
//! requests with as many messages and tools are expanded to full text and compared again. That second
//! comparison applies the masks, and ignores the order of lists that are really sets.
//!
//! Each method takes the request twice. The stored form names its system prompt and its tools by
//! id, and the whole form has their text.

use std::mem::discriminant;
use std::sync::Arc;

use evalkit_providers::{Message, Request, Response};

use super::comparable::{Comparable, part_of};
use super::format::{RecordedCall, StoredRequest};
use super::mask::Masks;
use super::row_words::RowWords;
use super::trial::TrialCalls;
use super::{difference, suggestion};
use crate::support::Problem;
use crate::trace::Purpose;

/// This run's request, whole and as it would be stored.
type BothForms<'a> = (&'a Request, &'a StoredRequest);

impl TrialCalls {
    /// The first call with this request that has not been replayed yet, and its answer as this run
    /// should get it.
    pub(crate) fn take(
        &mut self,
        (purpose, model): (Purpose, Option<&str>),
        now: BothForms<'_>,
        masks: &Masks,
    ) -> Result<Option<(Arc<RecordedCall>, Response)>, Problem> {
        self.recorded()?;
        let Some((place, response)) = self.find(purpose, model, now, masks) else {
            return Ok(None);
        };
        let call = self.unused.remove(place);
        // A recording may hold two judges. If the user names neither, the one that answers first
        // gives all of this trial's verdicts.
        self.unused.retain(|other| other.purpose != purpose || other.model == call.model);
        Ok(Some((call, response)))
    }

    /// The index in `unused` of the call that answers `now`, and its response with this run's masked
    /// values.
    fn find(
        &self,
        purpose: Purpose,
        model: Option<&str>,
        now: BothForms<'_>,
        masks: &Masks,
    ) -> Option<(usize, Response)> {
        let (_, stored) = now;
        let unused = self.unused.iter().enumerate();
        let candidates =
            unused.filter(|(_, call)| call.purpose == purpose && call.was_put_to(model));
        if let Some((place, call)) = candidates.clone().find(|(_, call)| call.request == *stored) {
            return Some((place, (*call.response).clone()));
        }

        let mut near =
            candidates.filter(|(_, call)| has_same_shape(&call.request, stored)).peekable();
        near.peek()?;
        let asked = self.spelt_out(stored, purpose, now);
        near.find_map(|(place, call)| {
            let recorded = self.spelt_out(&call.request, purpose, now);
            let renaming = masks.relate(&recorded, &asked, self.words.shown_to(purpose))?;
            Some((place, masks.rename(&call.response, &renaming)))
        })
    }

    /// Whether a request that has not been replayed has the speakers of `messages`, in their order.
    pub(crate) fn has_request_like(&self, messages: &[Message]) -> bool {
        self.unused().filter(|call| call.purpose.is_agent()).any(|call| {
            let recorded = call.request.messages.iter().map(|message| discriminant(&**message));
            recorded.eq(messages.iter().map(discriminant))
        })
    }

    /// The patterns to add to `masks` so that one of `recorded` answers `now`, if there are any.
    pub(crate) fn masks_lacking(
        &self,
        recorded: &[&RecordedCall],
        now: BothForms<'_>,
        masks: &Masks,
    ) -> Option<Vec<String>> {
        let (_, stored) = now;
        let mut as_long =
            recorded.iter().filter(|call| call.request.messages.len() == stored.messages.len());
        as_long.find_map(|call| {
            let recorded = self.spelt_out(&call.request, call.purpose, now);
            let asked = self.spelt_out(stored, call.purpose, now);
            suggestion::lacking(masks, &recorded, &asked, self.words.shown_to(call.purpose))
        })
    }

    /// How `now` differs from the nearest of `recorded`, apart from what is masked.
    pub(crate) fn what_changed(
        &self,
        recorded: &[&RecordedCall],
        now: BothForms<'_>,
        masks: &Masks,
    ) -> String {
        let (_, stored) = now;
        let purpose = recorded.first().map_or(Purpose::Agent, |call| call.purpose);
        let asked = self.spelt_out(stored, purpose, now);
        let recorded =
            Vec::from_iter(recorded.iter().map(|call| self.spelt_out(&call.request, purpose, now)));

        let row = self.words.shown_to(purpose);
        let aligned = Vec::from_iter(recorded.iter().map(|then| masks.align(then, &asked, row).0));
        let change = difference::explain(&aligned, &asked);

        // The user may well believe that a mask covers the change, and must be told why it does not.
        let differs_only_in_the_row =
            |then| masks.relate(then, &asked, &RowWords::default()).is_some();
        if recorded.iter().any(differs_only_in_the_row) {
            return format!("{change}; no mask covers a row's own words");
        }
        change
    }

    /// `request` with the text of its system prompt and its tools. Most of those are the same as in
    /// `now`, and need not be read from the file.
    fn spelt_out(
        &self,
        request: &StoredRequest,
        purpose: Purpose,
        now: BothForms<'_>,
    ) -> Comparable {
        Comparable::of(request, purpose, &|id| part_of(now, id).or_else(|| self.recording.part(id)))
    }
}

/// No mask changes these counts, so they rule out most recorded calls at no cost.
fn has_same_shape(then: &StoredRequest, now: &StoredRequest) -> bool {
    (then.messages.len(), then.tools.len()) == (now.messages.len(), now.tools.len())
}
