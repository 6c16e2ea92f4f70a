//! Adds rows to a dataset in its own form. The result is read back before it replaces the file.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Cursor, Write};
use std::path::{Path, PathBuf};

use evalkit_providers::long_integer;
use serde_json::Value;

use super::draft::Draft;
use super::table::{self, with_lines};
use crate::cases::dataset::{self, Entry};
use crate::support::Problem;
use crate::support::files::draft_in;
use crate::support::text_file::Text;

const MARK: &str = "\u{feff}";

pub(super) struct Dataset {
    path: PathBuf,
    bytes: Vec<u8>,
    /// With `\n` line ends, and no byte-order mark.
    text: String,
    rows: Vec<Entry>,
    ids: HashSet<String>,
}

impl Dataset {
    /// Reads the dataset, which may be missing or have no rows yet.
    pub(super) fn open(path: &Path) -> Result<Self, Problem> {
        let unreadable = |error| failure(path, "cannot be read", error);
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            bytes => bytes.map_err(unreadable)?,
        };
        let text = Text::new(Cursor::new(bytes.clone()), path)
            .read_rest()
            .map_err(|why| why.in_file(path))?;
        let rows = match dataset::open(path).collect::<Result<Vec<_>, _>>() {
            Err(error) if bytes.is_empty() || error.is_empty_file() => Vec::new(),
            rows => rows?,
        };
        let ids = rows.iter().map(|row| row.id.clone()).collect();
        Ok(Self { path: path.to_owned(), bytes, text, rows, ids })
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.ids.contains(id)
    }

    /// Returns whether the file had to be converted to UTF-8.
    pub(super) fn append(&self, drafts: &[Draft]) -> Result<bool, Problem> {
        let original = str::from_utf8(&self.bytes).ok();
        let mut text = self.extended(drafts);
        if original.is_none_or(|original| original.contains("\r\n")) {
            text = text.replace('\n', "\r\n");
        }
        if original.is_none_or(|original| original.starts_with(MARK)) {
            text.insert_str(0, MARK);
        }
        self.replace(&text, drafts).map(|()| original.is_none())
    }

    fn replace(&self, text: &str, drafts: &[Draft]) -> Result<(), Problem> {
        let unwritable = |error| failure(&self.path, "cannot be written", error);
        // A link stays a link.
        let target = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        let folder = target.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder).map_err(unwritable)?;
        let suffix = format!(".{}", self.extension());
        let mut copy = draft_in(folder, &suffix).map_err(unwritable)?;
        copy.write_all(text.as_bytes())
            .and_then(|()| copy.as_file().sync_all())
            .map_err(unwritable)?;
        if !self.is_kept_by(copy.path(), drafts) {
            let what = format!(
                "{}: rows cannot be added to this file, so it is unchanged",
                self.path.display()
            );
            return Err(
                Problem::new(what).hint("promote into a .jsonl file, and copy the rows from there")
            );
        }
        if let Ok(metadata) = fs::metadata(&target) {
            if metadata.permissions().readonly() {
                return Err(unwritable(io::ErrorKind::PermissionDenied.into()));
            }
            fs::set_permissions(&copy, metadata.permissions()).map_err(unwritable)?;
        }
        copy.into_temp_path().persist(target).map_err(|error| unwritable(error.into()))
    }

    fn extension(&self) -> String {
        self.path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    /// Whether `copy` reads as the old rows, unchanged, and then the drafts.
    fn is_kept_by(&self, copy: &Path, drafts: &[Draft]) -> bool {
        let Ok(rows) = dataset::open(copy).collect::<Result<Vec<_>, _>>() else { return false };
        let Some((old, new)) = rows.split_at_checked(self.rows.len()) else { return false };
        let is_same = |(before, after): (&Entry, &Entry)| {
            let mut fields = before.fields.as_object().into_iter().flatten();
            fields.all(|(name, value)| after.fields[name] == *value)
        };
        self.rows.iter().zip(old).all(is_same)
            && new.iter().map(|row| &row.id).eq(drafts.iter().map(|draft| &draft.id))
    }

    fn extended(&self, drafts: &[Draft]) -> String {
        let rows: Vec<_> = drafts.iter().map(Draft::row).collect();
        let is_list = self.text.trim_start().starts_with('[');
        let is_table = self.rows.first().is_some_and(|row| row.from_table);
        match self.extension().as_str() {
            _ if is_table => table::extended(&self.text, &self.rows, drafts, ','),
            "csv" => table::extended(&self.text, &[], drafts, ','),
            "tsv" | "tab" => table::extended(&self.text, &[], drafts, '\t'),
            _ if is_list => self.list(&self.text, &rows),
            "json" if self.text.trim().is_empty() => self.list("[]", &rows),
            "yaml" | "yml" => self.yaml(&rows),
            _ => with_lines(&self.text, rows.iter().map(long_integer::to_text)),
        }
    }

    fn list(&self, text: &str, rows: &[Value]) -> String {
        let open = text.trim_end().strip_suffix(']').unwrap_or(text).trim_end();
        let comma = if self.rows.is_empty() { "" } else { "," };
        let rows: Vec<_> =
            rows.iter().map(|row| format!("\n  {}", long_integer::to_text(row))).collect();
        format!("{open}{comma}{}\n]\n", rows.join(","))
    }

    /// Each field is written as JSON, which is YAML too.
    fn yaml(&self, rows: &[Value]) -> String {
        let first_item = self.text.lines().find(|line| line.trim_start().starts_with("- "));
        let indent = first_item.and_then(|line| line.split('-').next()).unwrap_or_default();
        let fields =
            rows.iter().filter_map(Value::as_object).flat_map(|row| row.iter().enumerate());
        let line = |(index, (name, value))| {
            let value = long_integer::to_text(value);
            format!("{indent}{} {name}: {value}", if index == 0 { '-' } else { ' ' })
        };
        with_lines(&self.text, fields.map(line))
    }
}

fn failure(path: &Path, what: &str, error: io::Error) -> Problem {
    Problem::new(format!("{}: {what}: {error}", path.display()))
        .hint("name another dataset with --to")
}
