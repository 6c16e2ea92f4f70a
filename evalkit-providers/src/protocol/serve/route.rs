//! What a request asks for, going by the end of its path.

use http::Method;
use http::request::Parts;

use super::Refusal;
use crate::Protocol;

pub(super) struct Route {
    pub(super) protocol: Protocol,
}

impl Route {
    pub(super) fn of(head: &Parts) -> Result<Self, Refusal> {
        let path = head.uri.path().trim_end_matches('/');
        if head.method == Method::POST && path.ends_with("/chat/completions") {
            return Ok(Self { protocol: Protocol::OpenAiChat });
        }
        // What comes before the route is the trial's secret.
        let route = path.strip_prefix("/t/").and_then(|rest| Some(&rest[rest.find('/')?..]));
        Err(Refusal::Route(format!("{} {}", head.method, route.unwrap_or(path))))
    }
}

pub(super) fn vendor(_: &Parts) -> Protocol {
    Protocol::OpenAiChat
}
