//! What a request holds beside its neutral form.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

#[derive(Default)]
pub(super) struct Remainder {
    /// It goes into the recording's key.
    pub(super) rest: Map<String, Value>,
    /// What no other protocol can carry, as a user would name it.
    pub(super) untranslatable: BTreeSet<String>,
    /// The same, where the model gets the same question without it.
    pub(super) dispensable: BTreeSet<String>,
}
