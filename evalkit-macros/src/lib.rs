//! The macros of evalkit. Use them through the `evalkit` crate.
//!
//! Each parses, validates and emits a registration. What happens at run time is in `evalkit`.

// The examples in `doc/` run among evalkit's doctests. A dev-dependency on evalkit would have Cargo
// build all of it a second time, for the host.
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
#[cfg_attr(not(doctest), doc = include_str!("../doc/evaluation.md"))]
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
/// | `answer_tools = ["submit"]` | The tools whose arguments are the reply, in place of the usual ones |
/// | `allow_unanswered` | The agent is meant to stop at a call, so a call with no result is no failure |
/// | `tool_error = [REGEX, ..]` | More forms of a tool's result that mean failure |
/// | `safe_tools = "none"` | The real tools that may run again, as in a replay: `"all"`, `"none"` or a list |
/// | `unchecked = ["search.query"]` | What `--audit` accepts as not mattering: an argument, or more calls of a tool |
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
///
/// The error may be the prelude's, anyhow's, a `Box<dyn Error>` or any other. The reason holds its
/// chain of causes and a line: that of the `?` for the prelude's `Result`, and that of the function
/// otherwise.
///
/// Options are evaluated before any request, and only for selected tests. `tools` also takes a
/// `Vec`, `Tool::load(PATH)`, or an array that mixes them. `timeout` also takes a `Duration`.
/// `only` is allowed when `CI` is `0` or `false`. Evaluations may be spread over any modules of a
/// target. If that target lacks `harness = false`, each fails and says so.
///
/// # Values of `each`
///
/// `each` takes anything that can be iterated over. Every trial gets its own copy of a value, so
/// the type must be `Clone + Send + Sync`, or else `Serialize`. A value that is not `Clone`, or is
/// not of the parameter's type, reaches the parameter by way of JSON: `("Oslo", 3)` can be taken as
/// `(String, u8)`.
///
/// Filters, recordings and baselines know a case by its id, which comes from the value and not from
/// its place in the list:
///
/// | Value | Id |
/// |---|---|
/// | Serialises with an `id` field | That field. Two values with one id are refused |
/// | Serialises with a `name` or `prompt` field | The words of that field |
/// | Serialises otherwise | Its words, up to 40 characters: `Oslo-3` |
/// | Has only `Debug` | The words of that text |
/// | Has neither | Its place, which changes when the list does: `case-1` |
///
/// Different values with the same words get a short hash as well, and a repeated value gets `-2`.
#[proc_macro_attribute]
pub fn evaluation(options: TokenStream, item: TokenStream) -> TokenStream {
    evaluation::expand(options.into(), item.into()).into()
}

/// Sets the conditions under which an `#[evaluation]` passes, in place of `pass >= 1`.
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/gate.md"))]
///
/// Each is `metric >= threshold` or `metric <= threshold`. A metric is a name, a dotted name or a
/// string; a threshold is a number, a constant or, for a latency, a duration such as `"2s"`.
/// Conditions inside `overall(..)` are required of the whole evaluation, and not of each slice.
///
/// A gate allows only the failures that it names, and any other still fails the evaluation. A gate
/// on `score` or `pass` covers every cause.
///
/// It goes above or below `#[evaluation]`, and may be repeated. A gate that cannot be meant, such
/// as `selection >= 95` or `cost >= 1`, is refused before any request. A metric that shares a
/// built-in name is `metrics.NAME`. Numeric `data` fields are averaged in the summary, but cannot
/// be gated.
///
/// A faulted trial counts at the worst value of each gated metric: 0 under `>=`, 1 under `<=`, an
/// endless latency, and the cost of the dearest trial. A label that only the score sets is missing
/// from such a trial, so set a slice's label early, with `cx.label`. A slice's field that no trial
/// has fails the test.
///
/// `--strict-gates` leaves a threshold of exactly 0 or 1 alone, since no interval clears one.
#[proc_macro_attribute]
pub fn gate(conditions: TokenStream, item: TokenStream) -> TokenStream {
    gate::expand(conditions.into(), item.into()).into()
}

/// Groups evaluations in a module named after a title: `describe!("Title", key = value, { .. });`.
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/describe.md"))]
///
/// It takes the options of `#[evaluation]` as defaults for what is inside, and also `gate(..)` and
/// `ignore` or `ignore = "why"`. It nests, holds hooks, and sees every name of the module around it.
///
/// An inner option replaces an outer one whole, and `= false` turns off `should_error` or
/// `score_each_call`. An inner gate replaces only the outer gates on the same metric. `ignore` is
/// an option because Rust drops an `#[ignore]` written above a macro call.
///
/// | Title | Name in tests |
/// |---|---|
/// | `"Tool selection"` | `tool_selection` |
/// | `"3 tools"` | `_3_tools` |
/// | `"match"` | `match` |
/// | `"self"`, `"super"`, `"crate"` | `self_`, `super_`, `crate_` |
/// | `"Météo"` | `météo` |
#[proc_macro]
pub fn describe(input: TokenStream) -> TokenStream {
    describe::expand(input.into()).into()
}

/// Turns a function into `fn name() -> Tool`.
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/tool.md"))]
///
/// The doc comment is the description, and the parameters, with their own doc comments, are the
/// JSON Schema; an `Option` may be left out. The body is a fake, which `.run()` executes. It
/// may also take `&Context`, and returns anything that serialises, bare or in a `Result`.
///
/// `#[tool(name = "orders.find")]` names the tool, and `#[serde(rename = "from")]` a parameter.
///
/// | In the function | For the model |
/// |---|---|
/// | `Option<T>` | May be left out, or null |
/// | Your own type | Its schema, written inline. It needs `Deserialize` and `JsonSchema` |
/// | `r#type`, `_unused` | `type`, `unused` |
/// | `#[serde(rename = "_id")] id: String` | `_id` |
/// | `&Context` | Nothing: it is the trial's context |
/// | A result that is `Serialize` | That JSON |
/// | `Err` | The error's message |
/// | A missing or ill-typed argument | An error that names the argument |
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    tool::expand(options.into(), item.into()).into()
}

/// Runs once, before the first trial of the evaluations in its module or beneath it.
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/before_all.md"))]
///
/// They and the other hooks take what it returns by reference. It may itself take the state of an
/// outer `#[before_all]`.
///
/// A state is found by its type, and the innermost wins. Each hook has the trial's timeout for
/// itself, but this one and `#[after_all]` get at least 10 seconds.
#[proc_macro_attribute]
pub fn before_all(options: TokenStream, item: TokenStream) -> TokenStream {
    hook::expand(When::BeforeAll, options.into(), item.into()).into()
}

/// Runs before each trial of the evaluations in its module or beneath it, and takes the same
/// parameters as they do.
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/before_each.md"))]
#[proc_macro_attribute]
pub fn before_each(options: TokenStream, item: TokenStream) -> TokenStream {
    hook::expand(When::BeforeEach, options.into(), item.into()).into()
}

/// Runs after each trial of the evaluations in its module or beneath it, even one that failed, and
/// takes the same parameters as they do.
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/after_each.md"))]
#[proc_macro_attribute]
pub fn after_each(options: TokenStream, item: TokenStream) -> TokenStream {
    hook::expand(When::AfterEach, options.into(), item.into()).into()
}

/// Runs once, after the last trial of the evaluations in its module or beneath it. It may take the
/// state of a `#[before_all]` by reference.
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/after_all.md"))]
#[proc_macro_attribute]
pub fn after_all(options: TokenStream, item: TokenStream) -> TokenStream {
    hook::expand(When::AfterAll, options.into(), item.into()).into()
}
