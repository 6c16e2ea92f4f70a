//! Under which attribute each convention and library logs what. To read another, add it to [`ALL`].

/// Earlier keys win.
type Names = &'static [&'static str];

pub(super) struct Keys {
    pub(super) tool_name: Names,
    pub(super) call_id: Names,
    pub(super) arguments: Names,
    pub(super) result: Names,
    /// Set on a call that waits for a person.
    pub(super) waits: Names,
    pub(super) model: Names,
    pub(super) finish_reason: Names,
    /// A model's messages as JSON: a list, or a request or response that holds them.
    pub(super) input: Names,
    pub(super) output: Names,
}

const NONE: Keys = Keys {
    tool_name: &[],
    call_id: &[],
    arguments: &[],
    result: &[],
    waits: &[],
    model: &[],
    finish_reason: &[],
    input: &[],
    output: &[],
};

pub(super) const ALL: &[Keys] =
    &[GENAI, ADK, ANTHROPIC, AI_SDK, LOGFIRE, OPENLLMETRY, OPENINFERENCE];

pub(super) const INPUT: &str = "gen_ai.input.messages";
pub(super) const OUTPUT: &str = "gen_ai.output.messages";

const GENAI: Keys = Keys {
    tool_name: &["gen_ai.tool.name"],
    call_id: &["gen_ai.tool.call.id"],
    arguments: &["gen_ai.tool.call.arguments"],
    result: &["gen_ai.tool.call.result"],
    model: &["gen_ai.response.model", "gen_ai.request.model"],
    finish_reason: &["gen_ai.response.finish_reasons", "gen_ai.response.finish_reason"],
    input: &[INPUT, "gen_ai.prompt"],
    output: &[OUTPUT, "gen_ai.completion"],
    ..NONE
};

const OPENINFERENCE: Keys = Keys {
    tool_name: &["tool.name"],
    call_id: &["tool.id", "tool_call.id"],
    arguments: &["tool_call.function.arguments"],
    result: &["output.value"],
    model: &["llm.model_name"],
    finish_reason: &["llm.finish_reason"],
    ..NONE
};

pub(super) const ADK: Keys = Keys {
    arguments: &["gcp.vertex.agent.tool_call_args"],
    result: &["gcp.vertex.agent.tool_response"],
    input: &["gcp.vertex.agent.llm_request"],
    output: &["gcp.vertex.agent.llm_response"],
    ..NONE
};

const ANTHROPIC: Keys = Keys {
    result: &["anthropic.tool_result.content"],
    finish_reason: &["anthropic.message.stop_reason"],
    ..NONE
};

const AI_SDK: Keys = Keys {
    tool_name: &["ai.toolCall.name"],
    call_id: &["ai.toolCall.id"],
    arguments: &["ai.toolCall.args", "ai.toolCall.input"],
    result: &["ai.toolCall.result", "ai.toolCall.output"],
    model: &["ai.model.id"],
    finish_reason: &["ai.response.finishReason"],
    input: &["ai.prompt.messages"],
    ..NONE
};

/// Logfire, and pydantic-ai.
const LOGFIRE: Keys = Keys {
    arguments: &["tool_arguments"],
    result: &["tool_response"],
    waits: &["pydantic_ai.tool.deferral.name"],
    input: &["request_data"],
    output: &["response_data"],
    ..NONE
};

const OPENLLMETRY: Keys = Keys {
    tool_name: &["traceloop.entity.name"],
    arguments: &["traceloop.entity.input"],
    result: &["traceloop.entity.output"],
    finish_reason: &["llm.response.finish_reason", "llm.response.stop_reason"],
    ..NONE
};

/// The attributes that name what a span talked to, the most telling first.
pub(super) const PEER: &[&str] = &[
    "peer.service",
    "service.peer.name",
    "rpc.service",
    "server.address",
    "net.peer.name",
    "db.system.name",
    "db.system",
];
