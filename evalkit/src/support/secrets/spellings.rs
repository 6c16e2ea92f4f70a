//! The ways in which a secret may be written, each with the marker that stands for it.

use super::marker::{Form, MOST_ESCAPES, marker};
use super::recognise::Secret;
use crate::support::json_text;

/// One way in which a secret is written.
pub(super) struct Spelling {
    pub(super) text: String,
    /// What `marker` stands for: `text` without its quoting and its margins.
    pub(super) value: String,
    pub(super) marker: String,
    /// How many times `value` was escaped for JSON to give `text`.
    pub(super) escapes: usize,
    /// How many bytes at each end of `text` only surround the secret.
    pub(super) margin: usize,
}

/// The forms in which a secret may appear: plain, percent-encoded or quoted, and each of those
/// escaped for JSON.
pub(super) fn spellings_of(secret: &Secret) -> Vec<Spelling> {
    let of_the_whole = marker(&secret.name);
    if secret.is_only_in_urls {
        let text = format!(":{}@", secret.value);
        let value = secret.value.clone();
        return vec![Spelling { text, value, marker: of_the_whole, escapes: 0, margin: 1 }];
    }
    // Where two spellings are alike, the first gives the marker.
    let mut spellings = Vec::new();
    let mut add = |written: &str, value: &str, marker: &str| {
        let mut text = written.to_owned();
        for escapes in 0..=MOST_ESCAPES {
            let escaped = json_text::escaped(&text);
            let needs_no_escapes = escaped == text;
            let (value, marker) = (value.to_owned(), marker.to_owned());
            spellings.push(Spelling { text, value, marker, escapes, margin: 0 });
            if needs_no_escapes {
                break;
            }
            text = escaped;
        }
    };
    let plain = secret.value.as_str();
    add(plain, plain, &of_the_whole);

    let in_url = Form::InUrl.mark(&of_the_whole);
    for (encoded, marker) in [
        (Form::InUrl.spell(plain), &in_url),
        (Form::InPath.spell(plain), &Form::InPath.mark(&of_the_whole)),
        (Form::InUrl.spell(&Form::InUrl.spell(plain)), &Form::InUrl.mark(&in_url)),
        // A form's fields are sent with a plus for each space.
        (plain.replace(' ', "+"), &in_url),
    ] {
        add(&encoded, &encoded, marker);
    }
    for quoted in in_other_languages(plain) {
        add(&quoted, plain, &of_the_whole);
    }

    // A key of several lines is printed with other line ends, indented or cut, so each line counts too.
    for line in secret.value.lines().map(str::trim) {
        if line.len() < secret.value.len() && is_a_line_of_base64(line) {
            let marker = marker(&format!("{}.line", secret.name));
            spellings.push(Spelling {
                text: line.to_owned(),
                value: line.to_owned(),
                marker,
                escapes: 0,
                margin: 0,
            });
        }
    }
    spellings
}

/// `secret` as other languages quote it. These are redacted, and come back as the plain secret.
fn in_other_languages(secret: &str) -> [String; 6] {
    let in_xml = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let in_python = secret.replace('\\', r"\\").replace('\'', r"\'");
    let in_sql = secret.replace('\'', "''");
    let [in_a_shell, in_shlex] = [r"'\''", r#"'"'"'"#].map(|quote| secret.replace('\'', quote));
    // `Unescaped` undoes one kind of escape at a time. So JSON inside a URL, where `ä` has become
    // `%5Cu00e4`, is found only if `\u00e4` is among the spellings.
    let in_ascii_json = json_text::escaped_to_ascii(secret);
    [in_xml, in_python, in_sql, in_a_shell, in_shlex, in_ascii_json]
}

fn is_a_line_of_base64(line: &str) -> bool {
    line.len() >= 16
        && line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}
