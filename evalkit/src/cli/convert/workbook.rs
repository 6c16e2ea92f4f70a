//! A sheet of an `.xlsx` workbook, whose header is found as that of a CSV file is.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use calamine::{DataRef, Reader, Xlsx, open_workbook};
use serde_json::Value;

use super::{Converted, Fields};
use crate::cases::dataset::{HEAD_LINES, field_name, header_of_sheet};
use crate::support::Problem;

/// A row of the sheet that is not blank.
struct SheetRow {
    /// Its number, from 1.
    line: u64,
    /// Each cell that is not blank, by its column.
    cells: BTreeMap<u32, Result<Value, Problem>>,
}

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
    let mut reader = workbook.worksheet_cells_reader(name).map_err(unreadable)?;
    // The reader fails if it is asked again after its last cell.
    let mut cells = std::iter::from_fn(|| reader.next_cell().transpose()).fuse();
    let mut begun: Option<SheetRow> = None;
    let mut next_row = || {
        for cell in cells.by_ref() {
            let cell = cell.map_err(unreadable)?;
            let Some(value) = value(cell.get_value()).transpose() else { continue };
            let (index, column) = cell.get_position();
            let line = u64::from(index) + 1;
            let ended = begun.take_if(|row| row.line != line);
            let row = begun.get_or_insert_with(|| SheetRow { line, cells: BTreeMap::new() });
            row.cells.insert(column, value);
            if ended.is_some() {
                return Ok(ended);
            }
        }
        Ok(begun.take())
    };
    convert_rows(std::iter::from_fn(|| next_row().transpose()), out)
}

fn convert_rows(
    mut rows: impl Iterator<Item = Result<SheetRow, Problem>>,
    out: &mut Converted<'_>,
) -> Result<(), Problem> {
    let head = rows.by_ref().take(HEAD_LINES).collect::<Result<Vec<_>, _>>()?;
    let Some(header) = header_of_sheet(as_text(&head))? else { return Ok(()) };
    let mut columns = BTreeMap::new();
    for row in head.into_iter().map(Ok).chain(rows) {
        let row = row?;
        out.line = row.line;
        match row.line.cmp(&header) {
            Ordering::Less => out.leave_out("a title above the header"),
            Ordering::Equal => columns = column_names(row)?,
            Ordering::Greater => add_row(row, &columns, out)?,
        }
    }
    Ok(())
}

/// The rows with a text for each column that any of them fills.
fn as_text(rows: &[SheetRow]) -> Vec<(u64, Vec<String>)> {
    let columns: BTreeSet<_> = rows.iter().flat_map(|row| row.cells.keys()).collect();
    let texts = |row: &SheetRow| {
        let cell = |column: &&u32| row.cells.get(column)?.as_ref().ok().map(text);
        (row.line, columns.iter().map(cell).map(Option::unwrap_or_default).collect())
    };
    rows.iter().map(texts).collect()
}

fn text(cell: &Value) -> String {
    cell.as_str().map_or_else(|| cell.to_string(), str::to_owned)
}

fn column_names(header: SheetRow) -> Result<BTreeMap<u32, String>, Problem> {
    let mut columns = BTreeMap::new();
    for (column, heading) in header.cells {
        let name = field_name(&text(&heading.map_err(|why| why.at(header.line))?));
        if columns.values().any(|known| *known == name) {
            let problem = Problem::new(format!("two columns are `{name}`"));
            return Err(problem.at(header.line).hint("rename one"));
        }
        columns.insert(column, name);
    }
    Ok(columns)
}

fn add_row(
    SheetRow { cells, .. }: SheetRow,
    columns: &BTreeMap<u32, String>,
    out: &mut Converted<'_>,
) -> Result<(), Problem> {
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
    if let Some(prompt) = row.get_mut("prompt").filter(|prompt| !prompt.is_string()) {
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
