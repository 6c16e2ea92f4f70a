//! The standard case: a prompt, and the calls that should answer it.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use evalkit_providers::Message;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::decode::refuse_draft;
use super::foreign::Foreign;
use super::header::{STANDARD, same_name};
use super::history::{History, text_of};
use super::json::filled;
use super::reads::Reads;
use super::{ids, images, json, reply, tools, turns};
use crate::cases::scenario::Scenario;
use crate::context::{CaseTools, Prompt, Tool, canned};
use crate::scoring::expect::{self, Expect};
use crate::support::Problem;
use crate::support::text::closest;

type Fields = Map<String, Value>;

/// The standard case of a dataset: a prompt, and the calls that should answer it.
///
/// ```
/// use evalkit::prelude::*;
///
/// // {"prompt": "Is it raining in Oslo?", "expected": [{"name": "get_weather"}]}
/// #[evaluation(dataset = "tests/data/routing.jsonl")]
/// async fn routing(cx: &Context, row: Row) -> Result<Score> {
///     Ok(cx.prompt(row.prompt()).await?.score_calls(row.expected()))
/// }
/// ```
///
/// | Field | Holds |
/// |---|---|
/// | `id` | Text or a number. Without it, the row gets an id made from its content. |
/// | `prompt`, `messages` | What the user says, or a history in any provider's form. |
/// | `prompt_images` | The path of an image to show with them, or a list of paths. |
/// | `expected` | A list of `{"name": .., "arguments": ..}`. `[]` means "call nothing". |
/// | `expected_tool`, `expected_args` | In place of `expected`: one call, or `none`. |
/// | `expected_reply_contains`, `expected_reply_lacks`, `expected_reply_regex` | A text or a list of them, for the reply. |
/// | `expected_reply_asks` | Whether the reply asks a question. |
/// | `expected_output` | Fields of the agent's JSON response, with the matchers of arguments. |
/// | `expected_reply_rubric` | What a judge should hold the reply to, under [`cx.play`](crate::Context::play). |
/// | `turns` | In place of `prompt`: a conversation for `cx.play`. Each turn has a row's fields. |
/// | `situation` and `outcome`, or `script` | In place of `prompt`: a [`Scenario`] for `cx.play`. |
/// | `system`, `tools` | Replace the evaluation's, for this row. |
/// | `results` | What each tool returns under `.run()`, by name. |
///
/// Other fields are kept, for slices and for [`get`](Self::get).
///
/// A history ends with the user's turn or a result, or else `prompt` follows it. Paths of images
/// start at the package's folder. In a table, write a list as JSON: `a, b` is one text. The reply
/// of a trace is the text that ends the agent's last turn, and a blank or cut one meets no
/// expectation.
///
/// An id that is made from the content survives adding rows and moving columns. Identical rows get
/// `-2`, `-3` and so on.
///
/// A trial that scores above 0 without asking for `expected` or `expected_tool` is an `error` fault.
/// The summary names any other `expected*` field that no trial read, with `row.get` or as a field
/// of your own struct. It cannot tell for a map, or a type that uses `#[serde(flatten)]`.
#[derive(Clone, Debug)]
pub struct Row {
    id: String,
    prompt: Prompt,
    expected: Vec<Expect>,
    pub(crate) rubric: Option<String>,
    pub(crate) dialogue: Dialogue,
    /// An object, which the row shares with the case that it was read from.
    fields: Arc<Value>,
    reads: Reads,
}

/// Where the user's words come from.
#[derive(Clone, Debug)]
pub(crate) enum Dialogue {
    /// The row's prompt is all that they say.
    OneTurn,
    Turns(Vec<Row>),
    /// The row's prompt has no words, and its expectations are about the whole conversation.
    Simulated(Box<Scenario>),
}

/// What a conversation expects of code that would score only its first turn.
static UNPLAYED: LazyLock<[Expect; 1]> = LazyLock::new(|| {
    let problem = Problem::new("this row is a conversation, and only one turn of it was scored");
    [Expect::mistaken(problem.hint("give it to `cx.play(&agent, &row)`"))]
});

impl Row {
    /// The row's id, written or generated.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What to give to `cx.prompt`: the messages, with the row's own system prompt and tools.
    pub fn prompt(&self) -> &Prompt {
        &self.prompt
    }

    /// What to give to `score_calls`. It holds what is expected of the calls and of the reply, and
    /// is empty when the row asks only that nothing be called.
    pub fn expected(&self) -> &[Expect] {
        self.reads.note_expected_calls();
        match self.dialogue {
            Dialogue::OneTurn => &self.expected,
            Dialogue::Turns(_) | Dialogue::Simulated(_) => &*UNPLAYED,
        }
    }

    /// The rows that hold its expectations: each of its turns, or else itself.
    pub(crate) fn parts(&self) -> &[Self] {
        match &self.dialogue {
            Dialogue::Turns(turns) => turns,
            Dialogue::OneTurn | Dialogue::Simulated(_) => std::slice::from_ref(self),
        }
    }

    /// What it expects, in all its turns.
    pub(crate) fn all_expected(&self) -> impl Iterator<Item = &Expect> {
        self.parts().iter().flat_map(|part| &part.expected)
    }

    /// Notes that every standard field is about to be acted on.
    pub(crate) fn note_played(&self) {
        self.reads.note_expected_calls();
        self.reads.note_played();
    }

    /// Any field, as it was written. A cell of a table is text.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.reads.note(field);
        self.fields.get(field)
    }

    /// From now on, notes in `reads` which of its other fields are asked for.
    pub(crate) fn report_to(&mut self, reads: &Reads) {
        reads.taken_as_row();
        self.reads = reads.clone();
    }

    /// Checks the row against its own tools, or else against `tools`, the evaluation's.
    pub(crate) fn check(&self, tools: &[Tool]) -> Result<(), Problem> {
        if let Dialogue::Turns(turns) = &self.dialogue {
            // A turn's tools stay on offer until a later turn has its own.
            let mut tools = tools;
            return turns.iter().enumerate().try_for_each(|(at, turn)| {
                tools = turn.prompt.tools.as_deref().unwrap_or(tools);
                turn.check(tools).map_err(|why| turns::in_turn(why, at))
            });
        }
        let tools = match &self.prompt.tools {
            Some(own) => own,
            // The function may give its tools to the request itself. `score_calls` checks those.
            None if tools.is_empty() => return Ok(()),
            None => tools,
        };
        expect::check(&self.expected, tools)?;
        self.prompt.results.iter().try_for_each(|(name, result)| {
            expect::check_name("in `results`, the tool", name, tools)?;
            let arguments = canned::argument_names(result).into_iter();
            let named = arguments.fold(expect::call(name), |call, argument| call.arg(argument, 0));
            expect::check(&[named], tools).map_err(|why| why.within("results"))
        })
    }

    /// A fast path that builds the row without going through serde. `None` if the fields need
    /// converting or are invalid, in which case they have to be decoded in the usual way.
    pub(crate) fn of_plain(fields: &Arc<Value>) -> Option<Self> {
        let has_plain_id = fields.get("id").is_none_or(|id| id.is_string() || id.is_u64());
        has_plain_id.then(|| Self::read(Arc::clone(fields)).ok())?
    }

    fn read(written: Arc<Value>) -> Result<Self, Problem> {
        let fields = written.as_object().ok_or("a row must be an object")?;
        refuse_draft(fields)?;
        if let Some(foreign) = Foreign::of(fields) {
            return Err(foreign.refusal());
        }
        refuse_misnamed(fields)?;
        let id = ids::written(fields.get("id"))?.unwrap_or_else(|| ids::generate(fields));
        let (prompt, expected, dialogue) = match turns::split(fields)? {
            Some(turns) => {
                let read =
                    |(at, turn)| Self::of_a_turn(turn).map_err(|why| turns::in_turn(why, at));
                let turns =
                    turns.into_iter().enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
                (turns[0].prompt.clone(), Vec::new(), Dialogue::Turns(turns))
            }
            None => match read_scenario(fields)? {
                Some(scenario) => {
                    let dialogue = Dialogue::Simulated(Box::new(scenario));
                    (read_setting(fields, None)?, read_demands(fields)?, dialogue)
                }
                None => (read_prompt(fields)?, read_demands(fields)?, Dialogue::OneTurn),
            },
        };
        let (rubric, reads) = (reply::rubric(fields)?, Reads::for_a_new_row());
        Ok(Self { id, prompt, expected, rubric, dialogue, fields: written, reads })
    }

    fn of_a_turn(fields: Fields) -> Result<Self, Problem> {
        refuse_misnamed(&fields)?;
        Ok(Self {
            id: String::new(),
            prompt: read_prompt(&fields)?,
            expected: read_demands(&fields)?,
            rubric: reply::rubric(&fields)?,
            dialogue: Dialogue::OneTurn,
            fields: Arc::new(fields.into()),
            reads: Reads::default(),
        })
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Fields::deserialize(deserializer)?;
        Self::read(Arc::new(fields.into())).map_err(serde::de::Error::custom)
    }
}

/// Gives the fields as they were written.
impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.reads.note_all();
        self.fields.serialize(serializer)
    }
}

/// A field that holds a list or an object, which a table can only hold as text.
fn structured<'a>(fields: &'a Fields, name: &str) -> Result<Option<Cow<'a, Value>>, Problem> {
    let read = |value: &'a Value| match value {
        Value::String(text) => json::parse_embedded(text).map(Cow::Owned),
        value => Ok(Cow::Borrowed(value)),
    };
    let value = filled(fields, name).map(read).transpose().map_err(|why| why.within(name))?;
    Ok(value.filter(|value| !value.is_null()))
}

/// Unknown fields are kept, so a misnamed optional one would quietly loosen or change the test.
fn refuse_misnamed(fields: &Fields) -> Result<(), Problem> {
    const ARGUMENTS: [&str; 5] = ["args", "arguments", "params", "parameters", "input"];
    let lacks_arguments =
        || fields.contains_key("expected_tool") && !fields.contains_key("expected_args");
    for name in fields.keys().filter(|name| !STANDARD.contains(&name.as_str())) {
        let lowercase = name.to_lowercase();
        let stem = ["expected", "tool"].iter().fold(&*lowercase, |rest, prefix| {
            rest.strip_prefix(prefix).map_or(rest, |rest| rest.trim_start_matches(['_', ' ', '-']))
        });
        let is_arguments = || {
            let is_qualified = stem.len() < lowercase.len();
            (ARGUMENTS.contains(&stem) && (is_qualified || stem != "input"))
                || (is_qualified && (stem.starts_with("arg") || stem.starts_with("param")))
                || strsim::damerau_levenshtein(
                    &crate::support::text::excerpt(name, 20),
                    "expected_args",
                ) <= 2
        };
        let meant = if lacks_arguments() && is_arguments() {
            Some("expected_args")
        } else if same_name(name, "system_prompt") || same_name(name, "system_message") {
            Some("system")
        } else {
            STANDARD[1..].iter().copied().find(|standard| same_name(standard, name))
        };
        if let Some(meant) = meant.filter(|meant| !fields.contains_key(*meant)) {
            let problem = Problem::new(format!("the field `{name}` would be ignored"));
            return Err(problem.hint(format!("did you mean `{meant}`?")));
        }
    }
    Ok(())
}

/// The simulated user of a row that has one in place of a prompt.
fn read_scenario(fields: &Fields) -> Result<Option<Scenario>, Problem> {
    let has_any = |names: &[&str]| names.iter().any(|name| filled(fields, name).is_some());
    if has_any(&["prompt", "messages"]) || !has_any(&["situation", "script"]) {
        return Ok(None);
    }
    Scenario::deserialize(Value::Object(fields.clone())).map(Some).map_err(Problem::new)
}

fn read_text(fields: &Fields, name: &str) -> Result<Option<String>, Problem> {
    filled(fields, name).map(|value| text_of(value).map_err(|why| why.within(name))).transpose()
}

fn read_prompt(fields: &Fields) -> Result<Prompt, Problem> {
    let history = structured(fields, "messages")?.map(|messages| History::read(&messages));
    let history = history.transpose().map_err(|why| why.within("messages"))?;
    let History { system, mut messages, .. } = history.unwrap_or_default();
    match (read_text(fields, "prompt")?.filter(|text| !text.is_empty()), messages.last()) {
        (Some(prompt), Some(Message::User { text })) if prompt != *text => {
            return Err(Problem::new(
                "`prompt` and the last of `messages` are both the user's turn",
            )
            .hint("keep one, or end `messages` with the assistant's turn"));
        }
        (Some(_), Some(Message::User { .. })) => {}
        (Some(prompt), _) => messages.push(Message::user(prompt)),
        (None, None) => {
            let add = "`prompt` or `messages`";
            return Err(absent(fields, ("prompt", add), &["prompt", "messages"]));
        }
        (None, Some(Message::Assistant { .. })) => {
            return Err(Problem::new("`messages` ends with the assistant's turn")
                .hint("end it with what the model should answer: the user's turn or a result"));
        }
        (None, Some(_)) => {}
    }
    let images = filled(fields, "prompt_images").map(images::read).transpose();
    let images = images.map_err(|why| why.within("prompt_images"))?;
    messages.extend(images.into_iter().flatten().map(Message::image));
    Ok(Prompt { messages, ..read_setting(fields, system)? })
}

/// All of a prompt but its messages. `system` is the one that a history begins with.
fn read_setting(fields: &Fields, system: Option<String>) -> Result<Prompt, Problem> {
    let system = match (read_text(fields, "system")?, system) {
        (Some(field), Some(message)) if field != message => {
            return Err(Problem::new("`system` and `messages` hold different system prompts"));
        }
        (field, message) => field.or(message),
    };
    let tools = structured(fields, "tools")?.map(|list| {
        let mut tools = Vec::new();
        tools::collect(list.into_owned(), &mut tools).map(|()| tools)
    });
    let tools = tools.transpose().map_err(|why| why.within("tools"))?;
    Ok(Prompt { messages: Vec::new(), system, tools, results: read_results(fields)? })
}

/// What a case of any type says about tools in a row's fields.
pub(crate) fn case_tools(fields: &Value) -> CaseTools {
    let Some(fields) = fields.as_object() else { return CaseTools::default() };
    let parts = turns::split(fields).ok().flatten().unwrap_or_else(|| vec![fields.clone()]);
    let named = parts.iter().map(|part| expect::named_tools(&read_expected(part).ok()?));
    CaseTools {
        results: read_results(fields).unwrap_or_default(),
        expected: named.collect::<Option<Vec<_>>>().map(|names| names.concat()),
    }
}

/// What is expected of the calls, the reply and the response.
fn read_demands(fields: &Fields) -> Result<Vec<Expect>, Problem> {
    let mut demands = read_expected(fields)?;
    demands.extend(reply::read(fields)?);
    Ok(demands)
}

fn read_results(fields: &Fields) -> Result<Fields, Problem> {
    // A sheet's own column of that name, which says "pass" or "3/5", is kept like any other.
    let is_structured = filled(fields, "results").is_some_and(|value| match value {
        Value::String(text) => text.trim_start().starts_with(['{', '[']),
        value => value.is_object() || value.is_array(),
    });
    if !is_structured {
        return Ok(Map::new());
    }
    match structured(fields, "results")?.map(Cow::into_owned) {
        Some(Value::Object(results)) => {
            let check = |(tool, result)| {
                canned::check(result).map_err(|why| why.within(&format!("results.{tool}")))
            };
            results.iter().try_for_each(check).map(|()| results)
        }
        _ => Err(Problem::new("`results` must be an object, with tools' names as keys")
            .hint("it holds what each tool returns; give a field of your own another name")),
    }
}

fn read_expected(fields: &Fields) -> Result<Vec<Expect>, Problem> {
    let is_none =
        |value: &Value| value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("none"));
    // People fill an unused `expected_args` cell with "n/a" or a dash. That is accepted when
    // `expected_tool` is `none`. Beside a real tool it could mean "any arguments" or "no
    // arguments", so there it is refused.
    let is_filler = |value: &Value| {
        let word = value.as_str().unwrap_or_default().trim().to_lowercase();
        matches!(&*word, "none" | "n/a" | "na" | "-" | "–" | "—")
    };
    let has_filler = filled(fields, "expected_tool").is_some_and(is_none)
        && filled(fields, "expected_args").is_some_and(is_filler);
    let arguments = if has_filler { None } else { structured(fields, "expected_args")? };
    let has_arguments =
        arguments.as_ref().is_some_and(|value| value.as_object().is_none_or(|map| !map.is_empty()));
    match (filled(fields, "expected"), filled(fields, "expected_tool")) {
        (None, None) => Err(no_expectation(fields)),
        (Some(_), tool) if tool.is_some() || has_arguments => {
            let other = if tool.is_some() { "expected_tool" } else { "expected_args" };
            Err(Problem::new(format!("the row has both `expected` and `{other}`")).hint("keep one"))
        }
        (Some(expected), _) if is_none(expected) => Ok(Vec::new()),
        (Some(_), _) => {
            let hint = r#"write [{"name": "TOOL", "arguments": {...}}], or [] for no call"#;
            match structured(fields, "expected").map_err(|why| why.hint(hint))?.as_deref() {
                Some(Value::Array(list)) => {
                    list.iter().map(|one| Ok(Expect::from_json(one)?)).collect()
                }
                Some(one) => Ok(vec![Expect::from_json(one)?]),
                None => Err(no_expectation(fields)),
            }
        }
        (None, Some(tool)) if is_none(tool) && has_arguments => {
            Err(Problem::new("`expected_tool` is `none`, but `expected_args` is filled in"))
        }
        (None, Some(tool)) if is_none(tool) => Ok(Vec::new()),
        (None, Some(Value::String(tool))) => {
            Ok(vec![Expect::from_json(&json!({"name": tool.trim(), "arguments": arguments}))?])
        }
        (None, Some(_)) => Err(Problem::new("`expected_tool` must be the name of one tool")
            .hint("for several calls, write a list as `expected`")),
    }
}

fn no_expectation(fields: &Fields) -> Problem {
    let hint = match (fields.contains_key("expected_tool"), fields.contains_key("expected")) {
        (true, _) => "name the tool, or write `none` for no call",
        (_, true) => "list the calls, or write `[]` for no call",
        _ => {
            let add = "`expected`, or `expected_tool` and `expected_args`";
            return absent(fields, ("expectation", add), &["expected", "expected_tool"]);
        }
    };
    Problem::new("the expectation is blank").hint(hint)
}

/// The row has nothing under any of `names`.
fn absent(fields: &Fields, (what, add): (&str, &str), names: &[&str; 2]) -> Problem {
    if names.iter().any(|name| fields.contains_key(*name)) {
        return Problem::new(format!("the {what} is blank"));
    }
    let problem = Problem::new(format!("the {what} is missing: add {add}"));
    let others = || fields.keys().map(String::as_str).filter(|name| !STANDARD.contains(name));
    let rows = others().find(|name| fields[*name][0].get("prompt").is_some());
    match (rows, names.iter().find_map(|name| closest(name, others()))) {
        (Some(key), _) => problem.hint(format!("list the rows at the top, not under `{key}`")),
        (_, Some(written)) => {
            problem.hint(format!("the row has `{written}`; is that a misspelling?"))
        }
        _ => {
            let written: Vec<_> = fields.keys().map(String::as_str).collect();
            problem.hint(format!(
                "the row has {}",
                crate::support::text::excerpt(&written.join(", "), 200)
            ))
        }
    }
}
