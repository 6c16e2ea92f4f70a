//! Whether the spans of a trace may lack a call that was made.

use evalkit_providers::Stop;

use super::{Gap, Span, Work};

/// How many spans after a model's are searched for the call that it stopped for.
const WITHIN: usize = 1000;

/// Why the calls are unknown, if they are. `spans` are in the order of their start.
pub(super) fn why(spans: &[Span]) -> Option<String> {
    let traces_tools = spans.iter().any(|span| matches!(span.work, Work::Tool(_)));
    if !traces_tools && !spans.iter().any(|span| matches!(span.work, Work::Model(_))) {
        return Some("no span is a model's or a tool's".to_owned());
    }
    spans.iter().enumerate().find_map(|(at, span)| {
        let Work::Model(model) = &span.work else { return None };
        let lacks_call = model.call.stop == Some(Stop::ToolCalls) && model.calls().next().is_none();
        match &model.gap {
            Some(Gap::Unread(why)) => Some(why.clone()),
            _ if lacks_call && !tool_follows(span, &spans[at + 1..]) => {
                Some("the model stopped to make a call that is not in the log".to_owned())
            }
            // A finish reason of `stop` proves nothing: Gemini and ADK give it with calls too.
            Some(Gap::NoContent) if !traces_tools && span.error.is_none() => {
                Some("a model's span does not hold its answer".to_owned())
            }
            _ => None,
        }
    })
}

/// Whether a tool starts before the model is asked again.
fn tool_follows(model: &Span, later: &[Span]) -> bool {
    let next = later.iter().take(WITHIN).find_map(|span| match span.work {
        Work::Tool(_) => Some(true),
        Work::Model(_) if span.start >= model.end => Some(false),
        _ => None,
    });
    next == Some(true)
}
