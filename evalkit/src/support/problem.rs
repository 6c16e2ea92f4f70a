//! The one error type inside evalkit: where, what, and what next.

use std::fmt::{self, Display};
use std::io;

use serde::de::value::Error as SerdeError;

use super::text::{closest, escape, excerpt};

/// Something that a user must mend. Each layer that it passes adds what it knows of the place, and
/// it becomes text only when it is shown or stored:
///
/// ```text
/// tests/data/routing.csv:14: `expected[0]`: the tool `get_wether` is not on offer
///   hint: did you mean `get_weather`?
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem(Box<Parts>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Parts {
    /// A file, a flag or a test, and then whatever narrows it down.
    places: Vec<String>,
    /// Shown with the file, once that is known.
    line: Option<u64>,
    /// A path into a document, such as `order.items[2]`.
    field: String,
    message: String,
    hint: Option<String>,
    cause: Option<Cause>,
}

/// What went wrong, for the few callers that act on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// A server was reached, and then failed.
    #[cfg(feature = "mcp")]
    BrokenServer,
    /// A file has nothing in it to read.
    Empty,
    MissingField(&'static str),
    /// A field or a variant is none of these.
    NotAmong(&'static [&'static str]),
}

impl Problem {
    pub(crate) fn new(message: impl Display) -> Self {
        Self(Box::new(Parts { message: message.to_string(), ..Parts::default() }))
    }

    /// Says what to do next.
    pub(crate) fn hint(mut self, hint: impl Display) -> Self {
        self.0.hint = Some(hint.to_string());
        self
    }

    /// Hints at the one of `known` that `word` misspells, if any, in place of an earlier hint.
    pub(crate) fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match closest(word, known) {
            Some(meant) => self.hint(format!("did you mean `{meant}`?")),
            None => self,
        }
    }

    pub(crate) fn because(mut self, cause: Cause) -> Self {
        self.0.cause = Some(cause);
        self
    }

    /// Changes the message, and keeps the place and the hint.
    pub(crate) fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self
    }

    /// Names the line, unless a more exact one is known.
    pub(crate) fn at(mut self, line: u64) -> Self {
        self.0.line.get_or_insert(line);
        self
    }

    /// Says that the mistake is inside the field `name`.
    pub(crate) fn within(mut self, name: &str) -> Self {
        let inner = &self.0.field;
        let dot = if inner.is_empty() || inner.starts_with('[') { "" } else { "." };
        self.0.field = format!("{}{dot}{inner}", excerpt(name, 60));
        self
    }

    /// Says that the mistake is inside an element of a list.
    pub(crate) fn within_item(self, index: usize) -> Self {
        self.within(&format!("[{index}]"))
    }

    /// Puts a wider place in front: a file, a flag, a test or what was being done.
    pub(crate) fn place(mut self, place: impl Display) -> Self {
        self.0.places.insert(0, place.to_string());
        self
    }

    /// Puts the file in front, with the line if one is known.
    pub(crate) fn in_file(mut self, path: &std::path::Path) -> Self {
        match self.0.line.take() {
            Some(line) => self.place(format_args!("{}:{line}", path.display())),
            None => self.place(path.display()),
        }
    }

    pub(crate) fn line(&self) -> Option<u64> {
        self.0.line
    }

    pub(crate) fn cause(&self) -> Option<Cause> {
        self.0.cause
    }

    pub(crate) fn field(&self) -> &str {
        &self.0.field
    }

    /// What is wrong, without the place and the hint.
    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parts { places, field, message, hint, .. } = &*self.0;
        let mut text: String = places.iter().map(|place| format!("{place}: ")).collect();
        if !field.is_empty() {
            text += &format!("`{field}`: ");
        }
        text += message;
        if let Some(hint) = hint {
            text += &format!("\n  hint: {hint}");
        }
        // Messages quote files and models, whose control characters must not reach a terminal.
        f.write_str(&text.split('\n').map(escape).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Problem {}

impl From<String> for Problem {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl From<&str> for Problem {
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}

/// A file could not be read, unless the error only carries a problem through a `Read` or a `Write`.
impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        let error = match error.downcast() {
            Ok(problem) => return problem,
            Err(error) => error,
        };
        let problem = Self::new(format!("cannot be read: {error}"));
        match (error.kind(), std::env::current_dir()) {
            (io::ErrorKind::NotFound, Ok(folder)) => {
                problem.hint(format!("a relative path starts from {}", folder.display()))
            }
            _ => problem,
        }
    }
}

impl serde::de::Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        // Serde quotes a mistyped value whole.
        Self::new(excerpt(&message.to_string(), 1000))
    }

    // A model is told these when its arguments are wrong, so recordings depend on their wording.
    fn missing_field(name: &'static str) -> Self {
        Self::custom(SerdeError::missing_field(name)).because(Cause::MissingField(name))
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self::custom(SerdeError::unknown_field(name, known)).because(Cause::NotAmong(known))
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::custom(SerdeError::unknown_variant(name, known)).because(Cause::NotAmong(known))
    }
}

/// Makes a public type an error that shows as one of its fields: by default its only one, a
/// [`Problem`].
macro_rules! public_error {
    ($name:ident) => {
        $crate::support::public_error!($name, 0);

        impl From<$name> for $crate::support::Problem {
            fn from(error: $name) -> Self {
                error.0
            }
        }
    };
    ($name:ident, $field:tt) => {
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}", self.$field)
            }
        }

        impl std::error::Error for $name {}
    };
}
pub(crate) use public_error;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_place_grows_outwards_and_the_hint_comes_last() {
        let problem = Problem::new("is \u{1b}[2J").hint("mend it").within("b").within_item(2);
        let problem = problem.within("a").at(14).at(3).in_file("rows.csv".as_ref()).place("suite");
        assert_eq!(
            problem.to_string(),
            "suite: rows.csv:14: `a[2].b`: is \\u{1b}[2J\n  hint: mend it"
        );
    }
}
