//! BFCL's rules for an answer and for each of its calls.

use serde_json::{Map, Value};

use super::{Category, Content, Rejection, value};
use crate::score::{Finding, Route, Score};
use crate::scoring::expect::assign;
use crate::support::text::excerpt;
use evalkit_providers::ToolCall;

#[derive(Debug)]
pub(super) struct ExpectedCall {
    pub(super) name: String,
    /// The values that each parameter may have.
    pub(super) accepted: Map<String, Value>,
}

pub(super) fn score(question: &Content, calls: &[ToolCall]) -> Score {
    let pairs = Pairs::new(question, calls);
    let verdict = verdict(question, calls, &pairs);
    let mut score = Score::from(verdict.is_ok());
    if question.category.has_answers() {
        let selection = pairs.call_of.iter().all(Option::is_some) && pairs.extra.is_empty();
        score = score.metric("selection", selection);
        if pairs.call_of.iter().any(Option::is_some) {
            score = score.metric("arguments", pairs.first_mistake.is_none());
        }
    } else {
        score = score.metric("selection", verdict.is_ok());
    }
    // Any call is right for relevance, so there is nothing to confuse it with.
    if question.category != Category::Relevance {
        score.routes = pairs.routes(question, calls);
    }
    match verdict {
        Ok(()) => score,
        Err(Rejection { error_type, mut finding }) => {
            finding.sentence += &format!(" [{error_type}]");
            score.explained(vec![finding], "")
        }
    }
}

fn verdict(question: &Content, calls: &[ToolCall], pairs: &Pairs) -> Result<(), Rejection> {
    let called = || list(calls.iter().map(ToolCall::name));
    let wanted = || list(question.expected.iter().map(|call| call.name.as_str()));
    let wrong_calls = |error_type| {
        let sentence = format!("called {}, expected {}", called(), wanted());
        Err(Rejection::new(
            error_type,
            Finding::differs(sentence, "calls", Some(wanted()), Some(called())),
        ))
    };
    let is_readable = |call: &ToolCall| call.arguments().is_some();
    match question.category {
        Category::Irrelevance if calls.is_empty() => Ok(()),
        Category::Irrelevance => wrong_calls("irrelevance_error:decoder_success"),
        Category::Relevance if !calls.is_empty() && calls.iter().all(is_readable) => Ok(()),
        Category::Relevance => {
            let reason = format!("called {}, expected any call that can be read", called());
            Err(Rejection::new("relevance_error:decoder_failed", reason))
        }
        _ if calls.is_empty() => wrong_calls(UNDECODED),
        category if calls.len() != question.expected.len() => wrong_calls(match category {
            Category::Parallel => "parallel_function_checker_no_order:wrong_count",
            Category::Multiple => "multiple_function_checker:wrong_count",
            _ => "simple_function_checker:wrong_count",
        }),
        category => {
            let named =
                |error_type| if category == Category::Parallel { NO_MATCH } else { error_type };
            match &pairs.first_mistake {
                _ if !pairs.extra.is_empty() => {
                    wrong_calls(named("simple_function_checker:wrong_func_name"))
                }
                Some(mistake) => {
                    Err(Rejection::new(named(mistake.error_type), mistake.finding.clone()))
                }
                None => Ok(()),
            }
        }
    }
}

const UNDECODED: &str = "ast_decoder:decoder_failed";
const NO_MATCH: &str = "parallel_function_checker_no_order:cannot_find_match";

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.collect();
    if names.is_empty() { "nothing".to_owned() } else { excerpt(&names.join(", "), 200) }
}

/// Expected calls paired with calls of the same function, so that the most are accepted.
struct Pairs {
    call_of: Vec<Option<usize>>,
    extra: Vec<usize>,
    /// The first mistake in the arguments of a paired call.
    first_mistake: Option<Rejection>,
}

impl Pairs {
    fn new(question: &Content, calls: &[ToolCall]) -> Self {
        let gain = |expected: &ExpectedCall, call: &ToolCall| match expected.name == call.name() {
            true => 1 + i128::from(check_arguments(question, expected, call).is_ok()),
            false => 0,
        };
        let gains: Vec<Vec<_>> = (question.expected.iter())
            .map(|expected| calls.iter().map(|call| gain(expected, call)).collect())
            .collect();
        let call_of = assign(gains.len(), calls.len(), |expected, call| gains[expected][call]);
        let extra = (0..calls.len()).filter(|call| !call_of.contains(&Some(*call))).collect();
        let first_mistake = question.expected.iter().zip(&call_of).find_map(|(expected, call)| {
            let mistake = check_arguments(question, expected, &calls[(*call)?]).err()?;
            Some(Rejection::new(mistake.error_type, mistake.finding.within(&expected.name)))
        });
        Self { call_of, extra, first_mistake }
    }

    /// The cells of the confusion matrix. Each missing call is matched with an extra one, as
    /// "expected A, called B", until the extra ones run out.
    fn routes(&self, question: &Content, calls: &[ToolCall]) -> Vec<Route> {
        let route = |expected: Option<&ExpectedCall>, call: Option<usize>| {
            let called = call.map(|call| calls[call].name().to_owned());
            let is_offered = |name: &String| question.functions.iter().any(|f| f.name == *name);
            let invented = called.as_ref().is_some_and(|name| !is_offered(name));
            Route { expected: expected.map(|call| call.name.clone()), called, invented }
        };
        let mut extra = self.extra.iter().copied();
        let mut routes: Vec<_> = (question.expected.iter().zip(&self.call_of))
            .map(|(expected, call)| route(Some(expected), call.or_else(|| extra.next())))
            .collect();
        routes.extend(extra.map(|call| route(None, Some(call))));
        if routes.is_empty() { vec![route(None, None)] } else { routes }
    }
}

fn check_arguments(
    question: &Content,
    expected: &ExpectedCall,
    call: &ToolCall,
) -> Result<(), Rejection> {
    let Some(arguments) = call.arguments() else {
        return Err(Rejection::new(UNDECODED, "the arguments are not a JSON object"));
    };
    let Some(function) = question.functions.iter().find(|f| f.name == expected.name) else {
        let reason = "the row expects this function, but does not offer it";
        return Err(Rejection::new("simple_function_checker:wrong_func_name", reason));
    };
    if let Some(name) = function.required().find(|name| !arguments.contains_key(*name)) {
        let reason = format!("{name} is required, but missing");
        let finding = Finding::differs(reason, name, expected.accepted.get(name).map(show), None);
        return Err(Rejection::new("simple_function_checker:missing_required", finding));
    }
    for (name, given) in arguments {
        let (Some(schema), Some(accepted)) =
            (function.parameter(name), expected.accepted.get(name))
        else {
            let reason = format!("{} was not expected", excerpt(name, 80));
            let finding = Finding::differs(reason, name, None, Some(given.to_string()));
            return Err(Rejection::new("simple_function_checker:unexpected_param", finding));
        };
        value::check(given, schema, value::choices(accepted)).map_err(|error_type| {
            let (given, wanted) = (given.to_string(), show(accepted));
            let reason = format!("{name} was {}, expected {wanted}", excerpt(&given, 200));
            Rejection::new(error_type, Finding::differs(reason, name, Some(wanted), Some(given)))
        })?;
    }
    match value::first_missing(&expected.accepted, arguments) {
        Some((name, accepted)) => Err(Rejection::new(
            "simple_function_checker:missing_optional",
            Finding::differs(
                format!("{name} is missing, expected {}", show(accepted)),
                name,
                Some(show(accepted)),
                None,
            ),
        )),
        None => Ok(()),
    }
}

fn show(accepted: &Value) -> String {
    let choices = value::choices(accepted).iter();
    let choices: Vec<_> = choices
        .map(|choice| if choice == "" { "none".to_owned() } else { choice.to_string() })
        .collect();
    if choices.is_empty() {
        return "one of an empty list: the row cannot be passed".to_owned();
    }
    excerpt(&choices.join(" or "), 300)
}
