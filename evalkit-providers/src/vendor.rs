//! The vendors' own servers, and the variables that their SDKs read.

use crate::endpoint::OLLAMA_PORT;
use crate::{Endpoint, EndpointError, Protocol};

/// Looks up a variable; a blank one is unset.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Endpoint {
    /// The server that the vendor's variable names, or else the vendor's own.
    pub fn vendors_server(protocol: Protocol, variables: Variables) -> Result<Self, EndpointError> {
        let (variable, default) = match protocol {
            Protocol::OpenAiChat | Protocol::OpenAiResponses => {
                ("OPENAI_BASE_URL", "https://api.openai.com/v1")
            }
            Protocol::Anthropic => ("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
            Protocol::Ollama => ("OLLAMA_HOST", ""),
            Protocol::Gemini => {
                ("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com")
            }
        };
        let url = variables(variable).unwrap_or_else(|| default.to_owned());
        let url = if protocol == Protocol::Ollama { ollama_url(&url) } else { url };
        Self::new(protocol, &url).map_err(|error| EndpointError(format!("{variable}: {error}")))
    }

    /// Adds the key in the vendor's variable. Ollama and OpenAI-compatible servers may need none.
    pub fn with_vendors_key(mut self, variables: Variables) -> Result<Self, EndpointError> {
        let (names, is_needed): (&[&str], _) = match self.protocol {
            Protocol::OpenAiChat | Protocol::OpenAiResponses => {
                for (variable, header) in [
                    ("OPENAI_ORG_ID", "openai-organization"),
                    ("OPENAI_PROJECT_ID", "openai-project"),
                ] {
                    if let Some(value) = variables(variable) {
                        self = self.secret_header(header, &value);
                    }
                }
                (&["OPENAI_API_KEY"], self.is_vendors_own())
            }
            Protocol::Anthropic => (&["ANTHROPIC_API_KEY"], true),
            Protocol::Ollama => (&["OLLAMA_API_KEY"], false),
            Protocol::Gemini => (&["GOOGLE_API_KEY", "GEMINI_API_KEY"], true),
        };
        if let Some(key) = names.iter().find_map(|name| variables(name)) {
            return Ok(self.key(&key));
        }
        if self.protocol == Protocol::Anthropic
            && let Some(token) = variables("ANTHROPIC_AUTH_TOKEN")
        {
            return Ok(self.bearer(&token));
        }
        if is_needed {
            return Err(EndpointError(format!("no key: {} is not set", names.join(" or "))));
        }
        Ok(self)
    }
}

/// Reads `OLLAMA_HOST` as Ollama does: any part may be missing, and a scheme brings its own port.
fn ollama_url(setting: &str) -> String {
    let setting = setting.trim().trim_matches(['"', '\'']);
    let (scheme, rest) = setting.split_once("://").map_or((None, setting), |(s, r)| (Some(s), r));
    let (address, path) = rest.split_once('/').unwrap_or((rest, ""));
    let bracketed = format!("[{address}]");
    let (host, port) = match address.rsplit_once(':') {
        _ if address.parse::<std::net::Ipv6Addr>().is_ok() => (bracketed.as_str(), None),
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (address, None),
    };
    let host = match host {
        // These are addresses to listen on, and the same variable configures the server.
        "" | "0.0.0.0" => "127.0.0.1",
        "[::]" => "[::1]",
        host => host,
    };
    match (scheme, port) {
        (None, None) if host == "ollama.com" => format!("https://{host}/{path}"),
        (None, None) => format!("http://{host}:{OLLAMA_PORT}/{path}"),
        (Some(scheme), None) => format!("{scheme}://{host}/{path}"),
        (_, Some(port)) => format!("{}://{host}:{port}/{path}", scheme.unwrap_or("http")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(protocol: Protocol, set: &[(&str, &str)]) -> Result<Endpoint, EndpointError> {
        let variables = |name: &str| Some(set.iter().find(|pair| pair.0 == name)?.1.to_owned());
        Endpoint::vendors_server(protocol, &variables)?.with_vendors_key(&variables)
    }

    #[test]
    fn ollama_host_is_read_as_ollama_reads_it() {
        for (setting, url) in [
            ("", "http://127.0.0.1:11434/"),
            ("box", "http://box:11434/"),
            ("box/", "http://box:11434/"),
            ("[::1]", "http://[::1]:11434/"),
            ("::1", "http://[::1]:11434/"),
            ("box:9000", "http://box:9000/"),
            (":9000", "http://127.0.0.1:9000/"),
            ("box:9000/llm/", "http://box:9000/llm/"),
            ("http://box", "http://box/"),
            ("https://box", "https://box/"),
            ("0.0.0.0", "http://127.0.0.1:11434/"),
            ("http://0.0.0.0:9000", "http://127.0.0.1:9000/"),
            ("[::]", "http://[::1]:11434/"),
            ("ollama.com", "https://ollama.com/"),
        ] {
            let endpoint = endpoint(Protocol::Ollama, &[("OLLAMA_HOST", setting)]).unwrap();
            assert_eq!(endpoint.base_url.as_str(), url, "{setting}");
        }
    }

    #[test]
    fn a_missing_key_is_named_unless_the_server_may_need_none() {
        for (protocol, variable) in [
            (Protocol::OpenAiResponses, "OPENAI_API_KEY"),
            (Protocol::Anthropic, "ANTHROPIC_API_KEY"),
            (Protocol::Gemini, "GEMINI_API_KEY"),
        ] {
            assert!(endpoint(protocol, &[]).unwrap_err().to_string().contains(variable));
        }
        let local = [("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1")];
        assert_eq!(endpoint(Protocol::OpenAiChat, &local).unwrap().key, None);
    }

    #[test]
    fn keys_are_chosen_in_the_vendors_order() {
        let google = [("GEMINI_API_KEY", "second"), ("GOOGLE_API_KEY", "first\n")];
        assert_eq!(endpoint(Protocol::Gemini, &google).unwrap().key.unwrap(), "first");
        let token = endpoint(Protocol::Anthropic, &[("ANTHROPIC_AUTH_TOKEN", "t")]).unwrap();
        assert_eq!((token.key, token.headers[0].value.as_str()), (None, "Bearer t"));
    }

    #[test]
    fn a_base_url_without_a_scheme_names_its_variable() {
        let error = endpoint(Protocol::OpenAiChat, &[("OPENAI_BASE_URL", "localhost:8000/v1")]);
        assert!(error.unwrap_err().to_string().starts_with("OPENAI_BASE_URL: the base URL"));
    }
}
