//! Finds the fewest parts of a request whose removal makes a case pass.
//!
//! 1. Run the case again as it is. If it ever passes, any finding would be noise.
//! 2. Look for some removal that passes. Removing everything may not, since the right answer can
//!    need a line too, so ever smaller groups are tried.
//! 3. Shrink that removal by halving, which finds one needed part at a time.
//! 4. Confirm what is left with fresh tries.

use std::collections::HashMap;

/// How often a failure must repeat, and a removal pass.
pub(super) const TRIES: u32 = 3;

/// The groups of the finest round of step 2. With it, one cause costs at most 40 tries in all.
const FINEST_GROUPS: usize = 24;
const FINEST_GROUPS_OF_LINES: usize = 20;

/// After this many different removals, step 3 stops, and accepts a cause that may not be minimal.
const MOST_REMOVALS: usize = 94;

/// Something that can be left out of a request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Part {
    Tool(String),
    /// Of the system prompt, from 1.
    Line(usize),
}

/// What may be removed.
#[derive(Clone, Debug, Default)]
pub(super) struct Parts {
    /// The tools that the failing trial called, which are the first suspects.
    pub(super) called: Vec<Part>,
    pub(super) other_tools: Vec<Part>,
    pub(super) lines: Vec<Part>,
}

/// A case that can be run again. An error says why it cannot be any more.
pub(super) trait Subject {
    fn passes(&mut self, without: &[Part]) -> impl Future<Output = Result<bool, String>> + Send;

    /// What its requests were seen to hold.
    fn parts(&self) -> Parts;
}

/// How a search ended. A number is that of the passes in [`TRIES`] tries.
#[derive(Debug, PartialEq)]
pub(super) enum Found {
    Cause(Vec<Part>),
    PassesAsItIs(u32),
    NotConfirmed(u32),
    NothingToRemove,
    NothingHelps,
}

pub(super) async fn search(subject: &mut (impl Subject + Send)) -> Result<Found, String> {
    let passes = count_passes(subject, &[]).await?;
    if passes > 0 {
        return Ok(Found::PassesAsItIs(passes));
    }
    let groups = subject.parts().groups();
    let mut tried = Tried { subject, known: HashMap::new() };
    for group in &groups {
        if tried.passes(group.clone()).await? {
            let cause = tried.shrink(group).await?;
            return Ok(match count_passes(tried.subject, &cause).await? {
                TRIES => Found::Cause(cause),
                fewer => Found::NotConfirmed(fewer),
            });
        }
    }
    Ok(if groups.is_empty() { Found::NothingToRemove } else { Found::NothingHelps })
}

async fn count_passes(subject: &mut impl Subject, without: &[Part]) -> Result<u32, String> {
    let mut passes = 0;
    for _ in 0..TRIES {
        passes += u32::from(subject.passes(without).await?);
    }
    Ok(passes)
}

impl Parts {
    /// The removals of step 2, the likeliest and the largest first.
    fn groups(&self) -> Vec<Vec<Part>> {
        let Self { called, other_tools, lines } = self;
        let tools = [&called[..], other_tools].concat();
        let split = |parts: &[Part], count: usize| -> Vec<Vec<Part>> {
            parts.chunks(parts.len().div_ceil(count).max(1)).map(<[_]>::to_vec).collect()
        };
        let mut groups = vec![called.clone(), [&tools[..], lines].concat(), tools.clone()];
        groups.push(lines.clone());
        // A tool that was not even called is seldom needed, and may be half of a cause.
        groups.extend(split(lines, 2).iter().map(|half| [&other_tools[..], half].concat()));
        let of_lines = split(lines, FINEST_GROUPS_OF_LINES);
        groups.extend(split(&tools, 2));
        groups.extend(split(&tools, FINEST_GROUPS - of_lines.len()));
        groups.extend(of_lines);
        groups.retain(|group| !group.is_empty());
        groups
    }
}

/// Tries each removal once.
struct Tried<'a, S> {
    subject: &'a mut S,
    known: HashMap<Vec<Part>, bool>,
}

impl<S: Subject> Tried<'_, S> {
    async fn passes(&mut self, mut without: Vec<Part>) -> Result<bool, String> {
        without.sort();
        if let Some(passes) = self.known.get(&without) {
            return Ok(*passes);
        }
        let passes = self.subject.passes(&without).await?;
        self.known.insert(without, passes);
        Ok(passes)
    }

    /// Shrinks a removal that makes the case pass to the parts that are needed.
    ///
    /// The case always passes when both `needed` and `rest` are removed. Each round uses binary
    /// search to find the shortest prefix of `rest` that is still enough. The last part of that
    /// prefix must be needed, and the parts after it are not.
    async fn shrink(&mut self, mut rest: &[Part]) -> Result<Vec<Part>, String> {
        let mut needed = Vec::new();
        while !rest.is_empty() && self.known.len() < MOST_REMOVALS {
            // These are lengths of prefixes of `rest`.
            let (mut too_short, mut enough) = (0, rest.len());
            while enough - too_short > 1 {
                let middle = too_short.midpoint(enough);
                if self.passes([&needed, &rest[..middle]].concat()).await? {
                    enough = middle;
                } else {
                    too_short = middle;
                }
            }
            needed.push(rest[too_short].clone());
            rest = if self.passes(needed.clone()).await? { &[] } else { &rest[..too_short] };
        }
        needed.extend_from_slice(rest);
        needed.sort();
        Ok(needed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 30 tools and 20 lines, of which `called` is the tool that the failure called.
    struct Scripted<F> {
        rule: F,
        called: Option<usize>,
        tries: u32,
    }

    fn part(at: usize) -> Part {
        if at < 30 { Part::Tool(format!("tool_{at}")) } else { Part::Line(at - 29) }
    }

    impl<F: FnMut(&[Part]) -> bool + Send> Subject for Scripted<F> {
        async fn passes(&mut self, without: &[Part]) -> Result<bool, String> {
            self.tries += 1;
            Ok((self.rule)(without))
        }

        fn parts(&self) -> Parts {
            Parts {
                called: self.called.map(part).into_iter().collect(),
                other_tools: (0..30).filter(|at| Some(*at) != self.called).map(part).collect(),
                lines: (30..50).map(part).collect(),
            }
        }
    }

    async fn run(called: Option<usize>, rule: impl FnMut(&[Part]) -> bool + Send) -> (Found, u32) {
        let mut subject = Scripted { rule, called, tries: 0 };
        (search(&mut subject).await.unwrap(), subject.tries)
    }

    #[tokio::test]
    async fn any_one_cause_is_found_in_40_tries_whatever_line_the_answer_needs() {
        for cause in 0..50 {
            for needed in (30..50).filter(|at| *at != cause).map(Some).chain([None]) {
                for called in [None, Some(cause % 30), Some(7)] {
                    let keeps =
                        |removed: &[Part]| needed.is_none_or(|at| !removed.contains(&part(at)));
                    let rule = |removed: &[Part]| removed.contains(&part(cause)) && keeps(removed);
                    let (found, tries) = run(called, rule).await;
                    assert_eq!(found, Found::Cause(vec![part(cause)]), "{needed:?}");
                    assert!(tries <= 40, "{tries} tries for {cause}, {needed:?}, {called:?}");
                }
            }
        }
    }

    #[tokio::test]
    async fn two_causes_are_both_named_and_of_two_that_only_harm_together_one_is() {
        for (a, b) in (0..50).flat_map(|a| (0..a).map(move |b| (part(a), part(b)))) {
            let mut both = vec![a.clone(), b.clone()];
            both.sort();
            let (found, tries) =
                run(None, |removed| removed.contains(&a) && removed.contains(&b)).await;
            assert!(found == Found::Cause(both) && tries <= 40, "{found:?} in {tries}");
            let (found, _) =
                run(None, |removed| removed.contains(&a) || removed.contains(&b)).await;
            assert_eq!(found, Found::Cause(vec![b]));
        }
    }

    #[tokio::test]
    async fn a_failure_that_no_removal_mends_ends_in_40_tries() {
        let (found, tries) = run(Some(3), |_| false).await;
        assert!(found == Found::NothingHelps && tries <= 40, "{found:?} in {tries}");
    }

    /// Three failures and then three passes have a chance of at most 1 in 64.
    #[tokio::test]
    async fn a_case_that_passes_by_chance_seldom_gets_a_cause() {
        let mut random = fastrand::Rng::with_seed(1);
        for chance in [0.1, 0.3, 0.5, 0.7] {
            let mut causes = 0;
            for _ in 0..500 {
                let (found, tries) = run(None, |_| random.f64() < chance).await;
                causes += u32::from(matches!(found, Found::Cause(_)));
                assert!(tries <= 110, "{tries}");
            }
            assert!(causes <= 15, "{causes} of 500 at {chance}");
        }
    }
}
