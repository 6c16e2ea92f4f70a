//! Marks the words of a clause that speak of the tool that failed.
//!
//! For `cancel_order`, "I couldn't cancel order A-7" becomes `i couldn't ACT THING NAME`. One fixed
//! grammar then serves every tool.

/// Verbs that leave the act to the rest of the name: `create_booking` is a booking.
const LIGHT_VERBS: [&str; 10] =
    ["create", "make", "process", "issue", "do", "run", "submit", "place", "start", "execute"];

const ENDINGS: [&str; 10] = ["", "e", "s", "es", "ed", "ing", "ion", "led", "ling", "lation"];

/// The words of a tool's name.
pub(super) struct Topic {
    /// What the tool does. If that failed, the call did.
    acts: Vec<String>,
    /// What it does that to. "Your order failed" may be a state of the order, and not of the call.
    things: Vec<String>,
}

impl Topic {
    pub(super) fn of(tool: &str) -> Self {
        let own_name = tool.rsplit("__").next().and_then(|name| name.rsplit('.').next());
        let mut words = words_of(own_name.unwrap_or(tool));
        if words.first().is_some_and(|verb| LIGHT_VERBS.contains(&verb.as_str())) {
            return Self { acts: words.split_off(1), things: Vec::new() };
        }
        let things = words.split_off(words.len().min(1));
        // "I couldn't find it" reports a result, even if the tool is `find_order`.
        words.retain(|verb| verb != "find");
        Self { acts: words, things }
    }

    /// The clause in small letters, with `ACT` and `THING` for the tool's words, and `NAME` for
    /// an id or a proper name.
    pub(super) fn mark(&self, clause: &str) -> String {
        let mark_word = |(at, written): (usize, &str)| {
            let written = written.trim_matches(['*', '`', '"', '#']);
            let word = written.to_lowercase().replace('’', "'");
            let is_among = |names: &[String]| names.iter().any(|name| is_form_of(&word, name));
            let is_id = word.starts_with(char::is_alphanumeric) && word.contains(char::is_numeric);
            let is_proper = at > 0 && written.starts_with(char::is_uppercase);
            match word.as_str() {
                _ if is_among(&self.acts) => "ACT".to_owned(),
                _ if is_among(&self.things) => "THING".to_owned(),
                "i" | "i'm" | "i've" | "api" => word,
                _ if is_id || is_proper => "NAME".to_owned(),
                _ => word,
            }
        };
        Vec::from_iter(clause.split_whitespace().enumerate().map(mark_word)).join(" ")
    }
}

/// The words of `cancel_order`, `cancel-order` or `cancelOrder`.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

fn is_form_of(word: &str, name: &str) -> bool {
    let stem = name.strip_suffix(['e', 's']).unwrap_or(name);
    word.strip_prefix(stem).is_some_and(|ending| ENDINGS.contains(&ending))
}
