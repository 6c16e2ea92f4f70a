//! What a server's word for the end of a turn means. Gateways pass on the word of the vendor behind
//! them, so one list serves every protocol.

/// Why a turn ended. Of two reasons for one turn, the later one here counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ending {
    Unknown,
    Finished,
    /// It ended so that tools could be called.
    ForCalls,
    Length,
    /// The server disowns what the turn holds, but may do better next time.
    Interrupted,
    /// It disowns it, and would again.
    Abandoned,
    Filtered,
    Refusal,
    /// The model wrote a call that the server could not read.
    BrokenCall,
}

impl Ending {
    /// `reason` may be several words, as in `function_call_filter: MALFORMED_FUNCTION_CALL`.
    pub(super) fn of(reason: &str) -> Self {
        reason.split([' ', ':']).map(Self::of_word).max().unwrap_or(Self::Unknown)
    }

    fn of_word(word: &str) -> Self {
        match &*word.to_ascii_lowercase() {
            "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "complete"
            | "completed" | "pause_turn" => Self::Finished,
            "tool_calls" | "tool_call" | "tool_use" | "function_call" => Self::ForCalls,
            "length"
            | "model_length"
            | "max_tokens"
            | "max_output_tokens"
            | "model_context_window_exceeded"
            | "continuation" => Self::Length,
            "error" | "abort" | "insufficient_system_resource" | "malformed_response" => {
                Self::Interrupted
            }
            // Only Gemini means a failure by it.
            "other" if word == "OTHER" => Self::Interrupted,
            "schema_enforcement_failed"
            | "missing_thought_signature"
            | "too_many_tool_calls"
            | "pup_limited_disabled" => Self::Abandoned,
            "content_filter"
            | "content_filtered"
            | "guardrail_intervened"
            | "safety"
            | "recitation"
            | "language"
            | "blocklist"
            | "prohibited_content"
            | "spii"
            | "escalation"
            | "model_armor"
            | "image_safety" => Self::Filtered,
            "refusal" => Self::Refusal,
            "malformed_function_call" | "unexpected_tool_call" | "malformed_tool_use" => {
                Self::BrokenCall
            }
            _ => Self::Unknown,
        }
    }
}
