//! Keeps an endpoint's own keys out of what its server sends back, so that no caller is handed one.

use std::borrow::Cow;

use crate::Endpoint;

const HIDDEN: &str = "[hidden]";
/// A secret this long is no word that a model would write by chance, as `local` or `ollama` is.
const UNMISTAKABLE: usize = 16;
/// A shorter one is hidden only where it stands alone: `local` must not spoil `localhost`.
const DISTINCT: usize = 8;

/// An endpoint's keys, longest first.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn of(endpoint: &Endpoint) -> Self {
        let url = &endpoint.base_url;
        let headers = endpoint.headers.iter().filter(|header| header.is_secret);
        // Of `Bearer TOKEN`, a server repeats only the token.
        let tokens = headers.filter_map(|header| header.value.rsplit(' ').next());
        // A user without a password is a token.
        let login = url.password().unwrap_or(url.username());
        let mut secrets: Vec<_> =
            tokens.chain(endpoint.key.as_deref()).chain([login]).map(Cow::from).collect();
        let query = url.query_pairs().filter(|(name, _)| name != "api-version");
        secrets.extend(query.map(|(_, value)| value).filter(|value| value.len() >= DISTINCT));
        secrets.retain(|secret| !secret.is_empty());
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets.into_iter().map(Cow::into_owned).collect())
    }

    /// A key that was in the `request` itself is the model's to repeat, as in a tool's arguments.
    pub(super) fn hide_in_body<'a>(&self, body: &'a str, request: &[u8]) -> Cow<'a, str> {
        let mut body = Cow::Borrowed(body);
        for secret in self.0.iter().filter(|secret| secret.len() >= UNMISTAKABLE) {
            if body.contains(secret) && !String::from_utf8_lossy(request).contains(secret) {
                body = body.replace(secret, HIDDEN).into();
            }
        }
        body
    }

    pub(super) fn hide_in_message(&self, message: &str) -> String {
        self.0.iter().fold(message.to_owned(), |message, secret| {
            let mut hidden = String::new();
            let mut copied = 0;
            for (start, _) in message.match_indices(secret) {
                let end = start + secret.len();
                let is_in_a_word = message[..start].ends_with(char::is_alphanumeric)
                    || message[end..].starts_with(char::is_alphanumeric);
                if secret.len() >= DISTINCT || !is_in_a_word {
                    hidden.extend([&message[copied..start], HIDDEN]);
                    copied = end;
                }
            }
            hidden + &message[copied..]
        })
    }
}
