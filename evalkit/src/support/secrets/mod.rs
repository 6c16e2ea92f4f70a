//! Keeps the secrets that evalkit can know out of every file and message.
//!
//! Memory holds real values, so providers and tools get them. Whatever is stored, printed or cut
//! short goes through [`redact`] first, which leaves a marker such as `[hidden:GITHUB_TOKEN]`.
//!
//! | File | Job |
//! |---|---|
//! | [`recognise`] | Tells a secret from an ordinary value |
//! | [`env_files`] | Reads the variables that an agent may load for itself |
//! | [`spellings`] | Lists the ways in which a secret may be written |
//! | [`known`] | Finds the process's secrets in a text |
//! | [`escapes`] | Sees through the optional escapes of JSON and of URLs |
//! | [`numbers`] | Hides a secret that JSON holds as a number |
//! | [`lines`] | Redacts and restores a stored line |
//! | [`marker`] | Writes and reads markers |
//! | [`matching`] | Matches a recorded marker with whatever this run has in its place |
//! | [`gaps`] | Judges a text whose secret this run lacks |
//! | [`stream`] | Redacts what is written or read piece by piece |

mod env_files;
mod escapes;
mod gaps;
mod known;
mod lines;
mod marker;
mod matching;
mod numbers;
mod recognise;
mod spellings;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::sync::Mutex;

use serde_json::Value;

pub(crate) use gaps::{may_have_been, may_have_matched, surely_matches, with_gaps};
pub(crate) use known::redact;
pub(crate) use lines::{redact_line, restore_line};
pub(crate) use marker::first_marker;
pub(crate) use matching::{Bindings, fits};
pub(crate) use numbers::StoredSettings;
pub(crate) use recognise::PLACEHOLDER;
#[cfg(feature = "cli")]
pub(crate) use stream::Redacting;
pub(crate) use stream::Tail;

/// `value` with each of its texts redacted.
#[cfg(feature = "cli")]
pub(crate) fn redacted<T>(value: T) -> Result<T, super::Problem>
where
    T: serde::Serialize + serde::de::DeserializeOwned,
{
    let mut json = serde_json::json!(value);
    lines::redact_json(&mut json);
    serde_json::from_value(json).map_err(super::Problem::new)
}

/// Learns `value` if its name says that it is a secret, and any credentials inside it.
pub(crate) fn learn_named(name: &str, value: &str) {
    known::add(recognise::in_pair(name, value));
}

/// Learns a value that is certain to be a key, unless it is a common word.
pub(crate) fn learn_key(name: &str, value: &str) {
    known::add(Vec::from_iter(recognise::declared(name, value)));
}

/// The variables that `evalkit.toml` names as holding a provider's key or secret header.
static PROVIDER_VARIABLES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Learns that the variable `name` holds a provider's secret, which no agent may see.
pub(crate) fn learn_provider_variable(name: &str) {
    learn_key(name, &super::env::get(name).unwrap_or_default());
    super::lock(&PROVIDER_VARIABLES).insert(name.to_owned());
}

pub(crate) fn provider_variables() -> BTreeSet<String> {
    super::lock(&PROVIDER_VARIABLES).clone()
}

/// Learns a header that a server is sent. One of any name may hold its key.
pub(crate) fn learn_header(name: &str, value: &str) {
    known::add(recognise::in_header(name, value));
}

/// Learns the credentials in the URL of a server, which may be in its path too.
#[cfg(feature = "mcp")]
pub(crate) fn learn_server_url(url: &str) {
    known::add(recognise::in_url(url.trim(), true));
}

/// Learns the secret-named fields and the URLs' credentials in `value`, which is called `name`.
pub(crate) fn learn_fields(name: &str, value: &Value) {
    known::add(recognise::in_json(name, value));
}

/// Learns what follows flags such as `--api-key`, and the credentials inside each argument.
pub(crate) fn learn_arguments(arguments: impl IntoIterator<Item: AsRef<OsStr>>) {
    let words = arguments.into_iter().map(|word| word.as_ref().to_string_lossy().into_owned());
    known::add(recognise::in_arguments(&Vec::from_iter(words)));
}

/// Learns the secrets in a program's arguments, and in the variables that it is given.
#[cfg(feature = "mcp")]
pub(crate) fn learn_command(command: &std::process::Command) {
    learn_arguments(command.get_args());
    for (name, value) in command.get_envs() {
        learn_named(&name.to_string_lossy(), &value.unwrap_or_default().to_string_lossy());
    }
}
