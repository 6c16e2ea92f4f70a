//! Follows a change of the [working folder](super::folder) where no two requests are compared:
//! after a skipped tool, and in the calls of an MCP server.

use evalkit_providers::{Response, ToolCall};
use serde_json::json;

use super::folder::Relocation;
use super::format::{Call, StoredRequest};
use super::mask::{Masks, Renaming};
use super::trial::TrialCalls;
use crate::context::{RealCall, ToolExchange};
use crate::support::{Problem, distinct};

impl TrialCalls {
    /// The answer of `call`, for a request that may be from another folder.
    pub(crate) fn relocated(&self, call: &Call, now: &StoredRequest) -> Response {
        let (then, now) = (call.request.folder.as_deref(), now.folder.as_deref());
        let renaming = Renaming::of_the_folder(then, now, self.words.shown_to(call.purpose));
        Masks::default().rename(&call.response, &renaming)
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
