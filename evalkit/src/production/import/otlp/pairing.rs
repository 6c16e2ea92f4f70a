//! A call appears as a model's request, as a tool span, and as a result in later inputs. This
//! makes one call of them.

use std::collections::{HashMap, HashSet};

use evalkit_providers::ToolCall;
use serde_json::{Map, Value};

use super::{Span, Turn, Work};

/// Identifies a call that a model requested: the index of the model's span, and the index of the
/// call in that span's output.
pub(super) type RequestAt = (usize, usize);

/// Fills in what tool spans lack from the requests that they executed, and returns those
/// requests. `spans` are in the order of their start.
pub(super) fn pair(spans: &mut [Span]) -> HashSet<RequestAt> {
    let id = |call: &ToolCall| (!call.id().is_empty()).then(|| call.id().to_owned());
    let name = |call: &ToolCall| Some(call.name().to_owned());
    let always = |_: &ToolCall, _: &ToolCall| true;
    let either_unread =
        |asked: &ToolCall, ran: &ToolCall| asked.arguments().is_none() || ran.arguments().is_none();
    let either_lacks_id =
        |asked: &ToolCall, ran: &ToolCall| asked.id().is_empty() || ran.id().is_empty();

    // The passes go from the strongest evidence to the weakest. Each sees only what is still unpaired.
    let mut pairs = Pairs::default();
    pairs.by(spans, id, always, Timing::RequestFirst);
    // Two machines' clocks may put a tool's start before that of the model that asked for it.
    pairs.by(spans, id, always, Timing::Any);
    pairs.by(spans, name_and_arguments, always, Timing::RequestFirst);
    pairs.by(spans, name, either_unread, Timing::RequestFirst);
    // A framework may fill in defaults or convert values, and the call is still the one asked for.
    pairs.by(spans, name, either_lacks_id, Timing::RequestFirst);

    for (at, asked) in pairs.tools {
        if let Work::Tool(tool) = &mut spans[at].work {
            tool.call = combined(&tool.call, &asked);
        }
    }
    pairs.requests
}

/// One call from the two records of it: what the tool's span `ran`, and what the model `asked` for.
/// The span's id and arguments are preferred, and the model's name for the tool.
fn combined(ran: &ToolCall, asked: &ToolCall) -> ToolCall {
    let span_has_arguments = ran.arguments().is_some_and(|ran| !wraps(ran, asked));
    let request_lacks_arguments = asked.arguments().is_none() && asked.unparsable().is_none();
    let source = if span_has_arguments || request_lacks_arguments { ran } else { asked };
    let id = if ran.id().is_empty() { asked.id() } else { ran.id() };
    let name = if asked.name().is_empty() { ran.name() } else { asked.name() };
    ToolCall::new(name, source.raw_arguments().clone()).with_id(id)
}

/// Whether a model's span must start before the span of the tool that it is paired with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Timing {
    RequestFirst,
    Any,
}

/// Whether the span's arguments are a wrapper, with the requested arguments in one of its fields.
fn wraps(ran: &Map<String, Value>, asked: &ToolCall) -> bool {
    let asked = asked.arguments().filter(|asked| !asked.is_empty());
    asked.is_some() && ran.values().any(|field| field.as_object() == asked)
}

fn name_and_arguments(call: &ToolCall) -> Option<String> {
    let mut arguments = Value::Object(call.arguments()?.clone());
    arguments.sort_all_objects();
    Some(format!("{}\0{arguments}", call.name()))
}

#[derive(Default)]
struct Pairs {
    requests: HashSet<RequestAt>,
    /// For a tool span, the request that it executed.
    tools: HashMap<usize, ToolCall>,
}

impl Pairs {
    /// Pairs each unpaired tool span with an unpaired request that has the same `key`, if `allowed`
    /// agrees. The candidate is the first such request of the latest model call that has any.
    fn by(
        &mut self,
        spans: &[Span],
        key: fn(&ToolCall) -> Option<String>,
        allowed: fn(&ToolCall, &ToolCall) -> bool,
        timing: Timing,
    ) {
        let tools = spans.iter().filter(|span| matches!(span.work, Work::Tool(_)));
        if tools.count() == self.tools.len() {
            return;
        }
        let mut open = HashMap::<String, Vec<(RequestAt, &ToolCall)>>::new();
        // Where timing does not matter, the tools are put off until every request has been seen.
        let (put_off, mut order): (Vec<_>, Vec<_>) = (spans.iter().enumerate())
            .partition(|(_, span)| timing == Timing::Any && matches!(span.work, Work::Tool(_)));
        order.extend(put_off);
        for (at, span) in order {
            match &span.work {
                Work::Model(model) => {
                    for (place, turn) in model.output.iter().enumerate().rev() {
                        if let Turn::Call(call) = turn
                            && !self.requests.contains(&(at, place))
                            && let Some(key) = key(call)
                        {
                            open.entry(key).or_default().push(((at, place), call));
                        }
                    }
                }
                Work::Tool(tool) if !self.tools.contains_key(&at) => {
                    let waiting = key(&tool.call).and_then(|key| open.get_mut(&key));
                    let fits = |(_, asked): &mut (_, &ToolCall)| allowed(asked, &tool.call);
                    if let Some((request, asked)) = waiting.and_then(|all| all.pop_if(fits)) {
                        self.requests.insert(request);
                        self.tools.insert(at, asked.clone());
                    }
                }
                _ => {}
            }
        }
    }
}
