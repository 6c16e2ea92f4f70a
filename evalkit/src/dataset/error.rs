//! What is wrong with a file, and where.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use crate::text_file::LineError;

const NO_ROWS: &str = "the file has no rows";

/// A dataset or a file of tools was refused. It shows as `file:line: cause`, often with a hint.
#[derive(Debug)]
pub struct DatasetError {
    path: PathBuf,
    problem: Problem,
}

impl DatasetError {
    /// Blames `line` of `path` for `cause`, which may end with a hint of its own.
    pub(crate) fn at(path: &Path, line: u64, cause: impl fmt::Display) -> Self {
        Problem::new(cause).at(line).in_file(path)
    }

    /// The file that was refused.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether nothing is wrong with the file but that it has no rows.
    pub(crate) fn is_empty_file(&self) -> bool {
        self.problem.message == NO_ROWS
    }

    /// The line, from 1, unless the cause is the file as a whole.
    pub fn line(&self) -> Option<u64> {
        self.problem.line
    }
}

impl fmt::Display for DatasetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line() {
            Some(line) => write!(f, "{}:{line}: {}", self.path.display(), self.problem),
            None => write!(f, "{}: {}", self.path.display(), self.problem),
        }
    }
}

impl std::error::Error for DatasetError {}

/// A cause that does not know its file yet. It shows without its line.
#[derive(Debug)]
pub(crate) struct Problem {
    line: Option<u64>,
    /// The field that holds the mistake, such as `order.items[2]`, or nothing.
    field: String,
    message: String,
    hint: Option<String>,
}

impl Problem {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { line: None, field: String::new(), message: message.to_string(), hint: None }
    }

    pub(super) fn no_rows() -> Self {
        Self::new(NO_ROWS)
    }

    pub(crate) fn hint(mut self, hint: impl fmt::Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    /// Names the line, unless a more exact one is known.
    pub(crate) fn at(mut self, line: u64) -> Self {
        self.line.get_or_insert(line);
        self
    }

    /// Says that the mistake is inside the field `name`.
    pub(crate) fn within(mut self, name: &str) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        self.field = format!("{}{dot}{}", crate::util::excerpt(name, 60), self.field);
        self
    }

    /// Says that the mistake is inside an element of a list.
    pub(crate) fn within_item(self, index: usize) -> Self {
        self.within(&format!("[{index}]"))
    }

    pub(crate) fn in_file(self, path: &Path) -> DatasetError {
        DatasetError { path: path.to_owned(), problem: self }
    }

    /// The field that holds the mistake.
    pub(super) fn field(&self) -> &str {
        &self.field
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = Some(&self.field).filter(|field| !field.is_empty());
        let field = field.map(|field| format!("`{field}`: ")).unwrap_or_default();
        let hint = self.hint.as_ref().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
        // Messages quote the file, whose control characters must not reach a terminal.
        format!("{field}{}{hint}", self.message).chars().try_for_each(|character| {
            if character.is_control() && character != '\n' {
                write!(f, "{}", character.escape_default())
            } else {
                write!(f, "{character}")
            }
        })
    }
}

impl std::error::Error for Problem {}

impl serde::de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        // Serde quotes a mistyped value whole.
        Self::new(crate::util::excerpt(&message.to_string(), 1000))
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        let problem = Self::new(format!("cannot be read: {error}"));
        match (error.kind(), std::env::current_dir()) {
            (io::ErrorKind::NotFound, Ok(folder)) => {
                problem.hint(format!("a relative path starts from {}", folder.display()))
            }
            _ => problem,
        }
    }
}

impl From<LineError> for Problem {
    fn from(error: LineError) -> Self {
        match error {
            LineError::TooLong { .. } => super::limits::row_too_large(),
            LineError::Io(error) => error.into(),
        }
    }
}
