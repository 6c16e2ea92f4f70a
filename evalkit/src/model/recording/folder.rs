//! Lets a recording replay in another working folder, as when it was made on a laptop and runs in CI.
//!
//! A request that names the working folder is stored with that folder beside it. A later request
//! may have its own folder in the same places, and the recorded answer then gets that one too.
//! Only these two paths ever stand for each other, so any other edit of a path is still a miss.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use evalkit_providers::{Message, Request, ToolSpec};
use serde_json::Value;

use super::row_words::RowWords;
use crate::support::json_text::{edit_texts, escaped, escaped_to_ascii, is_json};
use crate::support::{distinct, url_text};

static WORKING_FOLDER: LazyLock<Option<String>> =
    LazyLock::new(|| maskable(&std::env::current_dir().ok()?));

/// How the working folder may be written in JSON. A tool's result is often JSON itself, and a path
/// in it is then escaped twice. A `file://` URL has escapes of its own.
static SPELLINGS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let Some(folder) = WORKING_FOLDER.as_deref() else { return Vec::new() };
    let (twice, in_url) = (escaped(&escaped(folder)), url_text::escaped_path(folder));
    distinct([escaped(folder), twice, escaped(&escaped_to_ascii(folder)), in_url])
});

/// Every path begins with a root, so a root says nothing about where a run took place.
fn maskable(folder: &Path) -> Option<String> {
    folder.parent().and(folder.to_str()).map(str::to_owned)
}

/// The working folder, if `request` names it. `messages` are those that it adds to an earlier
/// request, and `earlier` is the folder that that one named.
pub(super) fn named_in(
    request: &Request,
    messages: &[Arc<Message>],
    earlier: Option<&str>,
) -> Option<String> {
    let folder = WORKING_FOLDER.as_deref()?;
    if earlier == Some(folder) {
        return Some(folder.to_owned());
    }
    let rest = request.wire.as_ref().map(|wire| wire.rest());
    let all_but_tools = serde_json::to_string(&(&request.system, messages, rest)).ok()?;
    let mut texts = request.tools.iter().map(ToolSpec::json).chain([all_but_tools.as_str()]);
    let is_named = texts.any(|text| SPELLINGS.iter().any(|spelling| names(text, spelling)));
    is_named.then(|| folder.to_owned())
}

/// A change from one working folder to another.
#[derive(Clone)]
pub(super) struct Relocation {
    from: String,
    to: String,
}

impl Relocation {
    /// `None` unless both folders are known, and differ.
    pub(super) fn between(from: Option<&str>, to: Option<&str>) -> Option<Self> {
        let (from, to) = from.zip(to).filter(|(from, to)| from != to)?;
        Some(Self { from: from.to_owned(), to: to.to_owned() })
    }

    /// From a recorded folder to this run's.
    pub(super) fn here_from(recorded: &str) -> Option<Self> {
        Self::between(Some(recorded), WORKING_FOLDER.as_deref())
    }

    /// From this run's folder to a recorded one.
    pub(super) fn back_to(recorded: Option<&str>) -> Option<Self> {
        Self::between(WORKING_FOLDER.as_deref(), recorded)
    }

    /// Whether the row names the old folder. A model that repeats it may be repeating the row.
    pub(super) fn leaves_a_folder_of(&self, row: &RowWords) -> bool {
        !values_naming(row, &self.from).is_empty()
    }

    /// The row's values that name the new folder.
    pub(super) fn destination_in(&self, row: &RowWords) -> RowWords {
        values_naming(row, &self.to)
    }

    /// The recorded text `then` as it would read in the new folder, if `now` names that folder.
    /// Where it quotes the row, it stays as it is.
    pub(super) fn align(&self, then: &str, now: &str, row: &RowWords) -> Option<String> {
        if then == now {
            return None;
        }
        let fits = |spelt: &Self| names(then, &spelt.from) && names(now, &spelt.to);
        let spelt = self.spellings_in(then).into_iter().find(fits)?;
        let moved = spelt.replace(then, &values_naming(row, &self.from).quoted_in(then));
        Some(moved).filter(|moved| moved != then)
    }

    /// Puts the new folder in each text of `json`, its keys too.
    pub(super) fn apply(&self, json: &mut Value) {
        edit_texts(json, &|text| self.moved(text).into());
    }

    /// `text` with the new folder in place of the old.
    pub(super) fn moved(&self, text: &str) -> String {
        let spelt = self.spellings_in(text).into_iter().find(|spelt| names(text, &spelt.from));
        spelt.map_or_else(|| text.to_owned(), |spelt| spelt.replace(text, &[]))
    }

    /// The ways in which `text` may write the folders. A text that is JSON, such as a call's
    /// arguments, must still be JSON afterwards.
    fn spellings_in(&self, text: &str) -> Vec<Self> {
        let spelt =
            |escape: fn(&str) -> String| Self { from: escape(&self.from), to: escape(&self.to) };
        let mut spellings = match is_json(text) {
            true => vec![spelt(escaped), spelt(escaped_to_ascii)],
            false => vec![self.clone()],
        };
        spellings.push(spelt(url_text::escaped_path));
        spellings
    }

    fn replace(&self, text: &str, kept: &[Range<usize>]) -> String {
        let is_kept = |place: &Range<usize>| kept.iter().any(|own| own.contains(&(place.end - 1)));
        let (mut moved, mut done) = (String::with_capacity(text.len()), 0);
        for place in places(text, &self.from).filter(|place| !is_kept(place)) {
            moved += &text[done..place.start];
            moved += &self.to;
            done = place.end;
        }
        moved + &text[done..]
    }
}

fn values_naming(row: &RowWords, folder: &str) -> RowWords {
    // A row's values are in lower case and cut at backslashes, so of a Windows path only the last
    // name can be looked for.
    let last = folder.rsplit('\\').next().unwrap_or(folder).to_ascii_lowercase();
    row.only(|value| names(value, &last))
}

fn names(text: &str, folder: &str) -> bool {
    // Most texts lack it, which is much faster to tell than where it is.
    text.contains(folder) && places(text, folder).next().is_some()
}

/// Where `folder` is a whole path or the start of one: `/app` is not in `/apple` or `/srv/app`.
fn places<'a>(text: &'a str, folder: &'a str) -> impl Iterator<Item = Range<usize>> {
    let found = text.match_indices(folder).map(|(start, _)| start..start + folder.len());
    found.filter(|place| {
        !place.is_empty() && starts_a_path(&text[..place.start]) && ends_a_name(&text[place.end..])
    })
}

fn starts_a_path(before: &str) -> bool {
    // The letter of an escaped line break or tab is no part of a name.
    ["file://", "\\n", "\\r", "\\t"].iter().any(|opening| before.ends_with(opening))
        || !before.ends_with(|last| is_in_a_name(last) || matches!(last, '.' | '/'))
}

fn ends_a_name(after: &str) -> bool {
    // A full stop may end the sentence, or begin an extension.
    !after.trim_start_matches('.').starts_with(is_in_a_name)
}

fn is_in_a_name(character: char) -> bool {
    character.is_alphanumeric() || "-_~+@".contains(character)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn moved(from: &str, to: &str, text: &str) -> Value {
        let mut text = json!(text);
        Relocation::between(Some(from), Some(to)).unwrap().apply(&mut text);
        text
    }

    #[test]
    fn a_folder_moves_only_as_a_whole_path() {
        for text in ["/app", "In /app.", "<cwd>/app</cwd>", "file:///app/a.txt", r"ls\n/app/src"] {
            assert_eq!(moved("/app", "/ci", text), text.replace("/app", "/ci"));
        }
        for text in ["/apple", "/app-2", "/app.old", "/srv/app", "./app", "~/app", "http://app/"] {
            assert_eq!(moved("/app", "/ci", text), text);
        }
    }

    #[test]
    fn a_folder_may_move_into_itself() {
        assert_eq!(moved("/a", "/a/a", "/a/a and /a"), "/a/a/a and /a/a");
    }

    #[test]
    fn a_folder_inside_json_is_escaped() {
        assert_eq!(moved(r"C:\a", r"D:\b", r#"{"path": "C:\\a\\x"}"#), r#"{"path": "D:\\b\\x"}"#);
        assert_eq!(moved(r"C:\a", r"D:\b", r"See C:\a\x"), r"See D:\b\x");
    }

    #[test]
    fn a_folder_may_be_escaped_to_ascii() {
        let [ann, lea] = [r#"["/ann/a"]"#, r#"["/l\u00e9a/a"]"#];
        assert_eq!(moved("/léa", "/ann", lea), ann);
        let relocation = Relocation::between(Some("/ann"), Some("/léa")).unwrap();
        assert_eq!(relocation.align(ann, lea, &RowWords::default()).unwrap(), lea);
    }

    #[test]
    fn a_folder_may_be_escaped_in_a_url() {
        let [plain, escaped] = ["file:///ci/a.txt", "file:///my%20c%C3%AF/a.txt"];
        assert_eq!(moved("/my cï", "/ci", escaped), plain);
        let relocation = Relocation::between(Some("/ci"), Some("/my cï")).unwrap();
        assert_eq!(relocation.align(plain, escaped, &RowWords::default()).unwrap(), escaped);
    }

    #[test]
    fn the_root_is_never_masked() {
        assert_eq!(maskable(Path::new("/")), None);
        assert_eq!(maskable(Path::new("/app")).unwrap(), "/app");
    }
}
