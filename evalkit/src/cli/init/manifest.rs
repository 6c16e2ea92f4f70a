//! Adds the test target to a `Cargo.toml`, and leaves every other byte alone.

use std::path::{Path, PathBuf};
use std::{fs, io};

use toml_edit::{DocumentMut, InlineTable, Item, TableLike, Value};

use super::files::newline_of;
use crate::results::store::StoreError;
use crate::support::Problem;
use crate::support::files::write_atomically;
use crate::support::workspace::MANIFEST;

const MARK: &str = "\u{feff}";

pub(super) struct Manifest {
    path: PathBuf,
    text: String,
    document: DocumentMut,
}

impl Manifest {
    pub(super) fn read(folder: &Path) -> Result<Self, Problem> {
        let path = folder.join(MANIFEST);
        match fs::read_to_string(&path) {
            Ok(text) => Self::parse(path, text),
            Err(error) => Err(StoreError::reading(&path)(error).into()),
        }
    }

    fn parse(path: PathBuf, text: String) -> Result<Self, Problem> {
        let document = text.parse().map_err(|error: toml_edit::TomlError| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            let what = format!("{}:{line}: {}", path.display(), error.message());
            Problem::new(what).hint("mend the manifest, then run `evalkit init` again")
        })?;
        Ok(Self { path, text, document })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The package's name; `None` for a workspace that is no package.
    pub(super) fn name(&self) -> Option<&str> {
        self.document.get("package")?.get("name")?.as_str()
    }

    fn dependency(&self) -> Option<&Item> {
        let tables = ["dev-dependencies", "dependencies"].into_iter();
        tables.filter_map(|table| self.document.get(table)).find_map(|table| table.get("evalkit"))
    }

    pub(super) fn depends_on_evalkit(&self) -> bool {
        self.dependency().is_some()
    }

    /// What would stop the starter from building.
    pub(super) fn warnings(&self) -> Vec<Problem> {
        let mut warnings = Vec::new();
        let has_source = |item: &Item| {
            ["git", "path", "workspace", "registry"].iter().any(|key| item.get(key).is_some())
        };
        if !self.dependency().is_none_or(has_source) && !self.document.contains_key("patch") {
            let what = "the crate named `evalkit` in the public registry is another project";
            warnings.push(Problem::new(what).hint("give the dependency a `git` or a `path`"));
        }
        let edition = self.document.get("package").and_then(|package| package.get("edition"));
        if edition.is_none_or(|edition| edition.as_str() == Some("2015")) {
            let what = "the 2015 edition has no `async fn`";
            warnings.push(Problem::new(what).hint("set `edition = \"2024\"`"));
        }
        warnings.into_iter().map(|warning| warning.in_file(&self.path)).collect()
    }

    /// The entry of the test `name`, and its position among the tests.
    fn target(&self, name: &str) -> Option<(usize, &dyn TableLike)> {
        let tests = self.document.get("test")?;
        let entries = (0..).map_while(|at| Some((at, tests.get(at)?.as_table_like()?)));
        entries
            .into_iter()
            .find(|(_, entry)| entry.get("name").and_then(Item::as_str) == Some(name))
    }

    /// The path that the entry of the test `name` gives.
    pub(super) fn source_of(&self, name: &str) -> Option<&str> {
        self.target(name)?.1.get("path")?.as_str()
    }

    /// The text with a test `name` that has no harness; `None` if it has that already.
    pub(super) fn with_target(&self, name: &str) -> Result<Option<String>, Problem> {
        let refuse = |what: &str| {
            let hint = format!("write a [[test]] with `name = \"{name}\"` and `harness = false`");
            Problem::new(format!("{}: {what}", self.path.display())).hint(hint + ", or pass --name")
        };
        let mut document = self.document.clone();
        match (self.target(name), self.document.get("test")) {
            (Some((at, entry)), _) => match entry.get("harness").map(Item::as_bool) {
                Some(Some(false)) => return Ok(None),
                Some(_) => return Err(refuse(&format!("the test `{name}` asks for a harness"))),
                None => document["test"][at]["harness"] = toml_edit::value(false),
            },
            (None, None | Some(Item::ArrayOfTables(_))) => return Ok(Some(self.appended(name))),
            (None, Some(_)) => {
                let tests = document["test"].as_array_mut();
                let entry = [("name", Value::from(name)), ("harness", false.into())];
                tests
                    .ok_or_else(|| refuse("`test` is not a list"))?
                    .push(InlineTable::from_iter(entry));
            }
        }
        // toml_edit keeps the layout, but not the line endings or a byte-order mark.
        let text = document.to_string().replace("\r\n", "\n").replace('\n', newline_of(&self.text));
        let mark = if self.text.starts_with(MARK) { MARK } else { "" };
        Ok(Some(format!("{mark}{}", text.trim_start_matches(MARK))))
    }

    fn appended(&self, name: &str) -> String {
        let newline = newline_of(&self.text);
        let gap = match self.text.strip_suffix(newline) {
            Some(rest) if rest.ends_with('\n') => "",
            Some(_) => "\n",
            None => "\n\n",
        };
        let entry = format!("{gap}[[test]]\nname = \"{name}\"\nharness = false\n");
        format!("{}{}", self.text, entry.replace('\n', newline))
    }

    /// Replaces the file's text, through a link and with its permissions.
    pub(super) fn replace(&self, text: &str) -> io::Result<()> {
        let path = self.path.canonicalize()?;
        let permissions = fs::metadata(&path)?.permissions();
        if permissions.readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        write_atomically(&path, |file| file.write_all(text.as_bytes()))?;
        fs::set_permissions(&path, permissions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str) -> Result<Option<String>, Problem> {
        Manifest::parse(MANIFEST.into(), text.to_owned())?.with_target("evals")
    }

    #[test]
    fn the_entry_is_added_in_the_manifests_own_style() {
        let entry = "[[test]]\nname = \"evals\"\nharness = false\n";
        let package = "[package] # ours\nname   = 'a'";
        let crlf = |text: String| format!("{MARK}{}", text.replace('\n', "\r\n"));
        let unfinished = format!("{package}\n[[test]]\nname = \"evals\"\n\n[lib]\n");
        let cases = [
            (package.to_owned(), format!("{package}\n\n{entry}")),
            (crlf(format!("{package}\n")), crlf(format!("{package}\n\n{entry}"))),
            (crlf(unfinished), crlf(format!("{package}\n{entry}\n[lib]\n"))),
            (
                "test = [{ name = \"a\" }]\n".to_owned(),
                "test = [{ name = \"a\" }, { name = \"evals\", harness = false }]\n".to_owned(),
            ),
        ];
        for (before, after) in cases {
            assert_eq!(edited(&before).unwrap().as_ref(), Some(&after));
            assert_eq!(edited(&after).unwrap(), None);
        }
    }

    #[test]
    fn a_target_that_wants_its_harness_and_a_broken_manifest_are_refused() {
        for text in ["[[test]]\nname = \"evals\"\nharness = true", "test = 3", "[test]", "[package"]
        {
            assert!(edited(text).is_err(), "{text}");
        }
    }
}
