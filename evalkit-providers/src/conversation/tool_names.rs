//! The names of tools that are in a namespace, and of those that only load other tools.

/// The namespace in which OpenAI puts the tools that were given none.
const DEFAULT_NAMESPACE: &str = "functions";

/// How pydantic-ai describes its `search_tools`, a name that a shop's own tool may have too.
const DEFERRED: &str = "deferred tool";

/// The name by which evalkit knows the tool `name` of `namespace`, such as `accounts.delete`.
pub(crate) fn qualified_name(namespace: &str, name: &str) -> String {
    // A deferred tool outside any namespace is called in one of its own name.
    if name.is_empty() || ["", DEFAULT_NAMESPACE, name].contains(&namespace) {
        return name.to_owned();
    }
    format!("{namespace}.{name}")
}

/// Whether `written` is the name `full` without its namespace.
pub fn is_short_for(written: &str, full: &str) -> bool {
    full.strip_suffix(written).is_some_and(|namespace| namespace.ends_with('.'))
}

/// The one of `known` that `written` means: itself, or else the only one that it is short for.
pub fn full_name<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let (mut meant, mut is_ambiguous) = (None, false);
    for name in known {
        if name == written {
            return Some(name);
        }
        if is_short_for(written, name) {
            is_ambiguous |= meant.replace(name).is_some_and(|other| other != name);
        }
    }
    meant.filter(|_| !is_ambiguous)
}

/// Whether a tool is a vendor's or an SDK's own search, which only loads other tools' definitions.
/// `description` is empty where it is not known.
pub fn is_tool_search(name: &str, description: &str) -> bool {
    matches!(name, "ToolSearch" | "tool_search")
        || name.starts_with("tool_search_tool_")
        || name == "search_tools" && description.contains(DEFERRED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_means_a_tool_only_if_it_can_mean_no_other() {
        let known = ["accounts.delete", "drafts.delete", "drafts.save", "drafts.save", "list"];
        assert_eq!(full_name("save", known), Some("drafts.save"));
        assert_eq!(full_name("drafts.delete", known), Some("drafts.delete"));
        assert_eq!(full_name("delete", known), None);
        assert_eq!(full_name("ave", known), None);
        assert_eq!(full_name("list", ["drafts.list", "list"]), Some("list"));
    }
}
