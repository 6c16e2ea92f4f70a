//! A schema's `pattern`s, matched as ECMA-262 says and within a time limit.
//!
//! The validator's own regex engine has no look-arounds, and cannot be replaced. It does accept
//! custom formats, but only as plain functions, which cannot capture a pattern. So each pattern
//! gets a number, and is replaced by a list of formats that pass that number through a
//! thread-local, one binary digit at a time. Pattern 2 becomes `evalkit-1`, `evalkit-0`,
//! `evalkit-match`, and the last of these looks the pattern up and runs it.
//!
//! The `jsonschema` crate would need none of this, but it does not say why a text breaks a `format`,
//! and recordings hold those words: see `wording_tests.rs`. Its release 0.68 also takes over five
//! times the CPU of this validator and this engine to build, which a user's first build cannot spare.

use std::cell::RefCell;
use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use boon::{Compiler, Format};
use serde_json::{Value, json};

use crate::support::Problem;
use crate::support::text::excerpt;

/// A backtracking engine can take years over a short text.
const TIME_LIMIT: Duration = Duration::from_secs(1);

/// A match cannot be stopped, so its thread is abandoned. After so many, the pattern is given up.
const MOST_ABANDONED: usize = 2;

const DIGITS: [&str; 2] = ["evalkit-0", "evalkit-1"];
pub(super) const MATCH: &str = "evalkit-match";

#[derive(Default)]
pub(super) struct Patterns(Vec<Arc<Pattern>>);

struct Pattern {
    source: String,
    regex: regress::Regex,
    abandoned: AtomicUsize,
}

#[derive(Default)]
struct Validation {
    patterns: Vec<Arc<Pattern>>,
    number: usize,
    undecided: Option<String>,
}

thread_local! {
    static VALIDATION: RefCell<Validation> = RefCell::default();
}

impl Patterns {
    /// The schemas that stand for `source`. `None` leaves it to the validator, which knows the
    /// syntax that Python and Rust write, such as `(?i)` and `\A`.
    pub(super) fn add(&mut self, source: &str) -> Result<Option<Vec<Value>>, Problem> {
        let regex = match regress::Regex::with_flags(source, "u") {
            Ok(regex) => regex,
            Err(_) if regex::Regex::new(source).is_ok() => return Ok(None),
            Err(why) => regress::Regex::with_flags(&in_strict_syntax(source), "u")
                .ok()
                // The older syntax allows a lone `{`, and would take `\p{L}` for four letters.
                .or_else(|| regress::Regex::new(source).ok().filter(|_| !has_newer_escape(source)))
                .ok_or_else(|| {
                    format!(
                        "the pattern `{}` is no regular expression: {why}",
                        excerpt(source, 120)
                    )
                })?,
        };
        let number = format!("{:b}", self.0.len());
        self.0.push(Arc::new(Pattern { source: source.to_owned(), regex, abandoned: 0.into() }));
        let digits = number.bytes().map(|digit| DIGITS[usize::from(digit == b'1')]);
        Ok(Some(digits.chain([MATCH]).map(|name| json!({"format": name})).collect()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn register(compiler: &mut Compiler) {
        compiler.enable_format_assertions();
        compiler.register_format(Format { name: DIGITS[0], func: digit::<0> });
        compiler.register_format(Format { name: DIGITS[1], func: digit::<1> });
        compiler.register_format(Format { name: MATCH, func: matches });
    }

    /// The violations that `validate` finds. A match that was given up is one, even beneath `not`.
    pub(super) fn during(&self, validate: impl FnOnce() -> Vec<String>) -> Vec<String> {
        VALIDATION.set(Validation { patterns: self.0.clone(), ..Validation::default() });
        let violations = validate();
        VALIDATION.take().undecided.map_or(violations, |why| vec![why])
    }
}

/// Respells what Python and the older syntax allow, and the strict one does not: `\A`, `\Z`,
/// `(?P<name>`, any escaped mark, and the hyphen of `[\w-.]`.
fn in_strict_syntax(source: &str) -> String {
    let (mut strict, mut rest, mut in_class) = (String::new(), source.chars(), false);
    while let Some(character) = rest.next() {
        match character {
            '\\' => match rest.next() {
                Some('A') if !in_class => strict.push('^'),
                Some('Z' | 'z') if !in_class => strict.push('$'),
                Some(mark) if mark.is_ascii() && !mark.is_alphanumeric() => {
                    strict += &format!(r"\x{:02x}", u32::from(mark));
                }
                Some(set @ ('d' | 'D' | 's' | 'S' | 'w' | 'W'))
                    if in_class && rest.as_str().starts_with('-') =>
                {
                    strict.extend(['\\', set, '\\']);
                }
                other => strict.extend(['\\'].into_iter().chain(other)),
            },
            'P' if !in_class && strict.ends_with("(?") && rest.as_str().starts_with('<') => {}
            other => {
                in_class = other == '[' || in_class && other != ']';
                strict.push(other);
            }
        }
    }
    strict
}

/// Whether `source` has an escape that the older syntax would take for a plain letter.
fn has_newer_escape(source: &str) -> bool {
    let mut escapes = source.split(r"\\").flat_map(|part| part.split('\\').skip(1));
    escapes.any(|escape| {
        escape.starts_with("u{")
            || escape.starts_with(|c: char| c.is_alphabetic() && !"bBcdDfknrsStuvwWx".contains(c))
    })
}

fn digit<const DIGIT: usize>(_: &Value) -> Result<(), Box<dyn Error>> {
    VALIDATION.with_borrow_mut(|validation| {
        validation.number = validation.number.wrapping_mul(2).wrapping_add(DIGIT);
    });
    Ok(())
}

fn matches(value: &Value) -> Result<(), Box<dyn Error>> {
    VALIDATION.with_borrow_mut(|Validation { patterns, number, undecided }| {
        let pattern = patterns.get(std::mem::take(number));
        let Some((text, pattern)) = value.as_str().zip(pattern) else { return Ok(()) };
        match pattern.is_match(text) {
            Some(true) => Ok(()),
            // Models are told this, so it is part of recordings and keeps the validator's words.
            Some(false) => {
                let (got, want) = (text.into(), pattern.source.as_str());
                Err(boon::ErrorKind::Pattern { got, want }.to_string().into())
            }
            None => {
                let pattern = excerpt(&pattern.source, 120);
                let why = format!("the pattern `{pattern}` took over {TIME_LIMIT:?} to match");
                Err(undecided.insert(why).as_str().into())
            }
        }
    })
}

impl Pattern {
    /// `None` when it takes too long.
    fn is_match(self: &Arc<Self>, text: &str) -> Option<bool> {
        if self.abandoned.load(Ordering::Relaxed) >= MOST_ABANDONED {
            return None;
        }
        let (pattern, text, (sender, found)) = (Arc::clone(self), text.to_owned(), mpsc::channel());
        let search = move || sender.send(pattern.regex.find(&text).is_some());
        thread::Builder::new().name("evalkit-pattern".into()).spawn(search).ok()?;
        found
            .recv_timeout(TIME_LIMIT)
            .inspect_err(|_| _ = self.abandoned.fetch_add(1, Ordering::Relaxed))
            .ok()
    }
}
