use std::collections::VecDeque;
use std::time::Duration;

use evalkit_providers::{ErrorKind, ProviderError};
use tokio::time::Instant;

use crate::model::live::availability::Availability;
use crate::model::live::limiter::{Limiter, Slot};
use crate::model::live::retry::RetryPolicy;

fn take_all(limiter: &Limiter) -> VecDeque<Slot<'_>> {
    std::iter::from_fn(|| limiter.free_slot()).collect()
}

fn failure(kind: ErrorKind) -> ProviderError {
    ProviderError::new(kind, "scripted")
}

#[test]
fn a_server_that_takes_8_at_once_is_kept_full_with_few_rejections() {
    let limiter = Limiter::new(64, None);
    let (mut accepted, mut rejections) = (take_all(&limiter), 0);
    for _ in 0..200 {
        accepted.extend(take_all(&limiter));
        rejections += accepted.drain(8..).map(Slot::throttled).count();
        accepted.pop_front().unwrap().answered();
    }
    // The first burst, and one probe for every two rounds of 8.
    assert_eq!(rejections, 56 + 200 / 16);
}

#[test]
fn the_concurrency_grows_back_gradually_and_stops_at_its_ceiling() {
    let limiter = Limiter::new(16, None);
    take_all(&limiter).into_iter().for_each(Slot::throttled);
    let round = |_| take_all(&limiter).into_iter().map(Slot::answered).count();
    assert_eq!(Vec::from_iter((0..11).map(round)), [1, 1, 2, 3, 5, 7, 10, 13, 16, 16, 16]);
}

#[test]
fn the_per_minute_cap_spaces_requests_evenly() {
    let limiter = Limiter::new(64, Some(1));
    let minutes = |_| (limiter.book_start().as_secs_f64() / 60.0).round() as u32;
    assert_eq!(Vec::from_iter((0..3).map(minutes)), [0, 1, 2]);
    assert_eq!(Limiter::new(64, None).book_start(), Duration::ZERO);
}

fn waits(retries: Option<u32>, error: &ProviderError, others_succeed: bool) -> Vec<f64> {
    let mut policy = RetryPolicy::new(retries);
    std::iter::from_fn(|| Some(policy.next_wait(error, others_succeed)?.as_secs_f64())).collect()
}

#[test]
fn waits_double_up_to_8_seconds_less_a_quarter_of_jitter() {
    let found = waits(Some(6), &failure(ErrorKind::Transient), false);
    assert_eq!(found.len(), 6);
    for (wait, full) in found.iter().zip([0.5, 1.0, 2.0, 4.0, 8.0, 8.0]) {
        assert!((0.75 * full..=full).contains(wait), "{found:?}");
    }
    assert_ne!(found[4], found[5]);
}

#[test]
fn a_hint_is_never_cut_short_and_a_very_long_one_is_not_waited_for() {
    let hinted =
        |seconds| failure(ErrorKind::RateLimited).with_retry_after(Duration::from_secs(seconds));
    let found = waits(Some(50), &hinted(2), false);
    assert!(found.len() == 50 && found.iter().all(|wait| (2.0..=2.5).contains(wait)));
    assert_eq!(waits(None, &hinted(121), true), [] as [f64; 0]);
}

#[test]
fn a_429_costs_no_retry_while_others_are_answered_unless_the_retries_were_chosen() {
    let throttled = failure(ErrorKind::RateLimited);
    assert_eq!(waits(None, &throttled, false).len(), 5);
    assert_eq!(waits(None, &throttled, true).len(), 25);
    assert_eq!(waits(Some(1), &throttled, true).len(), 1);
}

/// How many failures, each of a request that began `seconds` ago, it takes to halt the model.
fn failures_to_halt(
    has_answered: bool,
    kind: ErrorKind,
    seconds: u64,
    is_last: bool,
) -> Option<u32> {
    let availability = Availability::default();
    if has_answered {
        availability.note_answer();
    }
    let began = Instant::now() - Duration::from_secs(seconds);
    (1..100).find(|_| {
        availability.note_failure(&failure(kind), began, is_last);
        availability.halt().is_some()
    })
}

#[test]
fn a_server_that_once_answered_is_given_longer_than_one_that_never_did() {
    assert_eq!(failures_to_halt(false, ErrorKind::Unreachable, 0, false), None);
    assert_eq!(failures_to_halt(false, ErrorKind::Unreachable, 2, false), Some(1));
    assert_eq!(failures_to_halt(true, ErrorKind::Unreachable, 2, true), None);
    assert_eq!(failures_to_halt(true, ErrorKind::Unreachable, 30, true), Some(1));
    assert_eq!(failures_to_halt(true, ErrorKind::Transient, 2, true), None);
    assert_eq!(failures_to_halt(true, ErrorKind::Transient, 30, true), Some(20));
    assert_eq!(failures_to_halt(false, ErrorKind::Rejected, 30, true), None);
}
