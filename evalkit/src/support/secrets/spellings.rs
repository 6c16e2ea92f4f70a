//! The ways in which a secret may be written, each with the marker that stands for it.

use super::marker::{Form, MOST_ESCAPES, marker};
use super::recognise::Secret;
use crate::support::json_text;

/// One way in which a secret is written.
pub(super) struct Spelling {
    pub(super) text: String,
    /// `text` without its JSON escapes and its margins.
    pub(super) value: String,
    pub(super) marker: String,
    /// How many times `value` was escaped for JSON to give `text`.
    pub(super) escapes: usize,
    /// How many bytes at each end of `text` only surround the secret.
    pub(super) margin: usize,
}

/// The forms in which a secret may appear: plain, percent-encoded, and JSON-escaped.
pub(super) fn spellings_of(secret: &Secret) -> Vec<Spelling> {
    let of_the_whole = marker(&secret.name);
    if secret.is_only_in_urls {
        let text = format!(":{}@", secret.value);
        let value = secret.value.clone();
        return vec![Spelling { text, value, marker: of_the_whole, escapes: 0, margin: 1 }];
    }
    // Where two forms are spelt alike, the first gives the marker.
    let mut forms = vec![(secret.value.clone(), of_the_whole.clone())];
    for form in [Form::InUrl, Form::InPath] {
        forms.push((form.spell(&secret.value), form.mark(&of_the_whole)));
    }
    let in_url = Form::InUrl.mark(&of_the_whole);
    forms.push((Form::InUrl.spell(&Form::InUrl.spell(&secret.value)), Form::InUrl.mark(&in_url)));
    // A form's fields are sent with a plus for each space.
    forms.push((secret.value.replace(' ', "+"), in_url));

    let mut spellings = Vec::new();
    for (value, marker) in forms {
        let mut text = value.clone();
        for escapes in 0..=MOST_ESCAPES {
            let escaped = json_text::escaped(&text);
            let (value, marker) = (value.clone(), marker.clone());
            spellings.push(Spelling { text, value, marker, escapes, margin: 0 });
            text = escaped;
        }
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

fn is_a_line_of_base64(line: &str) -> bool {
    line.len() >= 16
        && line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}
