//! Tells a secret from an ordinary value, by its name and by its look.
//!
//! A secret is redacted wherever it appears, so a mistake here would mangle ordinary text. Both
//! signs are therefore needed: `TOKEN_LIMIT=abc123def456` and `DB_PASSWORD=postgres` are left alone.

mod url;

use std::path::Path;

use evalkit_providers::long_integer;
use serde_json::Value;

pub(super) use self::url::in_url;
use super::marker::OPENING;

/// What an agent gets in place of a provider's key.
pub(crate) const PLACEHOLDER: &str = "evalkit-placeholder-key";

/// A word of a name that ends with one of these says that its value is a secret.
const CLEAR_SIGNS: &str = "token secret password passwd passphrase apikey accesskey secretkey \
    privatekey credential credentials authorization bearer cookie";

/// These often name something else, as in `SORT_KEY`.
const FAINT_SIGNS: &str = "key keys tokens secrets auth pass pwd pw pat jwt sig signature";

/// A name that ends with one of these is about a secret, and holds none.
const DESCRIPTIONS: &str = "file path dir sock url uri endpoint host id name user username email \
    type method mode provider header prefix env var field limit count ttl expiry timeout model \
    command cmd helper version scope scopes region";

/// A name with one of these words means a key or token that is not secret, such as
/// `NEXT_PAGE_TOKEN`.
const OTHER_KINDS: &str = "public pub publishable page next continuation cache idempotency sort \
    partition eos bos pad unk stop max no use skip";

/// A value, and what its marker is named after.
pub(super) struct Secret {
    pub(super) name: String,
    pub(super) value: String,
    /// It looks like a word, so it is redacted only as a URL's password: between `:` and `@`.
    pub(super) is_only_in_urls: bool,
}

/// How surely a name is that of a secret.
#[derive(Clone, Copy)]
enum Sign {
    Clear,
    Faint,
}

impl Secret {
    fn new(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), value: value.to_owned(), is_only_in_urls: false }
    }
}

/// The secrets in a variable, a header or a flag. If the value itself is one, it comes first.
pub(super) fn in_pair(name: &str, value: &str) -> Vec<Secret> {
    let inside = match serde_json::from_str(value) {
        Ok(fields @ Value::Object(_)) => in_json("", &fields),
        _ if is_url(value) && name.to_lowercase().contains("webhook") => in_url(value, true),
        _ => in_text(value),
    };
    named(name, value).into_iter().chain(inside).collect()
}

/// A value that is known to be a key, whatever its name.
pub(super) fn declared(name: &str, value: &str) -> Option<Secret> {
    judge(Sign::Clear, name, value)
}

pub(super) fn in_header(name: &str, value: &str) -> Vec<Secret> {
    in_pair(name, value).into_iter().chain(judge(Sign::Faint, name, value)).collect()
}

pub(super) fn in_arguments(words: &[String]) -> Vec<Secret> {
    let mut secrets = Vec::new();
    for pair in words.windows(2) {
        if let [flag, value] = pair
            && is_flag(flag)
        {
            secrets.extend(named(flag, value));
        }
    }
    for word in words {
        secrets.extend(in_pair("", word));
    }
    secrets
}

pub(super) fn in_json(name: &str, value: &Value) -> Vec<Secret> {
    match value {
        Value::String(text) if is_url(text) => in_url(text, name == "server_url"),
        Value::String(text) => Vec::from_iter(named(name, text)),
        _ if long_integer::is_number(value) => {
            Vec::from_iter(named(name, &long_integer::to_text(value)))
        }
        Value::Array(items) => items.iter().flat_map(|item| in_json(name, item)).collect(),
        // A schema may describe a password, and holds none.
        Value::Object(_) if name == "properties" => Vec::new(),
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, field)| in_json(name, field)).collect()
        }
        _ => Vec::new(),
    }
}

/// Reads a shell command, a connection string or a header line.
fn in_text(text: &str) -> Vec<Secret> {
    let is_between = |character: char| character.is_whitespace() || "\"';".contains(character);
    let mut words = Vec::from_iter(text.split(is_between).filter(|word| !word.is_empty()));
    words.retain(|word| !is_scheme(word));
    let labels = words.windows(2).filter(|pair| is_flag(pair[0]) || pair[0].ends_with([':', '=']));
    let mut secrets = Vec::from_iter(labels.filter_map(|pair| named(pair[0], pair[1])));
    for word in words {
        if word.contains("://") {
            secrets.extend(in_url(word, false));
        } else if let Some((name, value)) = word.split_once(['=', ':']) {
            secrets.extend(named(name, value));
        }
    }
    secrets.extend(url::logins_in(text));
    secrets
}

fn named(name: &str, value: &str) -> Option<Secret> {
    let is_a_private_key =
        value.trim_start().starts_with("-----BEGIN") && value.contains("PRIVATE KEY");
    let sign = if is_a_private_key { Sign::Clear } else { sign_of(name)? };
    judge(sign, name, value)
}

fn sign_of(name: &str) -> Option<Sign> {
    let is_among = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let words = words_of(name);
    if is_among(DESCRIPTIONS, words.last()?) || words.iter().any(|word| is_among(OTHER_KINDS, word))
    {
        return None;
    }
    // `API_KEY` is as clear as `APIKEY`, and `PGPASSWORD` as `PG_PASSWORD`.
    let ends_clearly = |count| {
        let start = words[..count].concat();
        CLEAR_SIGNS.split(' ').any(|sign| start.ends_with(sign))
    };
    if (1..=words.len()).any(ends_clearly) {
        return Some(Sign::Clear);
    }
    words.iter().any(|word| is_among(FAINT_SIGNS, word)).then_some(Sign::Faint)
}

/// The words of `API_KEY`, `--api-key` or `apiKey`, in lower case.
fn words_of(name: &str) -> Vec<String> {
    const LONGEST_NAME: usize = 200;
    let (mut spaced, mut previous) = (String::new(), ' ');
    for character in name.chars().take(LONGEST_NAME) {
        if previous.is_ascii_lowercase() && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_ascii_alphabetic() { character } else { ' ' });
        previous = character;
    }
    spaced.split_whitespace().map(str::to_ascii_lowercase).collect()
}

/// The secret in `value`, unless ordinary text could hold the same characters by chance.
fn judge(sign: Sign, name: &str, value: &str) -> Option<Secret> {
    let value = match value.trim().split_once(' ') {
        Some((scheme, token)) if is_scheme(scheme) => token.trim(),
        _ => value.trim(),
    };
    let is_one_word = value.chars().all(char::is_alphabetic);
    let is_words =
        value.chars().all(|character| character.is_alphabetic() || "-_. ".contains(character));
    let is_number =
        value.chars().all(|character| character.is_numeric() || ".-".contains(character));
    // The weaker the name's sign, and the more the value looks like ordinary text, the longer it
    // must be.
    let shortest = match sign {
        Sign::Clear if is_mixed(value) => 8,
        Sign::Clear if is_one_word => 16,
        Sign::Clear if is_words || is_number => 12,
        Sign::Clear => 8,
        Sign::Faint if is_mixed(value) => 12,
        Sign::Faint => 20,
    };
    // After `--api-key` the next word may be another flag. A key in PEM form begins with five hyphens.
    let is_a_flag = value.strip_prefix("--").is_some_and(|name| !name.starts_with('-'));
    let is_secret = value.chars().count() >= shortest
        && !(is_a_stand_in(value) || is_url(value) || is_path(value) || is_a_flag);
    is_secret.then(|| Secret::new(name, value))
}

/// Whether it has letters and digits, or capitals among small letters, as no word has.
fn is_mixed(value: &str) -> bool {
    let has_inner_capital = value.chars().skip(1).any(char::is_uppercase);
    value.contains(char::is_alphabetic) && value.contains(char::is_numeric)
        || has_inner_capital && value.contains(char::is_lowercase)
}

/// Whether it only says where a secret goes, as `$GITHUB_TOKEN` does.
fn is_a_stand_in(value: &str) -> bool {
    let is_a_name = |name: &str| {
        let name = name.trim_matches(['{', '}']);
        name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
    };
    value.strip_prefix('$').is_some_and(is_a_name)
        || value == "{prompt}"
        || value.starts_with("{base_url}")
        || value.contains(OPENING)
        || value.contains(PLACEHOLDER)
}

fn is_url(text: &str) -> bool {
    let is_scheme =
        |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+');
    text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
        && !text.contains(char::is_whitespace)
}

/// Base64 may begin with a slash too, so such a value is a path only if the file exists.
fn is_path(value: &str) -> bool {
    ["./", "../", "~/"].iter().any(|start| value.starts_with(start)) || Path::new(value).exists()
}

fn is_flag(word: &str) -> bool {
    word.starts_with('-') && !word.contains(['=', ' '])
}

fn is_scheme(word: &str) -> bool {
    ["bearer", "basic", "token"].iter().any(|scheme| word.eq_ignore_ascii_case(scheme))
}
