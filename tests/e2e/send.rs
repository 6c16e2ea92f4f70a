//! Users spawn these futures, so this file fails to compile if one stops being `Send`.

use evalkit::ToolCall;
use evalkit::agent::{Process, Scenario};
use evalkit::prelude::*;

fn is_send(_: impl Future + Send) {}

#[expect(dead_code, reason = "it only has to compile")]
fn futures(cx: &Context, tool: &Tool, call: &ToolCall, trace: &Trace, scenario: &Scenario) {
    let (agent, judge) = (Process::new("agent"), cx.judge());
    is_send(cx.prompt("").into_future());
    is_send(cx.prompt("").run());
    is_send(cx.call(tool, json!({})));
    is_send(cx.dispatch(call));
    is_send(cx.invoke(&agent, ""));
    is_send(cx.simulate(&agent, scenario));
    is_send(judge.grade("", trace));
    is_send(judge.compare("", trace));
    is_send(judge.extract::<String>(""));
    is_send(judge.score_each_call(trace));
}
