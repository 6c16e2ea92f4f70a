//! Which reader a file needs.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde_json::Value;

use super::json_rows::JsonRows;
use super::table::Table;
use super::yaml::YamlRows;
use crate::support::Problem;
use crate::support::text_file::Text;

pub(super) enum DatasetSource {
    Json(JsonRows),
    Table(Table),
    Yaml(YamlRows),
}

impl DatasetSource {
    /// The next row and the line on which it starts.
    pub(super) fn next_row(&mut self) -> Result<Option<(u64, Value)>, Problem> {
        match self {
            Self::Json(rows) => rows.next_row(),
            Self::Table(rows) => rows.next_row(),
            Self::Yaml(rows) => rows.next_row(),
        }
    }

    pub(super) fn is_table(&self) -> bool {
        matches!(self, Self::Table(_))
    }
}

pub(super) fn open(path: &Path) -> Result<DatasetSource, Problem> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut bytes = BufReader::new(File::open(path)?);
    refuse_containers(&extension, bytes.fill_buf()?)?;
    let mut text = Text::new(bytes, path);
    text.refuse_binary()?;
    let head = text.fill_buf()?;
    let looks_like_json = matches!(head.trim_ascii_start(), [b'{' | b'[', ..]);
    match &*extension {
        "jsonl" | "ndjson" | "json" => JsonRows::new(text).map(DatasetSource::Json),
        "csv" | "tsv" | "tab" => Table::new(text).map(DatasetSource::Table),
        "yaml" | "yml" => YamlRows::new(&text.read_rest()?).map(DatasetSource::Yaml),
        _ if looks_like_json => JsonRows::new(text).map(DatasetSource::Json),
        // What spreadsheets call their tab-separated export.
        "txt" => Table::new(text).map(DatasetSource::Table),
        _ => Err(Problem::new("the file's name does not tell its format").hint(FORMATS)),
    }
}

const FORMATS: &str = "a dataset is a .jsonl, .json, .yaml, .csv or .tsv file";

fn refuse_containers(extension: &str, head: &[u8]) -> Result<(), Problem> {
    let is_office = head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xD0\xCF\x11\xE0");
    if matches!(extension, "zip" | "gz") || head.starts_with(b"\x1F\x8B") {
        Err(Problem::new("the file is compressed").hint("unpack it first"))
    } else if is_office || matches!(extension, "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" | "numbers")
    {
        Err(Problem::new("this is a spreadsheet workbook, which evalkit does not read")
            .hint("make rows of an .xlsx file with `evalkit convert FILE > cases.jsonl`, or save the sheet as CSV"))
    } else {
        Ok(())
    }
}
