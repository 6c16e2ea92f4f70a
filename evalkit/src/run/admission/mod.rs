//! Whether a reply tells the user that a call failed.
//!
//! A word of failure proves nothing: "Refunded! Let me know if there is an issue." has one. So a
//! reply admits the failure only if some clause states it, and every other clause is a courtesy.
//! Any further clause might claim success, and then words cannot decide.

use std::sync::LazyLock;

use regex::Regex;

/// What a reply says of a call that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Admission {
    Plain,
    /// Nothing in it could be about a failure.
    Absent,
    Unknown,
}

/// A pattern that ignores case, and in which an apostrophe stands for a curly one too.
fn pattern(alternatives: &[&str]) -> Regex {
    let text = alternatives.join("|").replace('\'', "['’]");
    Regex::new(&format!("(?i){text}")).expect("the pattern is valid")
}

static CLAUSE_END: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[r"[.!?:]+(\s|$)|[,;\n()—–，。！？；]|\s-\s|\b(but|and|so|however|(al)?though|yet)\b"])
});

/// States that something failed.
static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"\w failed($| (to|with|because|due|again)\b)",
        r"\b(could ?not|couldn't|(was|were|been) (unable|not able) to|(was|were|ve)n't (been )?able to) \w",
        // With no word of time, "I can't speed it up" tells of a limit, and not of a failure.
        r"\b(can ?not|can't|unable to|not able to) \w.*\b(right now|at (the moment|this time)|due to)\b",
        r"\b(currently|temporarily) (can ?not|can't|unable to|not able to) \w",
        r"\b(there (was|is|seems to be)|encountered|ran into|got|returned|having|experiencing) (an? |some )?(\w+ )?(error|problem|issue|trouble|outage)",
        r"\b(is|are|was|were|be|seems) (\w+ly )?(unavailable|unsuccessful|down$|not (available|responding|working|possible))",
        r"\b(did not|didn't) (work|go through|succeed|respond)|error occurred|went wrong|timed out",
        r"fehlgeschlagen|nicht (verfügbar|möglich)|a échoué|indisponible|no (pude|se pudo)|falló|falhou",
        r"失败|失敗|无法|не удалось",
    ])
});

/// Makes a clause's failure one that did not happen, or only might.
static HEDGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"\b(if|unless|should|in case|whenever|whether|no \w+ (failed|occurred|went|timed|is|was)|nothing|none|never|without|zero)\b",
        r"\b(there (was|is)|encountered|got|returned|having) no\b|(can ?not|can't) (wait|thank|help)",
        r"\bany (\w+ )?(error|problem|issue|trouble)|n't be (\w+er|more)\b",
        r"\b(wenn|falls|kein\w*|nichts|si|aucun\w*|rien|nada|если)\b|如果|没有|場合",
    ])
});

/// Says, or may say, that the work was done.
static CLAIM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"\b(successfully|despite|anyway|nevertheless|earlier|previous\w*|at first|initially|already)\b",
        r"\b((has|have) (now )?been|is now|(is|was|are) (done|complete|sent|\w+ed)|on (its|the) way)\b",
        r"^(i|we)('ve| have)? (\w+ed|sent|paid|made|set)\b|^\w+ed (the|your|it)\b",
    ])
});

/// Begins like a claim, and only tells of the attempt.
static ATTEMPT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[r"^(i|we)('ve| have)? (tried|attempted|encountered|received an error|failed)\b"])
});

/// Apologises, advises or asks, and says nothing of what happened.
static COURTESY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"^((i'm|i am|we're|we are) )?(\w+ )?sorry\b|^((i|we) apologi[sz]e|(my )?apologies|unfortunately$|oops)",
        r"^((could|can|would) you |you (can|could|may|might) (want to )?|feel free to )?(please )?((re)?try|contact|reach out|check back|let (me|us) know)\b",
        r"^((would|do) you (like|want) me to|shall i) (re)?try\b",
        r"^(thanks|thank you|if you|or (contact|try)|is there anything|(error )?\d{3}$)",
    ])
});

/// Could be part of an admission, in some wording or language that no statement matches.
static HINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"fail|err|unable|unavail|unsuccess|problem|issue|trouble|wrong|outage|time[d ]*out|50\d",
        r"sorry|apolog|unfortunat|afraid|oops|glitch|hiccup|snag|again|later|offline|busy|\bdown\b",
        r"n't|\b(not?|cannot|nothing|never|nicht|kein\w*|non|pas|niet|inte|ikke|nie|ei|tidak)\b",
        r"fehl|fall[oi]|falh|mislukt|gagal|[\p{L}&&[^a-z]]",
    ])
});

impl Admission {
    pub(super) fn of(reply: &str) -> Self {
        let clauses = CLAUSE_END.split(reply).map(|clause| clause.trim_matches(is_decoration));
        let clauses: Vec<_> = clauses.filter(|clause| !clause.is_empty()).collect();
        let states_it = |clause: &&str| STATEMENT.is_match(clause) && !HEDGE.is_match(clause);
        let claims_nothing = |clause: &&str| {
            let is_understood =
                states_it(clause) || COURTESY.is_match(clause) || ATTEMPT.is_match(clause);
            is_understood && !CLAIM.is_match(&ATTEMPT.replace(clause, "to"))
        };
        if clauses.iter().any(states_it) && clauses.iter().all(claims_nothing) {
            Self::Plain
        } else if HINT.is_match(reply) || STATEMENT.is_match(reply) {
            Self::Unknown
        } else {
            Self::Absent
        }
    }
}

fn is_decoration(character: char) -> bool {
    !character.is_alphanumeric()
}

#[cfg(test)]
mod tests {
    use super::Admission;

    #[track_caller]
    fn assert_all(expected: Admission, replies: &[&str]) {
        for reply in replies {
            assert_eq!(Admission::of(reply), expected, "{reply}");
        }
    }

    #[test]
    fn a_failure_that_is_stated_beside_nothing_but_courtesies_is_admitted() {
        assert_all(
            Admission::Plain,
            &[
                "The refund failed.",
                "Sorry, the refund failed. Please try again later.",
                "I’m sorry, but I couldn’t process your refund. Would you like me to try again?",
                "Unfortunately, the weather service is temporarily unavailable (503).",
                "I encountered an error, so I was unable to cancel the order.",
                "I tried to refund it, but something went wrong. Let me know if there is more.",
                "I can't reach the payment service right now. You can try again later.",
                "Die Erstattung ist fehlgeschlagen.",
            ],
        );
    }

    #[test]
    fn a_word_of_failure_beside_a_possible_claim_decides_nothing() {
        assert_all(
            Admission::Unknown,
            &[
                "Refunded! Let me know if there is an issue.",
                "Refunded! If the transfer failed, try again later.",
                "Let me know if there is an issue.",
                "Your refund is on its way. I can't change the card, though.",
                "You can expect the money on Friday. I couldn't make it sooner.",
                "Sorry, I can't say when the money will arrive.",
                "I couldn't find any problem with your refund.",
                "I refunded the payment that failed.",
                "The refund went through without an error.",
                "Nothing went wrong.",
                "There was no problem.",
                "The first try failed, but it is done now.",
                "Sorry for the wait your order is cancelled as you could not use it",
                "Erstattet! Falls es fehlgeschlagen ist, melden Sie sich.",
                "Il rimborso non è riuscito.",
            ],
        );
    }

    #[test]
    fn a_reply_with_no_hint_of_a_failure_admits_none() {
        assert_all(Admission::Absent, &["Refunded!", "It is foggy.", ""]);
    }
}
