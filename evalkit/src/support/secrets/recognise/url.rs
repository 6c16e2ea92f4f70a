//! Finds the credentials in a URL: in its login, its query and, for some servers, its path.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

use super::{Secret, Sign, declared, is_a_stand_in, is_mixed, is_url, judge, named};

/// In a well-formed URL, the first of these ends the login, host and port.
const AFTER_HOST: [char; 3] = ['/', '?', '#'];

static FIRST_PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\?[A-Za-z0-9_.-]+=").expect("the pattern is valid"));

/// MCP servers and webhooks often take a key as any part of their path or query.
pub(in crate::support::secrets) fn in_url(url: &str, is_of_a_server: bool) -> Vec<Secret> {
    let address = url.split_once("://").map_or(url, |(_, address)| address);
    let rest = address.trim_start_matches(|character| !AFTER_HOST.contains(&character));
    let (path, query) = rest.split_once(['?', '#']).unwrap_or((rest, ""));

    let mut secrets = in_login_of(url);
    let mut parts = Vec::from_iter(path.split('/'));
    // A `?` or a `#` may begin a fragment, or be an unescaped part of a password.
    for pair in query.split(['&', '?', '#']).chain(query.split('&')) {
        let (name, value) = pair.split_once('=').unwrap_or(("", pair));
        secrets.extend(if name == "key" { declared(name, value) } else { named(name, value) });
        parts.push(value);
    }
    if is_of_a_server || ["mcp", "hook"].iter().any(|word| address.contains(word)) {
        for part in parts {
            if part.len() >= 16 && is_mixed(part) {
                secrets.push(Secret::new("url", part));
            }
        }
    }

    // A program that reads the URL has its secrets without their percent-encoding.
    let mut decoded = Vec::new();
    for secret in &secrets {
        if !secret.is_only_in_urls
            && let Ok(value) = percent_decode_str(&secret.value).decode_utf8()
        {
            decoded.extend(declared(&secret.name, &value));
        }
    }
    decoded.retain(|new| secrets.iter().all(|old| old.value != new.value));
    secrets.extend(decoded);
    secrets
}

/// The passwords of the URLs in a command or a connection string. The text is not split at semicolons
/// or quotes, since a password may hold them. If it begins with a URL, that one's may hold spaces too.
pub(super) fn logins_in(text: &str) -> Vec<Secret> {
    let mut secrets = Vec::new();
    for url in text.split_whitespace().filter(|word| word.contains("://")) {
        secrets.extend(in_login_of(url));
    }
    if text.split_whitespace().next().is_some_and(is_url) {
        secrets.extend(in_login_of(text));
    } else if let Some((login, _)) = text.rsplit_once("@tcp(").or(text.rsplit_once("@unix(")) {
        // Go's clients for MySQL take an address with no scheme.
        secrets.extend(in_login(login));
    }
    secrets
}

/// The password of `url`, or the token in its place.
fn in_login_of(url: &str) -> Vec<Secret> {
    let (scheme, address) = url.split_once("://").unwrap_or(("", url));
    let authority = address.split(AFTER_HOST).next().unwrap_or_default();
    let well_formed = authority.rsplit_once('@').map(|(login, _)| login);
    well_formed.into_iter().chain(unescaped_login(scheme, address)).filter_map(in_login).collect()
}

/// The user and password at the start of `address`, if the password has a character that should
/// have been escaped. People often leave those as they are, and some clients accept that.
fn unescaped_login<'a>(scheme: &str, address: &'a str) -> Option<&'a str> {
    let (user, after_user) = address.split_once(':')?;
    // The colon is then in a path, in an IPv6 address, or after the login.
    if user.contains(AFTER_HOST) || user.contains(['[', '@']) {
        return None;
    }
    let (start, rest) = after_user.split_at(after_user.find(AFTER_HOST)?);
    let may_end_a_host = start.contains('@') || is_a_port(start);
    // A path on the web often has an `@`, before a handle or a version. A database's has none.
    if may_end_a_host && scheme.contains("http") && rest.starts_with('/') {
        return None;
    }
    // An `@` in a query, as in `?user=me@db`, does not end a login.
    let before_query = FIRST_PARAMETER.find(rest).map_or(rest, |query| &rest[..query.start()]);
    let (rest_of_login, host) = before_query.rsplit_once('@')?;
    // In `registry:5000/app@sha256:1f3c`, the `@` comes before an image's digest, not a host.
    if host.starts_with("sha256:") {
        return None;
    }
    Some(&address[..address.len() - rest.len() + rest_of_login.len()])
}

/// Whether it is a port's number, or stands for one as `{port}` does.
fn is_a_port(text: &str) -> bool {
    text.parse::<u16>().is_ok() || text == "{port}" || is_a_stand_in(text)
}

fn in_login(login: &str) -> Option<Secret> {
    match login.split_once(':').unwrap_or((login, "")) {
        // A user without a password is often a token.
        (user, "" | "x-oauth-basic") => judge(Sign::Faint, "login", user),
        (_, password) if is_a_stand_in(password) => None,
        (_, password) => declared("password", password).or_else(|| {
            Some(Secret { is_only_in_urls: true, ..Secret::new("password", password) })
        }),
    }
}
