//! What a request holds beside its neutral form.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

#[derive(Default)]
pub(super) struct Remainder {
    /// It goes into the recording's key.
    pub(super) rest: Map<String, Value>,
    /// What no other protocol can carry, as a user would name it.
    pub(super) untranslatable: BTreeSet<String>,
    /// What no other protocol can carry, but can be dropped without changing the question to the
    /// model.
    pub(super) dispensable: BTreeSet<String>,
}
