//! What a request holds beside its neutral form.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

#[derive(Default)]
pub(super) struct Remainder {
    pub(super) rest: Map<String, Value>,
    pub(super) untranslatable: BTreeSet<String>,
}
