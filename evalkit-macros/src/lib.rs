//! The macros of evalkit. Use them through the `evalkit` crate, which documents them with examples.
//!
//! Each parses, validates and emits a registration. What happens at run time is in `evalkit`.

#![warn(missing_docs)]

mod describe;
mod emit;
mod evaluation;
mod function;
mod gate;
mod hook;
mod inputs;
mod literals;
mod mistakes;
mod options;
mod tool;

use proc_macro::TokenStream;

use crate::hook::When;

/// Makes a function an evaluation: one test, run for each case, model and repeat.
///
/// | Option | Meaning |
/// |---|---|
/// | `dataset = PATH` | One case for each row of a file |
/// | `each = VALUES` | One case for each value |
/// | `traces = PATH` | One case for each logged conversation |
/// | `sample = 50` | With `traces`: only so many of each day |
/// | `high_risk = FUNCTION` | With `sample`: the conversations that are never left out |
/// | `tools = [..]` | The tools that every request offers |
/// | `system = TEXT` | The system prompt |
/// | `variants = [..]` | Other prompts, tools or settings, to compare on the same cases |
/// | `mask = [REGEX, ..]` | Text that may differ from the recording |
/// | `repeats = 3` | Trials of each case |
/// | `timeout = "30s"` | The limit on one trial |
/// | `slices = ["intent"]` | Fields or labels, for each value of which the gates must hold |
/// | `should_error`, `should_error = "text"` | The agent is expected to fail, with an error that holds the text |
/// | `score_each_call` | Also score every tool call on its own |
/// | `only` | Run nothing else; refused when `CI` is set |
///
/// Values are expressions, evaluated at run time, and may use `?`. `#[ignore]` works as on a test.
///
/// The parameters, all optional and in any order, are `&Context`, the case by value, and a
/// reference to what an enclosing `#[before_all]` returned. The function returns `Score`, `f64`,
/// `bool` or `()`, bare or in a `Result`.
#[proc_macro_attribute]
pub fn evaluation(options: TokenStream, item: TokenStream) -> TokenStream {
    evaluation::expand(options.into(), item.into()).into()
}

/// Sets the conditions under which an `#[evaluation]` passes, in place of `pass >= 1`.
///
/// Each is `metric >= threshold` or `metric <= threshold`. A metric is a name, a dotted name or a
/// string; a threshold is a number, a constant or, for a latency, a duration such as `"2s"`.
/// Conditions inside `overall(..)` are required of the whole evaluation, and not of each slice.
#[proc_macro_attribute]
pub fn gate(conditions: TokenStream, item: TokenStream) -> TokenStream {
    gate::expand(conditions.into(), item.into()).into()
}

/// Groups evaluations in a module named after a title: `describe!("Title", key = value, { .. });`.
///
/// It takes the options of `#[evaluation]` as defaults for what is inside, and also `gate(..)` and
/// `ignore` or `ignore = "why"`. It nests, holds hooks, and sees every name of the module around it.
#[proc_macro]
pub fn describe(input: TokenStream) -> TokenStream {
    describe::expand(input.into()).into()
}

/// Turns a function into `fn name() -> Tool`.
///
/// The doc comment is the description, and the parameters, with their own doc comments, are the
/// JSON Schema; an `Option` may be left out. The body is a fake, which `.run()` executes. It
/// may also take `&Context`, and returns anything that serialises, bare or in a `Result`.
///
/// `#[tool(name = "orders.find")]` names the tool, and `#[serde(rename = "from")]` a parameter.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    tool::expand(options.into(), item.into()).into()
}

/// Runs once, before the first trial of the evaluations in its module or beneath it.
///
/// They and the other hooks take what it returns by reference. It may itself take the state of an
/// outer `#[before_all]`.
#[proc_macro_attribute]
pub fn before_all(options: TokenStream, item: TokenStream) -> TokenStream {
    hook::expand(When::BeforeAll, options.into(), item.into()).into()
}

/// Runs before each trial of the evaluations in its module or beneath it, and takes the same
/// parameters as they do.
#[proc_macro_attribute]
pub fn before_each(options: TokenStream, item: TokenStream) -> TokenStream {
    hook::expand(When::BeforeEach, options.into(), item.into()).into()
}

/// Runs after each trial of the evaluations in its module or beneath it, even one that failed, and
/// takes the same parameters as they do.
#[proc_macro_attribute]
pub fn after_each(options: TokenStream, item: TokenStream) -> TokenStream {
    hook::expand(When::AfterEach, options.into(), item.into()).into()
}

/// Runs once, after the last trial of the evaluations in its module or beneath it. It may take the
/// state of a `#[before_all]` by reference.
#[proc_macro_attribute]
pub fn after_all(options: TokenStream, item: TokenStream) -> TokenStream {
    hook::expand(When::AfterAll, options.into(), item.into()).into()
}
