//! Reads the `.env` files that an agent may load for itself, only to learn which values to redact.
//!
//! The loaders of Python, Node and the shell disagree about `$`, spaces and escapes, and a library
//! would follow one of them. Here a value is wanted as it is written, since a tool that reads the
//! file returns it so.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::support::own_files;
use crate::support::text_file::Text;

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

/// This is far more than a system lets a process have in its variables.
const MOST_BYTES: u64 = 64 << 20;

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
    let mut paths = own_files::nearest(folder);
    paths.retain(|path| FILE_NAMES.iter().any(|name| path.ends_with(name)));
    paths.retain(|path| path.parent() != Some(folder));
    for above in Vec::from_iter(folder.ancestors()).into_iter().rev() {
        for name in FILE_NAMES {
            paths.push(above.join(name));
        }
    }

    let mut variables = Vec::new();
    for path in paths {
        // `.env` is also a usual name for a Python environment, and a password manager may make it a
        // pipe, which would block. A file that cannot be read is skipped, since the agent cannot read it either.
        if path.is_file()
            && let Ok(text) = read(&path)
        {
            variables.extend(assignments(&text));
        }
    }
    variables
}

/// A stray byte in one line must not leave the secrets of the other lines unredacted.
fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    Text::new(File::open(path)?, path).take(MOST_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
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
    fn a_stray_byte_does_not_hide_the_other_lines() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join(".env"), b"# caf\xc3\xa9\n# caf\xe9 \0\nTOKEN=abc\n")
            .unwrap();
        assert!(variables(root.path()).ends_with(&[("TOKEN".into(), "abc".into())]));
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
