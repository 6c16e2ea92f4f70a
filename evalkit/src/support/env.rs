//! How evalkit reads its variables, in the harness and in the command alike.

use super::Problem;

/// A variable's value, unless it is unset or blank, as a CI matrix often leaves one.
pub(crate) fn get(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    Some(value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

/// What the value of a switch says, if it is one.
pub(crate) fn as_switch(value: &str) -> Option<bool> {
    match value.to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Whether the switch `name` is on. One that is unset is off.
pub(crate) fn is_on(name: &str) -> Result<bool, Problem> {
    get(name).map_or(Ok(false), |value| {
        as_switch(&value).ok_or_else(|| format!("{name} is `{value}`: expected 1 or 0").into())
    })
}
