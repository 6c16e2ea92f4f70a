//! Reads the `.env` files that an agent may load for itself, only to learn which values to redact.
//!
//! The loaders of Python, Node and the shell disagree about `$`, spaces and escapes, and a library
//! would follow one of them. Here a value is wanted as it is written, since a tool that reads the
//! file returns it so.

use std::ffi::OsString;
use std::fs;
use std::io::Cursor;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::support::own_files;
use crate::support::text_file::Text;

/// The files that loaders look for, with those that they prefer last.
const FILE_NAMES: [&str; 9] = [
    ".envrc",
    ".env",
    ".env.local",
    ".env.development",
    ".env.development.local",
    ".env.test",
    ".env.test.local",
    ".env.production",
    ".env.production.local",
];

/// A file such as `.env.example` holds no secrets, only words that stand for them.
const TEMPLATES: [&str; 6] = ["example", "sample", "template", "tmpl", "dist", "defaults"];

/// This is far more than a system lets a process have in its variables.
const MOST_BYTES: u64 = 16 << 20;

static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(ASSIGNMENT_PATTERN).expect("the pattern is valid"));

const ASSIGNMENT_PATTERN: &str = r#"(?mx)
    ^ [\ \t]* (?: export [\ \t]+ )? (?<name> [A-Za-z0-9_.-]+ ) [\ \t]* = [\ \t]*
    (?: " (?<value_in_double_quotes> (?: \\. | [^"\\] )* ) "
      | ' (?<value_in_single_quotes> [^']* ) '
      | (?<bare_value> .*? ) (?: [\ \t]+ \# .* )? [\ \t]* $
    )"#;

static ANYWHERE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(ANYWHERE_PATTERN).expect("the pattern is valid"));

/// A name and the word after it, wherever they stand: in a comment, after `set`, or as a default.
const ANYWHERE_PATTERN: &str = r#"(?mx)
    (?: (?<name> [A-Za-z0-9_.-]+ ) [\ \t]* = | ^ (?<name_as_in_yaml> [A-Za-z0-9_.-]+ ) :[\ \t] )
    [\ \t"'`]* (?: \$\{ \w+ :?- )? (?<word> [^\s"'`;\#{}]+ )"#;

/// The variables in the files beneath `folder`, where a service may live, and in and above it, where
/// loaders look. Those that a loader would prefer come last.
pub(super) fn variables(folder: &Path) -> Vec<(OsString, OsString)> {
    let mut looked_for = Vec::new();
    for above in Vec::from_iter(folder.ancestors()).into_iter().rev() {
        for name in FILE_NAMES {
            looked_for.push(above.join(name));
        }
    }
    let mut paths = own_files::nearest(folder);
    paths.retain(|path| is_an_env_file(path) && !looked_for.contains(path));
    paths.extend(looked_for);

    let (mut guessed, mut loaded) = (Vec::new(), Vec::new());
    for path in paths.iter().filter(|path| is_a_small_file(path)) {
        // An unreadable file is skipped, since the agent cannot read it either.
        let Ok(bytes) = fs::read(path) else { continue };
        guessed.extend(loose_assignments(&bytes));
        if let Ok(text) = Text::new(Cursor::new(bytes), path).read_rest() {
            loaded.extend(assignments(&text));
        }
    }

    [guessed, loaded].concat()
}

/// `.env` is also a usual name for a Python environment, and a password manager may make it a pipe,
/// which would block.
fn is_a_small_file(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MOST_BYTES)
}

/// Whether it is named as `.env`, `.env.staging` or `prod.env` is.
fn is_an_env_file(path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
    (name.starts_with(".env.") || name.ends_with(".env") || name == ".envrc")
        && !name.split('.').any(|part| TEMPLATES.contains(&part))
}

/// What a loader may skip, and a tool that shows the file would still show.
///
/// Only the printable ASCII is kept. That finds a token among stray bytes, and in a file whose lines
/// are in different encodings, as after PowerShell's `>>`.
fn loose_assignments(bytes: &[u8]) -> Vec<(OsString, OsString)> {
    let mut text = String::new();
    for &byte in bytes {
        if byte.is_ascii_graphic() || byte.is_ascii_whitespace() {
            text.push(char::from(byte));
        }
    }
    let mut variables = Vec::new();
    for found in ANYWHERE.captures_iter(&text) {
        let (_, [name, word]) = found.extract();
        variables.push((name.into(), word.into()));
    }
    variables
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
    fn a_token_is_found_however_its_line_was_saved() {
        let wide = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        let mut files = vec![
            b"# caf\xc3\xa9\n# caf\xe9 \0\nTOKEN=abc\n".to_vec(),
            wide("TOKEN=abc\r\n"),
            [b"A=1\n".to_vec(), wide("TOKEN=abc\r\n")].concat(),
            [wide("\u{feff}A=1\r\n"), b"TOKEN=abc\n".to_vec()].concat(),
        ];
        for line in [
            "A=1\n\u{feff}TOKEN=abc",
            "TOKEN=abc\u{1a}",
            "TOKEN=abc\u{200b}",
            "TOKEN=\u{201c}abc\u{201d}",
            "TOKEN=`abc`",
            "TOKEN=abc#prod",
            "TOKEN: abc",
            "export TOKEN=abc;",
            "set \"TOKEN=abc\"",
            "TOKEN=${OTHER:-abc}",
            "# TOKEN=abc",
        ] {
            files.push(line.into());
        }
        for (bytes, name) in
            files.iter().zip([".env", "prod.env", ".env.staging", ".envrc"].iter().cycle())
        {
            let root = tempfile::tempdir().unwrap();
            fs::write(root.path().join(name), bytes).unwrap();
            let found = variables(root.path());
            assert!(found.contains(&("TOKEN".into(), "abc".into())), "{}", bytes.escape_ascii());
        }
    }

    #[test]
    fn the_value_that_a_loader_takes_comes_after_one_in_a_comment() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join(".env"), "TOKEN=new\n# TOKEN=old\n").unwrap();
        assert!(variables(root.path()).ends_with(&[("TOKEN".into(), "new".into())]));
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
