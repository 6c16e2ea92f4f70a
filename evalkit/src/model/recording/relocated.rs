//! Follows a change of the [working folder](super::folder) where no two requests are compared:
//! after a skipped tool, and in the calls of an MCP server.

use evalkit_providers::{Response, ToolCall};
use serde_json::json;

use super::folder::Relocation;
use super::format::{RecordedCall, StoredRequest};
use super::mask::Masks;
use super::renaming::Renaming;
use super::trial::TrialCalls;
use crate::context::{RealCall, ToolExchange};
use crate::support::{Problem, distinct};
use crate::trace::Purpose;

impl TrialCalls {
    /// The answer of `call`, for a request that may be from another folder.
    pub(crate) fn relocated(&self, call: &RecordedCall, now: &StoredRequest) -> Response {
        let (then, now) = (call.request.folder.as_deref(), now.folder.as_deref());
        let renaming = Renaming::of_the_folder(then, now, self.words.shown_to(call.purpose));
        Masks::default().rename(&call.response, &renaming)
    }

    /// A recorded result as its tool would give it here. Otherwise the model would go on to hand the
    /// old folder to a tool that does run.
    pub(super) fn result_in_this_folder(&self, mut tool: ToolExchange) -> ToolExchange {
        let calls = self.recorded_calls().iter();
        for folder in distinct(calls.filter_map(|call| call.request.folder.as_deref())) {
            let row = self.words.shown_to(Purpose::Agent);
            let relocation =
                Relocation::here_from(folder).filter(|moved| !moved.leaves_a_folder_of(row));
            relocation.inspect(|relocation| relocation.apply(&mut tool.result));
        }
        tool
    }

    /// As [`Self::take_result`], even if the recorded call named another working folder.
    pub(crate) fn take_result_from_any_folder(
        &mut self,
        real: &RealCall,
    ) -> Result<Option<ToolExchange>, Problem> {
        if let Some(result) = self.take_result(real)? {
            return Ok(Some(result));
        }
        let Some(arguments) = real.call.arguments() else { return Ok(None) };
        let folders = self.recorded()?.calls.iter().map(|call| call.request.folder.clone());
        for folder in distinct(folders) {
            let Some(back) = Relocation::back_to(folder.as_deref()) else { continue };
            let mut arguments = json!(arguments);
            back.apply(&mut arguments);
            let call = &ToolCall::new(real.call.name(), arguments);
            if let Some(result) = self.take_result(&RealCall { call, origin: real.origin })? {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }
}

/// This run's `result` as it would read in the request of `call`, if that is from another folder.
pub(super) fn as_recorded(result: &str, call: &RecordedCall) -> Option<String> {
    let mut result = json!(result);
    Relocation::back_to(call.request.folder.as_deref())?.apply(&mut result);
    result.as_str().map(str::to_owned)
}
