//! A sheet of an `.xlsx` workbook, whose first filled row names the columns.

use std::collections::BTreeMap;
use std::path::Path;

use calamine::{DataRef, Reader, Xlsx, open_workbook};
use serde_json::Value;

use super::{Converted, Fields};
use crate::cases::dataset::field_name;
use crate::support::Problem;

pub(super) fn convert(
    path: &Path,
    sheet: Option<&str>,
    out: &mut Converted<'_>,
) -> Result<(), Problem> {
    let unreadable = |error| {
        Problem::new(format!("this workbook cannot be read: {error}"))
            .hint("save it again, with no password")
    };
    let mut workbook: Xlsx<_> = open_workbook(path).map_err(unreadable)?;
    let names = workbook.sheet_names();
    let name = sheet.or(names.first().map(String::as_str)).unwrap_or_default();
    if !names.iter().any(|known| known == name) {
        return Err(Problem::new(format!("it has no sheet `{name}`"))
            .hint(format!("its sheets are {}", names.join(", "))));
    }
    out.line = 1;
    for other in names.iter().filter(|other| sheet.is_none() && *other != name) {
        out.leave_out(format!("the sheet `{other}`; choose it with `--sheet`"));
    }
    // Cell by cell, since a range would make room for all between two distant ones.
    let mut cells = workbook.worksheet_cells_reader(name).map_err(unreadable)?;
    let (mut columns, mut row, mut at) = (BTreeMap::new(), Vec::new(), 0);
    while let Some(cell) = cells.next_cell().map_err(unreadable)? {
        let (number, column) = cell.get_position();
        if std::mem::replace(&mut at, number) != number {
            end_row(std::mem::take(&mut row), &mut columns, out)?;
        }
        out.line = u64::from(number) + 1;
        row.extend(value(cell.get_value()).transpose().map(|value| (column, value)));
    }
    end_row(row, &mut columns, out)
}

fn end_row(
    cells: Vec<(u32, Result<Value, Problem>)>,
    columns: &mut BTreeMap<u32, String>,
    out: &mut Converted<'_>,
) -> Result<(), Problem> {
    if cells.is_empty() {
        return Ok(());
    }
    if columns.is_empty() {
        for (column, heading) in cells {
            let heading = heading?;
            let name =
                field_name(&heading.as_str().map_or_else(|| heading.to_string(), str::to_owned));
            if columns.values().any(|known| *known == name) {
                return Err(Problem::new(format!("two columns are `{name}`"))
                    .at(out.line)
                    .hint("rename one"));
            }
            columns.insert(column, name);
        }
        return Ok(());
    }
    // A blank cell is there, as it is in a CSV file.
    let mut row: Fields = columns.values().map(|name| (name.clone(), "".into())).collect();
    for (column, value) in cells {
        match (columns.get(&column), value) {
            (None, _) => out.leave_out("a cell with no heading"),
            (Some(name), Ok(value)) => row[name] = value,
            (Some(_), Err(why)) => return out.skip(format!("a row in which {why}")),
        }
    }
    // A number among the prompts is one all the same.
    if let Some(prompt) = row.get_mut("prompt").filter(|it| !it.is_string()) {
        *prompt = prompt.to_string().into();
    }
    out.add(row)
}

/// `None` for a blank cell.
fn value(cell: &DataRef<'_>) -> Result<Option<Value>, Problem> {
    let value = match cell {
        DataRef::Empty => return Ok(None),
        DataRef::Error(error) => return Err(format!("a formula gives {error}").into()),
        DataRef::Int(number) => Value::from(*number),
        // A sheet keeps every number as a float, and has put zeros in place of any further digits.
        DataRef::Float(number) if number.abs() >= 1e15 => {
            return Err(
                "a number has more than the 15 digits that a sheet keeps; format its cell \
                as text, and type it again"
                    .into(),
            );
        }
        DataRef::Float(number) if number.fract() == 0.0 => (*number as i64).into(),
        DataRef::Float(number) => (*number).into(),
        DataRef::Bool(truth) => (*truth).into(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.as_str().into()
        }
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            let (date, clock) = (
                format!("{year}-{month:02}-{day:02}"),
                format!("{hour:02}:{minute:02}:{second:02}"),
            );
            match time.as_f64() {
                days if time.is_duration() => format!("PT{}S", (days * 86_400.0).round()).into(),
                ..1.0 => clock.into(),
                days if days.fract() == 0.0 => date.into(),
                _ => format!("{date}T{clock}").into(),
            }
        }
    };
    Ok(Some(value).filter(|value| value.as_str().is_none_or(|text| !text.trim().is_empty())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_the_sheet_has_rounded_is_refused() {
        let longest = value(&DataRef::Float(999_999_999_999_999.0)).unwrap();
        assert_eq!(longest, Some(999_999_999_999_999_i64.into()));
        let refusal = value(&DataRef::Float(8.90141032111185e19)).unwrap_err();
        assert!(refusal.to_string().contains("format its cell as text"), "{refusal}");
    }
}
