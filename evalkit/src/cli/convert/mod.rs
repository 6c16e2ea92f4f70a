//! `evalkit convert`: prints another tool's dataset, or a workbook, as rows.

mod adk;
mod deepeval;
mod fine_tuning;
mod workbook;

use std::io::Write;
use std::path::{Path, PathBuf};

use evalkit_providers::long_integer;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Console, Exit, Outcome};
use crate::cases::dataset::{self, Foreign, Row, same_name};
use crate::report::text::plural;
use crate::support::Problem;

#[derive(clap::Args)]
pub(super) struct Args {
    /// An OpenAI fine-tuning file, a Google ADK eval set, DeepEval's goldens, or an .xlsx workbook
    file: PathBuf,
    /// The workbook's sheet [default: the first]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
}

type Fields = Map<String, Value>;

/// The rows so far, and what they lack of the file.
struct Converted<'a> {
    console: &'a mut Console,
    /// Where in the file the next row comes from.
    line: u64,
    rows: u64,
    /// Each thing that was left out, with how often and where first.
    left_out: IndexMap<String, (u64, u64)>,
}

impl Converted<'_> {
    /// Prints `row` if evalkit can read it.
    fn add(&mut self, row: Fields) -> Result<(), Problem> {
        let row = Value::Object(row);
        match Row::deserialize(&row) {
            Ok(_) => {
                self.rows += 1;
                writeln!(self.console, "{}", long_integer::to_text(&row))?;
            }
            Err(why) => self.leave_out(format!("a case that cannot be a row: {why}")),
        }
        Ok(())
    }

    fn leave_out(&mut self, what: impl Into<String>) {
        self.left_out.entry(what.into()).or_insert((0, self.line)).0 += 1;
    }

    /// Leaves out a whole case, and goes on.
    fn skip(&mut self, what: impl Into<String>) -> Result<(), Problem> {
        self.leave_out(what);
        Ok(())
    }

    /// Notes the fields that no conversion took.
    fn leave_out_rest(&mut self, fields: &Fields) {
        let filled =
            fields.iter().filter(|(_, value)| evalkit_providers::conversation::is_raised(value));
        filled.for_each(|(name, _)| self.leave_out(format!("the field `{name}`")));
    }
}

/// How many kinds of omission are named.
const NAMED: usize = 20;

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    let mut out = Converted { console, line: 0, rows: 0, left_out: IndexMap::new() };
    let is_workbook =
        args.file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xlsx"));
    let converted = match is_workbook {
        true => workbook::convert(&args.file, args.sheet.as_deref(), &mut out),
        false => convert_values(&args.file, &mut out),
    };
    converted.map_err(|why| why.in_file(&args.file))?;
    let Converted { rows, left_out, .. } = out;
    for (what, (count, line)) in left_out.iter().take(NAMED) {
        let often = if *count > 1 {
            format!(", and {} more", plural(count - 1, "time"))
        } else {
            String::new()
        };
        console.warn(
            Problem::new(format!("left out here{often}: {what}")).at(*line).in_file(&args.file),
        );
    }
    if let Some(more @ 1..) = left_out.len().checked_sub(NAMED) {
        console.warn(format!("{more} other things were left out"));
    }
    if rows == 0 {
        return Err(Problem::new("it holds no case that can be a row").in_file(&args.file));
    }
    Ok(Exit::Success)
}

/// A case that shows no format may be followed by others that do, so the file is judged at its end.
fn convert_values(path: &Path, out: &mut Converted<'_>) -> Result<(), Problem> {
    let (mut first_line, mut has_format) = (None, false);
    dataset::for_each_value(path, |line, value| {
        out.line = line;
        first_line.get_or_insert(line);
        let fields = object(value);
        let format = Foreign::of(&fields);
        has_format |= format.is_some();
        let converted = match format {
            Some(Foreign::FineTuning) => fine_tuning::convert(fields, out),
            Some(Foreign::Adk) => adk::convert(fields, out),
            Some(Foreign::DeepEval) => deepeval::convert(fields, out),
            // A turn of ADK's first format is known by its calls, which one among them may lack.
            None if has_format && fields.contains_key("query") => adk::convert(fields, out),
            None => out.skip("a case in no known format"),
        };
        converted.map_err(|why| why.at(line))
    })?;
    match first_line {
        Some(line) if !has_format => {
            let hint = "give an OpenAI fine-tuning file, a Google ADK eval set, DeepEval's goldens \
                        or an .xlsx workbook";
            Err(Problem::new("this is in no format that can be converted").hint(hint).at(line))
        }
        _ => Ok(()),
    }
}

fn object(value: Value) -> Fields {
    if let Value::Object(fields) = value { fields } else { Fields::new() }
}

fn list(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { Vec::new() }
}

/// Takes a field, be it written in snake case or in camel case.
fn take(fields: &mut Fields, name: &str) -> Value {
    let key = fields.keys().find(|key| same_name(key, name)).cloned();
    key.and_then(|key| fields.shift_remove(&key)).unwrap_or_default()
}

/// An expected call. Without `arguments`, any are right.
fn expected_call(name: Value, arguments: Value) -> Value {
    // A query in MongoDB's language must not be read as evalkit's matchers.
    fn literal(value: Value) -> Value {
        match value {
            _ if long_integer::digits(&value).is_some() => value,
            Value::Object(fields) if fields.keys().any(|key| key.starts_with('$')) => {
                json!({"$literal": fields})
            }
            Value::Object(fields) => {
                fields.into_iter().map(|(key, field)| (key, literal(field))).collect()
            }
            Value::Array(items) => items.into_iter().map(literal).collect(),
            value => value,
        }
    }
    match arguments {
        Value::Null => json!({"name": name}),
        arguments => json!({"name": name, "arguments": literal(arguments)}),
    }
}
