//! The id of a trial's conversation.

use super::Context;

/// Matches a session's id and, in practice, no other UUID. A replay always masks it.
pub(crate) const SESSION_PATTERN: &str = "[0-9a-f]{8}-[0-9a-f]{4}-4e7a-8c17-[0-9a-f]{12}";

/// It is random, so that a store which outlasts the run has no history under it.
struct Session(String);

impl Default for Session {
    fn default() -> Self {
        // The generator of `fastrand`'s own functions may have been seeded by the user's code.
        let mut random = fastrand::Rng::with_seed(getrandom::u64().unwrap_or(fastrand::u64(..)));
        let (first, second, last) = (random.u32(..), random.u16(..), random.u64(..1 << 48));
        Self(format!("{first:08x}-{second:04x}-4e7a-8c17-{last:012x}"))
    }
}

impl Context {
    /// A UUID that is new for each trial, which a [`Service`](crate::agent::Service) gets as
    /// `{session}`. A prompt that holds it still replays.
    pub fn session(&self) -> String {
        self.state::<Session>().0.clone()
    }
}
