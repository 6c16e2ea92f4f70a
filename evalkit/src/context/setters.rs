//! The methods with which both a prompt and a variant set a request's settings.

/// Defines the methods inside an `impl`. The argument is the path of the field that holds the settings.
macro_rules! settings_setters {
    ($($settings:ident).+) => {
        /// Sets the sampling temperature.
        pub fn temperature(mut self, temperature: impl Into<f64>) -> Self {
            self.$($settings).+.temperature = Some(temperature.into());
            self
        }

        /// Sets the share of probability that sampling draws from.
        pub fn top_p(mut self, top_p: f64) -> Self {
            self.$($settings).+.top_p = Some(top_p);
            self
        }

        /// Limits the tokens that the model may write, reasoning included.
        pub fn max_tokens(mut self, max_tokens: u32) -> Self {
            self.$($settings).+.max_tokens = Some(max_tokens);
            self
        }

        /// Seeds the sampler, where the protocol takes a seed.
        pub fn seed(mut self, seed: u64) -> Self {
            self.$($settings).+.seed = Some(seed);
            self
        }

        /// Says how hard the model should think, in the vendor's words, such as `low`.
        pub fn reasoning_effort(mut self, effort: impl Into<String>) -> Self {
            self.$($settings).+.reasoning_effort = Some(effort.into());
            self
        }

        /// Says whether the model may, must or must not call a tool.
        pub fn tool_choice(mut self, choice: evalkit_providers::ToolChoice) -> Self {
            self.$($settings).+.tool_choice = Some(choice);
            self
        }

        /// Says whether one reply may hold several calls.
        pub fn parallel_tool_calls(mut self, allowed: bool) -> Self {
            self.$($settings).+.parallel_tool_calls = Some(allowed);
            self
        }

        /// Asks for a reply whose text is JSON that fits `schema`.
        pub fn response_schema(mut self, schema: serde_json::Value) -> Self {
            self.$($settings).+.response_schema = Some(schema);
            self
        }
    };
}

pub(super) use settings_setters;
