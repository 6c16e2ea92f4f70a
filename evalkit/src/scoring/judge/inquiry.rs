//! A question to the judge or the simulated user, whose answer must be one JSON object.

use evalkit_providers::{Message, Request, Response, Settings};
use serde_json::Value;

use crate::context::{Context, ModelError};
use crate::score::Fault;
use crate::scoring::expect::stopped_short;
use crate::support::Problem;
use crate::support::text::excerpt;
use crate::trace::Purpose;

const ATTEMPTS: u32 = 3;

/// Every word that this sends is part of the key of users' recordings.
pub(crate) struct Inquiry {
    /// Trusted: evalkit's own words, and the evaluation's.
    pub(crate) instructions: String,
    /// Not trusted: each text with the name of the tag that it is sent in.
    pub(crate) data: Vec<(&'static str, String)>,
    /// Comes after the data, so that the data never has the last word.
    pub(crate) question: String,
    pub(crate) schema: Value,
}

impl Inquiry {
    /// Asks until `read` accepts an answer. Failing that, the trial is a fault.
    pub(crate) async fn ask<T>(
        &self,
        cx: &Context,
        purpose: Purpose,
        settings: &Settings,
        read: impl Fn(&str) -> Result<T, Problem>,
    ) -> Result<T, ModelError> {
        let (mut asked, mut last) = (Vec::new(), String::new());
        for attempt in 1..=ATTEMPTS {
            let request = self.request(settings, attempt);
            let response = cx.complete(purpose, &request).await?;
            match object_in(&response).and_then(&read) {
                Ok(answer) => return Ok(answer),
                Err(why) => last = format!("{why}: {:?}", excerpt(response.text.trim(), 200)),
            }
            asked.push(request);
        }
        // Remove the unusable answers from the recording, or every resume would replay the same
        // failure.
        asked.iter().for_each(|request| cx.trial.backend.forget(purpose, request));
        let (fault, who) = match purpose {
            Purpose::Judge => (Fault::Judge, "judge"),
            _ => (Fault::Provider, "simulated user"),
        };
        let what =
            format!("the {who} gave no usable answer in {ATTEMPTS} attempts; in the last, {last}");
        let hint = "ask again with `--resume`, or with `--rerecord` if the answers were replayed";
        let reason = Problem::new(what).hint(hint).to_string();
        cx.note_fault(fault, &reason);
        Err(ModelError::new(fault, reason))
    }

    fn request(&self, settings: &Settings, attempt: u32) -> Request {
        let mut text = String::new();
        for (tag, data) in &self.data {
            // With no `<` of its own, the data can neither close its tag nor open another.
            text += &format!("<{tag}>\n{}\n</{tag}>\n\n", data.replace('<', "&lt;"));
        }
        text += &self.question;
        // A retry must differ from the last request, or a cache or a temperature of 0 would give
        // the same answer. It does not quote the parser's error, whose wording may change and would
        // then invalidate recordings.
        if attempt > 1 {
            text += &format!(
                "\n\nThis is attempt {attempt}: your last answer could not be used. Answer with \
                 exactly one JSON object of the required form, written by you, and nothing else."
            );
        }
        let mut request = Request::new([Message::user(text)]);
        request.system = Some(self.instructions.clone());
        request.settings = settings.clone();
        request.settings.response_schema = Some(self.schema.clone());
        request
    }
}

/// The whole answer, but for a code fence around it. An object is never picked out of other
/// text, which might quote it or take it back.
fn object_in(response: &Response) -> Result<&str, Problem> {
    if let Some(why) = stopped_short(response.stop) {
        return Err(why.into());
    }
    let text = response.text.trim();
    let fenced = text.strip_prefix("```").and_then(|text| text.strip_suffix("```"));
    let text = fenced.map_or(text, |code| code.strip_prefix("json").unwrap_or(code).trim());
    if text.starts_with('{') && response.tool_calls.is_empty() {
        Ok(text)
    } else {
        Err("the answer is not one JSON object".into())
    }
}

/// Why an object cannot be read.
pub(crate) fn misshapen(why: impl std::fmt::Display) -> Problem {
    format!("the answer has the wrong form ({})", excerpt(&why.to_string(), 200)).into()
}
