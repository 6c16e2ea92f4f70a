//! Reads the `.env` files that an agent may load for itself, only to learn which values to redact.
//!
//! The loaders of Python, Node and the shell disagree about `$`, spaces and escapes, and a library
//! would follow one of them. Here a value is wanted as it is written, since a tool that reads the
//! file returns it so.

use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::support::{own_files, text_file};

/// Templates such as `.env.example` are not among these, since their values are no secrets.
const FILE_NAMES: [&str; 8] = [
    ".env",
    ".env.local",
    ".env.development",
    ".env.development.local",
    ".env.test",
    ".env.test.local",
    ".env.production",
    ".env.production.local",
];

static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(ASSIGNMENT_PATTERN).expect("the pattern is valid"));

const ASSIGNMENT_PATTERN: &str = r#"(?mx)
    ^ [\ \t]* (?: export [\ \t]+ )? (?<name> [A-Za-z0-9_.-]+ ) [\ \t]* = [\ \t]*
    (?: " (?<value_in_double_quotes> (?: \\. | [^"\\] )* ) "
      | ' (?<value_in_single_quotes> [^']* ) '
      | (?<bare_value> .*? ) (?: [\ \t]+ \# .* )? [\ \t]* $
    )"#;

/// The variables in the files beneath `folder`, where a service may live, and in and above it, where
/// loaders look. Those that a loader would prefer come last.
pub(super) fn variables(folder: &Path) -> Vec<(OsString, OsString)> {
    let mut beneath = own_files::nearest(folder);
    beneath.retain(|path| FILE_NAMES.iter().any(|name| path.ends_with(name)));
    beneath.retain(|path| path.parent() != Some(folder));
    let folders = Vec::from_iter(folder.ancestors());
    let above = folders.iter().rev().flat_map(|folder| FILE_NAMES.map(|name| folder.join(name)));
    let paths = beneath.into_iter().chain(above);
    // `.env` is also a usual name for a Python environment, and a password manager may make it a
    // pipe, which would block. A file that cannot be read is skipped, since the run does not need it.
    let files = paths.filter(|path| path.is_file());
    let texts = files.filter_map(|path| text_file::read_to_string(&path).ok());
    texts.flat_map(|text| assignments(&text)).collect()
}

fn assignments(text: &str) -> Vec<(OsString, OsString)> {
    let mut variables = Vec::new();
    for found in ASSIGNMENT.captures_iter(text) {
        let (_, [name, written]) = found.extract();
        variables.push((name.into(), written.into()));
        if found.name("value_in_double_quotes").is_some() && written.contains('\\') {
            let loaded = written.replace("\\n", "\n").replace("\\\"", "\"").replace("\\\\", "\\");
            variables.push((name.into(), loaded.into()));
        }
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_write_them() {
        let text = "# A=comment\nexport B = two words # why\nC='pa$$ #1'\n  D=\"x\\ny\" # why\n\
                    not an assignment\nE=a#b=c\nF=\nG=\"one\ntwo\"\n";
        let expected = [
            ("B", "two words"),
            ("C", "pa$$ #1"),
            ("D", "x\\ny"),
            ("D", "x\ny"),
            ("E", "a#b=c"),
            ("F", ""),
            ("G", "one\ntwo"),
        ];
        assert_eq!(assignments(text), expected.map(|(name, value)| (name.into(), value.into())));
    }

    #[test]
    fn the_folders_above_and_beneath_are_read_but_no_template_and_no_folder_of_that_name() {
        let root = tempfile::tempdir().unwrap();
        let inner = root.path().join("service");
        std::fs::create_dir_all(inner.join(".env")).unwrap();
        std::fs::write(root.path().join(".env"), "\u{feff}OUTER=1\r\n").unwrap();
        std::fs::write(inner.join(".env.local"), "INNER=2").unwrap();
        std::fs::write(inner.join(".env.example"), "TEMPLATE=3").unwrap();
        let expected = [("OUTER".into(), "1".into()), ("INNER".into(), "2".into())];
        assert!(variables(&inner).ends_with(&expected));
        assert!(variables(root.path()).contains(&expected[1]));
        assert!(variables(root.path()).iter().all(|(name, _)| name != "TEMPLATE"));
    }
}
