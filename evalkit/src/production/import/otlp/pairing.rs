//! A call appears as a model's request, as a tool span, and as a result in later inputs. This
//! makes one call of them.

use std::collections::{HashMap, HashSet};

use evalkit_providers::ToolCall;
use serde_json::{Map, Value};

use super::{Span, Turn, Work};

/// A request: its span's place in the trace, and its own in that span's output.
pub(super) type RequestAt = (usize, usize);

/// Fills in what tool spans lack from the requests that they executed, and returns those
/// requests. `spans` are in the order of their start.
pub(super) fn pair(spans: &mut [Span]) -> HashSet<RequestAt> {
    let mut pairs = Pairs::default();
    let id = |call: &ToolCall| (!call.id().is_empty()).then(|| call.id().to_owned());
    pairs.by(spans, id, |_, _| true, true);
    // Two machines' clocks may put a tool's start before that of the model that asked for it.
    pairs.by(spans, id, |_, _| true, false);
    pairs.by(spans, name_and_arguments, |_, _| true, true);
    let either_unread =
        |asked: &ToolCall, ran: &ToolCall| asked.arguments().is_none() || ran.arguments().is_none();
    pairs.by(spans, |call| Some(call.name().to_owned()), either_unread, true);
    // A framework may fill in defaults or convert values, and the call is still the one asked for.
    let one_id = |asked: &ToolCall, ran: &ToolCall| asked.id().is_empty() || ran.id().is_empty();
    pairs.by(spans, |call| Some(call.name().to_owned()), one_id, true);

    for (at, asked) in pairs.tools {
        if let Work::Tool(tool) = &mut spans[at].work {
            let ran = &tool.call;
            let unknown =
                |call: &ToolCall| call.arguments().is_none() && call.unparsable().is_none();
            let is_own = ran.arguments().is_some_and(|ran| !wraps(ran, &asked));
            let source = if is_own || unknown(&asked) { ran } else { &asked };
            let id = if ran.id().is_empty() { asked.id() } else { ran.id() };
            let name = if asked.name().is_empty() { ran.name() } else { asked.name() };
            tool.call = ToolCall::new(name, source.raw_arguments().clone()).with_id(id);
        }
    }
    pairs.requests
}

/// Whether what a span logs as arguments only holds those that were asked for.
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
    /// Pairs each tool span that is still single with a request of the same key: the first such
    /// of the latest model call that has any. `in_time` demands that the request came first.
    fn by(
        &mut self,
        spans: &[Span],
        key: impl Fn(&ToolCall) -> Option<String>,
        allowed: impl Fn(&ToolCall, &ToolCall) -> bool,
        in_time: bool,
    ) {
        let tools = spans.iter().filter(|span| matches!(span.work, Work::Tool(_)));
        if tools.count() == self.tools.len() {
            return;
        }
        let mut open = HashMap::<String, Vec<(RequestAt, &ToolCall)>>::new();
        let mut order: Vec<_> = spans.iter().enumerate().collect();
        if !in_time {
            order.sort_by_key(|(_, span)| matches!(span.work, Work::Tool(_)));
        }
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
