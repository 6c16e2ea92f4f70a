//! The secrets that `evalkit.toml` holds or names.

use serde_json::json;

use super::Config;
use crate::support::secrets;

impl Config {
    /// Registers every provider's secrets for redaction, whether or not that provider is called.
    pub(super) fn learn_secrets(&self) {
        for name in self.secret_variables() {
            secrets::learn_provider_variable(&name);
        }
        for provider in self.providers.values() {
            let url = provider.base_url.as_ref().map(|url| &url.0);
            secrets::learn_fields("", &json!([url, provider.headers, provider.extra_body]));
        }
    }
}
