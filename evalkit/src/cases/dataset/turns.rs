//! Splits a row with `turns` into the fields of each turn.

use serde_json::{Map, Value};

use super::header::{OUTPUT, RUBRIC, STANDARD};
use super::json;
use crate::support::Problem;
use crate::support::row_fields::TURNS;

type Fields = Map<String, Value>;

/// The fields of a row that set up its whole conversation, and so go to its first turn.
const SETTING: [&str; 4] = ["messages", "system", "tools", "results"];

/// Whether `value` lists turns. A column of that name that counts them is only a label.
pub(super) fn is_a_list(value: &Value) -> bool {
    value.is_array() || value.as_str().is_some_and(|cell| cell.trim_start().starts_with('['))
}

/// The fields of each turn, or `None` if the row is a single one.
pub(super) fn split(row: &Fields) -> Result<Option<Vec<Fields>>, Problem> {
    let Some(written) = json::filled(row, TURNS).filter(|value| is_a_list(value)) else {
        return Ok(None);
    };
    let list = match written {
        Value::String(cell) => json::parse_embedded(cell).map_err(|why| why.within(TURNS))?,
        list => list.clone(),
    };
    let list = list.as_array().map_or(&[][..], Vec::as_slice);
    if list.is_empty() {
        // A sheet that mixes single turns with conversations has `[]` beside each `prompt`.
        return match json::filled(row, "prompt").or(json::filled(row, "messages")) {
            Some(_) => Ok(None),
            None => Err(Problem::new("`turns` is empty").hint("list what the user says")),
        };
    }
    refuse_beside_turns(row)?;

    let read = |(at, turn)| fields_of(turn, at == 0).map_err(|why| in_turn(why, at));
    let mut turns = list.iter().enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
    for name in SETTING {
        let Some(value) = json::filled(row, name) else { continue };
        if turns[0].insert(name.to_owned(), value.clone()).is_some() {
            let what = format!("both the row and its first turn have `{name}`");
            return Err(Problem::new(what).hint("keep one"));
        }
    }
    Ok(Some(turns))
}

/// Says which turn a mistake is in. `at` counts from 0.
pub(super) fn in_turn(problem: Problem, at: usize) -> Problem {
    problem.place(format!("turn {}", at + 1))
}

fn refuse_beside_turns(row: &Fields) -> Result<(), Problem> {
    let is_of_one_turn =
        |name: &&str| !matches!(*name, "id" | TURNS | RUBRIC) && !SETTING.contains(name);
    match STANDARD.into_iter().filter(is_of_one_turn).find(|name| json::filled(row, name).is_some())
    {
        Some(name) => Err(Problem::new(format!("the row has both `turns` and `{name}`"))
            .hint(format!("move `{name}` into the turn that it is about"))),
        None => Ok(()),
    }
}

/// Nothing reads a turn's other fields, so one that looks like an expectation is refused.
fn fields_of(turn: &Value, is_first: bool) -> Result<Fields, Problem> {
    let Some(fields) = turn.as_object().filter(|fields| !fields.contains_key("role")) else {
        return Err(Problem::new(
            "a turn has the fields of a row, as in {prompt: .., expected: ..}",
        )
        .hint("write a history that is only given to the agent as `messages`"));
    };
    for (name, value) in fields.iter().filter(|(_, value)| !json::is_blank(value)) {
        let is_unchecked = match name.as_str() {
            OUTPUT => !super::reply::is_an_object(value),
            name if STANDARD.contains(&name) => false,
            name => {
                name.to_lowercase().starts_with("expect")
                    || super::reply::taken_for(name, value).is_some()
            }
        };
        if is_unchecked {
            let problem = Problem::new(format!("nothing checks `{name}`"));
            return Err(match name.as_str() {
                OUTPUT => problem.hint("list fields of the response, as in {escalate: false}"),
                _ => problem.hint("a turn takes only the standard fields").suggest(name, STANDARD),
            });
        }
        if name == TURNS || name == "messages" && !is_first {
            let what = format!("this turn cannot have `{name}`");
            return Err(Problem::new(what).hint("its history is the turns before it"));
        }
    }
    Ok(fields.clone())
}
